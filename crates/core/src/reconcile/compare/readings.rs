//! Compares the customer's telemetry with the ledger's: its gaps, and its utilization hour by hour.

use std::collections::BTreeMap;

use num_traits::Signed;

use super::differences::{Billed, Comparison, Difference, DifferenceKind, Tolerances};
use super::logs::{Logs, Readings};
use crate::facts::{Sla, Unobserved};
use crate::reconcile::context::{Context, Result};
use crate::telemetry::Mean;
use crate::values::exact::{self, Exact};
use crate::values::{GpuId, HOUR, MINUTE, Millis, Share, Span, SpanSet};

/// The mean of less time than this depends too much on when each meter happened to read.
const COMPARED_MIN: Millis = 30 * MINUTE;
/// Two means are of the same time if each side has at least this many tenths of it.
const COMMON_TENTHS_MIN: Millis = 9;

/// One GPU or MIG instance that the contract held, and that the logs have.
struct Device<'a> {
    id: &'a GpuId,
    /// In order of time.
    billed: Vec<&'a Billed<'a>>,
    /// The billed time that is under no incident.
    up: SpanSet,
    readings: &'a Readings,
    covered: SpanSet,
}

impl Device<'_> {
    /// A difference that has all the billed time in `span` at stake.
    fn difference(&self, kind: DifferenceKind, span: Span) -> Difference {
        let mut difference = Difference {
            kind,
            gpu: Some(self.id.clone()),
            node: None,
            span,
            hours: exact::zero(),
            value: exact::zero(),
            percents: None,
        };
        let first = self.billed.partition_point(|each| each.span.end <= span.start);
        for each in self.billed[first..].iter().take_while(|each| each.span.start < span.end) {
            let hours = each.holding.time_in(span.clip(each.span)).hours();
            difference.node.clone_from(&each.holding.stay.node);
            difference.value += &hours * each.rate;
            difference.hours += hours;
        }
        difference
    }
}

pub(super) fn compare_readings(
    context: &Context,
    sla: Option<&Sla>,
    billed: &[Billed],
    logs: &Logs,
    tolerances: &Tolerances,
    found: &mut Comparison,
) -> Result<()> {
    let mut by_device: BTreeMap<&GpuId, Vec<&Billed>> = BTreeMap::new();
    for each in billed {
        let holding = each.holding;
        let of_device = by_device.entry(holding.instance.as_ref().unwrap_or(&holding.stay.gpu)).or_default();
        // A part of a GPU may be an estimate of where a job ran, so the logs need not have that GPU then.
        if holding.instance.is_some() || holding.share_units >= Share::WHOLE.units() {
            of_device.push(each);
        }
    }
    let unmatched = logs.readings.keys().filter(|id| !by_device.contains_key(id));
    found.unmatched.extend(unmatched.map(|id| format!("GPU {id}")));

    // Before the first reading of all and after the last, there are no logs to have a gap in.
    let Some(logged) = logs.extent else { return Ok(()) };
    let is_unobserved_down = sla.is_some_and(|sla| sla.unobserved == Unobserved::Down);
    for (id, billed) in by_device {
        let (Some(readings), Some(first)) = (logs.readings.get(id), billed.first()) else { continue };
        let incidents = context.inventory.incidents(&first.holding.stay.gpu)?;
        let held: SpanSet = billed.iter().map(|each| each.span.clip(logged)).collect();
        let mut up = held.minus(&incidents.iter().map(|incident| incident.span).collect());
        if is_unobserved_down {
            let blind = up.minus(&context.telemetry.observed(id, &up)?.into_iter().collect());
            up = up.minus(&blind);
        }

        let device = Device { id, billed, up, readings, covered: readings.covered.iter().copied().collect() };
        find_gaps(&device, tolerances, found);
        compare_activity(context, &device, tolerances, found)?;
    }
    Ok(())
}

fn find_gaps(device: &Device, tolerances: &Tolerances, found: &mut Comparison) {
    let kind = DifferenceKind::GapShownUp;
    for span in device.up.iter() {
        found.total(kind).compared_hours += device.difference(kind, span).hours;
    }
    for gap in device.up.minus(&device.covered).iter() {
        found.add_stretch(device.difference(kind, gap), tolerances);
    }
}

/// Neighbouring hours whose utilization differs the same way.
struct Stretch {
    difference: Difference,
    logged: Mean,
    metered: Mean,
}

fn compare_activity(
    context: &Context,
    device: &Device,
    tolerances: &Tolerances,
    found: &mut Comparison,
) -> Result<()> {
    let common = device.up.minus(&device.up.minus(&device.covered));
    let mut hours = Vec::new();
    for (start, logged) in &device.readings.by_hour {
        let hour = Span::new(*start, *start + HOUR);
        if is_most_of(common.length_inside(hour), device.covered.length_inside(hour)) {
            hours.push((*logged, Vec::from_iter(common.inside(hour))));
        }
    }
    let spans = Vec::from_iter(hours.iter().flat_map(|(_, spans)| spans).copied());
    let mut totals = context.telemetry.totals(device.id, &spans)?.into_iter();

    let kind = DifferenceKind::Activity;
    let mut stretches: Vec<Stretch> = Vec::new();
    for (logged, spans) in hours {
        let mut metered = Mean::default();
        totals.by_ref().take(spans.len()).for_each(|total| metered += total.utilization);
        let length: Millis = spans.iter().map(|span| span.length()).sum();
        let Some(span) = spans.into_iter().reduce(Span::hull) else { continue };
        if length < COMPARED_MIN || !is_most_of(metered.covered, length) {
            continue;
        }

        let mut difference = device.difference(kind, span);
        let compared = exact::fraction(length.into(), span.length().into());
        found.total(kind).compared_hours += &difference.hours * &compared;
        let points = percent(logged) - percent(metered);
        let part = compared * points.abs() / exact::whole(100);
        difference.hours *= &part;
        difference.value *= &part;
        if points.abs() <= exact::from_decimal(tolerances.utilization_points) {
            // Each hour has a denominator of its own, so an exact sum would grow without bound.
            found.total(kind).tolerated_hours += to_millionths(&difference.hours);
            continue;
        }
        difference.hours = to_millionths(&difference.hours);
        difference.value = to_millionths(&difference.value);

        let goes_on = |last: &&mut Stretch| {
            span.start - last.difference.span.end <= tolerances.stretch
                && (percent(last.logged) > percent(last.metered)) == points.is_positive()
        };
        match stretches.last_mut().filter(goes_on) {
            Some(last) => {
                last.difference.span.end = span.end;
                last.difference.hours += difference.hours;
                last.difference.value += difference.value;
                last.logged += logged;
                last.metered += metered;
            }
            None => stretches.push(Stretch { difference, logged, metered }),
        }
    }
    for Stretch { difference, logged, metered } in stretches {
        found.add(Difference { percents: Some([logged, metered].map(percent)), ..difference });
    }
    Ok(())
}

fn is_most_of(part: Millis, whole: Millis) -> bool {
    part * 10 >= whole * COMMON_TENTHS_MIN
}

/// `mean` is of basis points.
fn percent(mean: Mean) -> Exact {
    exact::fraction(mean.sum, i128::from(mean.covered.max(1)) * 100)
}

fn to_millionths(value: &Exact) -> Exact {
    exact::fraction(exact::round(value, 6), 1_000_000)
}
