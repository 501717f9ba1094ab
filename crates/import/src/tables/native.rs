//! The tables of GPUs, allocations, incidents and items.

use std::collections::HashMap;

use gpuledger_core::accounts::{id_part, unmapped};
use gpuledger_core::facts::{
    Allocation, COUNTED, Caveat, CaveatKind, Change, CountDetails, Fact, FactName, Incident, ItemUse, Kind,
    Target, Undelivered,
};
use gpuledger_core::jobs::run_id;
use gpuledger_core::{FactId, Instant, Invalid, Share, Span, unknown_model};

use super::inventory::Inventory;
use super::kind::TableKind;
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
    let has_cause = table.layout.column("cause").is_some();
    let mut possible_ends: Vec<(usize, String)> = Vec::new();
    if table.layout.column("end").is_none() {
        possible_ends.extend(table.layout.extra().map(|index| (index, table.layout.titles[index].clone())));
    }
    let mut keys = Keys::default();
    let mut ids = Ids::default();
    let mut inventory = Inventory::default();
    let mut first_unread_request = None;

    table.each_row(diagnostics, |row, diagnostics| {
        check_no_misnamed_end(row, &mut possible_ends)?;
        if kind == TableKind::Allocations && row.text("gpus") == "0" && hardware(row)?.is_none() {
            diagnostics.tally.leave_out("jobs with no GPU");
            return Ok(());
        }
        if kind == TableKind::Allocations && !row.text("requested").is_empty() && requested(row).is_none() {
            first_unread_request.get_or_insert(row.line);
        }
        for change in changes(row, kind, &mut inventory)? {
            change.check_new()?;
            if matches!(kind, TableKind::Gpus | TableKind::Items) || row.text(id_column(row)).is_empty() {
                keys.claim(&change, row.line)?;
            } else if let Some(caveat) = ids.record(&change, row.line) {
                diagnostics.caveat(caveat);
            }
            if let Some(caveat) = guess_in(row, &change, has_cause) {
                diagnostics.caveat(caveat);
            }
            diagnostics.emit(Item::Change { change: Box::new(change), line: row.line });
        }
        Ok(())
    })?;
    if let Some(line) = first_unread_request {
        diagnostics.note(format!(
            "requested is left out where it is not a time up to the start, first on line {line}"
        ));
    }
    inventory.check_ids().map_err(|invalid| Diagnostic { line: table.layout.line, invalid })
}

/// Refuses a time in an unused column of a table that has no end column. If that time is the row's end,
/// ignoring it would bill the row for ever. Each column, given by index and title, is reported once.
fn check_no_misnamed_end(row: &Row, possible_ends: &mut Vec<(usize, String)>) -> Result<(), Invalid> {
    let holds_time = |index: usize| {
        row.cell(index).contains(['-', '/', ':']) && Written::parse(&row.cell(index), None).is_ok()
    };
    let Some(position) = possible_ends.iter().position(|(index, _)| holds_time(*index)) else {
        return Ok(());
    };
    let (_, title) = possible_ends.remove(position);
    let remedy = "rename it to end if it is that, or else add an empty end column";
    Err(Invalid::new("this column holds times, and the table has no end column", remedy).at(&title))
}

/// The latest row with each id, to notice an id that is used again for other hardware.
#[derive(Default)]
struct Ids(HashMap<FactName, IdUse>);

struct IdUse {
    line: u64,
    target: Target,
    span: Span,
}

impl Ids {
    /// Returns a caveat if `change` replaces a row that has another target.
    fn record(&mut self, change: &Change, line: u64) -> Option<Caveat> {
        let (Fact::Allocation(Allocation { target, span, .. })
        | Fact::Incident(Incident { target, span, .. })) = change.fact.as_ref()?
        else {
            return None;
        };
        let earlier =
            self.0.insert(change.name.clone(), IdUse { line, target: target.clone(), span: *span })?;
        if earlier.target == *target {
            return None;
        }

        let message = format!(
            "Line {line} has the id of line {} and replaces it, though that is for {}; if both are meant, give each its own id.",
            earlier.line, earlier.target
        );
        let key = format!("{}.{}", change.name, earlier.target);
        Some(Caveat::new(CaveatKind::LeftOut, "reused_id", &key, earlier.span, message))
    }
}

