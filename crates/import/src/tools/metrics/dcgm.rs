//! One series of utilization, read by itself. [`crate::metrics`] reads all of a GPU's together.

use gpuledger_core::{Invalid, Series, Utilization};

use super::Settings;
use super::labels::{Source, label};
use super::stream::{converted, number};
use crate::options::{Measure, Unit};

pub use super::labels::Labels;

/// A series that gives a GPU's or an instance's utilization by itself.
pub struct Gauge {
    pub board: Series,
    pub instance: Option<Series>,
    unit: Unit,
}

impl Gauge {
    /// `None` for any other series.
    pub fn of(labels: &Labels) -> Result<Option<Self>, Invalid> {
        let named =
            label(labels, "__name__").map(|_| Source::of(labels, &Settings::default())).transpose()?;
        let is_wanted = |it: &Source| {
            it.measure == if it.instance.is_some() { Measure::Engine } else { Measure::Utilization }
        };
        Ok(named.flatten().filter(is_wanted).map(|it| Self {
            board: it.board,
            instance: it.instance,
            unit: it.unit,
        }))
    }

    pub fn utilization(&self, text: &str) -> Option<Utilization> {
        let factors = if let Unit::Scaled(times, per) = self.unit { (times, per) } else { (10_000, 1) };
        Utilization::from_basis_points(converted(number(text)?, Measure::Utilization, factors)?)
    }
}
