//! Reads stored events for one caller.

use gpuledger_api::fields::{optional, parsed};
use gpuledger_api::v1;
use gpuledger_core::reconcile::watch::EventKind;
use gpuledger_core::{ContractId, Invalid};
use gpuledger_ledger::Ledger;
use prost::Message;

use crate::access::Caller;
use crate::failure::{Answer, Failure};

/// An answer is full from this many events on. It ends with a whole page of the ledger's.
const EVENTS_MIN: usize = 100;
/// One answer reads no more of the ledger's pages than this, however few of their events are wanted.
const PAGES_MAX: usize = 200;
const AFFECTED_MAX: usize = 1000;
/// An answer stays well within what a gRPC client takes.
const ANSWER_BYTES_MAX: usize = 1 << 20;

/// The events that one reader asks for, and may see.
#[derive(Clone)]
pub(crate) struct Wanted {
    caller: Caller,
    contract: Option<ContractId>,
    kinds: Vec<EventKind>,
}

/// The event as staff are given it.
pub(crate) fn shortened(mut event: v1::Event) -> v1::Event {
    event.affected_contracts.truncate(AFFECTED_MAX);
    event
}

impl Wanted {
    pub(crate) fn new(caller: &Caller, contract: &str, kinds: &[String]) -> Answer<Self> {
        let mut kinds =
            kinds.iter().map(|kind| parsed("kinds", kind)).collect::<Result<Vec<EventKind>, Invalid>>()?;
        kinds.sort();
        kinds.dedup();
        Ok(Self { caller: caller.clone(), contract: optional("contract", contract)?, kinds })
    }

    pub(crate) fn after(&self, ledger: &Ledger, number: i64) -> Answer<v1::ListEventsResponse> {
        self.caller.check_current(ledger)?;
        if number < 0 {
            return Err(Invalid::new("it is negative", "give 0 to begin with the first")
                .at("after_number")
                .into());
        }
        if number > ledger.admin_state(|admin| admin.events.last_number) {
            return Err(Failure::NoSuchEvent(number));
        }

        let mut answer = v1::ListEventsResponse { events: Vec::new(), last_number: number, more: true };
        let mut byte_count = 0;
        for _ in 0..PAGES_MAX {
            let page = ledger.events_after(answer.last_number)?;
            answer.more = !page.is_empty();
            if !answer.more || answer.events.len() >= EVENTS_MIN {
                break;
            }
            for event in page {
                answer.last_number = event.number;
                let Some(shown) = self.shown(event) else { continue };
                byte_count += shown.encoded_len();
                answer.events.push(shown);
                if byte_count > ANSWER_BYTES_MAX {
                    return Ok(answer);
                }
            }
        }
        Ok(answer)
    }

    /// An event that is about no contract, such as an approval's, is for no customer.
    fn shown(&self, mut event: v1::Event) -> Option<v1::Event> {
        if !self.kinds.is_empty() && self.kinds.iter().all(|kind| kind.as_str() != event.kind) {
            return None;
        }
        if self.contract.is_none() && self.caller.contracts().is_none() {
            return Some(shortened(event));
        }
        let is_wanted = |id: &String| {
            !id.is_empty()
                && self.caller.sees(id)
                && self.contract.as_ref().is_none_or(|only| only.as_str() == id)
        };
        event.affected_contracts.retain(is_wanted);
        (is_wanted(&event.contract) || !event.affected_contracts.is_empty()).then_some(event)
    }
}
