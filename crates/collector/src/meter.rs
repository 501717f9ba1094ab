//! Folds one GPU's or instance's polls into samples.

use gpuledger_core::{Instant, KILOWATTS_MAX, Method, Millis, Sample, Span, Utilization};

/// A powered GPU always draws energy, so this many polls with a counter that stands still are old
/// values served again.
const STALE_POLLS: u32 = 5;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Activity {
    pub(crate) utilization: Option<Utilization>,
    pub(crate) sm: Option<Utilization>,
    pub(crate) tensor: Option<Utilization>,
    pub(crate) method: Method,
}

impl Activity {
    pub(crate) const UNAVAILABLE: Self = Self::plain(None, Method::Unavailable);

    pub(crate) const fn plain(utilization: Option<Utilization>, method: Method) -> Self {
        Self { utilization, sm: None, tensor: None, method }
    }

    fn values(self) -> [Option<Utilization>; 3] {
        [self.utilization, self.sm, self.tensor]
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Reading {
    pub(crate) activity: Activity,
    pub(crate) memory_used_mib: Option<u32>,
    /// Since the driver was loaded.
    pub(crate) energy_counter_mj: Option<u64>,
}

/// A sample that may yet grow, with basis points × milliseconds for each of its activity's values.
struct Open {
    sample: Sample,
    busy: [i64; 3],
}

#[derive(Default)]
pub(crate) struct Meter {
    previous: Option<(Instant, Reading)>,
    open: Vec<Open>,
    /// How often the reading has come again. `None` until the energy counter is seen to run.
    repeat_count: Option<u32>,
}

/// Polls can be one sample if they hold the same fields from the same kind of source. An idle GPU's
/// buffer is often empty, so the buffer and polling count as one kind, recorded as the weaker.
fn shape(it: &Sample) -> impl PartialEq + use<> {
    let method = if it.method == Method::DriverBuffer { Method::Polling } else { it.method };
    (
        method,
        [it.utilization, it.sm_activity, it.tensor_activity].map(|it| it.is_some()),
        it.energy_joules.is_some(),
    )
}

impl Meter {
    /// A poll stands for the time since the one before it, up to `gap_max`. `None` is a poll that
    /// failed: the time on both sides of it is not covered.
    pub(crate) fn poll(&mut self, now: Instant, reading: Option<Reading>, gap_max: Millis) {
        let previous = std::mem::replace(&mut self.previous, reading.map(|reading| (now, reading)));
        let (Some((since, before)), Some(reading)) = (previous, reading) else { return };
        let counters = reading.energy_counter_mj.zip(before.energy_counter_mj);
        self.repeat_count = match counters {
            Some((now, then)) if now > then => Some(0),
            Some(_) if reading == before => self.repeat_count.map(|count| count.saturating_add(1)),
            _ => self.repeat_count.map(|_| 0),
        };
        let span = Span::new(since, now);
        if span.is_empty() || span.length() > gap_max || self.is_stale() {
            return;
        }
        // Whole joules of the counter, so that nothing is lost between samples. A reset gives none.
        let energy_joules = counters
            .and_then(|(now, then)| (now / 1000).checked_sub(then / 1000)?.try_into().ok())
            .filter(|joules: &u32| i64::from(*joules) <= KILOWATTS_MAX * (span.length() + gap_max));
        let Activity { utilization, sm, tensor, method } = reading.activity;
        let sample = Sample {
            span,
            utilization,
            sm_activity: sm,
            tensor_activity: tensor,
            memory_used_mib: reading.memory_used_mib,
            energy_joules,
            method,
        };
        let busy = reading
            .activity
            .values()
            .map(|it| it.map_or(0, |it| i64::from(it.basis_points()) * span.length()));
        match self
            .open
            .last_mut()
            .filter(|open| open.sample.span.end == since && shape(&open.sample) == shape(&sample))
        {
            Some(Open { sample: open, busy: open_busy }) => {
                open.span.end = now;
                open.memory_used_mib = open.memory_used_mib.max(sample.memory_used_mib);
                open.energy_joules = open.energy_joules.zip(energy_joules).map(|(a, b)| a.saturating_add(b));
                open.method = if open.method == method { method } else { Method::Polling };
                open_busy.iter_mut().zip(busy).for_each(|(sum, more)| *sum += more);
            }
            None => self.open.push(Open { sample, busy }),
        }
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.repeat_count >= Some(STALE_POLLS)
    }

    /// The samples since the last call.
    pub(crate) fn take(&mut self) -> Vec<Sample> {
        let averaged = |Open { mut sample, busy }: Open| {
            let length = sample.span.length();
            for (value, busy) in
                [&mut sample.utilization, &mut sample.sm_activity, &mut sample.tensor_activity]
                    .into_iter()
                    .zip(busy)
            {
                *value = value.and(Utilization::from_basis_points((busy + length / 2) / length));
            }
            sample
        };
        self.open.drain(..).map(averaged).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Polls are (millisecond, percent, counter); samples are (start, end, basis points, joules).
    fn samples(polls: &[(i64, Option<i64>, u64)]) -> Vec<(i64, i64, Option<u16>, Option<u32>)> {
        let mut meter = Meter::default();
        for (at, percent, counter) in polls {
            let reading = percent.map(|percent| Reading {
                activity: Activity::plain(Utilization::from_basis_points(percent * 100), Method::Polling),
                memory_used_mib: None,
                energy_counter_mj: Some(*counter),
            });
            meter.poll(Instant::EPOCH + *at, reading, 3000);
        }
        let brief = |it: Sample| {
            let points = it.utilization.map(Utilization::basis_points);
            (it.span.start.millis(), it.span.end.millis(), points, it.energy_joules)
        };
        meter.take().into_iter().map(brief).collect()
    }

    #[test]
    fn polls_are_weighted_by_their_length() {
        let polls = [(0, Some(7), 500), (1000, Some(100), 1400), (3000, Some(0), 3100)];
        assert_eq!(samples(&polls), [(0, 3000, Some(3333), Some(3))]);
    }

    #[test]
    fn an_absurd_reading_is_invalid_and_adds_no_active_time() {
        let polls = [(0, Some(0), 0), (1000, Some(0), 0), (2000, Some(4_294_967_295), 0), (3000, Some(0), 0)];
        let expected =
            [(0, 1000, Some(0), Some(0)), (1000, 2000, None, Some(0)), (2000, 3000, Some(0), Some(0))];
        assert_eq!(samples(&polls), expected);
    }

    #[test]
    fn a_failed_poll_or_a_stall_leaves_a_gap() {
        let polls = [
            (0, Some(50), 0),
            (1000, None, 0),
            (2000, Some(50), 0),
            (9000, Some(50), 0),
            (9500, Some(50), 0),
        ];
        assert_eq!(samples(&polls), [(9000, 9500, Some(5000), Some(0))]);
    }

    #[test]
    fn a_counter_that_resets_costs_one_poll_of_energy() {
        let polls = [(0, Some(1), 9000), (1000, Some(1), 0), (2000, Some(1), 4000)];
        assert_eq!(samples(&polls), [(0, 1000, Some(100), None), (1000, 2000, Some(100), Some(4))]);
    }

    #[test]
    fn one_misread_counter_does_not_add_its_lifetime() {
        let life = 900_000_000_000;
        let polls = [
            (0, Some(1), life),
            (1000, Some(1), 0),
            (2000, Some(1), life + 9000),
            (3000, Some(1), life + 12_000),
        ];
        assert_eq!(samples(&polls), [(0, 2000, Some(100), None), (2000, 3000, Some(100), Some(3))]);
    }

    #[test]
    fn values_that_repeat_with_a_frozen_counter_stop_counting() {
        let counter = |second: i64| if second < 20 { second.min(2) } else { second } as u64 * 1000;
        let polls: Vec<_> = (0..=21).map(|second| (second * 1000, Some(80), counter(second))).collect();
        assert_eq!(samples(&polls), [(0, 6000, Some(8000), Some(2)), (19_000, 21_000, Some(8000), Some(19))]);
    }
}
