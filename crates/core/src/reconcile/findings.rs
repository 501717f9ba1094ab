//! Findings: notes for the reader of a draft about facts that do not fit together. They are part of the
//! result, and not errors.

use std::collections::{BTreeMap, BTreeSet};

use crate::facts::{FactName, keyword_enum};
use crate::values::exact::Exact;

/// A finding lists this many subjects and facts at most, and counts the rest.
pub(super) const LISTED_MAX: usize = 100;
/// A finding's message names this many subjects at most.
const NAMED_IN_MESSAGE_MAX: usize = 5;

keyword_enum! {
    FindingKind, "a kind of finding" {
        UnpricedUse = "unpriced_use",
        OversubscribedGpu = "oversubscribed_gpu",
        UnknownTarget = "unknown_target",
        MissingRack = "missing_rack",
        NotInService = "not_in_service",
        NoListPrice = "no_list_price",
        EstimatedActivity = "estimated_activity",
        UnplacedUse = "unplaced_use",
        UnknownGpuType = "unknown_gpu_type",
        InvalidSamples = "invalid_samples",
        UnlistedGpu = "unlisted_gpu",
        UnknownModel = "unknown_model",
        UnknownContract = "unknown_contract",
        OutsideTerm = "outside_term",
        UnmatchedIncident = "unmatched_incident",
        UndeliveredTooMany = "undelivered_too_many",
        IdleClaim = "idle_claim",
        ClosedPeriodBlocker = "closed_period_blocker",
        PeriodRunning = "period_running",
        EarlierPeriodOpen = "earlier_period_open",
        CollectorBehind = "collector_behind",
        NewerRules = "newer_rules",
        LikelySwap = "likely_swap",
        UnmatchedReplacement = "unmatched_replacement",
        MissingSite = "missing_site",
        UnknownSite = "unknown_site",
        CostlySwap = "costly_swap",
        UnitMismatch = "unit_mismatch",
        UnknownItem = "unknown_item",
    }
}

impl FindingKind {
    /// Whether a finding of this kind stops its period from closing.
    pub fn blocks_close(self) -> bool {
        matches!(
            self,
            Self::UnpricedUse
                | Self::OversubscribedGpu
                | Self::UnknownTarget
                | Self::MissingRack
                | Self::MissingSite
                | Self::UnitMismatch
                | Self::PeriodRunning
                | Self::EarlierPeriodOpen
                | Self::NewerRules
        )
    }

    fn headline_and_remedy(self) -> (&'static str, &'static str) {
        match self {
            Self::UnpricedUse => (
                "Use has no price and is not in the amount due",
                "Add a list price in the contract's currency or a contract price, or map a GPU's product name to a priced model.",
            ),
            Self::OversubscribedGpu => (
                "Shares in use add up to more than the whole GPU, or one instance, across contracts",
                "End, amend or withdraw one of the allocations.",
            ),
            Self::UnknownTarget => (
                "An allocation names a GPU or node that is not in the inventory, so it is not billed",
                "Add it to the inventory, or correct the allocation.",
            ),
            Self::MissingRack => (
                "The SLA is per rack, but a GPU in use has no rack and earns no credit",
                "Give it a rack in the inventory.",
            ),
            Self::NotInService => (
                "An allocation holds no GPU in service for some of its time, which is not billed",
                "If that is wrong, correct the dates in the inventory or in the allocation.",
            ),
            Self::EstimatedActivity => (
                "The allocations do not say which of a node's GPUs they held, so activity and downtime are estimated from all of them",
                "For exact figures, name the GPUs.",
            ),
            Self::UnplacedUse => (
                "Some counted GPUs are on no node that can be named, so they are billed with no activity or downtime",
                "For those figures, name the nodes or the GPUs.",
            ),
            Self::UnknownGpuType => (
                "A job's type of GPU is not the name of a GPU in its node, and is billed as a whole one",
                "If it is a part of a GPU or another model, say so with --gres, and import the jobs again.",
            ),
            Self::NoListPrice => (
                "Hours with no list price are worth 0 in the effective ratio",
                "Add a list price for the model.",
            ),
            Self::InvalidSamples => (
                "Samples with no utilization from 0 to 100 cover no time",
                "Check the source of the samples. Money is not affected.",
            ),
            Self::UnlistedGpu => (
                "Telemetry reports a GPU that its node's inventory does not list, so no allocation of the node holds it",
                "Add it to the inventory, or give the inventory the id that telemetry uses. Until then the fleet counts both.",
            ),
            Self::UnknownModel => (
                "A reservation, price, credit or concession names a model that no GPU has",
                "Unless such GPUs are yet to come, spell the model as the inventory does.",
            ),
            Self::UnknownContract => (
                "A fact names a contract that does not exist, so it is on no statement",
                "Add the contract, or correct or withdraw the fact.",
            ),
            Self::OutsideTerm => (
                "An allocation, item, concession, charge or prepayment falls outside what its contract bills, and that part is on no statement",
                "Extend the term, or correct the fact.",
            ),
            Self::UndeliveredTooMany => (
                "An incident says that more GPUs were undelivered than were reserved and not in use, and only those count",
                "Correct its model, count or dates, or the allocations.",
            ),
            Self::IdleClaim => (
                "A claim has no effect, since it is dated before its period or after the deadline, or the period's SLA needs none",
                "Correct the claim, or honour a late one with a concession.",
            ),
            Self::ClosedPeriodBlocker => (
                "Late facts give a closed period what would have blocked its close, so some use may not be billed",
                "Mend the facts, and a later statement carries the correction.",
            ),
            Self::PeriodRunning => ("The period is not over", "Close it after that."),
            Self::EarlierPeriodOpen => (
                "An earlier period is not closed",
                "Close that first or, if its history is not to be billed here, give the contract a billing_start.",
            ),
            Self::NewerRules => (
                "An earlier statement was issued under rules that this gpuledger does not have, so its corrections cannot be worked out",
                "Close with the release that issued it, or a later one.",
            ),
            Self::CollectorBehind => (
                "A collector's samples stop before its GPUs' use in the period does, so it may still hold some",
                "Bring it back. What arrives after the close comes as a correction.",
            ),
            Self::LikelySwap => (
                "Hardware that had an incident seems to have been swapped, and the SLA measures each apart",
                "Give the new allocation a replaces, or say in the SLA's swaps how such hardware counts.",
            ),
            Self::UnmatchedReplacement => (
                "An allocation replaces nothing that the contract used before it in the period, so it is measured apart",
                "Name the allocation, node or GPU that it replaces.",
            ),
            Self::MissingSite => (
                "A model is reserved or priced by site, but a GPU in use has no site",
                "Give it a site in the inventory. For a count of GPUs, name their node.",
            ),
            Self::UnknownSite => (
                "A reservation or price names a site that has no GPU",
                "Unless such GPUs are yet to come, spell the site as the inventory does.",
            ),
            Self::CostlySwap => (
                "Use is billed on demand, and a swap of hardware may be the cause",
                "End the old allocation at the swap, give the new one a billed_as, or move the reservation.",
            ),
            Self::UnitMismatch => (
                "An item's prices and uses name different units, and quantities are never converted",
                "Give its prices one unit, or give each use the unit of the price that applies to it.",
            ),
            Self::UnknownItem => (
                "The contract prices an item whose name differs only slightly from one that is billed at the list price",
                "Spell the item as its uses do.",
            ),
            Self::UnmatchedIncident => (
                "An incident names a GPU or node that is not in the inventory, so it earns no credit",
                "Add it to the inventory, or correct the incident.",
            ),
        }
    }
}

