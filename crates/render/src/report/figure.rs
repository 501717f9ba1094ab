//! One of the report's measures, for people to read.

use gpuledger_api::v1;
use gpuledger_core::exact::{self, Exact};

use crate::page::grouped;
use crate::sheet::{brief, number};

#[derive(Clone, Copy)]
pub(super) struct Figure<'a> {
    /// A measure that is absent prints as nothing.
    pub(super) measure: Option<&'a v1::Measure>,
}

/// A field's name, as words.
pub(super) fn label(field: &str) -> String {
    let (first, rest) = field.split_at(field.len().min(1));
    (first.to_uppercase() + rest).replace('_', " ").replace("gpus", "GPUs")
}

impl<'a> Figure<'a> {
    pub(super) fn of(measure: &'a Option<v1::Measure>) -> Self {
        Self { measure: measure.as_ref() }
    }

    pub(super) fn unit(self) -> &'a str {
        self.measure.map_or("", |measure| &measure.unit)
    }

    /// Says whether the value is only a `lower` or an `upper` bound, and is otherwise empty.
    pub(super) fn bound(self) -> &'a str {
        self.measure.map_or("", v1::Measure::bound)
    }

    /// The input without which the figure could not be measured.
    pub(super) fn missing(self) -> Option<&'a str> {
        self.measure?.not_measured.as_deref()
    }

    pub(super) fn number(self) -> Option<Exact> {
        self.measure?.value.as_deref().map(number)
    }

    /// Money keeps its own decimals. The JSON and the workbook have every decimal of the rest.
    fn rounded(text: &str) -> String {
        match text.split_once('.').map_or(0, |(_, decimals)| decimals.len()) {
            ..6 => grouped(text),
            6 => brief(text),
            _ => grouped(&exact::print(&number(text), 6)),
        }
    }

    /// The numerator and the denominator.
    pub(super) fn parts(self) -> [String; 2] {
        [self.measure.map(v1::Measure::numerator), self.measure.map(v1::Measure::denominator)]
            .map(|part| Self::rounded(part.unwrap_or_default()))
    }

    pub(super) fn value(self) -> String {
        let Some(value) = self.number() else {
            let text = match self.measure {
                Some(measure) if measure.not_measured.is_some() => "not measured",
                Some(_) => "no value",
                None => "",
            };
            return text.to_owned();
        };
        let is_small = value < exact::whole(1) && value > exact::whole(-1);
        let digits = match self.unit() {
            "ratio" => format!("{}%", grouped(&exact::print(&(value * exact::whole(100)), 1))),
            "times" => grouped(&exact::print(&value, 2)),
            unit if unit.contains(" per ") => grouped(&exact::print(&value, if is_small { 4 } else { 2 })),
            _ => Self::rounded(self.measure.map_or("", v1::Measure::value)),
        };
        match self.bound() {
            "lower" => format!("≥ {digits}"),
            "upper" => format!("≤ {digits}"),
            _ => digits,
        }
    }

    fn short_unit(self) -> String {
        self.unit().replace(" per GPU-hour", "/h").replace(" per ", "/").replace("GPU-hours", "GPU-h")
    }

    pub(super) fn with_unit(self) -> String {
        if self.number().is_none() || self.unit() == "ratio" {
            self.value()
        } else {
            format!("{} {}", self.value(), self.short_unit())
        }
    }

    /// The heading of a column of such figures. A column of text has a figure with no measure.
    pub(super) fn heading(self, field: &str) -> String {
        let name = label(field).replace("Debt service coverage", "Debt cover");
        if matches!(self.unit(), "" | "ratio" | "days") {
            name
        } else {
            format!("{name}, {}", self.short_unit())
        }
    }

    /// The figure's definition, and the input that it lacks.
    pub(super) fn explained(self) -> String {
        let needs = self.missing().map(|input| format!(" Not measured without {input}.")).unwrap_or_default();
        format!("{}.{needs}", self.measure.map_or("", |measure| &measure.definition))
    }
}
