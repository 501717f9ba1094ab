//! A period's manual changes: what was recorded in its month, and whatever was recorded at another time about it.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::fields::stamp;
use gpuledger_api::v1;
use gpuledger_core::facts::{Fact, FactName, Kind};
use gpuledger_core::{ContractId, Period, Span, Weight, Zone};
use gpuledger_ledger::{Ledger, Position, Snapshot, TrailContent, TrailEntry, Version};

use crate::failure::Answer;
use crate::lookup::describe_change;

/// The kinds of fact that meters and feeds write.
const REPORTED_KINDS: [Kind; 5] =
    [Kind::Registration, Kind::Instance, Kind::Fault, Kind::Caveat, Kind::PartialAllocation];
/// The kinds of fact that name their period, and so can be recorded before it.
const DATED_AHEAD_KINDS: [Kind; 2] = [Kind::Concession, Kind::Charge];

struct Listing<'a> {
    snapshot: &'a Snapshot<'a>,
    period: Period,
    month: Span,
    /// The approvals, by the position of the write that each let through.
    approved: BTreeMap<Position, (i64, String, String)>,
}

/// Oldest first.
pub(crate) fn manual_changes(
    ledger: &Ledger,
    snapshot: &Snapshot,
    period: Period,
) -> Answer<Vec<v1::ManualChange>> {
    let approved = ledger.admin_state(|admin| {
        let steps = admin.approval_steps.iter().filter(|(.., state)| *state == v1::ApprovalState::Approved);
        let decided = steps.filter_map(|(position, id, _)| Some((position, admin.approvals.get(id)?)));
        decided
            .map(|(position, it)| (*position, (it.id, it.proposed_by.clone(), it.decided_by.clone())))
            .collect()
    });
    let listing = Listing { snapshot, period, month: period.span(&Zone::default()), approved };
    let before_month = snapshot.position_at(listing.month.start + -1)?;

    let mut changes = Vec::new();
    for recorded in DATED_AHEAD_KINDS.into_iter().flat_map(|kind| snapshot.book.of_kind(kind)) {
        if listing.concerns(&recorded.fact) {
            changes.extend(listing.changes_of(&recorded.name, |position| position <= before_month)?);
        }
    }
    changes.sort_by_key(|change| change.position);

    let mut seen_in_write: (Position, BTreeSet<FactName>) = Default::default();
    for entry in snapshot.trail_after(before_month)? {
        let entry = entry?;
        match &entry.content {
            TrailContent::Change(name) => {
                if seen_in_write.0 != entry.position {
                    seen_in_write = (entry.position, BTreeSet::new());
                }
                if !REPORTED_KINDS.iter().any(|kind| name.is(*kind)) && seen_in_write.1.insert(name.clone()) {
                    changes.extend(listing.changes_of(name, |position| position == entry.position)?);
                }
            }
            TrailContent::Waived(statement) => changes.extend(listing.waiver(&entry, statement)),
            TrailContent::Acknowledgement(given) => changes.extend(listing.acknowledgement(&entry, given)),
        }
    }
    Ok(changes)
}

