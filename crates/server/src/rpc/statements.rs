//! Statements, balances and the fleet view.

use gpuledger_api::fields::{optional, parsed, text_of};
use gpuledger_api::{balances_message, fleet_message, statement_message, v1};
use gpuledger_core::facts::Contract;
use gpuledger_core::{ContractId, Invalid, Period, Zone};
use gpuledger_ledger::{Ledger, Snapshot};
use rayon::prelude::*;

use crate::access::Caller;
use crate::failure::{Answer, Failure};
use crate::paging::{Paging, as_of, foreign_token, snapshot};

const PAGE_SIZES: (usize, usize) = (20, 1000);
const MONTHS_MAX: usize = 1200;

pub(crate) fn contract<'a>(snapshot: &'a Snapshot, id: &str) -> Answer<&'a Contract> {
    let id: ContractId = parsed("contract", id)?;
    let unknown =
        || Failure::NotFound(format!("there is no contract {id}; check the id, or import the contract"));
    snapshot.book.billed_contract(&id).ok_or_else(unknown)
}

pub(crate) fn optional_contract<'a>(snapshot: &'a Snapshot, id: &str) -> Answer<Option<&'a Contract>> {
    (!id.is_empty()).then(|| contract(snapshot, id)).transpose()
}

/// The billed contracts that `caller` sees or, if `id` is given, that one.
pub(crate) fn visible_contracts<'a>(
    snapshot: &'a Snapshot,
    caller: &Caller,
    id: &str,
) -> Answer<Vec<&'a Contract>> {
    let asked = match optional_contract(snapshot, id)? {
        Some(only) => vec![only],
        None => snapshot.book.billed_contracts().collect(),
    };
    Ok(asked.into_iter().filter(|it| caller.sees(it.id.as_str())).collect())
}

pub(crate) fn months(first: &str, last: &str) -> Answer<(Period, Period)> {
    let first: Period = parsed("first_period", first)?;
    let last = optional("last_period", last)?.unwrap_or(first);
    if last < first || first.through(last).count() > MONTHS_MAX {
        let problem = format!("{first} to {last} is not a range of 1 to {MONTHS_MAX} months");
        return Err(Invalid::new(problem, "give the earlier month first, or fewer months")
            .at("last_period")
            .into());
    }
    Ok((first, last))
}

fn closed(snapshot: &Snapshot, number: i64) -> Answer<v1::Statement> {
    let unknown = || {
        Failure::NotFound(format!("there is no statement {number}; the last is {}", snapshot.last_number()))
    };
    snapshot.closed_statement(number)?.ok_or_else(unknown)
}

pub(crate) fn find_statement(
    snapshot: &Snapshot,
    request: &v1::GetStatementRequest,
) -> Answer<v1::Statement> {
    if request.number != 0 {
        if !request.contract.is_empty() || !request.period.is_empty() {
            return Err(Invalid::new("there is a contract or period too", "give one or the other")
                .at("number")
                .into());
        }
        return closed(snapshot, request.number);
    }
    let (contract, period) = (contract(snapshot, &request.contract)?, parsed("period", &request.period)?);
    if let Some(frozen) = snapshot.book.closed_period(&contract.id, period) {
        return closed(snapshot, frozen.number);
    }
    let why = if contract.bills(period) {
        "it was added after a later period closed, so it is billed as a correction"
    } else {
        "it is outside the term or before billing_start"
    };
    let draft = snapshot
        .reconciler()
        .statements(contract, period, period)?
        .pop()
        .map(|it| statement_message(&it, snapshot.position));
    draft.ok_or_else(|| Failure::NotFound(format!("{} has no statement for {period}: {why}", contract.id)))
}

/// What was known when `statement` closed, if it has.
pub(crate) fn at_close<'a>(ledger: &'a Ledger, statement: &v1::Statement) -> Answer<Option<Snapshot<'a>>> {
    let moment =
        v1::AsOf { position: statement.method.as_ref().map(|it| it.position), time: statement.close_time };
    statement.number.map(|_| snapshot(ledger, Some(moment))).transpose()
}

pub(crate) fn statement(
    ledger: &Ledger,
    request: v1::GetStatementRequest,
) -> Answer<v1::GetStatementResponse> {
    let snapshot = snapshot(ledger, request.as_of)?;
    Ok(v1::GetStatementResponse {
        statement: Some(find_statement(&snapshot, &request)?),
        as_of: as_of(&snapshot),
    })
}

