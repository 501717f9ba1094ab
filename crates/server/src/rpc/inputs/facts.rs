//! Writing and reading facts.

use gpuledger_api::fields::{optional, parsed};
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::{Change, Fact, FactName, Kind, Outcome};
use gpuledger_core::{Book, ContractId, Instant};
use gpuledger_ledger::{Ledger, Snapshot, Version, Write, Written};

use crate::access::{Caller, STAFF, WRITERS, set_actor};
use crate::approvals::{Preview, effects_of, write_or_preview};
use crate::failure::{Answer, Failure};
use crate::lookup::{
    PageSizes, Paging, foreign_token, read_changes, result_message, snapshot, version_message,
};
use crate::rpc::call::{Call, Rpc, Unary};

const PAGE_SIZES: PageSizes = PageSizes { default: 100, max: 1000 };

impl Rpc for v1::WriteFactsRequest {
    const ROLES: &[Role] = WRITERS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::WriteFactsRequest {
    type Response = v1::WriteFactsResponse;

    fn is_calculation(&self) -> bool {
        self.validate_only
    }

    fn handle(self, Call { ledger, shared, .. }: Call) -> Answer<Self::Response> {
        let mut write = Write { request_id: self.request_id, actor: self.actor, ..Write::default() };
        read_changes(self.changes, &mut write.changes)?;
        let before = snapshot(ledger, None)?.book;
        let sent = Vec::from_iter(write.changes.iter().map(|change| Sent::new(change, &before)));
        let effects =
            if self.validate_only && self.with_effects { effects_of(ledger, &write)? } else { Vec::new() };
        let (Written { position, outcomes, .. }, Preview { due_changes, approval_reasons }) =
            write_or_preview(ledger, &shared.approvals, write, self.validate_only)?;
        let mut results = Vec::new();
        for (sent, outcome) in sent.iter().zip(outcomes) {
            let message = sent.surprise(ledger, outcome)?;
            results.push(v1::WriteResult { message, ..result_message(&sent.name, outcome) });
        }
        Ok(v1::WriteFactsResponse { results, position, due_changes, approval_reasons, effects })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

/// What is kept of a change, so that its outcome can be explained.
struct Sent {
    name: FactName,
    revision: i64,
    /// The end that its allocation has, if the change has none.
    omitted_end: Option<Instant>,
}

impl Sent {
    fn new(change: &Change, book: &Book) -> Self {
        let end_of = |fact: Option<&Fact>| match fact {
            Some(Fact::Allocation(row)) => Some(row.span.end),
            _ => None,
        };
        let is_open = end_of(change.standing()) == Some(Instant::NEVER);
        let omitted_end =
            if is_open { end_of(book.get(&change.name)).and_then(Instant::bounded) } else { None };
        Self { name: change.name.clone(), revision: change.revision, omitted_end }
    }

    /// How the change did not do what its sender will expect, and what to do about that.
    fn surprise(&self, ledger: &Ledger, outcome: Outcome) -> Answer<Option<String>> {
        Ok(match outcome {
            Outcome::Superseded => Some(self.why_ignored(ledger)?),
            Outcome::WithdrawnUnknown => Some(
                "No fact had that name, so nothing was withdrawn. Check the name in the list of facts."
                    .to_owned(),
            ),
            Outcome::Amended => self.omitted_end.map(|end| {
                format!("It has no end_time, so it erases the stop at {end} and is billed on. ReportUse merges, and erases nothing.")
            }),
            Outcome::Added | Outcome::Withdrawn | Outcome::Unchanged => None,
        })
    }

    fn why_ignored(&self, ledger: &Ledger) -> Answer<String> {
        let revision = self.revision;
        let versions = snapshot(ledger, None)?.versions(&self.name)?;
        let current = versions.last().map_or(revision, |version| version.change.revision);
        let why = if revision < current {
            format!("its revision {revision} is lower than the {current} that stands")
        } else {
            "it repeats a version that has been replaced since, or adds only labels to one".to_owned()
        };
        let needed = current.max(revision).saturating_add(1);
        let caution =
            self.omitted_end.map(|end| format!(" Give it the end_time {end} too, or it erases that stop."));
        Ok(format!(
            "It was ignored, because {why}. To make it stand, send it with revision {needed}.{}",
            caution.unwrap_or_default()
        ))
    }
}

impl Rpc for v1::GetFactRequest {
    const ROLES: &[Role] = STAFF;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::GetFactRequest {
    type Response = v1::GetFactResponse;

    fn handle(self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let versions = versions(&snapshot(ledger, self.as_of)?, &self.name)?;
        Ok(v1::GetFactResponse { version: versions.last().map(version_message) })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::ListFactVersionsRequest {
    const ROLES: &[Role] = STAFF;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::ListFactVersionsRequest {
    type Response = v1::ListFactVersionsResponse;

    fn handle(mut self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let page =
            Paging::take(&mut self.page_size, &mut self.page_token, None).open(ledger, &self, PAGE_SIZES)?;
        let seen = page.number()?.unwrap_or(0);
        let (versions, next_page_token) = page.fill_after(seen, versions(&page.snapshot, &self.name)?)?;
        Ok(v1::ListFactVersionsResponse {
            versions: versions.iter().map(version_message).collect(),
            next_page_token,
        })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::ListFactsRequest {
    const ROLES: &[Role] = STAFF;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::ListFactsRequest {
    type Response = v1::ListFactsResponse;

    fn handle(mut self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let page = Paging::take(&mut self.page_size, &mut self.page_token, self.as_of)
            .open(ledger, &self, PAGE_SIZES)?;
        let kind: Kind = parsed("kind", &self.kind)?;
        let contract: Option<ContractId> = optional("contract", &self.contract)?;
        let after: Option<FactName> =
            page.cursor.as_deref().map(str::parse).transpose().map_err(|_| foreign_token())?;

        let wanted = |version: Version| -> Answer<Option<Version>> {
            let is_wanted = (self.show_withdrawn || !version.change.void)
                && (contract.is_none() || owner(&page.snapshot, &version)? == contract);
            Ok(is_wanted.then_some(version))
        };
        let all = page.snapshot.list(kind, after.as_ref());
        let matching = all.filter_map(|version| version.map_err(Failure::from).and_then(wanted).transpose());
        let (versions, next_page_token) = page.fill(matching, |version| version.change.name.to_string())?;
        Ok(v1::ListFactsResponse {
            versions: versions.iter().map(version_message).collect(),
            next_page_token,
        })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

/// All versions of the fact with this name, oldest first. There is at least one.
fn versions(snapshot: &Snapshot, name: &str) -> Answer<Vec<Version>> {
    let name: FactName = parsed("name", name)?;
    let versions = snapshot.versions(&name)?;
    if versions.is_empty() {
        return Err(Failure::NotFound(format!(
            "there is no fact {name}; list the facts of that kind for their names"
        )));
    }
    Ok(versions)
}

/// The contract that a version belongs to. For a withdrawal by name, it is the one that the fact last had.
fn owner(snapshot: &Snapshot, version: &Version) -> Answer<Option<ContractId>> {
    let fact = match &version.change.fact {
        Some(fact) => Some(fact.clone()),
        None => {
            snapshot.versions(&version.change.name)?.into_iter().rev().find_map(|earlier| earlier.change.fact)
        }
    };
    Ok(fact.as_ref().and_then(Fact::contract).cloned())
}
