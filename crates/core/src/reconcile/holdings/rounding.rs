//! The time that `increment` and `minimum` add to a row, or to a session of rows.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use crate::book::Book;
use crate::derive::Stay;
use crate::facts::{Allocation, AllocationKind, Contract, FactName};
use crate::values::{FactId, GpuTime, Instant, Millis, Span, SpanSet, Steps};

/// What is added on one GPU.
#[derive(Debug, Clone)]
pub(crate) struct Rounding<'a> {
    /// The last millisecond of the row, or of its session.
    pub(crate) moment: Instant,
    pub(crate) time: GpuTime,
    pub(crate) allocation: &'a FactName,
    pub(crate) stay: Rc<Stay>,
}

#[derive(Default)]
struct Session<'a> {
    /// Its rows, within the term.
    spans: SpanSet,
    held: Vec<(Span, i64)>,
    /// What it holds in its last millisecond, in share units.
    last: Vec<(&'a FactName, Rc<Stay>, i64)>,
}

pub(super) struct Rounder<'a> {
    contract: &'a Contract,
    now: Instant,
    sessions: BTreeMap<&'a FactId, Session<'a>>,
    roundings: Vec<Rounding<'a>>,
}

pub(crate) fn rounds(contract: &Contract) -> bool {
    let amended = contract.amendments.iter().flat_map(|it| [it.increment, it.minimum]).flatten();
    amended.chain([contract.increment, contract.minimum]).any(|length| length > 0)
}

impl<'a> Rounder<'a> {
    /// `None` if the contract never rounds.
    pub(super) fn new(book: &'a Book, contract: &'a Contract, now: Instant) -> Option<Self> {
        rounds(contract).then_some(())?;
        let mut rows: HashMap<&FactId, Vec<Span>> = HashMap::new();
        for (_, row) in book.allocations_of(&contract.id, Instant::EPOCH) {
            if let Some(session) = &row.session {
                rows.entry(session).or_default().push(row.span.clip(contract.term));
            }
        }
        let session = |spans: Vec<Span>| Session { spans: spans.into_iter().collect(), ..Session::default() };
        let sessions = rows.into_iter().map(|(id, spans)| (id, session(spans))).collect();
        Some(Self { contract, now, sessions, roundings: Vec::new() })
    }

    /// Takes note that `row` held `share_units` of a GPU over `span`.
    pub(super) fn see(
        &mut self,
        (name, row): (&'a FactName, &Allocation),
        stay: &Rc<Stay>,
        span: Span,
        share_units: i64,
    ) {
        let own = row.span.clip(self.contract.term);
        if let Some(session) = row.session.as_ref().and_then(|id| self.sessions.get_mut(id)) {
            session.held.push((span, share_units));
            if session.spans.iter().last().is_some_and(|last| last.end == span.end) {
                session.last.push((name, stay.clone(), share_units));
            }
        } else if row.kind == AllocationKind::Use && span.end == own.end {
            self.add(own.length(), own.end, (name, stay.clone(), share_units));
        }
    }

    fn add(
        &mut self,
        length: Millis,
        end: Instant,
        (allocation, stay, share_units): (&'a FactName, Rc<Stay>, i64),
    ) {
        let moment = end + -1;
        let terms = self.contract.terms(self.contract.period_at(moment));
        let step = terms.increment.max(1);
        let added = (length.max(terms.minimum) + step - 1) / step * step - length;
        if added > 0 && end <= self.now {
            self.roundings.push(Rounding {
                moment,
                time: GpuTime::new(share_units, added),
                allocation,
                stay,
            });
        }
    }

    /// A session pays for the number of GPUs that it held for longest, so neither the overlap of a
    /// swap nor rows that end a moment apart change it. Its last GPUs carry that, by share.
    pub(super) fn finish(mut self) -> Vec<Rounding<'a>> {
        for Session { spans, held, last } in std::mem::take(&mut self.sessions).into_values() {
            let mut lengths: BTreeMap<i64, Millis> = BTreeMap::new();
            for (span, level) in held.into_iter().collect::<Steps>().pieces(Span::ALWAYS) {
                *lengths.entry(level).or_default() += span.length();
            }
            let mut width =
                lengths.into_iter().max_by_key(|(_, length)| *length).map_or(0, |(level, _)| level);
            let mut weight: i64 = last.iter().map(|(_, _, share_units)| share_units).sum();
            let end = spans.iter().last().unwrap_or_default().end;
            for (name, stay, share_units) in last {
                let part = (i128::from(width) * i128::from(share_units) / i128::from(weight)) as i64;
                (width, weight) = (width - part, weight - share_units);
                self.add(spans.length(), end, (name, stay, part));
            }
        }
        self.roundings
    }
}
