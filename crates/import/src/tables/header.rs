//! Finds a table's header, and tells from it what the table holds.

use gpuledger_core::{Currency, Invalid, quote};

use crate::options::Options;
use crate::outcome::Diagnostic;

/// A header may follow this many lines of titles and blanks.
pub(crate) const PREAMBLE_LINES_MAX: usize = 50;
const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// Each column's name, then what else it is commonly called.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("gpu", &["gpu_id", "gpu_uuid", "uuid"]),
    ("node", &["node_id", "node_name", "host", "hostname"]),
    ("contract", &["contract_id"]),
    ("gpus", &["gpu_count", "num_gpus", "ngpus", "count"]),
    ("account", &["namespace"]),
    ("model", &["gpu_model", "gpu_type"]),
    ("start", &["start_time", "start_date", "started", "started_at", "begin", "from"]),
    ("end", &["end_time", "end_date", "ended", "ended_at", "stop", "until", "to"]),
    (
        "utilization",
        &["utilisation", "util", "gpu_util", "gpu_utilization", "utilization.gpu", "utilization_gpu"],
    ),
    ("note", &["notes", "comment", "description"]),
    ("timestamp", &["time"]),
    ("name", &["gpu_name"]),
    ("serial", &["gpu_serial"]),
    ("pci.bus_id", &["gpu_bus_id"]),
    ("memory_used_mib", &["memory.used"]),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum TableKind {
    Gpus,
    Allocations,
    Incidents,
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
            Self::Samples => "a table of samples",
            Self::NvidiaSmi => "an nvidia-smi log",
            Self::Invoices => "a table of invoices",
            Self::Grafana => "a Grafana panel",
        }
    }

    /// The required columns, then the optional ones.
    fn columns(self) -> (&'static [&'static str], &'static [&'static str]) {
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
                ],
            ),
            Self::Incidents => {
                (&["start"], &["gpu", "node", "end", "id", "cause", "note", "contract", "model", "gpus"])
            }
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

    /// Columns that are used where the usual ones leave something unsaid. Tables have them for their own
    /// ends too, so they are not checked for slips or repeats.
    fn fallbacks(self) -> &'static [&'static str] {
        match self {
            Self::Gpus => &["gpus"],
            Self::Allocations => &["model"],
            Self::Incidents => &["rack", "site"],
            Self::NvidiaSmi => &["date"],
            Self::Samples | Self::Invoices | Self::Grafana => &[],
        }
    }

    fn known(self) -> impl Iterator<Item = &'static str> + Clone {
        let holds_facts = !matches!(self, Self::Samples | Self::NvidiaSmi | Self::Invoices | Self::Grafana);
        let versioning: &[&str] =
            if holds_facts { &["void", "revision", "reason", "reference"] } else { &[] };
        let (required, optional) = self.columns();
        required.iter().chain(optional).chain(versioning).copied()
    }

    fn of(names: &[String]) -> Option<Self> {
        let has = |wanted: &[&str]| names.iter().any(|name| wanted.contains(&name.as_str()));
        let known = |kind: Self| {
            kind.known().chain(kind.fallbacks().iter().copied()).filter(|column| has(&[column])).count()
        };
        let kind = if has(&["utilization"]) {
            return Some(if has(&["start", "end"]) { Self::Samples } else { Self::NvidiaSmi });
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
        (known(kind) >= 2).then_some(kind)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub(crate) kind: TableKind,
    pub(crate) delimiter: u8,
    /// The header's line; 0 if `--columns` stands for it.
    pub(crate) line: u64,
    /// As written, and as understood.
    pub(crate) titles: Vec<String>,
    pub(crate) names: Vec<String>,
}

const INVOICE_SYNONYMS: &[(&str, &[&str])] = &[
    ("hours", &["billed_hours", "billable_hours", "gpu_hours", "billable"]),
    ("amount", &["billed_amount", "amount_due", "due", "total"]),
    ("period", &["month"]),
    ("currency", &["currency_code"]),
    ("invoice", &["invoice_id", "invoice_number", "reference"]),
];

fn normalise(title: &str) -> String {
    let lower = title.trim().trim_matches(['"', '\'', '#', '*', ' ']).to_lowercase();
    let units = ["[%]", "(%)", "%", "[mib]", "(mib)"];
    let bare = units.iter().find_map(|unit| lower.strip_suffix(unit)).unwrap_or(&lower);
    let name =
        bare.split(|c: char| c.is_whitespace() || c == '-' || c == '_').filter(|word| !word.is_empty());
    let name = name.collect::<Vec<_>>().join("_");
    let synonym = SYNONYMS.iter().find(|(_, others)| others.contains(&name.as_str()));
    synonym.map_or(name, |(known, _)| (*known).to_owned())
}

impl Layout {
    fn new(titles: Vec<String>, delimiter: u8, line: u64, renames: &[(String, String)]) -> Option<Self> {
        let mut names: Vec<String> = titles.iter().map(|title| normalise(title)).collect();
        // Beside a column that has the proper name, a synonym is just another column.
        let proper: Vec<String> = titles.iter().map(|title| title.trim().to_lowercase()).collect();
        for (name, own) in
            names.iter_mut().zip(&proper).filter(|(name, own)| name != own && proper.contains(name))
        {
            name.clone_from(own);
        }
        for (left, right) in renames {
            let as_meant = |(title, field): (&String, &String)| {
                let (index, field) =
                    (proper.iter().position(|own| *own == title.trim().to_lowercase())?, normalise(field));
                is_known_anywhere(&field).then_some((index, field))
            };
            if let Some((index, field)) = as_meant((left, right)).or_else(|| as_meant((right, left))) {
                names.iter_mut().filter(|name| **name == field).for_each(|name| name.push('*'));
                names[index] = field;
            }
        }
        let is_series =
            |title: &String| title.contains("gpu") || title.contains("dcgm_") || title.contains('{');
        let is_panel = proper.first().is_some_and(|it| it == "time")
            && proper.iter().any(is_series)
            && !names.iter().any(|it| it == "utilization");
        if is_panel {
            names =
                (0..names.len()).map(|index| if index == 0 { "timestamp" } else { "" }.to_owned()).collect();
        }
        Some(Self {
            kind: if is_panel { TableKind::Grafana } else { TableKind::of(&names)? },
            delimiter,
            line,
            titles,
            names,
        })
    }

    pub(crate) fn find(head: &str, options: &Options) -> Result<Self, Diagnostic> {
        for (number, line) in (1..).zip(head.lines().take(PREAMBLE_LINES_MAX)) {
            let layouts = DELIMITERS.iter().filter_map(|delimiter| {
                Self::new(split(line, *delimiter), *delimiter, number, &options.renames)
            });
            if let Some(layout) = layouts.rev().max_by_key(|layout| layout.names.len()) {
                return Ok(layout);
            }
        }
        if options.columns.is_empty() {
            return Err(unrecognised(head));
        }
        let first = head.lines().find(|line| !line.trim().is_empty()).unwrap_or_default();
        let delimiter = [b';', b'\t'].into_iter().find(|it| first.as_bytes().contains(it)).unwrap_or(b',');
        Self::new(options.columns.clone(), delimiter, 0, &[]).ok_or_else(|| {
            Diagnostic::new(
                0,
                "--columns names no table that gpuledger reads",
                "name the log's columns in order, utilization.gpu among them",
            )
        })
    }

    /// Invoices are never imported, so they are looked for only where they are expected.
    pub(crate) fn find_invoices(head: &str) -> Option<Self> {
        let of_line = |(line, text): (u64, &str)| {
            DELIMITERS.iter().find_map(|&delimiter| {
                let titles = split(text, delimiter);
                let mut names: Vec<String> =
                    titles.iter().map(|title| normalise(currency_in(title).0)).collect();
                for (known, others) in INVOICE_SYNONYMS {
                    let index = [*known]
                        .iter()
                        .chain(*others)
                        .find_map(|it| names.iter().position(|name| name == it));
                    index.into_iter().for_each(|index| names[index] = (*known).to_owned());
                }
                let layout = Self { kind: TableKind::Invoices, delimiter, line, titles, names };
                let has_figure = INVOICE_FIGURES.iter().any(|it| layout.column(it).is_some());
                (has_figure && layout.column("contract").is_some()).then_some(layout)
            })
        };
        (1..).zip(head.lines().take(PREAMBLE_LINES_MAX)).find_map(of_line)
    }

    pub(crate) fn column(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|own| own == name)
    }

    /// The columns that this kind of table has no use for.
    pub(crate) fn extra(&self) -> impl Iterator<Item = usize> {
        (0..self.names.len()).filter(|_| self.kind != TableKind::Grafana).filter(|index| {
            !self.names[*index].is_empty()
                && !self
                    .kind
                    .known()
                    .chain(self.kind.fallbacks().iter().copied())
                    .any(|it| it == self.names[*index])
        })
    }

    /// Whether the column stands in for the ids of jobs that have no place.
    pub(crate) fn is_job_id(&self, index: usize) -> bool {
        self.names[index] == "job_id" && ["id", "gpu", "node"].iter().all(|name| self.column(name).is_none())
    }

    /// Refuses a header that could be misread. An extra column is otherwise no fault.
    pub(crate) fn check(&self) -> Result<(), Invalid> {
        if self.kind == TableKind::Allocations && self.column("contract").or(self.column("account")).is_none()
        {
            return Err(Invalid::new(
                "this looks like a table of allocations, but that column is missing",
                "add it, or name the column that holds it with --map",
            )
            .at("contract"));
        } else if self.kind == TableKind::Grafana {
            return Ok(());
        }
        let what = self.kind.description();
        let absent = self.kind.known().filter(|known| self.column(known).is_none());
        for index in self.extra().filter(|_| self.kind != TableKind::NvidiaSmi) {
            let (name, title) = (self.names[index].as_str(), &self.titles[index]);
            let is_slip = |known: &&str| {
                known.len() > 2 && strsim::damerau_levenshtein(name, known) <= 1 + known.len() / 8
            };
            if let Some(meant) = absent.clone().find(is_slip).filter(|_| !is_known_anywhere(name)) {
                let remedy =
                    format!("rename it to {meant}, or to something less like it if it is another column");
                return Err(Invalid::new(format!("{what} has no such column"), remedy).at(title));
            }
        }
        if self.kind == TableKind::Samples && self.column("void").is_some() {
            let remedy =
                "remove the column; an imported file is withdrawn as a whole, with gpuledger withdraw";
            return Err(Invalid::new("single samples cannot be withdrawn", remedy).at("void"));
        }
        if let Some(twice) =
            self.kind.known().find(|known| self.names.iter().filter(|name| name == known).count() > 1)
        {
            return Err(Invalid::new("two columns mean this", "rename or remove one of them").at(twice));
        }
        let (required, _) = self.kind.columns();
        let has_target = self.column("gpu").or(self.column("node")).is_some()
            || matches!(self.kind, TableKind::NvidiaSmi | TableKind::Invoices)
            || (self.kind == TableKind::Incidents
                && ["contract", "rack", "site"].iter().any(|it| self.column(it).is_some()))
            || (self.kind == TableKind::Allocations && self.column("gpus").is_some());
        let lacks_gpus = self.kind == TableKind::Gpus && self.column("gpu").or(self.column("gpus")).is_none();
        if let Some(missing) = required
            .iter()
            .copied()
            .find(|it| self.column(it).is_none())
            .or(lacks_gpus.then_some("gpu"))
            .or((!has_target).then_some("gpu or node"))
        {
            let problem = format!(
                "this looks like {what}, but that column is missing from {}",
                quote(&self.titles.join(","))
            );
            return Err(Invalid::new(
                problem,
                "add it, or rename the column that holds it, such as with --map",
            )
            .at(missing));
        }
        // Every native table has a GPU or node and a start, so those alone do not make incidents.
        let beside_target =
            self.column("gpu").or(self.column("node")).and(self.column("rack").or(self.column("site")));
        match self.extra().next().or(beside_target) {
            Some(index) if self.kind == TableKind::Incidents && self.column("cause").is_none() => Err(Invalid::new(
                "with this column and no cause, it is not clear what the table holds",
                "add a cause column for incidents; or name the contract, model or utilization column for allocations, GPUs or samples",
            )
            .at(&self.titles[index])),
            _ => Ok(()),
        }
    }
}

