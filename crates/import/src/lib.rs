//! Turns users' files into facts and samples. A file is recognised by its content, never its name.
//!
//! Internal to gpuledger. `docs/input-files.md` describes the formats.

#![forbid(unsafe_code)]

mod business;
mod contracts;
mod dates;
pub mod dcgm;
mod dmon;
mod exposition;
mod grafana;
mod grants;
mod header;
mod hostlist;
mod inputs;
mod invoices;
mod json;
mod native;
mod prometheus;
mod readings;
mod report;
mod sacct;
mod samples;
mod scrapes;
mod smi;
mod source;
mod table;
mod text;
mod times;
mod toml_table;

use std::ops::ControlFlow;

use gpuledger_core::facts::Change;
use gpuledger_core::{Instant, Millis, NodeId, Series, Zone};

pub use inputs::{Input, expand};
pub use invoices::{Invoice, read_invoices};
pub use prometheus::Backfill;
pub use readings::INTERVALS_BRIDGED;
pub use report::{Problem, Problems};
pub use times::{DateOrder, parse_duration, parse_time};

use crate::header::{Layout, TableKind};
use crate::json::Content;
use crate::report::{Fault, Report};
use crate::source::Source;
use crate::table::Table;

/// What a file may leave unsaid.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// For times without an offset, outside contracts.
    pub zone: Zone,
    pub date_order: Option<DateOrder>,
    /// These four are for logs and metrics.
    pub node: Option<NodeId>,
    pub columns: Vec<String>,
    pub start: Option<Instant>,
    pub interval: Option<Millis>,
    /// Pairs of a column's title and the field that it holds, either way round.
    pub renames: Vec<(String, String)>,
    /// Whether dcgm-exporter's pod labels become allocations.
    pub reads_pods: bool,
    /// Set to how much of the input has been read, of [`Input::size`].
    pub progress: std::sync::Arc<std::sync::atomic::AtomicU64>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Item {
    Change {
        change: Box<Change>,
        line: u64,
    },
    /// Each GPU's samples come in the order in which they stand.
    Series(Series),
}

/// Takes what is read, and may ask for no more.
pub type Sink<'a> = &'a mut dyn FnMut(Item) -> ControlFlow<()>;

/// Reads one file into `sink`, in bounded memory for samples. Returns notes on what was assumed or
/// passed over. After an error, whatever `sink` was given must be thrown away.
pub fn read(input: &Input, options: &Options, sink: Sink) -> Result<Vec<String>, Problems> {
    let mut report = Report::new(&input.path, sink);
    if let Err(fault) = read_into(input, options, &mut report) {
        report.fail(fault.line, fault.invalid);
    }
    report.finish()
}

fn read_into(input: &Input, options: &Options, report: &mut Report) -> Result<(), Fault> {
    if let Some(backfill) = &input.backfill {
        return backfill.read(options, report);
    }
    let sources = match Source::open(&input.path, &options.progress) {
        Err(_) if input.may_be_skipped => Vec::new(),
        other => other?,
    };
    let (mut unknown, mut is_any_read) = (Vec::new(), false);
    for source in &sources {
        report.sheet.clone_from(&source.sheet);
        if source.is_hidden {
            report.note("skipped: the worksheet is hidden; show it to have it read");
            continue;
        }
        match read_source(source, &input.label, options, report)? {
            Ok(()) => is_any_read = true,
            Err(fault) => unknown.push((source.sheet.clone(), fault)),
        }
    }
    if sources.is_empty() {
        report.note("skipped: it holds nothing that gpuledger reads");
    }
    for (sheet, fault) in unknown {
        report.sheet = sheet;
        if !is_any_read && !input.may_be_skipped {
            return Err(fault);
        }
        report.note("skipped: it is not one of gpuledger's input files");
    }
    Ok(())
}

/// The inner fault is for something that is not recognised at all.
fn read_source(
    source: &Source,
    label: &str,
    options: &Options,
    report: &mut Report,
) -> Result<Result<(), Fault>, Fault> {
    let text = match source.text() {
        Ok(text) => text,
        Err(fault) => return Ok(Err(fault)),
    };
    let head = text.head();
    let rewritten = if head.trim().is_empty() && text.is_all_in_head() {
        report.note("the file is empty");
        return Ok(Ok(()));
    } else if json::is_json(&head) {
        match json::read(text)? {
            Content::Table(table) => table,
            Content::Contracts => return contracts::read(source.text()?, options, report).map(Ok),
            Content::Prometheus(answer) => return prometheus::read(&answer, options, report).map(Ok),
            Content::Nothing => {
                report.note("the file has no entries");
                return Ok(Ok(()));
            }
        }
    } else if contracts::is_toml(&head) {
        return contracts::read(text, options, report).map(Ok);
    } else if exposition::is_exposition(&head) {
        return exposition::read(text, options, report).map(Ok);
    } else if let Some(header) = sacct::Header::find(&head) {
        return sacct::read(text, &header, options, report).map(Ok);
    } else if dmon::is_dmon(&head) {
        dmon::as_table(text, report)?
    } else {
        return read_table(source, label, options, report);
    };
    report.added_lines = 1;
    read_table(&rewritten, label, options, report)
}

fn read_table(
    source: &Source,
    label: &str,
    options: &Options,
    report: &mut Report,
) -> Result<Result<(), Fault>, Fault> {
    let layout = match Layout::find(&source.text()?.head(), options) {
        Ok(layout) => layout,
        Err(fault) => return Ok(Err(fault)),
    };
    if let Some(invalid) = source.doubt.clone() {
        return Err(Fault { line: 0, invalid });
    }
    let date_order = options
        .date_order
        .map_or_else(|| dates::settle(source, &layout, options, report), |given| Ok(Some(given)))?;
    let options = Options { date_order, ..options.clone() };
    let mut table = Table::new(source.text()?, layout, &options, report)?;
    match table.kind() {
        TableKind::Gpus | TableKind::Allocations | TableKind::Incidents => native::read(&mut table, report),
        TableKind::Invoices => Ok(()),
        TableKind::Samples => samples::read(&mut table, report),
        TableKind::NvidiaSmi => smi::read(&mut table, label, report),
        TableKind::Grafana => grafana::read(&mut table, label, report),
    }
    .map(Ok)
}
