//! What can be wrong with a message about use.

use crate::facts::{Disagreement, keyword_enum};
use crate::values::FactId;

keyword_enum! {
    ProblemKind, "a kind of problem" {
        Invalid = "invalid",
        Conflict = "conflict",
        Withdrawn = "withdrawn",
        AwaitingApproval = "awaiting_approval",
        LabelConflict = "label_conflict",
        ChangedTerms = "changed_terms",
        SecondStop = "second_stop",
        StopRestored = "stop_restored",
        StopBeforeStart = "stop_before_start",
        NoStart = "no_start",
        UnknownContract = "unknown_contract",
        UnknownTarget = "unknown_target",
        OutsideTerm = "outside_term",
        UnpricedItem = "unpriced_item",
        LostStop = "lost_stop",
        LostStart = "lost_start",
        AlreadyStopped = "already_stopped",
    }
}

impl ProblemKind {
    /// Whether the message is not stored, and never will be.
    pub fn is_refusal(self) -> bool {
        matches!(self, Self::Invalid | Self::Conflict | Self::Withdrawn)
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub id: String,
    pub kind: ProblemKind,
    pub message: String,
}

impl Problem {
    pub fn new(id: &FactId, kind: ProblemKind, message: String) -> Self {
        Self { id: id.to_string(), kind, message }
    }

    pub(super) fn conflict(id: &FactId, field: Disagreement) -> Self {
        let message = format!(
            "The ledger has {id} with another {field}, and that stands. Give new use a new id, or correct the old with WriteFacts."
        );
        Self::new(id, ProblemKind::Conflict, message)
    }

    pub(super) fn withdrawn(id: &FactId) -> Self {
        Self::new(
            id,
            ProblemKind::Withdrawn,
            format!("{id} was withdrawn, and stays so. Give new use a new id."),
        )
    }
}
