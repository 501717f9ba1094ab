//! Slurm's `sacct --parsable2`: each job's GPUs become a count on each of its nodes.

use std::collections::HashSet;

use gpuledger_core::accounts::{id_part, unmapped};
use gpuledger_core::facts::{Allocation, AllocationKind, Change, Fact, Target};
use gpuledger_core::{GpuTime, Instant, Invalid, Millis, Share, Span, exact};

use crate::Options;
use crate::hostlist::expand_nodes;
use crate::report::{Fault, Report};
use crate::text::{Text, each_line};
use crate::times::Written;

/// Sevenths and quarters alike are a whole number of these.
const PARTS: u64 = 28;
const A30_PROFILES: [&str; 3] = ["1g.6gb", "2g.12gb", "4g.24gb"];
const RECORD_BYTES_MAX: usize = 1 << 20;
const FORMAT: &str = "run sacct --allusers --allocations --duplicates --parsable2 --format JobID,Account,State,Start,End,NodeList,AllocTRES";

pub(crate) struct Header {
    delimiter: String,
    names: Vec<String>,
}

impl Header {
    pub(crate) fn find(head: &str) -> Option<Self> {
        let line = head.lines().find(|line| !line.trim().is_empty())?.trim().replace('"', "");
        let after = line.trim_start_matches(|it: char| it.is_ascii_alphanumeric());
        let delimiter: String = after.chars().take_while(|it| !it.is_ascii_alphanumeric()).collect();
        let names: Vec<String> = line.split(&delimiter).map(|it| it.trim().to_lowercase()).collect();
        let has = |wanted: &[&str]| names.iter().any(|name| wanted.contains(&name.as_str()));
        let is_sacct =
            has(&["jobid", "jobidraw"]) && has(&["alloctres", "allocgres", "nodelist", "exitcode"]);
        (is_sacct || (line.contains("JobID ") && delimiter.trim().is_empty()))
            .then_some(Self { delimiter, names })
    }

    fn index(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.names.iter().position(|own| own == name))
    }
}

/// In [`PARTS`] of a GPU, since a type such as `1g.10gb` is a MIG slice. The untyped count includes the typed ones.
fn parts(resources: &str) -> Result<u64, Invalid> {
    let (mut typed_parts, mut typed_count, mut all_count) = (0, 0, 0);
    for resource in resources.split(',') {
        let Some((name, count)) = resource.rsplit_once('=').or(resource.rsplit_once(':')) else { continue };
        let Some(kind) = name
            .trim()
            .trim_start_matches("gres/")
            .strip_prefix("gpu")
            .filter(|it| it.is_empty() || it.starts_with(':'))
        else {
            continue;
        };
        let count =
            u64::from(crate::native::parse_whole::<u32>(count).map_err(|fault| fault.at("AllocTRES"))?);
        let slices = kind
            .split([':', '_', '.'])
            .find_map(|part| part.strip_suffix('g')?.parse::<u64>().ok())
            .filter(|it| (1..7).contains(it) && kind.contains("g."));
        let slice_count = if A30_PROFILES.iter().any(|profile| kind.ends_with(profile)) { 4 } else { 7 };
        if kind.is_empty() {
            all_count = count;
        } else {
            typed_count += count;
            typed_parts += slices.map_or(PARTS, |slices| slices * PARTS / slice_count) * count;
        }
    }
    Ok(typed_parts + all_count.saturating_sub(typed_count) * PARTS)
}

/// Seconds, or `[DAYS-]HH:MM:SS`.
fn elapsed(text: &str) -> Option<Millis> {
    let numbers = text.rsplit([':', '-']).zip([1, 60, 3600, 86_400]);
    numbers.map(|(digits, unit)| Some(i64::from(digits.parse::<u32>().ok()?) * unit * 1000)).sum()
}

#[derive(Default)]
struct Tally {
    finished_count: u64,
    running_count: u64,
    finished: GpuTime,
    is_uneven: bool,
    /// Ids and starts, since a job may be listed several times.
    seen: HashSet<(String, Instant)>,
}

