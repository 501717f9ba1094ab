//! Reduces one GPU's polls to the few reports that the server needs. The server keeps the state, so a
//! fault that one run of the collector reports can be ended by the next.

use gpuledger_core::{HealthReport, Instant};

/// So many healthy polls in a row end a fault, as of the first of them.
const HEALTHY_POLLS: u32 = 10;
const REPORTS_MAX: usize = 500;

/// What one poll shows of a GPU's health.
pub(super) enum Verdict {
    Faulty(String),
    Healthy,
    /// The collector could not see, which proves nothing either way.
    Unknown,
}

#[derive(Default)]
pub(super) struct Health {
    fault: Option<HealthReport>,
    /// When the healthy polls in a row began, and how many there are.
    streak: Option<(Instant, u32)>,
    waiting: Vec<HealthReport>,
}

impl Health {
    pub(super) fn poll(&mut self, now: Instant, verdict: Verdict) {
        let (since, count) = self.streak.take().unwrap_or((now, 0));
        match verdict {
            Verdict::Faulty(evidence) if self.fault.is_none() => {
                self.fault = Some(HealthReport { time: now, fault: Some(evidence) });
                if self.waiting.len() < REPORTS_MAX {
                    self.waiting.extend(self.fault.clone());
                }
            }
            Verdict::Faulty(_) | Verdict::Unknown => {}
            Verdict::Healthy if count + 1 < HEALTHY_POLLS => self.streak = Some((since, count + 1)),
            Verdict::Healthy => {
                self.fault = None;
                if self.waiting.last().is_none_or(|last| last.fault.is_some()) {
                    self.waiting.push(HealthReport { time: since, fault: None });
                }
            }
        }
    }

    /// The evidence of the current fault, if there is one.
    pub(super) fn fault(&self) -> Option<&String> {
        self.fault.as_ref()?.fault.as_ref()
    }

    /// The reports since the last call. A fault is repeated while it lasts, in case the first batch with it
    /// was lost.
    pub(super) fn take(&mut self) -> Vec<HealthReport> {
        std::mem::replace(&mut self.waiting, self.fault.iter().cloned().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A poll a second: `F` is faulty, `.` healthy and `?` blind. Gives each report's second and kind.
    fn reports(polls: &str) -> Vec<(i64, bool)> {
        let mut health = Health::default();
        for (second, poll) in (0..).zip(polls.chars()) {
            let verdict = match poll {
                'F' => Verdict::Faulty(String::new()),
                '.' => Verdict::Healthy,
                _ => Verdict::Unknown,
            };
            health.poll(Instant::EPOCH + second * 1000, verdict);
        }
        health.take().iter().map(|report| (report.time.millis() / 1000, report.fault.is_some())).collect()
    }

    #[test]
    fn a_gpu_that_flaps_has_one_fault_which_ends_when_it_stays_healthy() {
        assert_eq!(reports("..F...F..F..........................."), [(2, true), (10, false)]);
    }

    #[test]
    fn blindness_neither_begins_nor_ends_a_fault() {
        assert_eq!(reports("????????????????"), []);
        assert_eq!(reports("F.......?????????????........"), [(0, true)]);
    }
}
