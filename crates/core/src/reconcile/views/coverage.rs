//! Which months the data covers.

use crate::book::only;
use crate::facts::{Contract, Kind};
use crate::reconcile::close::next_to_close;
use crate::reconcile::context::{Context, Result};
use crate::values::{Instant, Period, Span, Zone};

/// The first and last of some months.
#[derive(Default)]
struct Reach(Option<(Period, Period)>);

impl Reach {
    fn include(&mut self, period: Period) {
        self.0 = Some(self.0.map_or((period, period), |(first, last)| (first.min(period), last.max(period))));
    }

    /// Something open counts for the month in which it starts.
    fn include_span(&mut self, span: Span, now: Instant, period_at: impl Fn(Instant) -> Period) {
        if span.start < now && !span.is_empty() {
            self.include(period_at(span.start));
            if let Some(end) = span.end.bounded() {
                self.include(period_at(end.min(now) + -1));
            }
        }
    }
}

/// From the first to the last month with an allocation, a sample or a concession, and on to the
/// last in which an incident began. Failing those, the months of the contracts' terms so far.
/// With a `contract`, only those of these months that it bills. Closed periods always count, and so
/// does the next to close.
pub(crate) fn covered_periods(
    context: &Context,
    contract: Option<&Contract>,
    zone: &Zone,
) -> Result<Option<(Period, Period)>> {
    let in_zone = |instant: Instant| Period::containing(instant, zone);
    let mut reach = Reach::default();
    for (_, row) in only!(Allocation, context.book.of_kind(Kind::Allocation)) {
        match context.book.contract(&row.contract).filter(|contract| row.span.overlaps(contract.term)) {
            Some(owner) => {
                let span = Span::new(row.span.start.max(owner.term.start), row.span.end);
                let span = if span.end.bounded().is_some() { span.clip(owner.term) } else { span };
                reach.include_span(span, context.now, |instant| owner.period_at(instant));
            }
            None => reach.include_span(row.span, context.now, in_zone),
        }
    }
    for gpu in context.book.gpus() {
        reach.include_span(context.telemetry.extent(gpu)?.unwrap_or_default(), context.now, in_zone);
    }
    for (_, concession) in only!(Concession, context.book.of_kind(Kind::Concession)) {
        if concession.period <= in_zone(context.now) {
            reach.include(concession.period);
        }
    }
    for (_, incident) in only!(Incident, context.book.of_kind(Kind::Incident)) {
        let period = in_zone(incident.span.start);
        if incident.span.start < context.now && reach.0.is_some_and(|(_, last)| last < period) {
            reach.include(period);
        }
    }
    if let (Some(contract), Some((first, last))) = (contract, reach.0) {
        let mut billed = first.through(last).filter(|period| contract.bills(*period));
        reach.0 = billed.next().map(|first| (first, billed.next_back().unwrap_or(first)));
    }
    for owner in context.book.billed_contracts().filter(|it| contract.is_none_or(|wanted| wanted.id == it.id))
    {
        context.book.closed(&owner.id).for_each(|closed| reach.include(closed.period));
        let next = context.book.last_closed(&owner.id).and(next_to_close(context, owner));
        next.into_iter()
            .filter(|next| *next <= owner.period_at(context.now))
            .for_each(|next| reach.include(next));
    }
    if reach.0.is_none() {
        for owner in context.book.contracts().filter(|it| contract.is_none_or(|wanted| wanted.id == it.id)) {
            reach.include_span(owner.term.clip(context.past()), context.now, |instant| {
                owner.period_at(instant)
            });
        }
    }
    Ok(reach.0)
}