fn is_known_anywhere(name: &str) -> bool {
    let kinds = [TableKind::Gpus, TableKind::Allocations, TableKind::Incidents, TableKind::Samples];
    kinds.iter().flat_map(|kind| kind.known()).any(|known| known == name)
}

pub(crate) fn split(line: &str, delimiter: u8) -> Vec<String> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).delimiter(delimiter).from_reader(line.as_bytes());
    let record = reader.records().next().and_then(Result::ok).unwrap_or_default();
    record.iter().map(|cell| cell.trim().to_owned()).collect()
}

fn unrecognised(head: &str) -> Diagnostic {
    let (line, first) = (1..).zip(head.lines()).find(|(_, line)| !line.trim().is_empty()).unwrap_or((1, ""));
    let has_log_time = |cell: &str| cell.trim().len() >= 19 && cell.trim().as_bytes()[4] == b'/';
    let (problem, remedy) = if first.trim_start().starts_with(['{', '[']) {
        ("JSON is not read".to_owned(), "give tables as CSV and contracts as TOML")
    } else if first.starts_with("# gpu") {
        (
            "nvidia-smi dmon output is not read".to_owned(),
            "log with nvidia-smi --query-gpu=timestamp,uuid,name,utilization.gpu --format=csv -l 1",
        )
    } else if first.contains("timestamp") {
        ("the log has no utilization.gpu column".to_owned(), "add it to nvidia-smi's --query-gpu list")
    } else if first.split(',').any(|cell| has_log_time(cell) || cell.ends_with(" %")) {
        (
            "this looks like an nvidia-smi log without a header".to_owned(),
            "name its columns in order with --columns, such as --columns timestamp,utilization.gpu",
        )
    } else {
        (
            format!("no header of a known table was found; the file begins {}", quote(first)),
            "give contracts as TOML, and a table with its header: gpu,node,model,start (GPUs); contract,gpu,start (allocations); \
             gpu,start,cause (incidents); gpu,start,end,utilization (samples); or use --columns",
        )
    };
    Diagnostic::new(line, problem, remedy)
}

pub(crate) const INVOICE_FIGURES: [&str; 4] = ["hours", "amount", "net", "gross"];

/// A title such as "Amount (USD)", parted into "Amount" and the currency.
pub(crate) fn currency_in(title: &str) -> (&str, Option<Currency>) {
    let parts = title.trim().trim_end_matches([')', ']']).rsplit_once([' ', '(', '[', '_']);
    let parted = parts.and_then(|(name, code)| Some((name, Some(code.to_uppercase().parse().ok()?))));
    parted.filter(|(name, _)| !name.trim().is_empty()).unwrap_or((title, None))
}
