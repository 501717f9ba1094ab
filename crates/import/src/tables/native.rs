//! The tables of GPUs, allocations and incidents.

use std::collections::HashMap;

use gpuledger_core::accounts::id_part;
use gpuledger_core::facts::{
    Allocation, COUNTED, Caveat, CaveatKind, Change, CountDetails, Fact, FactName, Incident, Kind, Target,
    Undelivered,
};
use gpuledger_core::jobs::run_id;
use gpuledger_core::{FactId, Invalid, Share, Span, unknown_model};

use super::header::TableKind;
use super::inventory::Inventory;
use super::rows::{Row, Table};
use crate::outcome::{Diagnostic, Diagnostics, Item, Keys};
use crate::values::{Written, parse_flag, parse_whole};

fn parse_share(text: &str) -> Result<Share, Invalid> {
    let pointed = text.replace(',', ".");
    let read = match pointed.strip_suffix('%') {
        Some(percent) => format!("{percent}/100").parse(),
        None => pointed.parse(),
    };
    // The complaint should quote what was written.
    read.or_else(|_| text.parse())
}

pub(crate) fn read_facts(table: &mut Table, diagnostics: &mut Diagnostics) -> Result<(), Diagnostic> {
    let kind = table.kind();
    let mut unnamed_ends: Vec<(usize, String)> = Vec::new();
    if table.layout.column("end").is_none() {
        unnamed_ends.extend(table.layout.extra().map(|index| (index, table.layout.titles[index].clone())));
    }
    let mut keys = Keys::default();
    let mut targets: HashMap<FactName, (u64, Target, Span)> = HashMap::new();
    let (mut inventory, has_cause) = (Inventory::default(), table.layout.column("cause").is_some());
    table.each_row(diagnostics, |row, diagnostics| {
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
        if kind == TableKind::Allocations && row.text("gpus") == "0" && hardware(row)?.is_none() {
            diagnostics.tally.leave_out("jobs with no GPU");
            return Ok(());
        }
        for change in changes(row, kind, &mut inventory)? {
            change.check_new()?;
            if kind == TableKind::Gpus || row.text(id_column(row)).is_empty() {
                keys.claim(&change, row.line)?;
            } else if let Some(Fact::Allocation(Allocation { target, span, .. }) | Fact::Incident(Incident { target, span, .. })) = &change.fact
                && let Some((line, earlier, lost)) = targets.insert(change.name.clone(), (row.line, target.clone(), *span))
                && earlier != *target
            {
                let message = format!(
                    "Line {} has the id of line {line} and replaces it, though that is for {earlier}; if both are meant, give each its own id.",
                    row.line
                );
                diagnostics.caveat(Caveat::new(CaveatKind::LeftOut, "reused_id", &format!("{}.{earlier}", change.name), lost, message));
            }
            guess_in(row, &change, has_cause).into_iter().for_each(|caveat| diagnostics.caveat(caveat));
            diagnostics.emit(Item::Change { change: Box::new(change), line: row.line });
        }
        Ok(())
    })?;
    inventory.check_ids().map_err(|invalid| Diagnostic { line: table.layout.line, invalid })
}

/// What had to be guessed about a row that was read.
fn guess_in(row: &Row, change: &Change, has_cause: bool) -> Option<Caveat> {
    let is_repeated = |column: &str| row.instants(column).is_ok_and(|[first, second]| first != second);
    let (name, line) = (&change.name, row.line);
    let (topic, span, message) = match change.standing()? {
        Fact::Allocation(Allocation { span, .. }) if is_repeated("start") || is_repeated("end") => (
            "repeated_hour",
            span,
            format!(
                "{name} begins or ends in an hour that the clocks repeat, and the earlier is taken. Give its times an offset."
            ),
        ),
        Fact::Undelivered(Undelivered { span, .. }) if !has_cause => (
            "undelivered_or_used",
            span,
            format!(
                "Line {line} is read as GPUs that were not delivered. If they were used, withdraw {name} and add a column kind."
            ),
        ),
        _ => return None,
    };
    Some(Caveat::new(CaveatKind::Guessed, topic, name.as_str(), *span, message))
}

/// Jobs with no place are apt to share a start, so a scheduler's id will do for them.
fn id_column(row: &Row) -> &'static str {
    if ["id", "gpu", "node", "cause"].iter().all(|column| row.text(column).is_empty()) {
        "job_id"
    } else {
        "id"
    }
}

