//! Checks Slurm's rows, from text or from JSON, and passes each to the reader of jobs or of events.

use gpuledger_core::Invalid;

use super::events;
use super::header::{RESOURCES, SACCT_FORMAT, SlurmHeader};
use super::jobs::Jobs;
use super::record::Record;
use crate::options::Options;
use crate::outcome::{Diagnostic, Diagnostics};

pub(super) struct Reader<'a> {
    header: &'a SlurmHeader,
    options: &'a Options,
    /// `None` if the rows are events.
    jobs: Option<Jobs<'a>>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(
        header: &'a SlurmHeader,
        options: &'a Options,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self, Diagnostic> {
        check_header(header)?;
        diagnostics.tally.unit = "row";
        let is_from_spreadsheet = [",", ";", "\t"].contains(&header.delimiter.as_str());
        let jobs = if header.is_of_events() { None } else { Some(Jobs::new(options, is_from_spreadsheet)) };
        Ok(Self { header, options, jobs })
    }

    pub(super) fn add(&mut self, cells: &[&str], line: u64, diagnostics: &mut Diagnostics) {
        let record = Record { header: self.header, cells, line };
        // The header comes again where exports are joined.
        let is_title =
            |name: &&str| record.cell(&[name]).trim_start_matches('\u{feff}').eq_ignore_ascii_case(name);
        if cells.iter().all(|cell| cell.trim().is_empty()) || ["start", "timestart"].iter().any(is_title) {
            return;
        }

        diagnostics.tally.read_count += 1;
        let outcome = match &mut self.jobs {
            _ if cells.len() != self.header.names.len() => Err(Invalid::new(
                "a value holds the delimiter",
                "put quotes round it, leave out the columns of free text, or give sacct another --delimiter",
            )),
            Some(jobs) => jobs.add(&record, diagnostics),
            None => events::add(&record, self.options, diagnostics),
        };
        match outcome {
            Ok(None) => {}
            Ok(Some(why)) => diagnostics.tally.leave_out(why),
            Err(invalid) => diagnostics.fail(line, invalid),
        }
    }

    pub(super) fn finish(self, diagnostics: &mut Diagnostics) {
        match self.jobs {
            Some(jobs) => jobs.finish(diagnostics),
            None => diagnostics
                .note("read as Slurm's events; each is the provider's outage, unless it is maintenance"),
        }
    }
}

/// Refuses a fixed-width table, and a header that lacks a column which is needed.
fn check_header(header: &SlurmHeader) -> Result<(), Diagnostic> {
    let (needed, tool, remedy): (&[&[&str]], _, _) = if header.is_of_events() {
        (&[&["timeend"]], "sacctmgr", "run sacctmgr --parsable2 show event")
    } else {
        (&[&["account"], &["start"], &["end"], &["nodelist"], RESOURCES], "sacct", SACCT_FORMAT)
    };
    if header.delimiter == " " {
        let problem = format!("{tool} cuts the values in its table short");
        return Err(Diagnostic::new(header.line, problem, remedy));
    }
    if let Some(names) = needed.iter().find(|names| header.index(names).is_none()) {
        let problem = format!("this is {tool}'s output, but has no {} column", names[0]);
        return Err(Diagnostic::new(header.line, problem, remedy));
    }
    Ok(())
}
