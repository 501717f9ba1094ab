//! Recognises why one GPU stood idle. Each test takes the hours that it explains, so none has two
//! headings, and looks at observed time alone, so silence is never taken for idleness.

use std::ops::Range;

use super::advice::Heading;
use crate::figures::{Activity, Readings};
use crate::values::exact::{self, Exact};
use crate::values::{GpuTime, Span, Zone};

/// An hour at or below this is quiet. It leaves room for a driver's own noise.
const QUIET_PERCENT_MAX: u8 = 2;
/// A forgotten GPU is quiet for longer than a long weekend.
const FORGOTTEN_HOURS_MIN: usize = 96;
/// Half of a week's 118 off hours.
const OFF_HOURS_MIN: usize = 59;
/// A fifth of a week's 50 working hours.
const WORKING_HOURS_MIN: usize = 10;
const WORKING_PERCENT_MIN: u8 = 5;
const QUIET_OFF_PERCENT_MIN: usize = 80;
/// Fewer hours than this say nothing of a workload's shape.
const SHAPE_HOURS_MIN: usize = 48;
const LIGHT_PERCENT_MAX: u8 = 50;
const SPIKY_MEAN_PERCENT_MAX: u8 = 35;
const SPIKE_PERCENT_MIN: u8 = 60;
const SPIKE_DAYS_MIN: usize = 3;
/// The utilization that scaling with the load would aim for.
const SCALED_PERCENT: i128 = 70;

/// Hours that a heading explains, each with the GPU time that its fix would give up.
pub(super) struct Found {
    pub(super) heading: Heading,
    pub(super) freed: Vec<(usize, GpuTime)>,
    pub(super) evidence: String,
}

/// A few minutes of one hour.
pub(super) struct Slot {
    /// The index of the hour.
    pub(super) hour: usize,
    pub(super) activity: Activity,
}

/// One GPU's hours while a contract held it.
pub(super) struct Track<'a> {
    pub(super) hours: &'a [Span],
    pub(super) activity: &'a [Activity],
    /// The indexes of the hours that were observed and are not yet explained, in order.
    pub(super) rest: Vec<usize>,
}

fn percent(activity: &Activity) -> u8 {
    activity.active.percent_of(activity.observed())
}

impl<'a> Track<'a> {
    pub(super) fn new(hours: &'a [Span], activity: &'a [Activity]) -> Self {
        // An hour counts as observed only if samples cover at least half of it.
        let is_seen = |hour: &Activity| hour.observed() > GpuTime::ZERO && hour.observed() >= hour.unobserved;
        Self { hours, activity, rest: (0..hours.len()).filter(|hour| is_seen(&activity[*hour])).collect() }
    }

    fn is_quiet(&self, hour: usize) -> bool {
        percent(&self.activity[hour]) <= QUIET_PERCENT_MAX
    }

    fn mean_percent(&self, hours: &[usize]) -> u8 {
        let sum = |part: fn(&Activity) -> GpuTime| {
            hours.iter().map(|hour| part(&self.activity[*hour])).sum::<GpuTime>()
        };
        sum(|activity| activity.active).percent_of(sum(Activity::observed))
    }

    /// Takes `hours`, which are in order, as ones in which the GPU could have been released.
    fn switch_off(&mut self, heading: Heading, hours: &[usize], evidence: String) -> Found {
        self.rest.retain(|hour| hours.binary_search(hour).is_err());
        Found {
            heading,
            freed: hours.iter().map(|hour| (*hour, self.activity[*hour].idle)).collect(),
            evidence,
        }
    }

    /// Finds long runs of quiet hours. Unobserved hours neither count nor end a run. Letting the GPU go ends
    /// it.
    pub(super) fn forgotten(&mut self) -> Vec<Found> {
        let is_held =
            |hours: Range<usize>| self.activity[hours].iter().all(|activity| activity.held() > GpuTime::ZERO);
        let runs = self.rest.chunk_by(|a, b| self.is_quiet(*a) && self.is_quiet(*b) && is_held(*a..*b));
        let runs: Vec<Vec<usize>> =
            runs.filter(|run| run.len() >= FORGOTTEN_HOURS_MIN).map(<[usize]>::to_vec).collect();

        let mut found = Vec::new();
        for run in runs {
            let start = self.hours[run[0]].start;
            let end = self.hours[run[run.len() - 1]].end;
            let evidence = format!("did no work in {} observed hours from {start} to {end}", run.len());
            found.push(self.switch_off(Heading::Forgotten, &run, evidence));
        }
        found
    }

