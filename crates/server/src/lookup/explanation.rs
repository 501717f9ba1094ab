//! All that is behind one line of a statement.

use gpuledger_api::fields::parsed;
use gpuledger_api::{line_message, v1};
use gpuledger_core::quote;
use gpuledger_ledger::{Ledger, Snapshot};
use prost::Message;

use super::contracts::contract;
use super::facts::version_message;
use super::statements::{at_close, find_statement};
use crate::failure::{Answer, Failure};

const FACTS_MAX: usize = 1000;
/// The most lines that are given of a corrected period, and the most steps and units of each.
const RESTATED_MAX: usize = 20;
/// A line's `fact_names` and its intervals have the rest.
const INCIDENTS_PER_UNIT_MAX: usize = 1000;

pub(crate) struct WholeExplanation {
    /// What every page repeats.
    pub(crate) heading: v1::ExplainLineResponse,
    pub(crate) facts: Vec<v1::FactVersion>,
    pub(crate) details: Vec<Detail>,
}

/// One item of an explanation's pages.
pub(crate) enum Detail {
    Interval(v1::LineInterval),
    Unit(v1::SlaUnitCredit),
    FactName(String),
}

impl Detail {
    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Interval(interval) => interval.encoded_len(),
            Self::Unit(unit) => unit.encoded_len(),
            Self::FactName(name) => name.len(),
        }
    }

    pub(crate) fn add_to(&self, page: &mut v1::ExplainLineResponse) {
        match self {
            Self::Interval(interval) => page.intervals.push(interval.clone()),
            Self::Unit(unit) => page.sla_units.push(unit.clone()),
            Self::FactName(name) => page.fact_names.push(name.clone()),
        }
    }
}

pub(crate) fn whole_explanation(
    ledger: &Ledger,
    snapshot: &Snapshot,
    asked: &v1::GetStatementRequest,
    line_id: &str,
) -> Answer<WholeExplanation> {
    let shown = find_statement(snapshot, asked)?;
    let Some(index) = line_index(&shown, line_id) else {
        let ids: Vec<&str> = shown.lines.iter().map(|line| line.id.as_str()).collect();
        return Err(Failure::NotFound(format!(
            "the statement has no line {}; it has: {}",
            quote(line_id),
            ids.join(", ")
        )));
    };
    let line = shown.lines[index].clone();

    // The line is worked out again from what was known when it was issued, and must come out the same.
    let at_close = at_close(ledger, &shown)?;
    let basis = at_close.as_ref().unwrap_or(snapshot);
    let reconciler = basis.reconciler();
    let contract = contract(basis, &shown.contract)?;
    let period = parsed("period", &shown.period)?;
    let differs = || Failure::Internal("the line could not be worked out again as it was issued".to_owned());
    let draft = if asked.forecast {
        reconciler.forecast(contract, period, period)?.pop()
    } else {
        reconciler.draft(contract, period, shown.corrections_only)?
    };
    let mut draft = draft.ok_or_else(differs)?;
    let fresh = draft.lines.get_mut(index).ok_or_else(differs)?;
    let whole_line = line_message(fresh, contract.currency);
    if whole_line.id != line.id || whole_line.amount != line.amount {
        return Err(differs());
    }

    // There is a step for each unit that the line lists.
    fresh.sla_units.truncate(line.sla_units.len());
    let explanation = reconciler.explain(&draft, &draft.lines[index])?;
    let mut details =
        Vec::from_iter(explanation.intervals.iter().map(|interval| Detail::Interval(interval.into())));
    if line.abridged {
        details.extend(lists_of(whole_line));
    }

    let facts = versions(basis, &line, corrected_since(&shown, &line))?;
    let correction = draft.corrections.iter().find(|each| line.id == format!("correction/{}", each.period));
    let mut restated_lines = Vec::new();
    if let Some(correction) = correction {
        let all = reconciler.restated_lines(contract, correction.period)?;
        let changed = all.iter().filter(|restated| correction.change.lines.contains_key(&restated.id));
        for restated in changed.take(RESTATED_MAX) {
            let mut line = line_message(restated, contract.currency);
            let units = std::mem::take(&mut line.sla_units).into_iter().take(RESTATED_MAX);
            let sla_units = units.map(|unit| v1::SlaUnitCredit { incidents: Vec::new(), ..unit }).collect();
            restated_lines.push(v1::RestatedLine {
                line: Some(v1::Line {
                    sla_units,
                    abridged: restated.sla_units.len() > RESTATED_MAX,
                    ..without_lists(line)
                }),
                steps: restated.steps.iter().take(RESTATED_MAX).cloned().collect(),
            });
        }
    }
    let heading = v1::ExplainLineResponse {
        contract: shown.contract,
        period: shown.period,
        number: shown.number,
        time_zone: shown.time_zone,
        currency_code: shown.currency_code,
        line: Some(line),
        steps: explanation.steps,
        restated_lines,
        ..Default::default()
    };
    Ok(WholeExplanation { heading, facts, details })
}

pub(crate) fn without_lists(line: v1::Line) -> v1::Line {
    v1::Line { facts: Vec::new(), incidents: Vec::new(), sla_units: Vec::new(), abridged: false, ..line }
}

/// A customer's copy prints no ids, so a description names a line too, if no other line has it.
fn line_index(statement: &v1::Statement, name: &str) -> Option<usize> {
    let lines = || statement.lines.iter();
    let is_described = |line: &v1::Line| line.description == name;
    let described =
        lines().position(is_described).filter(|first| Some(*first) == lines().rposition(is_described));
    lines().position(|line| line.id == name).or(described)
}

fn lists_of(line: v1::Line) -> impl Iterator<Item = Detail> {
    let units = line.sla_units.into_iter().map(|mut unit| {
        unit.incidents.truncate(INCIDENTS_PER_UNIT_MAX);
        Detail::Unit(unit)
    });
    units.chain(line.facts.into_iter().chain(line.incidents).map(Detail::FactName))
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
