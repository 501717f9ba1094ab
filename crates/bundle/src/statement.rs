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
/// They follow from other contracts' rows, or from the whole inventory, and set no figure.
const FLEET_FINDINGS: [FindingKind; 3] =
    [FindingKind::OversubscribedGpu, FindingKind::UnknownModel, FindingKind::ClosedPeriodBlocker];

/// Whose facts the figures are worked out from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sight {
    OneContract,
    WholeLedger,
}

/// `previous` is the hash of the contract's statement before it. Returns the checkpoint that it carries.
pub(crate) fn check_attestation(
    statement: &v1::Statement,
    previous: &str,
    keys: &KeyChain,
) -> Result<Checkpoint> {
    let (name, given) =
        (format!("statement {}", statement.number()), statement.attestation.clone().unwrap_or_default());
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
    sight: Sight,
) -> Result<&'a Contract> {
    let Closed { number, contract, period, position, rules, .. } = figures_of(issued)?;
    ensure(rules.is_known(), || {
        let (version, latest) = (issued.method.clone().unwrap_or_default().rules_version, Rules::CURRENT);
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
    let draft =
        statement_message(&reconciler.statements(terms, period, period)?.pop().ok_or_else(absent)?, position);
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
        if sight == Sight::OneContract { without_the_fleet(statement) } else { statement }
    });
    let differences = differences(&issued, &fresh, "its facts and samples give");
    ensure(issued == fresh, || {
        format!("statement {number} does not follow from its facts and samples: {differences}")
    })?;
    Ok(terms)
}

fn without_the_fleet(mut statement: v1::Statement) -> v1::Statement {
    statement.hide_costs();
    for findings in
        statement.corrections.iter_mut().map(|it| &mut it.findings).chain([&mut statement.findings])
    {
        findings.retain(|finding| FLEET_FINDINGS.iter().all(|kind| kind.as_str() != finding.kind));
    }
    statement
}

/// The first few, in words. `source` introduces each value of `right`.
pub(crate) fn differences(given: &v1::Statement, right: &v1::Statement, source: &str) -> String {
    let ([given, right], mut found) = ([given, right].map(|it| to_json(it).unwrap_or_default()), Vec::new());
    compare("", (&given, &right), &mut |path, given, right| {
        found.push(format!("{path} is {given}, but {source} {right}"))
    });
    let more = found.len().saturating_sub(DIFFERENCES_SHOWN_MAX);
    found.truncate(DIFFERENCES_SHOWN_MAX);
    found.extend((more > 0).then(|| format!("and {more} more")));
    found.join("; ")
}

fn compare(
    path: &str,
    (given, right): (&Value, &Value),
    on_difference: &mut dyn FnMut(&str, &Value, &Value),
) {
    match (given, right) {
        (Value::Object(fields), Value::Object(_)) => {
            for (name, value) in fields {
                compare(
                    format!("{path}.{name}").trim_start_matches('.'),
                    (value, &right[name]),
                    on_difference,
                );
            }
        }
        (Value::Array(items), Value::Array(others)) if items.len() == others.len() => {
            for (index, pair) in items.iter().zip(others).enumerate() {
                compare(&format!("{path}[{index}]"), pair, on_difference);
            }
        }
        (Value::Array(items), Value::Array(others)) => {
            on_difference(&format!("the count of {path}"), &items.len().into(), &others.len().into())
        }
        _ if given != right => on_difference(path, given, right),
        _ => {}
    }
}