fn job(
    header: &Header,
    cells: &[&str],
    options: &Options,
    tally: &mut Tally,
) -> Result<Vec<Change>, Invalid> {
    let cell = |names: &[&str]| {
        header.index(names).and_then(|index| cells.get(index)).map_or("", |it| it.trim().trim_matches('"'))
    };
    let time = |name: &'static str| -> Result<Option<[Instant; 2]>, Invalid> {
        let text = Some(cell(&[name])).filter(|it| !["", "Unknown", "None"].contains(it));
        text.map(|it| Written::parse(it, options.date_order)?.instants(&options.zone))
            .transpose()
            .map_err(|fault| fault.at(name))
    };
    let id = cell(&["jobid", "jobidraw"]);
    // A step runs on its job's GPUs. The header comes again where exports are joined.
    if id.contains(['.', ',']) || id.to_lowercase().starts_with("jobid") {
        return Ok(Vec::new());
    }
    let (parts, state) = (parts(cell(&["alloctres", "allocgres"]))?, cell(&["state"]));
    let Some(starts) = time("start")?.filter(|_| parts > 0 && state != "PENDING") else {
        return Ok(Vec::new());
    };
    // For a job that still runs, the end is only its time limit.
    let ends = time("end")?.filter(|_| !["RUNNING", "SUSPENDED"].contains(&state));
    // In an hour that the clocks repeat, the time that the job took says which is meant.
    let mut readings =
        starts.into_iter().flat_map(|start| ends.into_iter().flatten().map(move |end| (start, end)));
    let took = elapsed(cell(&["elapsedraw", "elapsed"]));
    let meant = readings
        .clone()
        .find(|(start, end)| Some(*end - *start) == took)
        .or_else(|| readings.find(|(start, end)| start <= end));
    let (start, end) = meant.map_or((starts[0], ends.map(|it| it[0])), |(start, end)| (start, Some(end)));
    let (span, list, account) = (Span::open_ended(start, end), cell(&["nodelist"]), cell(&["account"]));
    if end == Some(start) || list.starts_with("None") {
        return Ok(Vec::new());
    }
    span.check_order()?;
    let nodes = expand_nodes(list).ok_or_else(|| {
        Invalid::expected("a list of at most 100,000 nodes", list, "write it as n[01-03,7]").at("NodeList")
    })?;
    let unit =
        [PARTS, PARTS / 4, PARTS / 7].into_iter().find(|unit| parts.is_multiple_of(*unit)).unwrap_or(1);
    let share: Share = format!("{unit}/{PARTS}").parse()?;
    let (count, node_count) = (parts / unit, nodes.len() as u64);
    tally.is_uneven |= count % node_count != 0;
    let is_new = tally.seen.insert((id.to_owned(), start));
    *if end.is_some() { &mut tally.finished_count } else { &mut tally.running_count } += u64::from(is_new);
    let mut changes = Vec::new();
    for (index, node) in (0..).zip(nodes) {
        let gpu_count =
            u32::try_from(count / node_count + u64::from(index < count % node_count)).unwrap_or(u32::MAX);
        // A job that is requeued keeps its id and has a new start.
        let key = format!("slurm.{}.{}.{}", id_part(id), start.millis() / 1000, id_part(&node));
        let row = Allocation {
            id: Some(key.parse()?),
            contract: unmapped(account)?,
            target: Target::Node(node.parse().map_err(|fault: Invalid| fault.at("NodeList"))?),
            span,
            share,
            kind: AllocationKind::Use,
            workload: format!("job {id}"),
            billed_as: None,
            session: None,
            gpu_count: Some(gpu_count),
            account: account.to_owned(),
        };
        // So that an older export, in which it still ran, cannot reopen it.
        let change = Change { revision: end.is_some().into(), ..Fact::Allocation(row).into() };
        if gpu_count > 0 {
            change.check()?;
            tally.finished += GpuTime::new(
                i64::from(gpu_count) * share.units(),
                end.filter(|_| is_new).map_or(0, |end| end - start),
            );
            changes.push(change);
        }
    }
    Ok(changes)
}

