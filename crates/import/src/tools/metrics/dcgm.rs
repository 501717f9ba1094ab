//! One series of utilization, read by itself. [`crate::metrics`] reads all of a GPU's together.

use gpuledger_core::{Invalid, Series, Utilization};

use super::labels::{Source, label};
use super::settings::Settings;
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
        if label(labels, "__name__").is_none() {
            return Ok(None);
        }
        let Some(source) = Source::of(labels, &Settings::default())? else { return Ok(None) };
        let wanted = if source.instance.is_some() { Measure::Engine } else { Measure::Utilization };
        if source.measure != wanted {
            return Ok(None);
        }
        Ok(Some(Self { board: source.board, instance: source.instance, unit: source.unit }))
    }

    pub fn utilization(&self, text: &str) -> Option<Utilization> {
        let (times, per) = if let Unit::Scaled(times, per) = self.unit { (times, per) } else { (10_000, 1) };
        Utilization::from_basis_points(converted(number(text)?, Measure::Utilization, times, per)?)
    }
}
