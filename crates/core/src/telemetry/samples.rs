//! A sample: what a GPU did over an interval.

use crate::values::{Span, Utilization};

/// How a sample's utilization was measured. The numbers are stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Method {
    /// Whoever supplied the sample gave it as an interval, and did not say how it was measured.
    #[default]
    Unspecified = 0,
    /// One reading that stands for the time since the previous one.
    PointReading = 1,
    /// The mean of frequent polls.
    Polling = 2,
    /// Read from the driver's own buffer of recent readings.
    DriverBuffer = 3,
    /// Read from NVIDIA's GPU Performance Monitoring counters.
    Gpm = 4,
    /// Polled, because GPM said idle while the polls said busy.
    GpmContradicted = 5,
    /// The device offers no utilization, so having none is not invalid.
    Unavailable = 6,
}

impl Method {
    pub fn from_number(number: i64) -> Option<Self> {
        [
            Self::Unspecified,
            Self::PointReading,
            Self::Polling,
            Self::DriverBuffer,
            Self::Gpm,
            Self::GpmContradicted,
            Self::Unavailable,
        ]
        .into_iter()
        .find(|method| *method as i64 == number)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Sample {
    pub span: Span,
    /// A sample with no utilization covers no time.
    pub utilization: Option<Utilization>,
    pub sm_activity: Option<Utilization>,
    pub tensor_activity: Option<Utilization>,
    pub memory_used_mib: Option<u32>,
    pub energy_joules: Option<u32>,
    pub method: Method,
}

impl Sample {
    pub fn new(span: Span, utilization: Option<Utilization>) -> Self {
        Self { span, utilization, ..Self::default() }
    }

    /// Whether the sample lacks a utilization that its device should have given.
    pub fn is_invalid(&self) -> bool {
        self.utilization.is_none() && self.method != Method::Unavailable
    }
}
