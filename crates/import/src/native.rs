//! The tables of GPUs, allocations and incidents.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use gpuledger_core::facts::{Allocation, Change, Fact, FactName, Gpu, Incident, Kind, Target, Undelivered};
use gpuledger_core::{Invalid, Share, Span};

use crate::Item;
use crate::header::TableKind;
use crate::report::{Fault, Report};
use crate::table::{Row, Table};
use crate::times::Written;

/// Finds two different entries of one file that share a key without having an `id`.
#[derive(Default)]
pub(crate) struct Keys(HashMap<FactName, (u64, Change)>);

impl Keys {
    pub(crate) fn claim(&mut self, change: &Change, line: u64) -> Result<(), Invalid> {
        match self.0.entry(change.name.clone()) {
            Entry::Occupied(first) if !first.get().1.says_the_same_as(change) => Err(Invalid::new(
                format!(
                    "this and the different entry on line {} share the key {}",
                    first.get().0,
                    change.name
                ),
                "keep one of them, or give each its own id if both are meant",
            )),
            Entry::Occupied(first) if matches!(&change.fact, Some(Fact::Allocation(row)) if row.gpu_count.is_some()) => {
                Err(Invalid::new(
                    format!("this repeats line {}, and may be a second job or the same one", first.get().0),
                    "keep one of them, or give each its own id if both are meant",
                ))
            }
            entry => {
                entry.or_insert_with(|| (line, change.clone()));
                Ok(())
            }
        }
    }
}

pub(crate) fn parse_flag(text: &str) -> Result<bool, Invalid> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "t" | "1" => Ok(true),
        "false" | "no" | "n" | "f" | "0" => Ok(false),
        _ => Err(Invalid::expected("true or false", text, "write one of the two, or leave it out")),
    }
}

pub(crate) fn parse_whole<T: std::str::FromStr>(text: &str) -> Result<T, Invalid> {
    let digits = text
        .split_once('.')
        .filter(|(_, zeros)| zeros.bytes().all(|byte| byte == b'0'))
        .map_or(text, |it| it.0);
    digits.parse().map_err(|_| Invalid::expected("a whole number in range", text, "write digits alone"))
}

fn parse_share(text: &str) -> Result<Share, Invalid> {
    let pointed = text.replace(',', ".");
    let read = match pointed.strip_suffix('%') {
        Some(percent) => format!("{percent}/100").parse(),
        None => pointed.parse(),
    };
    // The complaint should quote what was written.
    read.or_else(|_| text.parse())
}

pub(crate) fn read(table: &mut Table, report: &mut Report) -> Result<(), Fault> {
    let kind = table.kind();
    let mut unnamed_ends: Vec<(usize, String)> = Vec::new();
    if table.layout.column("end").is_none() {
        unnamed_ends.extend(table.layout.extra().map(|index| (index, table.layout.titles[index].clone())));
    }
    let mut keys = Keys::default();
    let mut targets: HashMap<FactName, (u64, Target)> = HashMap::new();
    let mut has_reused_id = false;
    table.each_row(report, |row, report| {
        // Passing over an end under another name would bill the row for ever.
        let is_time = |(index, _): &(usize, String)| {
            row.cell(*index).contains(['-', '/', ':']) && Written::parse(&row.cell(*index), None).is_ok()
        };
        if let Some((_, title)) = unnamed_ends.iter().position(is_time).map(|at| unnamed_ends.remove(at)) {
            let remedy = "rename it to end if it is that, or else add an empty end column";
            return Err(
                Invalid::new("this column holds times, and the table has no end column", remedy).at(&title)
            );
        }
        let change = change(row, kind)?;
        change.check()?;
        if kind == TableKind::Gpus || row.text("id").is_empty() {
            keys.claim(&change, row.line)?;
        } else if let Ok(target) = target(row)
            && let Some((line, earlier)) = targets.insert(change.name.clone(), (row.line, target.clone()))
            && earlier != target
            && !std::mem::replace(&mut has_reused_id, true)
        {
            report.note(format!(
                "line {} has the id of line {line} and replaces it, though that is for {earlier}; if both are meant, give each its own id",
                row.line
            ));
        }
        report.emit(Item::Change { change: Box::new(change), line: row.line });
        Ok(())
    })
}

