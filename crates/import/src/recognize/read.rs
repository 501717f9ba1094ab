//! Reads one input: recognises each source in it, and calls that format's reader.

use gpuledger_core::Span;
use gpuledger_core::facts::{Caveat, CaveatKind};

use super::inputs::Input;
use super::json::{self, Content};
use super::unread;
use crate::decode::{Source, is_json};
use crate::options::Options;
use crate::outcome::{Diagnostic, Diagnostics, Problems, Sink};
use crate::tables::{Layout, Table, TableKind, read_facts, read_samples, settle_date_order};
use crate::terms::{is_toml, read_terms};
use crate::tools::{
    SlurmHeader, dcgmi_as_table, dmon_as_table, is_dcgmi, is_dmon, is_exposition, is_plain_table,
    plain_as_table, read_exposition, read_grafana, read_nvidia_smi, read_prometheus, read_sacct_json,
    read_slurm,
};

/// Reads one file into `sink`, in bounded memory for samples. Returns notes on what was assumed or
/// passed over. After an error, whatever `sink` was given must be thrown away.
pub fn read(input: &Input, options: &Options, sink: Sink) -> Result<Vec<String>, Problems> {
    let mut diagnostics = Diagnostics::new(&input.path, sink);
    if let Err(diagnostic) = read_into(input, options, &mut diagnostics) {
        diagnostics.fail(diagnostic.line, diagnostic.invalid);
    }
    diagnostics.finish()
}

fn read_into(input: &Input, options: &Options, diagnostics: &mut Diagnostics) -> Result<(), Diagnostic> {
    if let Some(backfill) = &input.backfill {
        return backfill.read(options, diagnostics);
    }
    let sources = match Source::open(&input.path, &options.progress) {
        Err(_) if input.may_be_skipped => Vec::new(),
        other => other?,
    };

    let mut unknown = Vec::new();
    let mut is_any_read = false;
    for source in &sources {
        diagnostics.sheet.clone_from(&source.sheet);
        diagnostics.added_lines = 0;
        if source.is_hidden {
            diagnostics.note("skipped: the worksheet is hidden; show it to have it read");
            note_hidden_table(source, input, options, diagnostics);
            continue;
        }
        match read_source(source, &input.label, options, diagnostics)? {
            Recognition::Read => is_any_read = true,
            Recognition::Unknown(diagnostic) => unknown.push((source.sheet.clone(), diagnostic)),
        }
    }

    if sources.is_empty() {
        diagnostics.note("skipped: it holds nothing that gpuledger reads");
    }
    for (sheet, diagnostic) in unknown {
        diagnostics.sheet = sheet;
        if !is_any_read && !input.may_be_skipped {
            return Err(diagnostic);
        }
        diagnostics.note("skipped: it is not one of gpuledger's input files");
    }
    Ok(())
}

/// Adds a caveat for a hidden worksheet of allocations. Such a sheet is often an old copy, but may be meant
/// to be billed.
fn note_hidden_table(source: &Source, input: &Input, options: &Options, diagnostics: &mut Diagnostics) {
    let head = source.text().map(|text| text.head()).unwrap_or_default();
    let holds_allocations =
        Layout::find(&head, options).is_ok_and(|layout| layout.kind == TableKind::Allocations);
    if holds_allocations || SlurmHeader::find(&head, options).is_some() {
        let key = format!("{}[{}]", input.label, source.sheet.as_deref().unwrap_or_default());
        let message = format!(
            "The worksheet {key} holds allocations, and was not read because it is hidden. Show it and import it \
             if they count, and then withdraw this caveat."
        );
        diagnostics.caveat(Caveat::new(CaveatKind::LeftOut, "hidden_worksheet", &key, Span::ALWAYS, message));
    }
}

/// Whether a source was recognised. One that was not may be skipped, where an error ends the whole input.
enum Recognition {
    Read,
    /// The diagnostic is reported if nothing else in the input is read, and the input may not be skipped.
    Unknown(Diagnostic),
}