impl Listing<'_> {
    /// Whether the fact is about the period, whenever it was recorded.
    fn concerns(&self, fact: &Fact) -> bool {
        let contract = fact.contract().and_then(|id| self.snapshot.book.billed_contract(id));
        let month = contract.map_or(self.month, |contract| contract.period_span(self.period));
        match fact {
            Fact::Concession(concession) => concession.period == self.period,
            Fact::Charge(charge) => charge.period == self.period,
            Fact::Claim(claim) => claim.period == self.period,
            Fact::Allocation(row) => row.span.overlaps(month),
            Fact::Incident(incident) => incident.span.overlaps(month),
            Fact::Undelivered(lack) => lack.span.overlaps(month),
            Fact::ItemUse(used) => used.start < month.end && used.end.unwrap_or(used.start) >= month.start,
            Fact::Gpu(gpu) => gpu.service.overlaps(month),
            Fact::Contract(contract) => contract.bills(self.period),
            Fact::Price(price) => price.start < Some(month.end),
            Fact::ListedItem(listed) => listed.price.start < Some(month.end),
            Fact::Credit(credit) => credit.start < Some(month.end),
            Fact::Prepayment(paid) => paid.start < Some(month.end),
            Fact::SampleImport(import) => import.extent.overlaps(month),
            Fact::ModelName(_) => true,
            Fact::Provider(_)
            | Fact::Registration(_)
            | Fact::Instance(_)
            | Fact::Fault(_)
            | Fact::Business(_)
            | Fact::PartialAllocation(_)
            | Fact::Caveat(_) => false,
        }
    }

    /// Whether a scheduler or a collector would make this change by itself.
    fn is_reported(&self, version: &Version, old: Option<&Fact>) -> Answer<bool> {
        let Version { change, position, recorded, .. } = version;
        if change.name.is(Kind::SampleImport) {
            return Ok(!change.void);
        }
        if change.name.is(Kind::Allocation) || change.name.is(Kind::ItemUse) {
            let is_new = old.is_none() && !change.void;
            let is_late = |fact: &Fact| {
                self.concerns(fact) && fact.contract().is_some_and(|id| self.was_closed(id, *position))
            };
            // Only a person gives a reason.
            if !change.reason.is_empty() || (is_new && change.standing().is_some_and(is_late)) {
                return Ok(false);
            }
            // A stop is ordinary if its period was open then, whatever has closed since.
            let weight = || self.snapshot.book.at(position - 1).weight_of(old, change.standing(), *recorded);
            return Ok(is_new || matches!(weight(), Weight::Routine | Weight::Harmless));
        }
        // A collector writes a fault and its incident together.
        let fault = change.reference.parse::<FactName>().ok().filter(|name| name.is(Kind::Fault));
        let faults = fault.map(|name| self.snapshot.versions(&name)).transpose()?.unwrap_or_default();
        Ok(faults.iter().any(|fault| fault.position == *position))
    }

    /// The manual changes of the fact `name` at the positions that `is_wanted` takes.
    fn changes_of(
        &self,
        name: &FactName,
        is_wanted: impl Fn(Position) -> bool,
    ) -> Answer<Vec<v1::ManualChange>> {
        let versions = self.snapshot.versions(name)?;
        let mut changes = Vec::new();
        for (index, version) in versions.iter().enumerate().filter(|(_, version)| is_wanted(version.position))
        {
            let old = index.checked_sub(1).and_then(|earlier| versions[earlier].change.standing());
            let new = version.change.standing();
            let is_of_period = self.month.contains(version.recorded)
                || old.into_iter().chain(new).any(|fact| self.concerns(fact));
            if !is_of_period || self.is_reported(version, old)? {
                continue;
            }
            let action = match (old, new) {
                (_, None) => "withdrawn",
                (None, Some(_)) => "added",
                (Some(_), Some(_)) => "amended",
            };
            let contract = new.or(old).and_then(Fact::contract);
            changes.push(v1::ManualChange {
                record_time: stamp(version.recorded),
                action: action.to_owned(),
                subject: name.to_string(),
                contract: contract.map(ToString::to_string).unwrap_or_default(),
                description: describe_change(name, old, new),
                reason: version.change.reason.clone(),
                reference: version.change.reference.clone(),
                after_close: contract.is_some_and(|id| self.was_closed(id, version.position)),
                ..self.made_by(&version.actor, version.position)
            });
        }
        Ok(changes)
    }

    fn was_closed(&self, contract: &ContractId, position: Position) -> bool {
        let mut closed = self.snapshot.book.closed_periods(contract).iter();
        closed.any(|closed| closed.period == self.period && closed.position < position)
    }

    /// A change at `position`, with only its people filled in.
    fn made_by(&self, actor: &str, position: Position) -> v1::ManualChange {
        let mut change = v1::ManualChange { position, proposed_by: actor.to_owned(), ..Default::default() };
        if let Some((id, proposer, approver)) = self.approved.get(&position) {
            change.approval_id = Some(*id);
            change.proposed_by.clone_from(proposer);
            change.approved_by.clone_from(approver);
        }
        change
    }

    fn waiver(&self, entry: &TrailEntry, statement: &v1::Statement) -> Option<v1::ManualChange> {
        let waiver = statement.waiver.as_ref()?;
        let is_of_period = statement.period == self.period.to_string() || self.month.contains(entry.recorded);
        is_of_period.then(|| v1::ManualChange {
            record_time: stamp(entry.recorded),
            action: "waived".to_owned(),
            subject: statement.number().to_string(),
            contract: statement.contract.clone(),
            description: format!(
                "Closes {} as statement {}, in spite of {}.",
                statement.period,
                statement.number(),
                waiver.finding_kinds.join(", ").replace('_', " ")
            ),
            reason: waiver.reason.clone(),
            ..self.made_by(&entry.actor, entry.position)
        })
    }

    fn acknowledgement(&self, entry: &TrailEntry, given: &v1::Acknowledgement) -> Option<v1::ManualChange> {
        let (period, rest) = given.finding_id.split_once('/')?;
        let is_of_period = period == self.period.to_string() || self.month.contains(entry.recorded);
        // A finding's id has its kind next, and then its contract if it has one.
        let named = rest.split('/').nth(1).and_then(|id| id.parse::<ContractId>().ok());
        let contract = named.filter(|id| self.snapshot.book.billed_contract(id).is_some());
        is_of_period.then(|| v1::ManualChange {
            record_time: stamp(entry.recorded),
            action: "acknowledged".to_owned(),
            subject: given.finding_id.clone(),
            contract: contract.map(|id| id.to_string()).unwrap_or_default(),
            description: format!("Acknowledges the finding {}.", given.finding_id),
            reason: given.note.clone(),
            ..self.made_by(&entry.actor, entry.position)
        })
    }
}
