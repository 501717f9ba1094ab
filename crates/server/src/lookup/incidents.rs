//! The incidents that a statement lists: all of its own period's, and those behind its corrections.

use std::collections::BTreeMap;

use gpuledger_api::fields::{parsed, stamp};
use gpuledger_api::v1;
use gpuledger_core::Period;
use gpuledger_core::reconcile::JudgedIncident;
use gpuledger_core::reconcile::audit::printed;
use gpuledger_ledger::Snapshot;

use super::contracts::contract;
use crate::failure::Answer;

const INCIDENTS_MAX: usize = 2000;
const PLACES_MAX: usize = 10;
/// The verdict on an incident that an earlier statement listed, and that no longer touches the contract.
const WITHDRAWN: &str = "withdrawn";

/// `basis` is what the statement was worked out from, and `previous` the same of the contract's last one before it.
pub(super) fn add_incidents(
    statement: &mut v1::Statement,
    basis: &Snapshot,
    previous: Option<&Snapshot>,
) -> Answer<()> {
    let mut all = Vec::new();
    for correction in &statement.corrections {
        let now = incidents_in(basis, &statement.contract, &correction.period)?;
        let then = previous.map(|previous| incidents_in(previous, &statement.contract, &correction.period));
        all.extend(behind(correction, now, then.transpose()?.unwrap_or_default()));
    }
    if !statement.corrections_only {
        all.extend(incidents_in(basis, &statement.contract, &statement.period)?);
    }

    statement.unlisted_incident_count =
        (all.len() > INCIDENTS_MAX).then(|| (all.len() - INCIDENTS_MAX) as i64);
    all.truncate(INCIDENTS_MAX);
    statement.incidents = all;
    Ok(())
}

/// Of a corrected period's incidents, those that differ from what they were. If none does and the credit has
/// changed even so, as by a claim, they are all behind it.
fn behind(
    correction: &v1::Correction,
    now: Vec<v1::StatementIncident>,
    then: Vec<v1::StatementIncident>,
) -> Vec<v1::StatementIncident> {
    // An incident that merely ended after the period is the same within it.
    let settled =
        |incident: &v1::StatementIncident| v1::StatementIncident { ongoing: false, ..incident.clone() };
    let mut earlier =
        BTreeMap::from_iter(then.iter().map(|incident| (&incident.incident, settled(incident))));
    let mut changed = now.clone();
    changed.retain(|incident| earlier.remove(&incident.incident) != Some(settled(incident)));
    let gone = earlier.into_values();
    changed.extend(gone.map(|incident| v1::StatementIncident { verdict: WITHDRAWN.to_owned(), ..incident }));

    let is_credit_changed = correction.lines.iter().any(|line| line.id == "downtime_credit");
    if changed.is_empty() && is_credit_changed { now } else { changed }
}

fn incidents_in(snapshot: &Snapshot, id: &str, period: &str) -> Answer<Vec<v1::StatementIncident>> {
    let period: Period = parsed("period", period)?;
    let message = |JudgedIncident { outage, verdict, is_ongoing }| v1::StatementIncident {
        incident: outage.incident.to_string(),
        period: period.to_string(),
        cause: outage.cause.to_string(),
        start_time: stamp(outage.span.start),
        end_time: stamp(outage.span.end),
        ongoing: is_ongoing,
        place_count: outage.places.len() as i64,
        places: outage.places.into_iter().take(PLACES_MAX).collect(),
        gpu_count: outage.gpus.len() as i64,
        hours: printed(&outage.time.hours()),
        verdict: verdict.to_string(),
    };
    let judged = snapshot.reconciler().judged_incidents(contract(snapshot, id)?, period)?;
    Ok(judged.into_iter().map(message).collect())
}
