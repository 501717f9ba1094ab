//! Finds a table's header, and tells from it what the table holds.

use gpuledger_core::facts::Labels;
use gpuledger_core::quote;

use super::kind::TableKind;
use super::titles::column_names;
use crate::options::Options;
use crate::outcome::Diagnostic;

/// A header may follow this many lines of titles and blanks.
pub(crate) const PREAMBLE_LINES_MAX: usize = 50;
pub(super) const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];

/// What a table's header says: the kind of table, its delimiter and its columns.
#[derive(Debug, Clone)]
pub(crate) struct Layout {
    pub(crate) kind: TableKind,
    pub(crate) delimiter: u8,
    /// The header's line; 0 if `--columns` stands for it.
    pub(crate) line: u64,
    /// The columns' titles as they are written.
    pub(crate) titles: Vec<String>,
    /// The name under which each column is read.
    pub(crate) names: Vec<String>,
}

impl Layout {
    /// `None` if the titles are not those of any kind of table.
    fn new(titles: Vec<String>, delimiter: u8, line: u64, renames: &[(String, String)]) -> Option<Self> {
        let mut names = column_names(&titles, renames);
        let kind = if is_grafana_panel(&titles, &names) {
            // The other columns are series, which the reader of panels identifies by their titles.
            names.fill(String::new());
            names[0] = "timestamp".to_owned();
            TableKind::Grafana
        } else {
            TableKind::of(&names)?
        };
        Some(Self { kind, delimiter, line, titles, names })
    }

    /// Takes the first line that is a known header, with the delimiter that gives it the most columns.
    /// Without one, `--columns` stands for the header.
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
        let delimiter =
            [b';', b'\t'].into_iter().find(|mark| first.as_bytes().contains(mark)).unwrap_or(b',');
        Self::new(options.columns.clone(), delimiter, 0, &[]).ok_or_else(|| {
            Diagnostic::new(
                0,
                "--columns names no table that gpuledger reads",
                "name the log's columns in order, utilization.gpu among them",
            )
        })
    }

    pub(crate) fn column(&self, name: &str) -> Option<usize> {
        self.names.iter().position(|own| own == name)
    }

    /// The columns that this kind of table has no use for.
    pub(super) fn extra(&self) -> impl Iterator<Item = usize> {
        (0..self.names.len()).filter(|index| {
            let name = &self.names[*index];
            self.kind != TableKind::Grafana
                && !name.is_empty()
                && self.label_key(*index).is_none()
                && !self.kind.usable().any(|column| column == name)
        })
    }

    /// The key of the label that the column holds, if it holds one.
    pub(super) fn label_key(&self, index: usize) -> Option<&str> {
        self.names[index].strip_prefix(Labels::COLUMN_PREFIX).filter(|_| self.kind.takes_labels())
    }

    pub(super) fn has_any(&self, names: &[&str]) -> bool {
        names.iter().any(|name| self.column(name).is_some())
    }

    /// Whether the column is a `job_id` that supplies the rows' ids, as it does in a table with no id, GPU or
    /// node.
    pub(super) fn is_job_id(&self, index: usize) -> bool {
        self.names[index] == "job_id" && !self.has_any(&["id", "gpu", "node"])
    }
}

/// A panel has a time and then series, where a log has a column of utilization.
fn is_grafana_panel(titles: &[String], names: &[String]) -> bool {
    let is_series = |title: &String| {
        let title = title.to_lowercase();
        title.contains("gpu") || title.contains("dcgm_") || title.contains('{')
    };
    titles.first().is_some_and(|title| title.trim().to_lowercase() == "time")
        && titles.iter().any(is_series)
        && !names.iter().any(|name| name == "utilization")
}

/// The cells of one line of CSV, unquoted and trimmed.
pub(crate) fn split(line: &str, delimiter: u8) -> Vec<String> {
    let mut reader =
        csv::ReaderBuilder::new().has_headers(false).delimiter(delimiter).from_reader(line.as_bytes());
    let record = reader.records().next().and_then(Result::ok).unwrap_or_default();
    record.iter().map(|cell| cell.trim().to_owned()).collect()
}

/// Explains a file with no known header, with a guess at what it is.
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
