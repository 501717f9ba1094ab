//! Which metrics and labels are read, and in what units: the built-in table, and the operator's.

use std::collections::HashMap;
use std::sync::LazyLock;

use gpuledger_core::{Invalid, quote};
use toml_edit::{Document, Item, TableLike};

const BUILT_IN_TEXT: &str = include_str!("built_in.toml");

static BUILT_IN: LazyLock<Table> =
    LazyLock::new(|| Table::empty().extended(BUILT_IN_TEXT).unwrap_or_else(|_| Table::empty()));

/// What a metric measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Measure {
    Utilization,
    /// A MIG instance's utilization, and a GPU's where it has no other.
    Engine,
    Sm,
    Tensor,
    Memory,
    /// A counter of the energy used so far.
    Energy,
    /// The latest Xid.
    Xid,
    /// A series whose value means nothing, and whose label `name` gives the product.
    Info,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    /// A value × the first number ÷ the second is in basis points, MiB or joules.
    Scaled(i64, i64),
    /// Either a ratio or a percentage. The values show which.
    RatioOrPercent,
}

impl Unit {
    pub(crate) const PERCENT: Self = Self::Scaled(100, 1);
    pub(crate) const RATIO: Self = Self::Scaled(10_000, 1);
    const PLAIN: Self = Self::Scaled(1, 1);
}

const SHARE_UNITS: &[(&str, Unit)] =
    &[("percent", Unit::PERCENT), ("ratio", Unit::RATIO), ("ratio_or_percent", Unit::RatioOrPercent)];
const MEMORY_UNITS: &[(&str, Unit)] = &[("mib", Unit::PLAIN), ("bytes", Unit::Scaled(1, 1 << 20))];
const ENERGY_UNITS: &[(&str, Unit)] = &[
    ("joules", Unit::PLAIN),
    ("millijoules", Unit::Scaled(1, 1000)),
    ("microjoules", Unit::Scaled(1, 1_000_000)),
];
const NO_UNIT: &[(&str, Unit)] = &[("", Unit::PLAIN)];