/// Formats that are not CSV, and have no reader of their own, are rewritten as CSV and read as tables.
fn read_source(
    source: &Source,
    label: &str,
    options: &Options,
    diagnostics: &mut Diagnostics,
) -> Result<Recognition, Diagnostic> {
    let text = match source.text() {
        Ok(text) => text,
        Err(diagnostic) => return Ok(Recognition::Unknown(diagnostic)),
    };
    let head = text.head();
    let rewritten = if head.trim().is_empty() && text.is_all_in_head() {
        diagnostics.note("the file is empty");
        return Ok(Recognition::Read);
    } else if is_json(&head) {
        if let Some(diagnostic) = unread::well_known(&head).filter(|_| !head.contains("\"metric\"")) {
            return Ok(Recognition::Unknown(diagnostic));
        }
        match json::read_json(text)? {
            Content::Table(table) => table,
            Content::Contracts => {
                read_terms(source.text()?, options, diagnostics)?;
                return Ok(Recognition::Read);
            }
            Content::Prometheus(answer) => {
                read_prometheus(&answer, options, diagnostics)?;
                return Ok(Recognition::Read);
            }
            Content::Sacct(export) => {
                read_sacct_json(&export, options, diagnostics)?;
                return Ok(Recognition::Read);
            }
            Content::Nothing => {
                diagnostics.note("the file has no entries");
                return Ok(Recognition::Read);
            }
        }
    } else if is_toml(&head) {
        read_terms(text, options, diagnostics)?;
        return Ok(Recognition::Read);
    } else if is_exposition(&head, &options.metrics) {
        read_exposition(text, options, diagnostics)?;
        return Ok(Recognition::Read);
    } else if let Some(header) = SlurmHeader::find(&head, options) {
        if let Some(invalid) = source.doubt.clone() {
            return Err(Diagnostic { line: 0, invalid });
        }
        read_slurm(text, &header, options, diagnostics)?;
        return Ok(Recognition::Read);
    } else if is_dmon(&head) {
        dmon_as_table(text, diagnostics)?
    } else if is_dcgmi(&head) {
        dcgmi_as_table(text, diagnostics)?
    } else if is_plain_table(&head) {
        plain_as_table(text)?
    } else {
        return read_table(source, label, options, diagnostics);
    };
    diagnostics.added_lines = 1;
    read_table(&rewritten, label, options, diagnostics)
}

fn read_table(
    source: &Source,
    label: &str,
    options: &Options,
    diagnostics: &mut Diagnostics,
) -> Result<Recognition, Diagnostic> {
    let head = source.text()?.head();
    let layout = match (Layout::find(&head, options), unread::well_known(&head)) {
        (Ok(layout), None) => layout,
        // A sound table may quote anything in its notes.
        (Ok(layout), Some(_)) if layout.check().is_ok() => layout,
        (_, Some(diagnostic)) | (Err(diagnostic), None) => return Ok(Recognition::Unknown(diagnostic)),
    };
    if let Some(invalid) = source.doubt.clone() {
        return Err(Diagnostic { line: 0, invalid });
    }

    let date_order = match options.date_order {
        Some(given) => Some(given),
        None => settle_date_order(source, &layout, options, diagnostics)?,
    };
    let options = Options { date_order, ..options.clone() };
    let mut table = Table::new(source.text()?, layout, &options, diagnostics)?;
    match table.kind() {
        TableKind::Gpus | TableKind::Allocations | TableKind::Incidents | TableKind::Items => {
            read_facts(&mut table, diagnostics)?
        }
        TableKind::Invoices => {}
        TableKind::Samples => read_samples(&mut table, diagnostics)?,
        TableKind::NvidiaSmi => read_nvidia_smi(&mut table, label, diagnostics)?,
        TableKind::Grafana => read_grafana(&mut table, label, diagnostics)?,
    }
    Ok(Recognition::Read)
}