/// Everything of one kind that was found in a statement, in the fleet's figures or at a close.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Finding {
    pub kind: FindingKind,
    pub message: String,
    pub remedy: &'static str,
    /// The GPUs, nodes, models or contracts concerned.
    pub subjects: Vec<String>,
    pub facts: Vec<FactName>,
    pub hours: Option<Exact>,
    /// The number of subjects, listed or not. For invalid samples, it is the number of samples.
    pub count: u64,
}

/// What has been gathered so far for one finding.
#[derive(Debug, Clone, Default)]
pub(super) struct Evidence {
    subjects: BTreeSet<String>,
    facts: BTreeSet<FactName>,
    hours: Option<Exact>,
    sample_count: Option<u64>,
}

impl Evidence {
    pub(super) fn fact(&mut self, name: &FactName) -> &mut Self {
        self.facts.insert(name.clone());
        self
    }

    /// Adds `hours` to the GPU-hours that the finding is about.
    pub(super) fn hours(&mut self, hours: Exact) {
        *self.hours.get_or_insert_default() += hours;
    }

    fn into_finding(self, kind: FindingKind) -> Finding {
        let (headline, remedy) = kind.headline_and_remedy();
        let subject_count = self.subjects.len();
        let subjects: Vec<String> = self.subjects.into_iter().take(LISTED_MAX).collect();

        let mut named = subjects[..subject_count.min(NAMED_IN_MESSAGE_MAX)].join(", ");
        if subject_count > NAMED_IN_MESSAGE_MAX {
            named += &format!(" and {} more", subject_count - NAMED_IN_MESSAGE_MAX);
        }
        let message = match self.sample_count {
            Some(count) => format!("{headline}: {count} on {named}."),
            None => format!("{headline}: {named}."),
        };

        let facts = self.facts.into_iter().take(LISTED_MAX).collect();
        let count = self.sample_count.unwrap_or(subject_count as u64);
        Finding { kind, message, remedy, subjects, facts, hours: self.hours, count }
    }
}

/// Gathers evidence into one finding of each kind.
#[derive(Debug, Clone, Default)]
pub(super) struct Findings(BTreeMap<FindingKind, Evidence>);

impl Findings {
    /// Adds `subject` to the finding of this `kind`. Facts and hours can be added to the result.
    pub(super) fn note(&mut self, kind: FindingKind, subject: impl ToString) -> &mut Evidence {
        let evidence = self.0.entry(kind).or_default();
        evidence.subjects.insert(subject.to_string());
        evidence
    }

    /// Notes that `gpus` had `count` invalid samples between them.
    pub(super) fn note_invalid_samples(&mut self, gpus: impl IntoIterator<Item = impl ToString>, count: u64) {
        for gpu in gpus {
            self.note(FindingKind::InvalidSamples, gpu);
        }
        if let Some(evidence) = self.0.get_mut(&FindingKind::InvalidSamples) {
            *evidence.sample_count.get_or_insert(0) += count;
        }
    }

    /// The findings, in order of kind.
    pub(super) fn into_list(self) -> Vec<Finding> {
        self.0.into_iter().map(|(kind, evidence)| evidence.into_finding(kind)).collect()
    }
}
