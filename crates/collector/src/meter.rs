//! Folds one GPU's polls into samples.

use gpuledger_core::{Instant, Method, Millis, Sample, Span, Utilization};

/// A poll stands for the time since the one before it, unless that is more intervals than this.
const GAP_INTERVALS_MAX: Millis = 3;

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Reading {
    pub(crate) utilization: Option<Utilization>,
    pub(crate) memory_used_mib: Option<u32>,
    /// Since the driver was loaded.
    pub(crate) energy_counter_mj: Option<u64>,
}

#[derive(Default)]
pub(crate) struct Meter {
    previous: Option<(Instant, Reading)>,
    /// Each with its basis points × milliseconds.
    open: Vec<(Sample, i64)>,
}

impl Meter {
    /// `None` is a poll that failed, or a break in the clock: the time around it is not covered.
    pub(crate) fn poll(&mut self, now: Instant, reading: Option<Reading>, interval: Millis) {
        let previous = std::mem::replace(&mut self.previous, reading.map(|reading| (now, reading)));
        let (Some((since, before)), Some(reading)) = (previous, reading) else { return };
        let span = Span::new(since, now);
        if span.is_empty() || span.length() > GAP_INTERVALS_MAX * interval {
            return;
        }
        // Whole joules of the counter, so that nothing is lost between samples. A reset gives none.
        let counters = reading.energy_counter_mj.zip(before.energy_counter_mj);
        let energy_joules =
            counters.and_then(|(now, then)| (now / 1000).checked_sub(then / 1000)?.try_into().ok());
        let busy = reading.utilization.map_or(0, |it| i64::from(it.basis_points()) * span.length());
        let polled = Sample {
            memory_used_mib: reading.memory_used_mib,
            energy_joules,
            method: Method::Polling,
            ..Sample::new(span, reading.utilization)
        };
        let fields = |it: &Sample| (it.utilization.is_some(), it.energy_joules.is_some());
        match self
            .open
            .last_mut()
            .filter(|(open, _)| open.span.end == since && fields(open) == fields(&polled))
        {
            Some((open, open_busy)) => {
                open.span.end = now;
                open.memory_used_mib = open.memory_used_mib.max(polled.memory_used_mib);
                open.energy_joules = open.energy_joules.zip(energy_joules).map(|(a, b)| a.saturating_add(b));
                *open_busy += busy;
            }
            None => self.open.push((polled, busy)),
        }
    }

    /// The samples since the last call.
    pub(crate) fn take(&mut self) -> Vec<Sample> {
        let averaged = |(sample, busy): (Sample, i64)| {
            let length = sample.span.length();
            let mean = Utilization::from_basis_points((busy + length / 2) / length);
            Sample { utilization: sample.utilization.and(mean), ..sample }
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
                utilization: Utilization::from_basis_points(percent * 100),
                memory_used_mib: None,
                energy_counter_mj: Some(*counter),
            });
            meter.poll(Instant::EPOCH + *at, reading, 1000);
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
}
