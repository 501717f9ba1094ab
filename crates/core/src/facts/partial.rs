//! What has been said of an allocation in one message or several, and how two such accounts are joined.

use super::fleet::{Allocation, AllocationKind, Target};
use super::items::ItemUse;
use super::labels::Labels;
use crate::values::{FactId, Instant, Share, Span};

/// The name of a field to which two messages give different values.
pub type Disagreement = &'static str;

/// An allocation that may lack its contract, its hardware or its start. Any other field that was left out has its
/// default.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PartialAllocation {
    pub id: FactId,
    /// Where one of the three is lacking, the row has a value that means nothing.
    pub row: Allocation,
    pub has_contract: bool,
    pub has_target: bool,
    pub has_start: bool,
}

/// The one value that either side gives, where each is a value and whether it was given.
fn either<T: Clone + PartialEq>(
    field: Disagreement,
    (one, has_one): (&T, bool),
    (other, has_other): (&T, bool),
) -> Result<T, Disagreement> {
    if has_one && has_other && one != other {
        return Err(field);
    }
    Ok(if has_one { one } else { other }.clone())
}

/// Like [`either`], for a field that is not given when it is `blank`.
fn unless<T: Clone + PartialEq>(
    field: Disagreement,
    blank: &T,
    one: &T,
    other: &T,
) -> Result<T, Disagreement> {
    either(field, (one, one != blank), (other, other != blank))
}

fn given<T: Clone + PartialEq + Default>(field: Disagreement, one: &T, other: &T) -> Result<T, Disagreement> {
    unless(field, &T::default(), one, other)
}

fn joined_labels(one: &Labels, other: &Labels) -> Result<Labels, Disagreement> {
    if one.iter().any(|(key, value)| other.get(key).is_some_and(|known| known != value)) {
        return Err("label");
    }
    Ok(one.iter().chain(other.iter()).map(|(key, value)| (key.to_owned(), value.to_owned())).collect())
}

impl PartialAllocation {
    pub fn of_whole(id: &FactId, row: &Allocation) -> Self {
        Self { id: id.clone(), row: row.clone(), has_contract: true, has_target: true, has_start: true }
    }

    /// All that the two say. The order makes no difference: of two ends, the earlier holds.
    pub fn joined(&self, other: &Self) -> Result<Self, Disagreement> {
        let [one, two] = [&self.row, &other.row];
        let start =
            either("start_time", (&one.span.start, self.has_start), (&two.span.start, other.has_start))?;
        let target: Target =
            either("GPU, node or model", (&one.target, self.has_target), (&two.target, other.has_target))?;
        let row = Allocation {
            id: Some(self.id.clone()),
            contract: either(
                "contract",
                (&one.contract, self.has_contract),
                (&two.contract, other.has_contract),
            )?,
            target,
            span: Span { start, end: one.span.end.min(two.span.end) },
            share: unless("share", &Share::WHOLE, &one.share, &two.share)?,
            kind: unless("kind", &AllocationKind::Use, &one.kind, &two.kind)?,
            workload: given("workload", &one.workload, &two.workload)?,
            billed_as: given("billed_as", &one.billed_as, &two.billed_as)?,
            session: given("session", &one.session, &two.session)?,
            gpu_count: given("gpu_count", &one.gpu_count, &two.gpu_count)?,
            count_details: given("gpu_type or mig_slices", &one.count_details, &two.count_details)?,
            account: given("account", &one.account, &two.account)?,
            labels: joined_labels(&one.labels, &two.labels)?,
            requested: given("request_time", &one.requested, &two.requested)?,
            replaces: given("replaces", &one.replaces, &two.replaces)?,
        };
        Ok(Self {
            id: self.id.clone(),
            row,
            has_contract: self.has_contract || other.has_contract,
            has_target: self.has_target || other.has_target,
            has_start: self.has_start || other.has_start,
        })
    }

    /// The allocation, once nothing is lacking. If it stops before it starts, as under two clocks, it has no length:
    /// ignoring that stop would bill it for ever.
    pub fn whole(&self) -> Option<Allocation> {
        let Span { start, end } = self.row.span;
        let row = || Allocation { span: Span { start, end: end.max(start) }, ..self.row.clone() };
        (self.has_contract && self.has_target && self.has_start).then(row)
    }

    /// In words, what is lacking.
    pub fn lacking(&self) -> String {
        let all =
            [(self.has_start, "start_time"), (self.has_contract, "contract"), (self.has_target, "hardware")];
        Vec::from_iter(all.into_iter().filter(|(has, _)| !has).map(|(_, field)| field)).join(" or ")
    }

    /// The time in which it is known to have run. With no time at all, that may be any.
    pub fn known_span(&self) -> Span {
        match self.row.span.end {
            end if self.has_start => Span::new(self.row.span.start, end.max(self.row.span.start + 1)),
            Instant::NEVER => Span::ALWAYS,
            end => Span::moment_before(end),
        }
    }
}

impl ItemUse {
    /// All that two messages with the same id say.
    pub fn joined(&self, other: &Self) -> Result<Self, Disagreement> {
        let differences = [
            ("contract", self.contract != other.contract),
            ("item", self.item != other.item),
            ("quantity", self.quantity != other.quantity),
            ("start_time", self.start != other.start),
        ];
        if let Some((field, _)) = differences.into_iter().find(|(_, differs)| *differs) {
            return Err(field);
        }
        Ok(Self {
            end: given("end_time", &self.end, &other.end)?,
            unit: given("unit", &self.unit, &other.unit)?,
            labels: joined_labels(&self.labels, &other.labels)?,
            ..self.clone()
        })
    }
}
