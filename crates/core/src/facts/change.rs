//! When a version of a fact replaces the one before it.

use super::Fact;
use super::fleet::{Allocation, Undelivered};
use super::labels::Labels;
use super::name::FactName;

/// The start of the `reference` of a GPU that was made from an inventory row with a count of GPUs.
pub const COUNTED: &str = "counted";

/// One version of a fact.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub name: FactName,
    /// Only a withdrawal may leave the values out.
    pub fact: Option<Fact>,
    /// Whether this version withdraws the fact.
    pub void: bool,
    /// A number that the sender gives, so that older data cannot replace newer.
    pub revision: i64,
    pub reason: String,
    pub reference: String,
}

/// What a version does to its fact.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    Added,
    Amended,
    Withdrawn,
    /// Recorded as withdrawn, though nothing stood under that name.
    WithdrawnUnknown,
    /// The current version already says this.
    Unchanged,
    /// The version repeats an earlier one or has a lower revision, so the current one stands.
    Superseded,
}

impl Outcome {
    pub fn is_recorded(self) -> bool {
        !matches!(self, Self::Unchanged | Self::Superseded)
    }
}

impl From<Fact> for Change {
    fn from(fact: Fact) -> Self {
        Self { void: false, fact: Some(fact.clone()), ..Self::withdrawal(fact.name()) }
    }
}

impl Change {
    pub fn withdrawal(name: FactName) -> Self {
        Self { name, fact: None, void: true, revision: 0, reason: String::new(), reference: String::new() }
    }

    /// What stands once this version is recorded.
    pub fn standing(&self) -> Option<&Fact> {
        self.fact.as_ref().filter(|_| !self.void)
    }

    /// Whether a version with this `void` and `fact` withdraws `old` and names no other contract than its own.
    /// Only such a withdrawal may be shown to that contract's customer.
    pub fn is_own_withdrawal(void: bool, fact: Option<&Fact>, old: Option<&Fact>) -> bool {
        let named = fact.and_then(Fact::contract);
        (void || fact.is_none()) && (named.is_none() || named == old.and_then(Fact::contract))
    }

    /// Whether the two versions are equal but for their reason and reference. Those are ignored, so that old
    /// values cannot come back just because they are sent with a new reason.
    pub fn says_the_same_as(&self, other: &Self) -> bool {
        self.fact == other.fact && self.void == other.void && self.revision == other.revision
    }

    /// The version without the details that earlier releases did not read from the same file, or `None` if it
    /// has none of them.
    fn as_read_before(&self) -> Option<Self> {
        let fact = match self.fact.as_ref()? {
            Fact::Allocation(row) if row.requested.is_some() || row.labels != Labels::default() => {
                Fact::Allocation(Allocation { labels: Labels::default(), requested: None, ..row.clone() })
            }
            Fact::Undelivered(incident) if incident.site.is_some() => {
                Fact::Undelivered(Undelivered { site: None, ..incident.clone() })
            }
            _ => return None,
        };
        Some(Self { fact: Some(fact), ..self.clone() })
    }

    /// Whether this version brings back values that `current` has replaced. An old file that is imported again
    /// with more of its columns read must not undo what has been corrected since.
    fn is_replay(&self, current: &Self, history: &[Self]) -> bool {
        let is_in_history = |version: &Self| history.iter().any(|earlier| version.says_the_same_as(earlier));
        let is_old_reading = |bare: Self| {
            is_in_history(&bare)
                && !bare.says_the_same_as(current.as_read_before().as_ref().unwrap_or(current))
        };
        is_in_history(self) || self.as_read_before().is_some_and(is_old_reading)
    }

    /// What this version does after `history`, the fact's versions from oldest to newest.
    pub fn outcome(&self, history: &[Self]) -> Outcome {
        let Some(current) = history.last() else {
            return if self.void { Outcome::WithdrawnUnknown } else { Outcome::Added };
        };
        if self.says_the_same_as(current) {
            Outcome::Unchanged
        } else if self.revision < current.revision || self.is_replay(current, history) {
            Outcome::Superseded
        } else if self.void {
            Outcome::Withdrawn
        } else {
            Outcome::Amended
        }
    }
}