    /// Finds a GPU that works by day, and is held but quiet at night and on weekends.
    pub(super) fn left_on(&mut self, zone: &Zone) -> Option<Found> {
        let (working, off): (Vec<usize>, Vec<usize>) =
            self.rest.iter().partition(|hour| zone.is_working_time(self.hours[**hour].start));
        let quiet: Vec<usize> = off.iter().copied().filter(|hour| self.is_quiet(*hour)).collect();
        let mean = self.mean_percent(&working);
        // A GPU that is just as quiet by day is idle for another reason.
        let is_by_day = working.iter().filter(|hour| !self.is_quiet(**hour)).count() * 2 >= working.len()
            && mean >= WORKING_PERCENT_MIN;
        let is_left_on = off.len() >= OFF_HOURS_MIN
            && working.len() >= WORKING_HOURS_MIN
            && is_by_day
            && quiet.len() * 100 >= off.len() * QUIET_OFF_PERCENT_MIN;
        if !is_left_on {
            return None;
        }

        let evidence = format!(
            "was {mean}% active in working hours, and quiet in {} of {} other hours",
            quiet.len(),
            off.len()
        );
        Some(self.switch_off(Heading::LeftOn, &quiet, evidence))
    }

    /// Whether the hours that are left are many enough, and idle enough, to be worth reading in slots.
    pub(super) fn is_light(&self) -> bool {
        self.rest.len() >= SHAPE_HOURS_MIN && self.mean_percent(&self.rest) <= LIGHT_PERCENT_MAX
    }

    /// Finds a low mean with high peaks on several days. `slots` cover the hours that are left, in order.
    pub(super) fn spiky(&self, slots: &[Slot], zone: &Zone) -> Option<Found> {
        let mean = self.mean_percent(&self.rest);
        let peak = peak_percent(slots);
        let mut days: Vec<_> = slots
            .iter()
            .filter(|slot| percent(&slot.activity) >= SPIKE_PERCENT_MIN)
            .map(|slot| zone.local(self.hours[slot.hour].start).date())
            .collect();
        days.dedup();
        if mean > SPIKY_MEAN_PERCENT_MAX || peak / 3 < mean || days.len() < SPIKE_DAYS_MIN {
            return None;
        }

        // Scaling frees nothing in a slot that is already busier than it would aim for.
        let freed_in_hour = |slots: &[Slot]| {
            let mut active = GpuTime::ZERO;
            let mut observed = GpuTime::ZERO;
            for slot in slots.iter().filter(|slot| i128::from(percent(&slot.activity)) <= SCALED_PERCENT) {
                active += slot.activity.active;
                observed += slot.activity.observed();
            }
            let needed = active.scaled(&exact::fraction(100, SCALED_PERCENT));
            (slots[0].hour, observed - needed)
        };
        let evidence = format!("averaged {mean}%, with spikes on {} days of up to {peak}%", days.len());
        Some(Found {
            heading: Heading::Spiky,
            freed: slots.chunk_by(|a, b| a.hour == b.hour).map(freed_in_hour).collect(),
            evidence,
        })
    }

    /// The peak memory in MiB, if nearly all of the hours that are left have a reading.
    pub(super) fn peak_memory(&self) -> Option<u32> {
        let mut readings = Readings::default();
        let mut observed = GpuTime::ZERO;
        for activity in self.rest.iter().map(|hour| &self.activity[*hour]) {
            readings += activity.readings;
            observed += activity.observed();
        }
        readings
            .memory_mib()
            .filter(|_| readings.memory_time().percent_of(observed) > 90)
            .map(|(_, peak)| peak)
    }

    /// Explains the hours that are left by something smaller, whose price is a `part` of this GPU's.
    pub(super) fn oversized(&self, part: &Exact, evidence: String) -> Found {
        let saved = exact::whole(1) - part;
        let freed = |hour: &usize| {
            (*hour, self.activity[*hour].observed().scaled(&saved).min(self.activity[*hour].idle))
        };
        Found { heading: Heading::Oversized, freed: self.rest.iter().map(freed).collect(), evidence }
    }
}

pub(super) fn peak_percent(slots: &[Slot]) -> u8 {
    slots.iter().map(|slot| percent(&slot.activity)).max().unwrap_or(0)
}