/// A measure's name in the TOML, the measure, and the units that it may come in.
type NamedMeasure = (&'static str, Measure, &'static [(&'static str, Unit)]);

const MEASURES: [NamedMeasure; 8] = [
    ("utilization", Measure::Utilization, SHARE_UNITS),
    ("engine", Measure::Engine, SHARE_UNITS),
    ("sm", Measure::Sm, SHARE_UNITS),
    ("tensor", Measure::Tensor, SHARE_UNITS),
    ("memory", Measure::Memory, MEMORY_UNITS),
    ("energy", Measure::Energy, ENERGY_UNITS),
    ("xid", Measure::Xid, NO_UNIT),
    ("info", Measure::Info, NO_UNIT),
];

#[derive(Debug, Clone)]
pub(crate) struct Metric {
    pub(crate) measure: Measure,
    pub(crate) unit: Unit,
    /// The prefix that the metric's exporter leaves off a UUID.
    pub(crate) uuid_prefix: String,
}

impl Metric {
    /// What a series with no name is read as.
    pub(crate) const UNNAMED: Self =
        Self { measure: Measure::Utilization, unit: Unit::PERCENT, uuid_prefix: String::new() };
}

/// What a label can say about a series. The variants are in the order of [`ROLES`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Uuid,
    Index,
    Node,
    Product,
    InstanceId,
    InstanceProfile,
    Namespace,
    Pod,
    Scraper,
    Workload,
}

const ROLES: [&str; 10] = [
    "uuid",
    "index",
    "node",
    "product",
    "instance_id",
    "instance_profile",
    "namespace",
    "pod",
    "scraper",
    "workload",
];

/// The metrics and labels that are read.
#[derive(Debug, Clone)]
pub struct Table {
    /// The keys are the metrics' names in lower case.
    metrics: HashMap<String, Metric>,
    /// The label names for each [`Role`], in order of preference.
    labels: [Vec<String>; ROLES.len()],
}

impl Default for Table {
    fn default() -> Self {
        BUILT_IN.clone()
    }
}

impl Table {
    fn empty() -> Self {
        Self { metrics: HashMap::new(), labels: Default::default() }
    }

    /// Adds the entries of a TOML file. They take precedence over those already in the table.
    pub fn extended(mut self, toml: &str) -> Result<Self, Invalid> {
        let document = Document::parse(toml).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = 1 + toml.bytes().take(offset).filter(|byte| *byte == b'\n').count();
            Invalid::new(error.message().replace('\n', ", "), "correct the TOML").at(&format!("line {line}"))
        })?;
        for (heading, item) in document.iter() {
            let unknown =
                || Invalid::new("there is no such table", "put each entry under [metrics] or [labels]");
            let entries = item.as_table_like().filter(|_| ["metrics", "labels"].contains(&heading));
            for (key, entry) in entries.ok_or_else(|| unknown().at(heading))?.iter() {
                let added = if heading == "metrics" {
                    self.add_metric(key, entry)
                } else {
                    self.add_labels(key, entry)
                };
                added.map_err(|invalid| invalid.at(key).at(heading))?;
            }
        }
        Ok(self)
    }

    fn add_metric(&mut self, name: &str, entry: &Item) -> Result<(), Invalid> {
        const FORM: &str = "write it as NAME = { measure = \"utilization\", unit = \"percent\" }";
        let is_known = |fields: &&dyn TableLike| {
            fields
                .iter()
                .all(|(key, value)| ["measure", "unit", "uuid_prefix"].contains(&key) && value.is_str())
        };
        let fields = entry.as_table_like().filter(is_known);
        let fields = fields.ok_or_else(|| Invalid::new("it is not a measure and a unit", FORM))?;
        let word = |key: &str| fields.get(key).and_then(Item::as_str).unwrap_or_default();

        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_:".contains(&byte))
        {
            return Err(Invalid::expected("a metric's name", name, "use letters, digits, _ and :"));
        }
        let Some((_, measure, units)) = MEASURES.into_iter().find(|(known, ..)| *known == word("measure"))
        else {
            let remedy = format!("use one of {}", MEASURES.map(|(known, ..)| known).join(", "));
            return Err(Invalid::expected("a measure", word("measure"), remedy));
        };
        let Some((_, unit)) = units.iter().find(|(known, _)| known.eq_ignore_ascii_case(word("unit"))) else {
            let known: Vec<String> = units.iter().map(|(known, _)| quote(known)).collect();
            let remedy = format!("use {}", known.join(" or "));
            return Err(Invalid::expected("a unit of that measure", word("unit"), remedy));
        };

        let metric = Metric { measure, unit: *unit, uuid_prefix: word("uuid_prefix").to_owned() };
        self.metrics.insert(name.to_ascii_lowercase(), metric);
        Ok(())
    }

    fn add_labels(&mut self, role: &str, entry: &Item) -> Result<(), Invalid> {
        let index = ROLES.iter().position(|known| *known == role);
        let index = index.ok_or_else(|| {
            Invalid::new("there is no such key", format!("use one of {}", ROLES.join(", ")))
        })?;
        let names: Option<Vec<String>> = entry
            .as_array()
            .and_then(|all| all.iter().map(|name| name.as_str().map(str::to_owned)).collect());
        let names =
            names.ok_or_else(|| Invalid::new("it is not a list of names", "write it as [\"NAME\"]"))?;
        self.labels[index].splice(..0, names);
        Ok(())
    }

    pub(crate) fn metric(&self, name: &str) -> Option<&Metric> {
        self.metrics.get(&name.to_ascii_lowercase())
    }

    /// A regular expression that matches the name of every metric that is read.
    pub(crate) fn name_pattern(&self) -> String {
        let mut names: Vec<&str> = self.metrics.keys().map(String::as_str).collect();
        names.sort_unstable();
        format!("(?i:{})", names.join("|"))
    }

    pub(crate) fn names_of(&self, role: Role) -> impl Iterator<Item = &str> {
        self.labels[role as usize].iter().map(String::as_str)
    }

    /// Whether `label` has `role`. A name in the table that ends in `*` matches as a prefix.
    pub(crate) fn has_role(&self, role: Role, label: &str) -> bool {
        self.names_of(role).any(|name| match name.strip_suffix('*') {
            Some(prefix) => label.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix)),
            None => label.eq_ignore_ascii_case(name),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_built_in_table_is_sound_and_a_slip_in_another_is_named() {
        assert!(Table::empty().extended(BUILT_IN_TEXT).is_ok());
        let slip = Table::default()
            .extended("[metrics]\nbusy = { measure = 'memory', unit = 'percent' }")
            .unwrap_err();
        assert_eq!((slip.field.as_str(), slip.remedy.as_str()), ("metrics.busy", "use \"mib\" or \"bytes\""));
    }
}
