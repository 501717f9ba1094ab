//! Recognises why one GPU stood idle. Each test takes the hours that it explains, so none has two
//! headings, and looks at observed time alone, so silence is never taken for idleness.

use super::idle::Heading;
use crate::figures::{Activity, Readings};
use crate::values::exact::{self, Exact};
use crate::values::{GpuTime, Span, Zone};

/// An hour at or below this is quiet. It leaves room for a driver's own noise.
const QUIET_PERCENT_MAX: u8 = 2;
/// Longer than a long weekend.
const FORGOTTEN_HOURS_MIN: usize = 96;
/// Half of a week's 118, and a fifth of its 50.
const OFF_HOURS_MIN: usize = 59;
const WORKING_HOURS_MIN: usize = 10;
const WORKING_PERCENT_MIN: u8 = 5;
const QUIET_OFF_PERCENT_MIN: usize = 80;
/// Less than this says nothing of a workload's shape.
const SHAPE_HOURS_MIN: usize = 48;
const LIGHT_PERCENT_MAX: u8 = 50;
const SPIKY_MEAN_PERCENT_MAX: u8 = 35;
const SPIKE_PERCENT_MIN: u8 = 60;
const SPIKE_DAYS_MIN: usize = 3;
/// What scaling with the load would aim for.
const SCALED_PERCENT: i128 = 70;

/// Hours that a heading explains, each with the GPU time that its fix would give up.
pub(super) struct Found {
    pub(super) heading: Heading,
    pub(super) freed: Vec<(usize, GpuTime)>,
    pub(super) evidence: String,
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
        // A glimpse says nothing of its hour.
        let is_seen = |it: &Activity| it.observed() > GpuTime::ZERO && it.observed() >= it.unobserved;
        Self { hours, activity, rest: (0..hours.len()).filter(|hour| is_seen(&activity[*hour])).collect() }
    }

    fn is_quiet(&self, hour: usize) -> bool {
        percent(&self.activity[hour]) <= QUIET_PERCENT_MAX
    }

    fn mean_percent(&self, hours: &[usize]) -> u8 {
        let sum = |part: fn(&Activity) -> GpuTime| {
            hours.iter().map(|hour| part(&self.activity[*hour])).sum::<GpuTime>()
        };
        sum(|it| it.active).percent_of(sum(Activity::observed))
    }

    /// `hours` are in order.
    fn switch_off(&mut self, heading: Heading, hours: &[usize], evidence: String) -> Found {
        self.rest.retain(|hour| hours.binary_search(hour).is_err());
        Found {
            heading,
            freed: hours.iter().map(|hour| (*hour, self.activity[*hour].idle)).collect(),
            evidence,
        }
    }

    /// Unobserved hours neither count nor end a run. Letting the GPU go ends it.
    pub(super) fn forgotten(&mut self) -> Vec<Found> {
        let is_held =
            |hours: std::ops::Range<usize>| self.activity[hours].iter().all(|it| it.held() > GpuTime::ZERO);
        let runs = self.rest.chunk_by(|a, b| self.is_quiet(*a) && self.is_quiet(*b) && is_held(*a..*b));
        let runs: Vec<Vec<usize>> =
            runs.filter(|run| run.len() >= FORGOTTEN_HOURS_MIN).map(<[usize]>::to_vec).collect();
        let found = |run: &Vec<usize>| {
            let (start, end) = (self.hours[run[0]].start, self.hours[run[run.len() - 1]].end);
            self.switch_off(
                Heading::Forgotten,
                run,
                format!("did no work in {} observed hours from {start} to {end}", run.len()),
            )
        };
        runs.iter().map(found).collect()
    }

    pub(super) fn left_on(&mut self, zone: &Zone) -> Option<Found> {
        let (working, off): (Vec<usize>, Vec<usize>) =
            self.rest.iter().partition(|hour| zone.is_working_time(self.hours[**hour].start));
        let (quiet, mean) = (
            Vec::from_iter(off.iter().copied().filter(|hour| self.is_quiet(*hour))),
            self.mean_percent(&working),
        );
        // One that is as quiet by day is idle for another reason.
        let is_by_day = working.iter().filter(|hour| !self.is_quiet(**hour)).count() * 2 >= working.len()
            && mean >= WORKING_PERCENT_MIN;
        let is_left_on = off.len() >= OFF_HOURS_MIN
            && working.len() >= WORKING_HOURS_MIN
            && is_by_day
            && quiet.len() * 100 >= off.len() * QUIET_OFF_PERCENT_MIN;
        let evidence = format!(
            "was {mean}% active in working hours, and quiet in {} of {} other hours",
            quiet.len(),
            off.len()
        );
        is_left_on.then(|| self.switch_off(Heading::LeftOn, &quiet, evidence))
    }

    /// Whether what is left is worth a look at a finer grain.
    pub(super) fn is_light(&self) -> bool {
        self.rest.len() >= SHAPE_HOURS_MIN && self.mean_percent(&self.rest) <= LIGHT_PERCENT_MAX
    }

    /// `slots` are the parts of the hours that are left, each with its hour.
    pub(super) fn spiky(&self, slots: &[(usize, Activity)], zone: &Zone) -> Option<Found> {
        let (mean, peak) = (self.mean_percent(&self.rest), peak_percent(slots));
        let mut days: Vec<_> = slots
            .iter()
            .filter(|it| percent(&it.1) >= SPIKE_PERCENT_MIN)
            .map(|it| zone.local(self.hours[it.0].start).date())
            .collect();
        days.dedup();
        if mean > SPIKY_MEAN_PERCENT_MAX || peak / 3 < mean || days.len() < SPIKE_DAYS_MIN {
            return None;
        }
        let of_hour = |slots: &[(usize, Activity)]| {
            let loose = slots.iter().map(|it| &it.1).filter(|it| i128::from(percent(it)) <= SCALED_PERCENT);
            let (active, observed) = loose
                .fold((GpuTime::ZERO, GpuTime::ZERO), |sum, it| (sum.0 + it.active, sum.1 + it.observed()));
            (slots[0].0, observed - active.scaled(&exact::fraction(100, SCALED_PERCENT)))
        };
        let evidence = format!("averaged {mean}%, with spikes on {} days of up to {peak}%", days.len());
        Some(Found {
            heading: Heading::Spiky,
            freed: slots.chunk_by(|a, b| a.0 == b.0).map(of_hour).collect(),
            evidence,
        })
    }

    /// In MiB, if nearly all of the hours that are left have a reading.
    pub(super) fn peak_memory(&self) -> Option<u32> {
        let (mut readings, mut observed) = (Readings::default(), GpuTime::ZERO);
        for activity in self.rest.iter().map(|hour| &self.activity[*hour]) {
            readings += activity.readings;
            observed += activity.observed();
        }
        readings
            .memory_mib()
            .filter(|_| readings.memory_time().percent_of(observed) > 90)
            .map(|(_, peak)| peak)
    }

    /// Something that costs a `part` of this would have done for the hours that are left.
    pub(super) fn oversized(&self, part: &Exact, evidence: String) -> Found {
        let saved = exact::whole(1) - part;
        let freed = |hour: &usize| {
            (*hour, self.activity[*hour].observed().scaled(&saved).min(self.activity[*hour].idle))
        };
        Found { heading: Heading::Oversized, freed: self.rest.iter().map(freed).collect(), evidence }
    }
}

pub(super) fn peak_percent(slots: &[(usize, Activity)]) -> u8 {
    slots.iter().map(|it| percent(&it.1)).max().unwrap_or(0)
}