fn id(row: &Row) -> Result<Option<FactId>, Invalid> {
    let (job, model) = (row.text("job_id"), row.text("model"));
    let id = if id_column(row) == "id" || (job.is_empty() && model.is_empty()) {
        return row.optional("id");
    } else if job.is_empty() {
        // Its usual name leaves the model out, since the ledger may fill that in.
        let key = ["contract", "account", "model", "kind"].map(|column| row.text(column)).join(".");
        format!("count.{}.{}", id_part(&key), span(row)?.start.millis())
    } else {
        // A job that is requeued has several runs.
        format!("{}.anywhere", run_id(&job, span(row)?.start))
    };
    id.parse().map(Some)
}

/// One, unless it counts a node's GPUs.
fn changes(row: &Row, kind: TableKind, inventory: &mut Inventory) -> Result<Vec<Change>, Invalid> {
    let void = row.optional_with("void", parse_flag)?.unwrap_or(false);
    let bare_id = if void && kind != TableKind::Gpus && row.text("start").is_empty() {
        row.optional("id")?
    } else {
        None
    };
    let bare = match (kind, bare_id) {
        (TableKind::Allocations, Some(id)) => {
            vec![Change::withdrawal(FactName::with_id(Kind::Allocation, &id))]
        }
        (TableKind::Allocations, None) => vec![Fact::Allocation(allocation(row)?).into()],
        (TableKind::Incidents, Some(id)) => vec![Change::withdrawal(FactName::with_id(Kind::Incident, &id))],
        (TableKind::Incidents, None) => vec![incident(row)?.into()],
        _ => inventory.gpus(row)?.into_iter().map(|gpu| Fact::Gpu(gpu).into()).collect(),
    };
    let revision = row.optional_with("revision", parse_whole)?.unwrap_or(0);
    let reference = match row.text("reference") {
        own if kind == TableKind::Gpus && row.text("gpu").is_empty() => {
            format!("{COUNTED} {own}").trim_end().to_owned()
        }
        own => own.into_owned(),
    };
    let versioned = |change: Change| Change {
        void,
        revision,
        reason: row.text("reason").into_owned(),
        reference: reference.clone(),
        ..change
    };
    Ok(bare.into_iter().map(versioned).collect())
}

pub(crate) fn span(row: &Row) -> Result<Span, Invalid> {
    Ok(Span::open_ended(row.instants("start")?[0], row.optional_instant("end")?))
}

/// Where a row has both, the node only says where the GPU is.
fn hardware(row: &Row) -> Result<Option<Target>, Invalid> {
    Ok(row.optional("gpu")?.map(Target::Gpu).or(row.optional("node")?.map(Target::Node)))
}

fn no_target() -> Invalid {
    Invalid::new("the row names no GPU and no node", "fill in one of the two").at("gpu")
}

fn allocation(row: &Row) -> Result<Allocation, Invalid> {
    let account = row.text("account").into_owned();
    let by_account = row.text("contract").is_empty() && !account.is_empty();
    let count: Option<u32> = row.optional_with("gpus", parse_whole)?;
    let (target, gpu_count, gpu_type) = match (hardware(row)?, count) {
        // Beside a GPU's name, a count of 1 says nothing more.
        (Some(gpu @ Target::Gpu(_)), Some(1)) => (gpu, None, None),
        (Some(node @ Target::Node(_)), Some(_)) => (node, count, row.optional("model")?),
        (Some(target), _) => (target, count, None),
        (None, Some(_)) => (Target::Model(row.optional("model")?.unwrap_or_else(unknown_model)), count, None),
        (None, None) => return Err(no_target()),
    };
    Ok(Allocation {
        id: id(row)?,
        contract: if by_account {
            gpuledger_core::accounts::unmapped(&account)?
        } else {
            row.required("contract")?
        },
        account,
        gpu_count,
        count_details: CountDetails { gpu_type, ..CountDetails::default() }.boxed(),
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
    let is_of_area =
        row.text("gpus").is_empty() && ["rack", "site"].iter().any(|column| !row.text(column).is_empty());
    match (hardware(row)?, row.optional("contract")?) {
        (None, _) if is_of_area => {
            // Where a row has both, the site only says where the rack is.
            let target = match row.optional("rack")? {
                Some(rack) => Target::Rack(rack),
                None => Target::Site(row.required("site")?),
            };
            Ok(Fact::Incident(Incident { id, target, span, cause, note }))
        }
        (None, Some(contract)) => {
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
        (Some(Target::Node(_)), _) if !row.text("gpus").is_empty() => {
            let remedy =
                "remove the count, name each GPU, or leave the node out if these GPUs were never delivered";
            Err(Invalid::new("an incident on a node takes all of its GPUs", remedy).at("gpus"))
        }
        (target, _) => {
            Ok(Fact::Incident(Incident { id, target: target.ok_or_else(no_target)?, span, cause, note }))
        }
    }
}
