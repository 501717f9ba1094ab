//! One `Measure` of the report's JSON, for people to read.

use gpuledger_core::exact::{self, Exact};
use serde_json::Value;

use crate::page::grouped;
use crate::sheet::{brief, number};

#[derive(Clone, Copy)]
pub(super) struct Figure<'a>(pub(super) &'a Value);

/// A field's name, as words.
pub(super) fn label(field: &str) -> String {
    let (first, rest) = field.split_at(field.len().min(1));
    (first.to_uppercase() + rest).replace('_', " ").replace("gpus", "GPUs")
}

pub(super) fn figures_in(part: &Value) -> impl Iterator<Item = (&str, Figure<'_>)> {
    part.as_object()
        .into_iter()
        .flatten()
        .filter(|(_, it)| it.get("unit").is_some())
        .map(|(field, it)| (field.as_str(), Figure(it)))
}

pub(super) fn tables_in(part: &Value) -> impl Iterator<Item = (&str, &Value)> {
    part.as_object()
        .into_iter()
        .flatten()
        .filter(|(_, it)| it[0].is_object())
        .map(|(field, it)| (field.as_str(), it))
}

impl<'a> Figure<'a> {
    /// Empty if it is absent.
    pub(super) fn field(self, name: &str) -> &'a str {
        self.0[name].as_str().unwrap_or_default()
    }

    pub(super) fn unit(self) -> &'a str {
        self.field("unit")
    }

    pub(super) fn missing(self) -> Option<&'a str> {
        self.0["not_measured"].as_str()
    }

    pub(super) fn number(self) -> Option<Exact> {
        self.0["value"].as_str().map(number)
    }

    /// Money keeps its own decimals. The JSON and the workbook have every decimal of the rest.
    fn rounded(text: &str) -> String {
        match text.split_once('.').map_or(0, |(_, decimals)| decimals.len()) {
            ..6 => grouped(text),
            6 => brief(text),
            _ => grouped(&exact::print(&number(text), 6)),
        }
    }

    pub(super) fn parts(self) -> [String; 2] {
        ["numerator", "denominator"].map(|part| Self::rounded(self.field(part)))
    }

    pub(super) fn value(self) -> String {
        let Some(value) = self.number() else {
            return if self.missing().is_some() {
                "not measured"
            } else if self.0.is_object() {
                "no value"
            } else {
                ""
            }
            .to_owned();
        };
        let is_small = value < exact::whole(1) && value > exact::whole(-1);
        let digits = match self.unit() {
            "ratio" => format!("{}%", grouped(&exact::print(&(value * exact::whole(100)), 1))),
            "times" => grouped(&exact::print(&value, 2)),
            unit if unit.contains(" per ") => grouped(&exact::print(&value, if is_small { 4 } else { 2 })),
            _ => Self::rounded(self.field("value")),
        };
        match self.field("bound") {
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

    /// For a column of such figures, or of text.
    pub(super) fn heading(self, field: &str) -> String {
        let name = label(field).replace("Debt service coverage", "Debt cover");
        if matches!(self.unit(), "" | "ratio" | "days") {
            name
        } else {
            format!("{name}, {}", self.short_unit())
        }
    }

    /// Its definition, and the input that it lacks.
    pub(super) fn explained(self) -> String {
        let needs = self.missing().map(|input| format!(" Not measured without {input}.")).unwrap_or_default();
        format!("{}.{needs}", self.field("definition"))
    }
}
