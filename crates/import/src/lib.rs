//! Turns users' files into facts and samples. A file is recognised by its content, never its name.
//!
//! Internal to gpuledger. `docs/input-files.md` describes the formats.

#![forbid(unsafe_code)]

mod contracts;
mod grants;
mod header;
mod inputs;
mod invoices;
mod native;
mod readings;
mod report;
mod samples;
mod smi;
mod table;
mod text;
mod times;
mod toml_table;

use std::ops::ControlFlow;

use gpuledger_core::facts::Change;
use gpuledger_core::{Instant, Millis, NodeId, Series, Zone};

pub use inputs::{Input, expand};
pub use invoices::{Invoice, read_invoices};
pub use report::{Problem, Problems};
pub use times::{DateOrder, parse_duration, parse_time};

use crate::header::{Layout, TableKind};
use crate::report::Report;
use crate::table::Table;
use crate::text::Text;

/// What a file may leave unsaid.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// For times without an offset, outside contracts.
    pub zone: Zone,
    pub date_order: Option<DateOrder>,
    /// These four are for nvidia-smi logs.
    pub node: Option<NodeId>,
    pub columns: Vec<String>,
    pub start: Option<Instant>,
    pub interval: Option<Millis>,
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

fn read_into(input: &Input, options: &Options, report: &mut Report) -> Result<(), report::Fault> {
    let text = Text::open(&input.path);
    let head = text.as_ref().map(Text::head).unwrap_or_default();
    let layout = if contracts::is_toml(&head) { None } else { Some(Layout::find(&head, options)) };
    if input.may_be_skipped && (text.is_err() || matches!(layout, Some(Err(_)))) {
        report.note("skipped: it is not one of gpuledger's input files");
        return Ok(());
    }
    let text = text?;
    if head.trim().is_empty() && text.is_all_in_head() {
        report.note("the file is empty");
        return Ok(());
    }
    let Some(layout) = layout else { return contracts::read(text, options, report) };
    let mut table = Table::new(text, layout?, options, report)?;
    match table.kind() {
        TableKind::Gpus | TableKind::Allocations | TableKind::Incidents => native::read(&mut table, report),
        TableKind::Invoices => Ok(()),
        TableKind::Samples => samples::read(&mut table, report),
        TableKind::NvidiaSmi => smi::read(&mut table, &input.label, report),
    }
}