fn change(row: &Row, kind: TableKind) -> Result<Change, Invalid> {
    let void = row.optional_with("void", parse_flag)?.unwrap_or(false);
    let bare_id = if void && kind != TableKind::Gpus && row.text("start").is_empty() {
        row.optional("id")?
    } else {
        None
    };
    let change = match (kind, bare_id) {
        (TableKind::Allocations, Some(id)) => Change::withdrawal(FactName::with_id(Kind::Allocation, &id)),
        (TableKind::Allocations, None) => Fact::Allocation(allocation(row)?).into(),
        (TableKind::Incidents, Some(id)) => Change::withdrawal(FactName::with_id(Kind::Incident, &id)),
        (TableKind::Incidents, None) => incident(row)?.into(),
        _ => Fact::Gpu(gpu(row)?).into(),
    };
    Ok(Change {
        void,
        revision: row.optional_with("revision", parse_whole)?.unwrap_or(0),
        reason: row.text("reason").into_owned(),
        reference: row.text("reference").into_owned(),
        ..change
    })
}

fn span(row: &Row) -> Result<Span, Invalid> {
    Ok(Span::open_ended(row.instants("start")?[0], row.optional_instant("end")?))
}

/// Where a row has both, the node only says where the GPU is.
fn target(row: &Row) -> Result<Target, Invalid> {
    let target = row.optional("gpu")?.map(Target::Gpu).or(row.optional("node")?.map(Target::Node));
    target.ok_or_else(|| Invalid::new("the row names no GPU and no node", "fill in one of the two").at("gpu"))
}

fn gpu(row: &Row) -> Result<Gpu, Invalid> {
    let service = span(row)?;
    Ok(Gpu {
        id: row.required("gpu")?,
        node: row.required("node")?,
        model: row.required("model")?,
        service,
        installed: row.optional_instant("installed")?.unwrap_or(service.start),
        rack: row.optional("rack")?,
        site: row.text("site").into_owned(),
        serial: row.text("serial").into_owned(),
    })
}

fn allocation(row: &Row) -> Result<Allocation, Invalid> {
    let (account, target) = (row.text("account").into_owned(), target(row)?);
    let by_account = row.text("contract").is_empty() && !account.is_empty();
    // Beside a GPU's name, a count of 1 says nothing more.
    let gpu_count = row
        .optional_with("gpus", parse_whole)?
        .filter(|count| *count != 1 || matches!(target, Target::Node(_)));
    Ok(Allocation {
        id: row.optional("id")?,
        contract: if by_account {
            gpuledger_core::accounts::unmapped(&account)?
        } else {
            row.required("contract")?
        },
        account,
        gpu_count,
        target,
        span: span(row)?,
        share: row.optional_with("share", parse_share)?.unwrap_or(Share::WHOLE),
        kind: row.optional("kind")?.unwrap_or_default(),
        workload: row.text("workload").into_owned(),
        billed_as: row.optional("billed_as")?,
        session: row.optional("session")?,
    })
}

/// With no GPU or node, a row that names a contract is undelivered capacity.
fn incident(row: &Row) -> Result<Fact, Invalid> {
    let (id, span, note) = (row.optional("id")?, span(row)?, row.text("note").into_owned());
    let cause = row.optional("cause")?.unwrap_or_default();
    match (target(row), row.optional("contract")?) {
        (Err(_), Some(contract)) if row.text("gpu").is_empty() && row.text("node").is_empty() => {
            let gpu_count = parse_whole(&row.text("gpus")).map_err(|fault| fault.at("gpus"))?;
            Ok(Fact::Undelivered(Undelivered {
                id,
                contract,
                model: row.required("model")?,
                gpu_count,
                span,
                cause,
                note,
            }))
        }
        (Ok(Target::Node(_)), _) if !row.text("gpus").is_empty() => {
            let remedy =
                "remove the count, name each GPU, or leave the node out if these GPUs were never delivered";
            Err(Invalid::new("an incident on a node takes all of its GPUs", remedy).at("gpus"))
        }
        (target, _) => Ok(Fact::Incident(Incident { id, target: target?, span, cause, note })),
    }
}
