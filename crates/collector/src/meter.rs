//! Combines one GPU's or instance's polls into samples.

use gpuledger_core::{Instant, KILOWATTS_MAX, Method, Millis, Sample, Span, Utilization};

/// A powered GPU always draws energy, so this many polls with a counter that stands still are old
/// values served again.
const STALE_POLLS: u32 = 5;

/// How busy a device was, and how that was measured.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Activity {
    pub(crate) utilization: Option<Utilization>,
    pub(crate) sm: Option<Utilization>,
    pub(crate) tensor: Option<Utilization>,
    pub(crate) method: Method,
}

impl Activity {
    pub(crate) const UNAVAILABLE: Self = Self::plain(None, Method::Unavailable);

    /// Utilization alone, with no SM or tensor activity.
    pub(crate) const fn plain(utilization: Option<Utilization>, method: Method) -> Self {
        Self { utilization, sm: None, tensor: None, method }
    }

    fn values(self) -> [Option<Utilization>; 3] {
        [self.utilization, self.sm, self.tensor]
    }
}

/// What one poll read of a device.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Reading {
    pub(crate) activity: Activity,
    pub(crate) memory_used_mib: Option<u32>,
    /// The energy used since the driver was loaded.
    pub(crate) energy_counter_mj: Option<u64>,
}

/// A sample that may yet grow.
struct OpenSample {
    sample: Sample,
    /// Basis points × milliseconds, for each of `Activity::values`.
    busy: [i64; 3],
}

impl OpenSample {
    /// Lengthens the sample by `next`, which begins where it ends and has the same shape.
    fn extend(&mut self, next: Self) {
        let sample = &mut self.sample;
        sample.span.end = next.sample.span.end;
        sample.memory_used_mib = sample.memory_used_mib.max(next.sample.memory_used_mib);
        let energies = sample.energy_joules.zip(next.sample.energy_joules);
        sample.energy_joules = energies.map(|(sum, more)| sum.saturating_add(more));
        if sample.method != next.sample.method {
            sample.method = Method::Polling;
        }
        for (sum, more) in self.busy.iter_mut().zip(next.busy) {
            *sum += more;
        }
    }

    /// The sample, with each value the mean of its polls weighted by their lengths.
    fn finish(self) -> Sample {
        let Self { mut sample, busy } = self;
        let length = sample.span.length();
        let values = [&mut sample.utilization, &mut sample.sm_activity, &mut sample.tensor_activity];
        for (value, busy) in values.into_iter().zip(busy) {
            *value = value.and(Utilization::from_basis_points((busy + length / 2) / length));
        }
        sample
    }
}

#[derive(Default)]
pub(crate) struct Meter {
    previous: Option<(Instant, Reading)>,
    open: Vec<OpenSample>,
    /// How often the reading has come again. `None` until the energy counter is seen to run.
    repeat_count: Option<u32>,
}

/// Polls can be one sample if they hold the same fields from the same kind of source. An idle GPU's
/// buffer is often empty, so the buffer and polling count as one kind, recorded as the weaker.
fn shape(sample: &Sample) -> impl PartialEq + use<> {
    let method = if sample.method == Method::DriverBuffer { Method::Polling } else { sample.method };
    let values = [sample.utilization, sample.sm_activity, sample.tensor_activity];
    (method, values.map(|value| value.is_some()), sample.energy_joules.is_some())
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
        let weighted = |value: Utilization| i64::from(value.basis_points()) * span.length();
        let busy = reading.activity.values().map(|value| value.map_or(0, weighted));
        let next = OpenSample { sample, busy };

        match self.open.last_mut() {
            Some(open) if open.sample.span.end == since && shape(&open.sample) == shape(&next.sample) => {
                open.extend(next);
            }
            _ => self.open.push(next),
        }
    }

    /// Whether the driver seems to be serving old values again.
    pub(crate) fn is_stale(&self) -> bool {
        self.repeat_count >= Some(STALE_POLLS)
    }

    /// The samples since the last call.
    pub(crate) fn take(&mut self) -> Vec<Sample> {
        self.open.drain(..).map(OpenSample::finish).collect()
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
        let brief = |sample: Sample| {
            let points = sample.utilization.map(Utilization::basis_points);
            (sample.span.start.millis(), sample.span.end.millis(), points, sample.energy_joules)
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