pub(crate) fn statements(
    ledger: &Ledger,
    caller: &Caller,
    mut request: v1::ListStatementsRequest,
) -> Answer<v1::ListStatementsResponse> {
    let page = Paging::take(&mut request.page_size, &mut request.page_token, request.as_of)
        .open(ledger, &request, PAGE_SIZES)?;
    let snapshot = &page.snapshot;
    let (first, last) = months(&request.first_period, &request.last_period)?;
    let contracts = visible_contracts(snapshot, caller, &request.contract)?;
    let read_cursor = |cursor: &str| -> Option<(ContractId, Period)> {
        let (period, id) = cursor.split_once(' ')?;
        Some((id.parse().ok()?, period.parse().ok()?))
    };
    let after = page.cursor.as_deref().map(|it| read_cursor(it).ok_or_else(foreign_token)).transpose()?;
    let reconciler = snapshot.reconciler();
    let wanted = contracts
        .into_iter()
        .flat_map(|contract| first.through(last).map(move |period| (contract, period)))
        .filter(|(contract, period)| Some((&contract.id, period)) > after.as_ref().map(|it| (&it.0, &it.1)))
        .filter(|(contract, period)| {
            let is_closed = snapshot.book.closed_period(&contract.id, *period).is_some();
            is_closed || contract.bills(*period) || reconciler.carrier(contract, first) == Some(*period)
        });
    let (wanted, next_page_token) =
        page.fill(wanted.map(Ok), |(contract, period)| format!("{period} {}", contract.id))?;
    let of_contract = |run: &[(&Contract, Period)]| {
        let frozen =
            run.iter().filter_map(|(contract, period)| snapshot.book.closed_period(&contract.id, *period));
        let mut statements: Vec<v1::Statement> =
            frozen.map(|it| closed(snapshot, it.number)).collect::<Answer<_>>()?;
        let drafts = snapshot.reconciler().statements(run[0].0, run[0].1, run[run.len() - 1].1)?;
        statements.extend(drafts.iter().map(|draft| statement_message(draft, snapshot.position)));
        Ok(statements)
    };
    let statements: Vec<Vec<_>> =
        wanted.par_chunk_by(|a, b| a.0.id == b.0.id).map(of_contract).collect::<Answer<_>>()?;
    let statements = statements.into_iter().flatten().collect();
    Ok(v1::ListStatementsResponse { statements, next_page_token, as_of: as_of(snapshot) })
}

pub(crate) fn fleet(ledger: &Ledger, request: v1::GetFleetRequest) -> Answer<v1::GetFleetResponse> {
    let snapshot = snapshot(ledger, request.as_of)?;
    let (first, last) = months(&request.first_period, &request.last_period)?;
    let zone: Zone = optional("time_zone", &request.time_zone)?.unwrap_or_default();
    let fleet = snapshot.reconciler().fleet(first, last, &zone)?;
    let fleet = Some(fleet_message(&fleet, (first, last), &zone, snapshot.position));
    Ok(v1::GetFleetResponse { fleet, as_of: as_of(&snapshot) })
}

pub(crate) fn coverage(
    ledger: &Ledger,
    caller: &Caller,
    request: v1::GetCoverageRequest,
) -> Answer<v1::GetCoverageResponse> {
    let snapshot = snapshot(ledger, request.as_of)?;
    let zone: Zone = optional("time_zone", &request.time_zone)?.unwrap_or_default();
    let scopes = match optional_contract(&snapshot, &request.contract)? {
        None if caller.contracts().is_some() => {
            snapshot.book.billed_contracts().filter(|it| caller.sees(it.id.as_str())).map(Some).collect()
        }
        only => vec![only],
    };
    let (reconciler, mut ends) = (snapshot.reconciler(), Vec::new());
    for scope in scopes {
        ends.extend(reconciler.covered_periods(scope, &zone)?.into_iter().flat_map(<[Period; 2]>::from));
    }
    let (first, last) = (ends.iter().min(), ends.iter().max());
    Ok(v1::GetCoverageResponse {
        first_period: text_of(first),
        last_period: text_of(last),
        as_of: as_of(&snapshot),
    })
}

pub(crate) fn balances(
    ledger: &Ledger,
    caller: &Caller,
    mut request: v1::ListBalancesRequest,
) -> Answer<v1::ListBalancesResponse> {
    let page = Paging::take(&mut request.page_size, &mut request.page_token, request.as_of)
        .open(ledger, &request, PAGE_SIZES)?;
    let (snapshot, reconciler) = (&page.snapshot, page.snapshot.reconciler());
    let only = optional_contract(snapshot, &request.contract)?;
    let all = (snapshot.book.contracts())
        .filter(|it| caller.sees(it.id.as_str()))
        .filter(|it| {
            only.is_none_or(|only| only.id == it.id) && Some(it.id.as_str()) > page.cursor.as_deref()
        })
        .map(|contract| Ok(balances_message(contract, &reconciler.outlook(contract)?)))
        .filter(|found: &Answer<v1::ContractBalances>| {
            !found.as_ref().is_ok_and(|it| it.balances.is_empty() && it.claims.is_empty())
        });
    let (contracts, next_page_token) = page.fill(all, |it| it.contract.clone())?;
    Ok(v1::ListBalancesResponse { contracts, next_page_token, as_of: as_of(snapshot) })
}
