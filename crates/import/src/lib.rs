//! Turns users' files into facts and samples. A file is recognised by its content, never its name.
//!
//! Internal to gpuledger. `docs/reference/input-files.md` describes the formats.

#![forbid(unsafe_code)]

#[path = "terms/business.rs"]
mod business;
#[path = "values/cadence.rs"]
mod cadence;
#[path = "terms/contracts.rs"]
mod contracts;
#[path = "tables/dates.rs"]
mod dates;
#[path = "tools/metrics/dcgm.rs"]
pub mod dcgm;
#[path = "tools/nvidia_smi/dmon.rs"]
mod dmon;
#[path = "terms/grants.rs"]
mod grants;
#[path = "tables/header.rs"]
mod header;
#[path = "recognize/inputs.rs"]
mod inputs;
#[path = "tables/inventory.rs"]
mod inventory;
#[path = "recognize/invoices.rs"]
mod invoices;
#[path = "recognize/json.rs"]
mod json;
#[path = "tools/metrics/mod.rs"]
pub mod metrics;
#[path = "tables/native.rs"]
mod native;
#[path = "tools/nvidia_smi/readings.rs"]
mod readings;
#[path = "outcome/diagnostics.rs"]
mod report;
#[path = "tables/samples.rs"]
mod samples;
#[path = "tools/nvidia_smi/screens.rs"]
mod screens;
#[path = "tools/slurm/mod.rs"]
mod slurm;
#[path = "tools/nvidia_smi/query.rs"]
mod smi;
#[path = "decode/source.rs"]
mod source;
#[path = "tables/rows.rs"]
mod table;
#[path = "outcome/tally.rs"]
mod tally;
#[path = "decode/text.rs"]
mod text;
#[path = "values/times.rs"]
mod times;
#[path = "terms/toml_table.rs"]
mod toml_table;
#[path = "recognize/unread.rs"]
mod unread;

use std::ops::ControlFlow;

use gpuledger_core::facts::{Caveat, CaveatKind, Change};
use gpuledger_core::pods::Sighting;
use gpuledger_core::{Instant, Millis, NodeId, Series, Span, Zone};

pub use cadence::INTERVALS_BRIDGED;
pub use inputs::{Input, expand};
pub use invoices::{Invoice, read_invoices};
pub use metrics::Backfill;
pub use report::{Problem, Problems};
pub use slurm::Gres;
pub use tally::Tally;
pub use times::{DateOrder, parse_duration, parse_time};

use crate::header::{Layout, TableKind};
use crate::json::Content;
use crate::metrics::{exposition, grafana, prometheus};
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
    /// Whether an exporter's pod labels become allocations.
    pub reads_pods: bool,
    pub metrics: metrics::Table,
    /// What a Slurm site's own resources are.
    pub gres: Vec<Gres>,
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
    Sighting(Sighting),
    /// The last of each input.
    Tally(Tally),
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
            note_hidden_table(source, input, options, report);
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

/// A hidden worksheet is often an old copy, and sometimes is not.
fn note_hidden_table(source: &Source, input: &Input, options: &Options, report: &mut Report) {
    let head = source.text().map(|text| text.head()).unwrap_or_default();
    let is_of_use = Layout::find(&head, options).is_ok_and(|layout| layout.kind == TableKind::Allocations);
    if is_of_use || slurm::Header::find(&head, options).is_some() {
        let key = format!("{}[{}]", input.label, source.sheet.as_deref().unwrap_or_default());
        let message = format!(
            "The worksheet {key} holds allocations, and was not read because it is hidden. Show it and import it \
             if they count, and then withdraw this caveat."
        );
        report.caveat(Caveat::new(CaveatKind::LeftOut, "hidden_worksheet", &key, Span::ALWAYS, message));
    }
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
        if let Some(fault) = unread::well_known(&head).filter(|_| !head.contains("\"metric\"")) {
            return Ok(Err(fault));
        }
        match json::read(text)? {
            Content::Table(table) => table,
            Content::Contracts => return contracts::read(source.text()?, options, report).map(Ok),
            Content::Prometheus(answer) => return prometheus::read(&answer, options, report).map(Ok),
            Content::Sacct(export) => return slurm::json::read(&export, options, report).map(Ok),
            Content::Nothing => {
                report.note("the file has no entries");
                return Ok(Ok(()));
            }
        }
    } else if contracts::is_toml(&head) {
        return contracts::read(text, options, report).map(Ok);
    } else if exposition::is_exposition(&head, &options.metrics) {
        return exposition::read(text, options, report).map(Ok);
    } else if let Some(header) = slurm::Header::find(&head, options) {
        if let Some(invalid) = source.doubt.clone() {
            return Err(Fault { line: 0, invalid });
        }
        return slurm::read(text, &header, options, report).map(Ok);
    } else if dmon::is_dmon(&head) {
        dmon::as_table(text, report)?
    } else if screens::is_dcgmi(&head) {
        screens::dcgmi_as_table(text, report)?
    } else if screens::is_plain_table(&head) {
        screens::plain_as_table(text)?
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
    let head = source.text()?.head();
    let layout = match (Layout::find(&head, options), unread::well_known(&head)) {
        (Ok(layout), None) => layout,
        // A sound table may quote anything in its notes.
        (Ok(layout), Some(_)) if layout.check().is_ok() => layout,
        (_, Some(fault)) | (Err(fault), None) => return Ok(Err(fault)),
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
