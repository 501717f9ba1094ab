//! Writing and reading facts.

use gpuledger_api::fields::{optional, parsed, stamp};
use gpuledger_api::{clock, v1};
use gpuledger_core::facts::{Change, Fact, FactName, Kind, Outcome};
use gpuledger_core::{ContractId, Invalid};
use gpuledger_ledger::{Ledger, Snapshot, Version, Write, Written};

use crate::approvals::Approvals;
use crate::failure::{Answer, Failure};
use crate::paging::{Paging, foreign_token, snapshot};
use crate::preview::{Preview, due_changes};

const PAGE_SIZES: (usize, usize) = (100, 1000);
const LABEL_BYTES_MAX: usize = 200;
const REMARK_BYTES_MAX: usize = 4000;

/// Adds `messages` to `changes`.
pub(crate) fn read_changes(messages: Vec<v1::FactChange>, changes: &mut Vec<Change>) -> Answer<()> {
    for message in messages {
        let index = changes.len();
        changes.push(message.try_into().map_err(|fault| Failure::Change { index, fault })?);
    }
    Ok(())
}

pub(crate) fn check_label(field: &str, label: &str) -> Result<(), Invalid> {
    if label.len() > LABEL_BYTES_MAX || label.chars().any(char::is_control) {
        let remedy = format!("give at most {LABEL_BYTES_MAX} bytes with no control character");
        return Err(Invalid::expected("a short label", label, remedy).at(field));
    }
    Ok(())
}

pub(crate) fn check_remark(field: &str, remark: &str) -> Result<(), Invalid> {
    if remark.len() > REMARK_BYTES_MAX {
        return Err(
            Invalid::new("it is too long", format!("give at most {REMARK_BYTES_MAX} bytes")).at(field)
        );
    }
    Ok(())
}

/// Stores `write`, or with `validate_only` works out what it would do to the amounts due.
pub(crate) fn apply(
    ledger: &Ledger,
    approvals: &Approvals,
    write: Write,
    validate_only: bool,
) -> Answer<(Written, Preview)> {
    check_label("request_id", &write.request_id)?;
    if !validate_only {
        return Ok((approvals.write(ledger, write)?, Preview::default()));
    }
    let (written, [before, after]) = ledger.preview(&write, clock::now())?;
    let approval_reasons = approvals.limits.of_write(ledger, &write)?;
    Ok((written, Preview { due_changes: due_changes(&before, &after)?, approval_reasons }))
}

pub(crate) fn result(name: &FactName, outcome: Outcome) -> v1::WriteResult {
    v1::WriteResult { name: name.to_string(), outcome: v1::WriteOutcome::from(outcome).into() }
}

pub(crate) fn write(
    ledger: &Ledger,
    approvals: &Approvals,
    request: v1::WriteFactsRequest,
) -> Answer<v1::WriteFactsResponse> {
    let mut write = Write { request_id: request.request_id, actor: request.actor, ..Write::default() };
    read_changes(request.changes, &mut write.changes)?;
    let names: Vec<FactName> = write.changes.iter().map(|change| change.name.clone()).collect();
    let (Written { position, outcomes, .. }, Preview { due_changes, approval_reasons }) =
        apply(ledger, approvals, write, request.validate_only)?;
    let results = names.iter().zip(outcomes).map(|(name, outcome)| result(name, outcome)).collect();
    Ok(v1::WriteFactsResponse { results, position, due_changes, approval_reasons })
}

pub(crate) fn message(version: &Version) -> v1::FactVersion {
    v1::FactVersion {
        change: Some((&version.change).into()),
        position: version.position,
        record_time: stamp(version.recorded),
        actor: version.actor.clone(),
    }
}

/// Never empty.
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

pub(crate) fn get(ledger: &Ledger, request: v1::GetFactRequest) -> Answer<v1::GetFactResponse> {
    let versions = versions(&snapshot(ledger, request.as_of)?, &request.name)?;
    Ok(v1::GetFactResponse { version: versions.last().map(message) })
}

pub(crate) fn history(
    ledger: &Ledger,
    mut request: v1::ListFactVersionsRequest,
) -> Answer<v1::ListFactVersionsResponse> {
    let page = Paging::take(&mut request.page_size, &mut request.page_token, None)
        .open(ledger, &request, PAGE_SIZES)?;
    let seen = page.number()?.unwrap_or(0);
    let rest = (1..).zip(versions(&page.snapshot, &request.name)?).filter(|(number, _)| *number > seen);
    let (versions, next_page_token) = page.fill(rest.map(Ok), |(number, _)| number.to_string())?;
    Ok(v1::ListFactVersionsResponse {
        versions: versions.iter().map(|(_, it)| message(it)).collect(),
        next_page_token,
    })
}

pub(crate) fn list(ledger: &Ledger, mut request: v1::ListFactsRequest) -> Answer<v1::ListFactsResponse> {
    let page = Paging::take(&mut request.page_size, &mut request.page_token, request.as_of)
        .open(ledger, &request, PAGE_SIZES)?;
    let kind: Kind = parsed("kind", &request.kind)?;
    let contract: Option<ContractId> = optional("contract", &request.contract)?;
    let after: Option<FactName> =
        page.cursor.as_deref().map(str::parse).transpose().map_err(|_| foreign_token())?;
    let wanted = |version: Version| -> Answer<Option<Version>> {
        let is_wanted = (request.show_withdrawn || !version.change.void)
            && (contract.is_none() || owner(&page.snapshot, &version)? == contract);
        Ok(is_wanted.then_some(version))
    };
    let all = page.snapshot.list(kind, after.as_ref());
    let matching = all.filter_map(|version| version.map_err(Failure::from).and_then(wanted).transpose());
    let (versions, next_page_token) = page.fill(matching, |version| version.change.name.to_string())?;
    Ok(v1::ListFactsResponse { versions: versions.iter().map(message).collect(), next_page_token })
}

/// A withdrawal by name belongs to the contract that the fact last had.
fn owner(snapshot: &Snapshot, version: &Version) -> Answer<Option<ContractId>> {
    let fact = match &version.change.fact {
        Some(fact) => Some(fact.clone()),
        None => snapshot.versions(&version.change.name)?.into_iter().rev().find_map(|it| it.change.fact),
    };
    Ok(fact.as_ref().and_then(Fact::contract).cloned())
}