pub(crate) fn read(text: Text, header: &Header, options: &Options, report: &mut Report) -> Result<(), Fault> {
    if header.delimiter.trim_matches(' ').is_empty() {
        return Err(Fault::new(1, "sacct cuts the values in its table short", FORMAT));
    }
    if header.delimiter.trim() == "," {
        return Err(Fault::new(
            1,
            "this is sacct's output saved again with commas, which its values hold too",
            "give the file as sacct wrote it",
        ));
    }
    let needed: [&[&str]; 5] =
        [&["account"], &["start"], &["end"], &["nodelist"], &["alloctres", "allocgres"]];
    if let Some(names) = needed.iter().find(|names| header.index(names).is_none()) {
        return Err(Fault::new(1, format!("this is sacct's output, but has no {} column", names[0]), FORMAT));
    }
    let (mut record, mut first_line, mut tally) = (String::new(), 0, Tally::default());
    let mut cell_count = 1;
    each_line(text, |number, line| {
        if record.trim().is_empty() {
            (record, first_line, cell_count) = (String::new(), number, 1);
        }
        if !line.ends_with('\n')
            && header.index(needed[4]) == Some(header.names.len() - 1)
            && !line.contains("node=")
            && line.contains('=')
        {
            return Err(Fault::new(
                number,
                "the last row ends early, so the file may be cut off",
                "export it again, or end the row with a line break",
            ));
        }
        record += line;
        cell_count += line.matches(&header.delimiter).count();
        if record.len() > RECORD_BYTES_MAX {
            return Err(Fault::new(first_line, "the row is longer than 1 MiB", FORMAT));
        }
        // Otherwise a field, such as a submit line, has a line break in it.
        if cell_count >= header.names.len() {
            let whole = std::mem::take(&mut record);
            let mut cells: Vec<&str> = whole.split(&header.delimiter).collect();
            // Users choose their jobs' names, and may put the delimiter in one.
            if let Some(at) = header.index(&["jobname"]).filter(|_| cells.len() > header.names.len()) {
                cells.drain(at..at + cells.len() - header.names.len());
            }
            let wide = || {
                Invalid::new(
                    "a value holds the delimiter",
                    "leave out the columns of free text, or give sacct another --delimiter",
                )
            };
            match if cells.len() == header.names.len() {
                job(header, &cells, options, &mut tally)
            } else {
                Err(wide())
            } {
                Ok(changes) => changes.into_iter().for_each(|change| report.change(change, first_line)),
                Err(invalid) => report.fail(first_line, invalid),
            }
        }
        Ok(!report.is_stopped())
    })?;
    if !record.trim().is_empty() && !report.is_stopped() {
        return Err(Fault::new(
            first_line,
            "the last row is short, so the file may be cut off",
            "export it again",
        ));
    }
    let Tally { finished_count, running_count, finished, is_uneven, .. } = tally;
    let hours = exact::print(&finished.hours(), 6);
    report.note(format!("{finished_count} finished GPU jobs hold {hours} GPU-hours, and {running_count} still run; import a later export to end those"));
    report.note_zone(&options.zone);
    if is_uneven {
        report.note("some jobs' GPUs do not divide evenly among their nodes, so the first nodes are taken to hold one more");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_and_untyped_gres_are_the_same_gpus() {
        let cases = [
            ("gres/gpu:a100=1,gres/gpu:h100=2,gres/gpu=3", 84),
            ("gres/gpu:h100=2,gres/gpu=4", 112),
            ("gres/gpu=2,gres/gpumem=80G", 56),
            ("gpu:a100:4", 112),
            ("gres/gpu:a100_3g.40gb=1,gres/gpu=1", 12),
            ("gres/gpu:1g.6gb=1", 7),
            ("cpu=4", 0),
        ];
        for (resources, expected) in cases {
            assert_eq!(parts(resources), Ok(expected), "{resources}");
        }
    }
}
