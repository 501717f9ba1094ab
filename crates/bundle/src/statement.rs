//! Checks one closed statement: its signature, its predecessor, and every figure.

use gpuledger_api::json::to_json;
use gpuledger_api::{statement_message, v1};
use gpuledger_core::facts::Contract;
use gpuledger_core::reconcile::{FindingKind, Reconciler};
use gpuledger_core::{Book, Closed, Rules};
use gpuledger_proof::{Checkpoint, KeyChain};
use serde_json::Value;

use crate::{Error, Result, about, ensure, unreadable};

const DIFFERENCES_SHOWN_MAX: usize = 5;
/// These findings follow from other contracts' rows, or from the whole inventory or price list, and set no figure.
const FLEET_FINDINGS: [FindingKind; 5] = [
    FindingKind::MissingSite,
    FindingKind::UnknownSite,
    FindingKind::OversubscribedGpu,
    FindingKind::UnknownModel,
    FindingKind::ClosedPeriodBlocker,
];

/// Whose facts the figures are worked out from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    OneContract,
    WholeLedger,
}

/// Checks a statement's signature, and that it follows `previous`, the hash of the contract's statement
/// before it. Returns the checkpoint that it carries.
pub(crate) fn check_attestation(
    statement: &v1::Statement,
    previous: &str,
    keys: &KeyChain,
) -> Result<Checkpoint> {
    let name = format!("statement {}", statement.number());
    let given = statement.attestation.clone().unwrap_or_default();
    let text = keys.open(&given.signature).map_err(about(&name))?;
    ensure(text == statement.signed_text(&given.sha256), || {
        format!("{name} is not the one that was signed")
    })?;
    ensure(given.previous_sha256 == previous, || {
        format!("{name} does not follow the contract's statement before it")
    })?;
    keys.open_checkpoint(&given.checkpoint).map_err(about(format!("the checkpoint of {name}")))
}

pub(crate) fn figures_of(statement: &v1::Statement) -> Result<Closed> {
    Closed::try_from(statement.clone()).map_err(unreadable(format!("statement {}", statement.number())))
}

/// Works `issued` out again, and returns its contract. `book` must be under the rules that issued it.
pub(crate) fn recompute<'a>(
    book: &'a Book,
    reconciler: &Reconciler<'a>,
    issued: &v1::Statement,
    scope: Scope,
) -> Result<&'a Contract> {
    let Closed { number, contract, period, position, rules, is_corrections_only, .. } = figures_of(issued)?;
    ensure(rules.is_known(), || {
        let version = issued.method.clone().unwrap_or_default().rules_version;
        let latest = Rules::CURRENT;
        format!(
            "statement {number} was worked out by version {version} of the rules, and this gpuledger has versions up to {latest}; use a newer release"
        )
    })?;

    let absent = || {
        Error::Failed(format!(
            "the facts behind statement {number} give {contract} no statement for {period}"
        ))
    };
    let terms = book.billed_contract(&contract).ok_or_else(absent)?;
    let recomputed = reconciler.draft(terms, period, is_corrections_only)?.ok_or_else(absent)?;
    let draft = statement_message(&recomputed, position);

    // What the close itself added cannot be recomputed, so it is copied.
    let v1::Statement {
        state, number: given, close_time, closed_by, waiver, attestation, may_replace, ..
    } = issued.clone();
    let fresh = v1::Statement {
        state,
        number: given,
        close_time,
        closed_by,
        waiver,
        attestation,
        may_replace,
        ..draft
    };

    let [issued, fresh] = [issued.clone(), fresh].map(|mut statement| {
        statement.drop_prose();
        if scope == Scope::OneContract { without_the_fleet(statement) } else { statement }
    });
    let differences = differences(&issued, &fresh, "its facts and samples give");
    ensure(issued == fresh, || {
        format!("statement {number} does not follow from its facts and samples: {differences}")
    })?;
    Ok(terms)
}

fn without_the_fleet(mut statement: v1::Statement) -> v1::Statement {
    statement.hide_costs();
    let in_corrections = statement.corrections.iter_mut().map(|correction| &mut correction.findings);
    for findings in in_corrections.chain([&mut statement.findings]) {
        findings.retain(|finding| FLEET_FINDINGS.iter().all(|kind| kind.as_str() != finding.kind));
    }
    statement
}

/// The first few differences between two statements, in words. `source` introduces each value of `right`.
pub(crate) fn differences(given: &v1::Statement, right: &v1::Statement, source: &str) -> String {
    let given = to_json(given).unwrap_or_default();
    let right = to_json(right).unwrap_or_default();
    let mut found = Vec::new();
    compare("", &given, &right, &mut |path, given, right| {
        found.push(format!("{path} is {given}, but {source} {right}"))
    });
    let more = found.len().saturating_sub(DIFFERENCES_SHOWN_MAX);
    found.truncate(DIFFERENCES_SHOWN_MAX);
    if more > 0 {
        found.push(format!("and {more} more"));
    }
    found.join("; ")
}

fn compare(path: &str, given: &Value, right: &Value, on_difference: &mut dyn FnMut(&str, &Value, &Value)) {
    match (given, right) {
        (Value::Object(fields), Value::Object(_)) => {
            for (name, value) in fields {
                let path = format!("{path}.{name}");
                compare(path.trim_start_matches('.'), value, &right[name], on_difference);
            }
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            for (index, (item, other)) in items.iter().zip(others).enumerate() {
                compare(&format!("{path}[{index}]"), item, other, on_difference);
            }
        }
        (Value::Array(items), Value::Array(others)) => {
            on_difference(&format!("the count of {path}"), &items.len().into(), &others.len().into())
        }
        _ if given != right => on_difference(path, given, right),
        _ => {}
    }
}