/// A caveat for whatever had to be guessed in reading the row.
fn guess_in(row: &Row, change: &Change, has_cause: bool) -> Option<Caveat> {
    let is_repeated = |column: &str| row.instants(column).is_ok_and(|[first, second]| first != second);
    let name = &change.name;
    let line = row.line;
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

/// The column that holds the row's id. Jobs with no GPU or node often share a start, so the scheduler's job
/// id tells them apart.
fn id_column(row: &Row) -> &'static str {
    if ["id", "gpu", "node", "cause"].iter().all(|column| row.text(column).is_empty()) {
        "job_id"
    } else {
        "id"
    }
}

/// An allocation's id: the row's own, or else one made from its job or from what it counts.
fn id(row: &Row) -> Result<Option<FactId>, Invalid> {
    let job = row.text("job_id");
    let model = row.text("model");
    if id_column(row) == "id" || (job.is_empty() && model.is_empty()) {
        return row.optional("id");
    }

    let id = if job.is_empty() {
        // A count's default name leaves the model out, since the ledger may fill that in.
        let key = ["contract", "account", "model", "kind"].map(|column| row.text(column)).join(".");
        format!("count.{}.{}", id_part(&key), span(row)?.start.millis())
    } else {
        // A job that is requeued has several runs.
        format!("{}.anywhere", run_id(&job, span(row)?.start))
    };
    id.parse().map(Some)
}

/// The changes in a row. There is one, unless the row counts a node's GPUs.
fn changes(row: &Row, kind: TableKind, inventory: &mut Inventory) -> Result<Vec<Change>, Invalid> {
    let void = row.optional_with("void", parse_flag)?.unwrap_or(false);
    // A withdrawal may give the id alone.
    let withdrawn_id = if void && kind != TableKind::Gpus && row.text("start").is_empty() {
        row.optional("id")?
    } else {
        None
    };
    let unversioned = match (kind, withdrawn_id) {
        (TableKind::Allocations, Some(id)) => {
            vec![Change::withdrawal(FactName::with_id(Kind::Allocation, &id))]
        }
        (TableKind::Allocations, None) => vec![Fact::Allocation(allocation(row)?).into()],
        (TableKind::Incidents, Some(id)) => vec![Change::withdrawal(FactName::with_id(Kind::Incident, &id))],
        (TableKind::Incidents, None) => vec![incident(row)?.into()],
        (TableKind::Items, Some(id)) => vec![Change::withdrawal(FactName::with_id(Kind::ItemUse, &id))],
        (TableKind::Items, None) => vec![Fact::ItemUse(item_use(row)?).into()],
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
    Ok(unversioned.into_iter().map(versioned).collect())
}

pub(super) fn span(row: &Row) -> Result<Span, Invalid> {
    let [start, _] = row.instants("start")?;
    Ok(Span::open_ended(start, row.optional_instant("end")?))
}

/// The row's GPU, or else its node. Where a row has both, the node only says where the GPU is.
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
        contract: if by_account { unmapped(&account)? } else { row.required("contract")? },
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
        labels: row.labels(),
        requested: requested(row),
        replaces: row.optional("replaces")?,
    })
}

/// Users' tables may have a column of this name for another purpose. It sets no charge, so it refuses no row.
fn requested(row: &Row) -> Option<Instant> {
    let [start, _] = row.instants("start").ok()?;
    row.optional_instant("requested").ok()?.filter(|requested| *requested <= start)
}

fn item_use(row: &Row) -> Result<ItemUse, Invalid> {
    let no_quantity = || Invalid::new("the number is missing", "fill it in; write 0 for zero").at("quantity");
    let Span { start, end } = span(row)?;
    Ok(ItemUse {
        id: row.required("id")?,
        contract: row.required("contract")?,
        item: row.required("item")?,
        quantity: row.measure("quantity", "")?.ok_or_else(no_quantity)?,
        unit: row.text("unit").into_owned(),
        start,
        end: end.bounded(),
        labels: row.labels(),
    })
}

/// With no GPU or node, a row that names a contract is undelivered capacity.
fn incident(row: &Row) -> Result<Fact, Invalid> {
    let id = row.optional("id")?;
    let span = span(row)?;
    let note = row.text("note").into_owned();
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
            let gpu_count = parse_whole(&row.text("gpus")).map_err(|invalid| invalid.at("gpus"))?;
            Ok(Fact::Undelivered(Undelivered {
                id,
                contract,
                model: row.required("model")?,
                gpu_count,
                site: row.text("site").parse().ok(),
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
