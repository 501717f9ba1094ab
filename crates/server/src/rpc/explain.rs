//! What is behind one line of a statement.

use gpuledger_api::fields::{missing, parsed};
use gpuledger_api::statement_message;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::{Change, Fact};
use gpuledger_core::quote;
use gpuledger_core::reconcile::Statement;
use gpuledger_ledger::{Ledger, Snapshot};

use super::call::{Call, Rpc, Unary};
use crate::access::{Caller, READERS};
use crate::failure::{Answer, Failure};
use crate::lookup::{PageSizes, Paging, at_close, contract, find_statement, version_message};

const PAGE_SIZES: PageSizes = PageSizes { default: 1000, max: 10_000 };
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

        // The line is worked out again from what was known when it was issued, and must come out the same.
        let at_close = at_close(ledger, &shown)?;
        let basis = at_close.as_ref().unwrap_or(&page.snapshot);
        let reconciler = basis.reconciler();
        let period = parsed("period", &shown.period)?;
        let line = shown.lines[index].clone();
        let draft = reconciler.statements(contract(basis, &shown.contract)?, period, period)?.pop();
        let Some(draft) = draft.filter(|draft| has_line(draft, index, &line)) else {
            return Err(Failure::Internal(
                "the line could not be worked out again as it was issued".to_owned(),
            ));
        };
        let explanation = reconciler.explain(&draft, &draft.lines[index])?;

        let seen = page.number()?.unwrap_or(0);
        let (intervals, next_page_token) = page.fill_after(seen, &explanation.intervals)?;
        // Only the first page has the facts.
        let facts =
            if seen == 0 { versions(basis, &line, corrected_since(&shown, &line))? } else { Vec::new() };
        Ok(v1::ExplainLineResponse {
            facts,
            contract: shown.contract,
            period: shown.period,
            number: shown.number,
            time_zone: shown.time_zone,
            currency_code: shown.currency_code,
            line: Some(line),
            steps: explanation.steps,
            intervals: intervals.into_iter().map(Into::into).collect(),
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

/// Whether the draft's line at `index` has the id and the amount of `line`.
fn has_line(draft: &Statement, index: usize, line: &v1::Line) -> bool {
    let lines = statement_message(draft, 0).lines;
    lines.get(index).is_some_and(|own| own.id == line.id && own.amount == line.amount)
}

/// If `line` is a correction, the position after which the changes that it bills were made.
fn corrected_since(statement: &v1::Statement, line: &v1::Line) -> Option<i64> {
    let mut corrections = statement.corrections.iter();
    let correction = corrections.find(|correction| line.id == format!("correction/{}", correction.period))?;
    Some(correction.since_position)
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

    // An explanation may be passed on to the customer, so the provider's costs are hidden from every role.
    for fact in all.iter_mut().filter_map(|version| version.change.as_mut()?.fact.as_mut()) {
        if let Some(v1::fact::Kind::Contract(contract)) = &mut fact.kind {
            contract.support_cost = None;
        }
    }
    Ok(all)
}
