//! The version of a fact that one more message calls for.

use super::message::Report;
use super::problems::{Problem, ProblemKind};
use crate::facts::{Change, Fact, ItemUse, PartialAllocation};
use crate::values::Instant;

/// The reason of a version that a second stop has shortened. It tells that version from a person's correction.
const EARLIER_STOP: &str = "An earlier stop was reported.";

/// What one message calls for.
#[derive(Debug, Default)]
pub struct Merged {
    /// The fact as it should now stand, if the message adds to it.
    pub fact: Option<Fact>,
    pub reason: &'static str,
    pub problems: Vec<Problem>,
}

impl Report {
    /// What the message calls for, given the `history` of its fact and what is `pending` under its id.
    pub fn merged(&self, history: &[Change], pending: Option<&PartialAllocation>) -> Merged {
        self.try_merging(history, pending)
            .unwrap_or_else(|refusal| Merged { problems: vec![refusal], ..Merged::default() })
    }

    fn try_merging(
        &self,
        history: &[Change],
        pending: Option<&PartialAllocation>,
    ) -> Result<Merged, Problem> {
        let versions = Vec::from_iter(history.iter().filter_map(Change::standing).filter_map(Self::of_fact));
        let known = versions.last().cloned().or_else(|| pending.cloned().map(Self::Allocation));

        // What an earlier version holds is a repeat, even if someone has corrected the fact since.
        let body = self.clone().stopping_at(None);
        let is_old_body =
            versions.iter().any(|version| body.added_to(Some(version)) == version.added_to(None));
        let is_old_stop = self.end().is_none_or(|end| {
            versions.iter().any(|version| version.end() == Some(end.max(version.known_span().start)))
        });
        if history.last().is_some_and(|last| last.standing().is_none()) {
            return if is_old_body && is_old_stop {
                Ok(Merged::default())
            } else {
                Err(Problem::withdrawn(self.id()))
            };
        }

        let mut merged = Merged::default();
        let body = match &known {
            Some(known) if is_old_body => known.clone(),
            Some(known) => body.reconciled_with(known, history, &mut merged)?,
            None => body,
        };
        let end = match (known.as_ref().and_then(Self::end), self.end()) {
            (None, Some(end)) if versions.iter().any(|version| version.end().is_some()) => {
                let message =
                    format!("{} had lost its stop to a later write. It is billed until {end}.", self.id());
                merged.problems.push(Problem::new(self.id(), ProblemKind::StopRestored, message));
                Some(end)
            }
            (Some(first), Some(second)) if first != second && !is_old_stop => {
                Some(self.earlier_stop(first, second, history, &mut merged)?)
            }
            (first, second) => first.or(second),
        };

        let conflict = |field| Problem::conflict(self.id(), field);
        let fact = body.stopping_at(end).added_to(known.as_ref()).map_err(conflict)?;
        merged.fact = Some(fact).filter(|fact| history.last().and_then(Change::standing) != Some(fact));
        Ok(merged)
    }

    /// As much of this message, which has no stop, as may be added to what is `known`.
    fn reconciled_with(
        mut self,
        known: &Self,
        history: &[Change],
        merged: &mut Merged,
    ) -> Result<Self, Problem> {
        let id = self.id().clone();
        if let Err(field) = self.added_to(Some(known)) {
            // A stop must not be lost over a label, or the use would be billed for ever.
            self = self.without_labels();
            self.added_to(Some(known)).map_err(|field| Problem::conflict(&id, field))?;
            let message = format!(
                "The ledger has {id} with another {field}, and that stands. The rest of the message is stored, without its labels."
            );
            merged.problems.push(Problem::new(&id, ProblemKind::LabelConflict, message));
        }

        let is_billed = !history.is_empty();
        if is_billed && self.adds_terms_to(known) {
            if is_corrected(history) {
                return Err(Problem::conflict(&id, "share, kind or other term"));
            }
            let message = format!(
                "A later message has given {id} a share, a kind or another term, which changes what it is billed. Check it."
            );
            merged.problems.push(Problem::new(&id, ProblemKind::ChangedTerms, message));
        }
        Ok(self)
    }

    fn adds_terms_to(&self, known: &Self) -> bool {
        let terms = match self.clone().without_labels() {
            Self::Item(used) => Self::Item(ItemUse { unit: String::new(), ..used }),
            allocation => allocation,
        };
        terms.added_to(Some(known)) != known.added_to(None)
    }

    fn earlier_stop(
        &self,
        first: Instant,
        second: Instant,
        history: &[Change],
        merged: &mut Merged,
    ) -> Result<Instant, Problem> {
        let id = self.id();
        if is_corrected(history) {
            return Err(Problem::conflict(id, "end_time"));
        }
        let [earlier, later] = [first.min(second), first.max(second)];
        let message =
            format!("{id} was stopped at {earlier} and at {later}. It is billed until the earlier.");
        merged.problems.push(Problem::new(id, ProblemKind::SecondStop, message));
        merged.reason = EARLIER_STOP;
        Ok(earlier)
    }
}

/// Whether some version of the fact is more than the one before it with a message added.
fn is_corrected(history: &[Change]) -> bool {
    history.windows(2).any(|pair| {
        let [before, after] =
            [&pair[0], &pair[1]].map(|version| version.standing().and_then(Report::of_fact));
        let Some((before, after)) = before.zip(after) else { return true };
        let is_stop_moved = before.end().is_some() && before.end() != after.end();
        after.added_to(Some(&before)) != after.added_to(None)
            || (is_stop_moved && pair[1].reason != EARLIER_STOP)
    })
}
