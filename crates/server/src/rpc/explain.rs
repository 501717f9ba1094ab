//! What is behind one line of a statement.

use gpuledger_api::fields::{missing, parsed};
use gpuledger_api::statement_message;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::{Change, Fact};
use gpuledger_core::quote;
use gpuledger_ledger::{Ledger, Snapshot};

use super::call::{Call, Rpc, Unary};
use crate::access::{Caller, READERS};
use crate::failure::{Answer, Failure};
use crate::lookup::{Paging, at_close, contract, find_statement, version_message};

const PAGE_SIZES: (usize, usize) = (1000, 10_000);
const FACTS_MAX: usize = 1000;

impl Rpc for v1::ExplainLineRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()> {
        self.statement.as_mut().map_or(Ok(()), |statement| statement.admit(ledger, caller))
    }
}

impl Unary for v1::ExplainLineRequest {
    type Response = v1::ExplainLineResponse;

    fn handle(mut self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let asked = self.statement.clone().ok_or_else(|| missing("statement"))?;
        let page = Paging::take(&mut self.page_size, &mut self.page_token, asked.as_of)
            .open(ledger, &self, PAGE_SIZES)?;
        let shown = find_statement(&page.snapshot, &asked)?;
        let Some(index) = shown.lines.iter().position(|line| line.id == self.line_id) else {
            let ids: Vec<&str> = shown.lines.iter().map(|line| line.id.as_str()).collect();
            return Err(Failure::NotFound(format!(
                "the statement has no line {}; it has: {}",
                quote(&self.line_id),
                ids.join(", ")
            )));
        };
        let at_close = at_close(ledger, &shown)?;
        let basis = at_close.as_ref().unwrap_or(&page.snapshot);
        let (reconciler, period) = (basis.reconciler(), parsed("period", &shown.period)?);
        let line = shown.lines[index].clone();
        let draft = (reconciler.statements(contract(basis, &shown.contract)?, period, period)?.pop())
            .filter(|draft| {
                statement_message(draft, 0)
                    .lines
                    .get(index)
                    .is_some_and(|it| (&it.id, &it.amount) == (&line.id, &line.amount))
            })
            .ok_or_else(|| {
                Failure::Internal("the line could not be worked out again as it was issued".to_owned())
            })?;
        let explanation = reconciler.explain(&draft, &draft.lines[index])?;
        let seen = page.number()?.unwrap_or(0);
        let rest = (1..).zip(&explanation.intervals).filter(|(number, _)| *number > seen);
        let (intervals, next_page_token) = page.fill(rest.map(Ok), |(number, _)| number.to_string())?;
        let corrected = shown.corrections.iter().find(|it| line.id == format!("correction/{}", it.period));
        Ok(v1::ExplainLineResponse {
            facts: if seen == 0 {
                versions(basis, &line, corrected.map(|it| it.since_position))?
            } else {
                Vec::new()
            },
            contract: shown.contract,
            period: shown.period,
            number: shown.number,
            time_zone: shown.time_zone,
            currency_code: shown.currency_code,
            line: Some(line),
            steps: explanation.steps,
            intervals: intervals.into_iter().map(|(_, interval)| interval.into()).collect(),
            next_page_token,
        })
    }

    fn redact_for_customer(response: &mut Self::Response, caller: &Caller) {
        // An allocation may have been another customer's in an earlier or later version.
        let is_seen = |message: &v1::FactChange| {
            Change::try_from(message.clone()).is_ok_and(|change| {
                change.fact.as_ref().and_then(Fact::contract).is_none_or(|id| caller.sees(id.as_str()))
            })
        };
        response.facts.retain(|version| version.change.as_ref().is_some_and(is_seen));
        for change in response.facts.iter_mut().filter_map(|version| version.change.as_mut()) {
            // A file's name may be about anyone.
            let kind = change.fact.as_ref().and_then(|fact| fact.kind.as_ref());
            if matches!(kind, Some(v1::fact::Kind::SampleImport(_))) {
                change.reference.clear();
            }
        }
    }
}

/// The version of each of the line's facts that stood at `since`, and all later ones.
fn versions(snapshot: &Snapshot, line: &v1::Line, since: Option<i64>) -> Answer<Vec<v1::FactVersion>> {
    let mut all = Vec::new();
    for name in line.facts.iter().chain(&line.incidents).take(FACTS_MAX) {
        let versions = snapshot.versions(&parsed("facts", name)?)?;
        let known =
            versions.partition_point(|version| version.position <= since.unwrap_or(snapshot.position));
        all.extend(versions[known.saturating_sub(1)..].iter().map(version_message));
    }
    all.truncate(FACTS_MAX);
    // An explanation goes to the customer.
    for fact in all.iter_mut().filter_map(|version| version.change.as_mut()?.fact.as_mut()) {
        if let Some(v1::fact::Kind::Contract(contract)) = &mut fact.kind {
            contract.support_cost = None;
        }
    }
    Ok(all)
}
