//! The kinds of table, the columns of each, and how to tell one kind from another.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TableKind {
    Gpus,
    Allocations,
    Incidents,
    Items,
    Samples,
    NvidiaSmi,
    Invoices,
    Grafana,
}

impl TableKind {
    pub(crate) fn description(self) -> &'static str {
        match self {
            Self::Gpus => "a GPU inventory",
            Self::Allocations => "a table of allocations",
            Self::Incidents => "a table of incidents",
            Self::Items => "a table of items used",
            Self::Samples => "a table of samples",
            Self::NvidiaSmi => "an nvidia-smi log",
            Self::Invoices => "a table of invoices",
            Self::Grafana => "a Grafana panel",
        }
    }

    /// The required columns, then the optional ones.
    pub(super) fn columns(self) -> (&'static [&'static str], &'static [&'static str]) {
        match self {
            Self::Gpus => {
                (&["node", "model", "start"], &["gpu", "end", "installed", "rack", "site", "serial"])
            }
            Self::Allocations => (
                &["start"],
                &[
                    "contract",
                    "gpu",
                    "node",
                    "end",
                    "id",
                    "share",
                    "kind",
                    "workload",
                    "billed_as",
                    "session",
                    "gpus",
                    "account",
                    "replaces",
                ],
            ),
            Self::Incidents => {
                (&["start"], &["gpu", "node", "end", "id", "cause", "note", "contract", "model", "gpus"])
            }
            Self::Items => (&["id", "contract", "item", "quantity", "start"], &["end", "unit"]),
            Self::Samples => (
                &["gpu", "start", "end", "utilization"],
                &["node", "model", "sm_activity", "tensor_activity", "memory_used_mib", "energy_joules"],
            ),
            Self::Invoices => (
                &["contract"],
                &["period", "model", "currency", "hours", "amount", "net", "gross", "invoice"],
            ),
            Self::Grafana => (&["timestamp"], &[]),
            Self::NvidiaSmi => (
                &["utilization"],
                &["timestamp", "gpu", "index", "pci.bus_id", "serial", "name", "node", "memory_used_mib"],
            ),
        }
    }

    /// Columns that are used where the usual ones leave something unsaid. Users' tables have them for other
    /// purposes too, so they are not checked for typos or repeats.
    fn fallbacks(self) -> &'static [&'static str] {
        match self {
            Self::Gpus => &["gpus"],
            Self::Allocations => &["model", "requested"],
            Self::Incidents => &["rack", "site"],
            Self::NvidiaSmi => &["date"],
            Self::Items | Self::Samples | Self::Invoices | Self::Grafana => &[],
        }
    }

    /// The required and optional columns and, for a table of facts, those that describe a version.
    pub(super) fn known(self) -> impl Iterator<Item = &'static str> + Clone {
        let holds_facts = !matches!(self, Self::Samples | Self::NvidiaSmi | Self::Invoices | Self::Grafana);
        let versioning: &[&str] =
            if holds_facts { &["void", "revision", "reason", "reference"] } else { &[] };
        let (required, optional) = self.columns();
        required.iter().chain(optional).chain(versioning).copied()
    }

    /// The known columns and the fallbacks.
    pub(super) fn usable(self) -> impl Iterator<Item = &'static str> {
        self.known().chain(self.fallbacks().iter().copied())
    }

    pub(super) fn takes_labels(self) -> bool {
        matches!(self, Self::Allocations | Self::Items)
    }

    /// The kind of table that has these columns. `None` if too few of them are known.
    pub(super) fn of(names: &[String]) -> Option<Self> {
        let has = |wanted: &[&str]| names.iter().any(|name| wanted.contains(&name.as_str()));
        if has(&["utilization"]) {
            return Some(if has(&["start", "end"]) { Self::Samples } else { Self::NvidiaSmi });
        }

        let names_hardware = has(&["gpu", "node", "gpus", "cause"]);
        let kind = if has(&["item"]) && (has(&["quantity"]) || !names_hardware) {
            Self::Items
        } else if has(&["cause"])
            || (has(&["gpus"]) && has(&["model"]) && !has(&["gpu", "node", "account", "kind", "workload"]))
        {
            Self::Incidents
        } else if has(&["contract", "share", "workload", "account"]) {
            Self::Allocations
        } else if has(&["model", "installed"]) {
            Self::Gpus
        } else {
            Self::Incidents
        };
        let usable_count = kind.usable().filter(|column| has(&[column])).count();
        (usable_count >= 2).then_some(kind)
    }
}

/// Whether any of gpuledger's own tables has a column called `name`.
pub(super) fn is_known_anywhere(name: &str) -> bool {
    let kinds =
        [TableKind::Gpus, TableKind::Allocations, TableKind::Incidents, TableKind::Items, TableKind::Samples];
    kinds.iter().flat_map(|kind| kind.known()).any(|known| known == name)
}
