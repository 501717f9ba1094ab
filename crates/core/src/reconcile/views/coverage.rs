//! Which months the data covers.

use crate::book::{RowFilter, only};
use crate::facts::{Allocation, Contract, Kind};
use crate::reconcile::close::next_to_close;
use crate::reconcile::context::{Context, Result};
use crate::values::{DAY, Instant, Millis, Period, Span, Zone};

/// A range of months that widens to take in each month that it is given.
#[derive(Default)]
struct Reach {
    /// The first and the last month, or `None` until one is given.
    months: Option<(Period, Period)>,
}

impl Reach {
    fn include(&mut self, period: Period) {
        let (first, last) = self.months.unwrap_or((period, period));
        self.months = Some((first.min(period), last.max(period)));
    }

    /// Takes in the months of `span` up to `now`. A span with no end counts only for its first month.
    fn include_span(&mut self, span: Span, now: Instant, period_at: impl Fn(Instant) -> Period) {
        if span.start < now && !span.is_empty() {
            self.include(period_at(span.start));
            if let Some(end) = span.end.bounded() {
                self.include(period_at(end.min(now) + -1));
            }
        }
    }

    /// Takes in the months of an allocation, as its contract has them if it falls within that one's term.
    fn include_row(&mut self, context: &Context, row: &Allocation, zone: &Zone) {
        match context.book.contract(&row.contract).filter(|contract| row.span.overlaps(contract.term)) {
            Some(owner) => {
                let span = Span::new(row.span.start.max(owner.term.start), row.span.end);
                let span = if span.end.bounded().is_some() { span.clip(owner.term) } else { span };
                self.include_span(span, context.now, |instant| owner.period_at(instant));
            }
            None => self.include_span(row.span, context.now, |instant| Period::containing(instant, zone)),
        }
    }
}

/// The first and last month that there is something to show for.
///
/// They run from the first to the last month with any use, a sample or a concession, and on to the
/// last in which an incident began. With a `contract`, only the months that it bills are kept. Closed
/// periods always count, and so does the next to close. Failing all that, the contracts' terms so far count.
pub(crate) fn covered_periods(
    context: &Context,
    contract: Option<&Contract>,
    zone: &Zone,
) -> Result<Option<(Period, Period)>> {
    let mut reach = months_with_data(context, zone)?;
    if let (Some(contract), Some((first, last))) = (contract, reach.months) {
        let mut billed = first.through(last).filter(|period| contract.bills(*period));
        reach.months = billed.next().map(|first| (first, billed.next_back().unwrap_or(first)));
    }

    let is_wanted = |owner: &&Contract| contract.is_none_or(|wanted| wanted.id == owner.id);
    for owner in context.book.billed_contracts().filter(is_wanted) {
        for closed in context.book.closed_periods(&owner.id) {
            reach.include(closed.period);
        }
        if context.book.last_closed_period(&owner.id).is_some()
            && let Some(next) = next_to_close(context, owner)
            && next <= owner.period_at(context.now)
        {
            reach.include(next);
        }
    }

    if reach.months.is_none() {
        for owner in context.book.contracts().filter(is_wanted) {
            let term_so_far = owner.term.clip(context.past());
            reach.include_span(term_so_far, context.now, |instant| owner.period_at(instant));
        }
    }
    Ok(reach.months)
}

/// The months that allocations, items, samples, concessions and incidents reach, whatever their contract.
fn months_with_data(context: &Context, zone: &Zone) -> Result<Reach> {
    let in_zone = |instant: Instant| Period::containing(instant, zone);
    let mut reach = Reach::default();
    for gpu in context.book.gpus() {
        reach.include_span(context.telemetry.extent(gpu)?.unwrap_or_default(), context.now, in_zone);
    }
    for filter in filters_beyond(context, &reach, zone) {
        for holder in context.book.holders(&filter) {
            context.telemetry.check_wanted()?;
            context.book.scan_rows(&holder, &filter, |_, row| reach.include_row(context, row, zone));
        }
    }
    for (_, used) in only!(ItemUse, context.book.of_kind(Kind::ItemUse)) {
        let owner = context.book.contract(&used.contract);
        let period_at = |instant| owner.map_or_else(|| in_zone(instant), |owner| owner.period_at(instant));
        reach.include_span(used.span(), context.now, period_at);
    }
    for (_, concession) in only!(Concession, context.book.of_kind(Kind::Concession)) {
        if concession.period <= in_zone(context.now) {
            reach.include(concession.period);
        }
    }
    for (_, incident) in only!(Incident, context.book.of_kind(Kind::Incident)) {
        let period = in_zone(incident.span.start);
        if incident.span.start < context.now && reach.months.is_some_and(|(_, last)| last < period) {
            reach.include(period);
        }
    }
    Ok(reach)
}

/// Filters that take every allocation which could widen `reach`, and so spare reading the months between.
fn filters_beyond(context: &Context, reach: &Reach, zone: &Zone) -> Vec<RowFilter> {
    // A contract's period may begin most of a month late, and its zone may differ by more than a day.
    const ZONE_SHIFT_MAX: Millis = 2 * DAY;

    let all = context.book.standing_rows();
    let Some((first, last)) = reach.months else { return vec![all] };
    vec![
        RowFilter { starts_before: first.span(zone).end + ZONE_SHIFT_MAX, ..all.clone() },
        RowFilter { ends_from: last.span(zone).end + -ZONE_SHIFT_MAX, ..all },
    ]
}
