//! The time that `increment` and `minimum` add to an allocation, or to a session of allocations.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use crate::book::Book;
use crate::derive::Stay;
use crate::facts::{Allocation, AllocationKind, Contract, FactName};
use crate::values::{FactId, GpuTime, Instant, Millis, Span, SpanSet, Steps};

/// The time that is added on one GPU.
#[derive(Debug, Clone)]
pub(crate) struct Rounding<'a> {
    /// When the added time accrues: the last millisecond of the allocation, or of its session.
    pub(crate) moment: Instant,
    pub(crate) time: GpuTime,
    pub(crate) allocation: &'a FactName,
    pub(crate) stay: Rc<Stay>,
}

/// What an allocation holds of one GPU in its last millisecond. The added time is billed on this.
struct LastShare<'a> {
    allocation: &'a FactName,
    stay: Rc<Stay>,
    share_units: i64,
}

/// Allocations that are rounded as one.
#[derive(Default)]
struct Session<'a> {
    /// The time within the term that any of the allocations covers.
    spans: SpanSet,
    /// The share units that the allocations hold, and when.
    held: Vec<(Span, i64)>,
    /// What the session holds in its last millisecond.
    last_shares: Vec<LastShare<'a>>,
}

/// Works out a contract's roundings. Call `see` for each GPU that each allocation holds, then `finish`.
pub(super) struct Rounder<'a> {
    contract: &'a Contract,
    now: Instant,
    sessions: BTreeMap<&'a FactId, Session<'a>>,
    roundings: Vec<Rounding<'a>>,
}

/// Whether the contract has an increment or a minimum in any period.
fn rounds(contract: &Contract) -> bool {
    let amended =
        contract.amendments.iter().flat_map(|amendment| [amendment.increment, amendment.minimum]).flatten();
    amended.chain([contract.increment, contract.minimum]).any(|length| length > 0)
}

/// Whether the contract rounds sessions, which may have begun any time before.
pub(crate) fn rounds_sessions(book: &Book, contract: &Contract) -> bool {
    rounds(contract) && book.has_sessions(&contract.id)
}

impl<'a> Rounder<'a> {
    /// Returns `None` if the contract never rounds.
    pub(super) fn new(
        book: &'a Book,
        contract: &'a Contract,
        horizon: Instant,
        now: Instant,
    ) -> Option<Self> {
        if !rounds(contract) {
            return None;
        }

        let mut spans_by_session: HashMap<&FactId, Vec<Span>> = HashMap::new();
        for (_, row) in book.allocations_of(&contract.id, horizon) {
            if let Some(session) = &row.session {
                spans_by_session.entry(session).or_default().push(row.span.clip(contract.term));
            }
        }
        let sessions = spans_by_session
            .into_iter()
            .map(|(id, spans)| (id, Session { spans: spans.into_iter().collect(), ..Session::default() }))
            .collect();
        Some(Self { contract, now, sessions, roundings: Vec::new() })
    }

    /// Takes note that `row` held `share_units` of a GPU over `span`.
    pub(super) fn see(
        &mut self,
        name: &'a FactName,
        row: &Allocation,
        stay: &Rc<Stay>,
        span: Span,
        share_units: i64,
    ) {
        let within_term = row.span.clip(self.contract.term);
        let last_share = || LastShare { allocation: name, stay: stay.clone(), share_units };
        if let Some(session) = row.session.as_ref().and_then(|id| self.sessions.get_mut(id)) {
            session.held.push((span, share_units));
            if session.spans.iter().last().is_some_and(|last| last.end == span.end) {
                session.last_shares.push(last_share());
            }
        } else if row.kind == AllocationKind::Use && span.end == within_term.end {
            self.round_up(within_term.length(), within_term.end, last_share());
        }
    }

    /// Records the time that is added to an allocation or session of this `length`, once it has ended.
    fn round_up(&mut self, length: Millis, end: Instant, share: LastShare<'a>) {
        let moment = end + -1;
        let terms = self.contract.terms(self.contract.period_at(moment));
        let step = terms.increment.max(1);
        let billed_length = (length.max(terms.minimum) + step - 1) / step * step;
        let added = billed_length - length;

        if added > 0 && end <= self.now {
            let LastShare { allocation, stay, share_units } = share;
            let time = GpuTime::new(share_units, added);
            self.roundings.push(Rounding { moment, time, allocation, stay });
        }
    }

    /// Rounds the sessions, and returns all the roundings.
    ///
    /// A session pays for the number of GPUs that it held for longest, so neither the overlap of a swap
    /// nor allocations that end a moment apart change the charge. That number is divided among the
    /// session's last GPUs, by share.
    pub(super) fn finish(mut self) -> Vec<Rounding<'a>> {
        for Session { spans, held, last_shares } in std::mem::take(&mut self.sessions).into_values() {
            let end = spans.iter().last().unwrap_or_default().end;
            let mut units_left = longest_held_level(held);
            let mut weight_left: i64 = last_shares.iter().map(|share| share.share_units).sum();

            for share in last_shares {
                let weight = share.share_units;
                let part = (i128::from(units_left) * i128::from(weight) / i128::from(weight_left)) as i64;
                units_left -= part;
                weight_left -= weight;
                self.round_up(spans.length(), end, LastShare { share_units: part, ..share });
            }
        }
        self.roundings
    }
}

/// The sum of share units that was held for the longest time in total. Of two that tie, it is the larger.
fn longest_held_level(held: Vec<(Span, i64)>) -> i64 {
    let mut length_by_level: BTreeMap<i64, Millis> = BTreeMap::new();
    for (span, level) in Steps::from_iter(held).pieces(Span::ALWAYS) {
        *length_by_level.entry(level).or_default() += span.length();
    }
    length_by_level.into_iter().max_by_key(|(_, length)| *length).map_or(0, |(level, _)| level)
}
