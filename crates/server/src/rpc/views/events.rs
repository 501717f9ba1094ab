//! Events, as a list and as a stream.

use std::sync::Arc;

use gpuledger_api::v1::{self, Role};
use gpuledger_ledger::Ledger;
use tonic::codegen::BoxStream;

use crate::access::{Caller, READERS, check_contract};
use crate::blocking::blocking;
use crate::events::{Wanted, Watcher};
use crate::failure::Answer;
use crate::rpc::call::{Call, Rpc, Shared, Unary};
use crate::streams::Cursor;

/// A command that has the ledger to itself finds, as it reads, the events that a server would have found.
fn catch_up(shared: &Shared) -> Answer<()> {
    if shared.is_watched || !shared.ledger.may_store_events() {
        return Ok(());
    }
    let mut watcher = Watcher::resume(&shared.ledger)?;
    loop {
        watcher.round(&shared.event_sources())?.store(&shared.ledger)?;
        if watcher.has_seen_all() {
            return Ok(());
        }
    }
}

impl Rpc for v1::ListEventsRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        // With no contract named, `Wanted` leaves out what the caller may not see.
        check_contract(&self.contract, caller)
    }
}

impl Unary for v1::ListEventsRequest {
    type Response = v1::ListEventsResponse;

    fn handle(self, Call { ledger, caller, shared }: Call) -> Answer<Self::Response> {
        let wanted = Wanted::new(caller, &self.contract, &self.kinds)?;
        catch_up(shared)?;
        wanted.after(ledger, self.after_number)
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::StreamEventsRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        check_contract(&self.contract, caller)
    }
}

pub(in crate::rpc) fn follow_events(
    request: v1::StreamEventsRequest,
    Call { caller, shared, .. }: Call,
) -> Answer<BoxStream<v1::StreamEventsResponse>> {
    let wanted = Wanted::new(caller, &request.contract, &request.kinds)?;
    catch_up(shared)?;
    let cursor = EventCursor { ledger: shared.ledger.clone(), wanted, number: request.after_number };
    Ok(shared.event_feed.stream(cursor, request.follow))
}

struct EventCursor {
    ledger: Arc<Ledger>,
    wanted: Wanted,
    number: i64,
}

impl Cursor for EventCursor {
    type Item = v1::StreamEventsResponse;

    async fn advance(&mut self) -> Answer<Option<Vec<Self::Item>>> {
        let wanted = self.wanted.clone();
        let number = self.number;
        let answer = blocking(&self.ledger, move |ledger| wanted.after(ledger, number)).await?;
        self.number = answer.last_number;
        let responses =
            answer.events.into_iter().map(|event| v1::StreamEventsResponse { event: Some(event) });
        Ok((self.number > number).then(|| responses.collect()))
    }
}
