//! `sacctmgr show event`: the times for which Slurm had a node down or drained become incidents.

use gpuledger_core::accounts::id_part;
use gpuledger_core::facts::{Cause, Caveat, CaveatKind, Change, Fact, Incident, Target};
use gpuledger_core::jobs::EVENT_PREFIX;
use gpuledger_core::{FactId, Invalid, NodeId, Span};

use super::record::Record;
use crate::options::Options;
use crate::outcome::Diagnostics;

/// Returns why the row is left out, if it is.
pub(super) fn add(
    record: &Record,
    options: &Options,
    diagnostics: &mut Diagnostics,
) -> Result<Option<&'static str>, Invalid> {
    let node = record.cell(&["nodename"]);
    let state = record.cell(&["state"]);
    let reason = record.cell(&["reason"]);
    if node.is_empty() {
        return Ok(Some("events of the whole cluster"));
    }
    // A state may end in marks, of which `$` means maintenance.
    let word = state.trim_end_matches(|mark: char| !mark.is_ascii_alphabetic()).to_ascii_uppercase();
    let is_planned = ["CLOUD", "FUT", "POWER"].iter().any(|start| word.starts_with(start))
        || ["powered down", "future"].iter().any(|known| reason.eq_ignore_ascii_case(known));
    if is_planned {
        return Ok(Some("nodes that were powered down on purpose"));
    }

    let node: NodeId = node.parse().map_err(|invalid: Invalid| invalid.at("NodeName"))?;
    let missing = || Invalid::new("the time is missing", "fill it in").at("TimeStart");
    let [start, _] = record.time("timestart", options)?.ok_or_else(missing)?;
    let end =
        record.time("timeend", options)?.map(|[first, second]| if first < start { second } else { first });
    let span = Span::open_ended(start, end);
    let cause =
        if word.contains("MAINT") || state.contains('$') { Cause::Maintenance } else { Cause::Provider };
    if span.start == span.end {
        return Ok(Some("events that took no time"));
    }

    // The id has the time as it is written, so that an import in another zone amends the same incident.
    let key = id_part(&format!("{node}.{}.{state}", record.cell(&["timestart"])));
    let id: FactId = format!("{EVENT_PREFIX}{key}").parse()?;
    let incident = Incident {
        id: Some(id.clone()),
        target: Target::Node(node.clone()),
        span,
        cause,
        note: reason.to_owned(),
    };
    let mut facts = vec![Fact::Incident(incident)];
    if cause == Cause::Provider && !word.starts_with("DOWN") {
        let state = if word.is_empty() { "down or drained" } else { state };
        let message = format!(
            "Slurm had {node} as {state} from {start}, which is taken for an outage, though jobs may have run on. \
             Amend or withdraw the incident if they did."
        );
        facts.push(Fact::Caveat(Caveat {
            id,
            ..Caveat::new(CaveatKind::Guessed, "drained_node", "", span, message)
        }));
    }

    for fact in facts {
        // An event that has ended gets a higher revision, so that an older export cannot reopen it.
        let change = Change { revision: end.is_some().into(), ..fact.into() };
        change.check()?;
        diagnostics.change(change, record.line);
    }
    Ok(None)
}
