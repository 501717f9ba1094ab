//! Counts how much of one input was read, recorded and left out.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Tally {
    /// What is counted, such as `row` or `point`.
    pub unit: &'static str,
    pub read_count: u64,
    /// How many were left out for each reason.
    pub left_out: BTreeMap<&'static str, u64>,
}

impl Tally {
    pub(crate) fn leave_out(&mut self, why: &'static str) {
        *self.left_out.entry(why).or_default() += 1;
    }

    pub fn recorded_count(&self) -> u64 {
        self.read_count.saturating_sub(self.left_out.values().sum())
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let plural = if self.read_count == 1 { "" } else { "s" };
        write!(f, "read {} {}{plural}, and recorded {}", self.read_count, self.unit, self.recorded_count())?;
        for (index, (why, count)) in self.left_out.iter().enumerate() {
            write!(f, "{} {count} ({why})", if index == 0 { "; left out" } else { "," })?;
        }
        Ok(())
    }
}
