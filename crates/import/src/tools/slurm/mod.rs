//! What Slurm's `sacct` and `sacctmgr show event` print, also once a spreadsheet has saved it again.

mod events;
mod gres;
mod hostlist;
mod jobs;
mod json;

use gpuledger_core::{Instant, Invalid};

use crate::decode::{Text, each_line};
use crate::options::Options;
use crate::outcome::{Diagnostic, Diagnostics};
use crate::tables::{PREAMBLE_LINES_MAX, split};
use crate::values::Written;

use jobs::Jobs;

pub(crate) use json::{is_sacct, read_sacct_json};

const RECORD_BYTES_MAX: usize = 1 << 20;
pub(crate) const SACCT_FORMAT: &str = "run sacct --allusers --allocations --duplicates --parsable2 --format JobID,DBIndex,Account,State,Start,End,Elapsed,NodeList,AllocTRES";
const RESOURCES: &[&str] = &["alloctres", "allocgres"];

pub(crate) struct SlurmHeader {
    delimiter: String,
    /// In lower case.
    names: Vec<String>,
    /// 0 if `--columns` stands for it.
    line: u64,
}

impl SlurmHeader {
    fn new(delimiter: &str, titles: &[String], line: u64) -> Option<Self> {
        let names = titles.iter().map(|title| title.trim().to_lowercase()).collect();
        let header = Self { delimiter: delimiter.to_owned(), names, line };
        let has = |names: &[&str]| header.index(names).is_some();
        let is_of_jobs =
            has(&["jobid", "jobidraw"]) && has(&["alloctres", "allocgres", "nodelist", "exitcode"]);
        (is_of_jobs || header.is_of_events()).then_some(header)
    }

    pub(crate) fn find(head: &str, options: &Options) -> Option<Self> {
        let of_line = |(number, line): (u64, &str)| {
            let bare = line.trim().replace('"', "");
            let after = bare.trim_start_matches(|it: char| it.is_ascii_alphanumeric());
            let delimiter: String = after.chars().take_while(|it| !it.is_ascii_alphanumeric()).collect();
            if delimiter.trim_matches(' ').is_empty() {
                let words: Vec<String> = bare.split_whitespace().map(str::to_owned).collect();
                let is_table = bare.starts_with("JobID ") && words.len() > 2;
                let cut_short =
                    || is_table.then(|| Self { delimiter: " ".to_owned(), names: Vec::new(), line: number });
                return Self::new(" ", &words, number).or_else(cut_short);
            }
            let titles: Vec<String> = bare.split(&delimiter).map(str::to_owned).collect();
            Self::new(",", &split(line, b','), number).or_else(|| Self::new(&delimiter, &titles, number))
        };
        (1..).zip(head.lines().take(PREAMBLE_LINES_MAX)).find_map(of_line).or_else(|| {
            let first = head.lines().find(|line| !line.trim().is_empty())?;
            let delimiter = ["|", "\t", ";"].into_iter().find(|mark| first.contains(mark)).unwrap_or(",");
            let header = Self::new(delimiter, &options.columns, 0)?;
            // `--columns` is given for all the files, and most have a header of their own.
            let start =
                first.split(delimiter).nth(header.index(&["start", "timestart"]).unwrap_or(0))?.trim();
            let is_time =
                start.contains(|it: char| it.is_ascii_digit()) || ["Unknown", "None"].contains(&start);
            is_time.then_some(header)
        })
    }

    fn index(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.names.iter().position(|own| own == name))
    }

    fn is_of_events(&self) -> bool {
        self.index(&["nodename"]).and(self.index(&["timestart"])).is_some()
    }
}

/// One row.
struct Record<'r> {
    header: &'r SlurmHeader,
    cells: &'r [&'r str],
    line: u64,
}

impl<'r> Record<'r> {
    /// Of the first of these columns that there is. Empty if there is none.
    fn cell(&self, names: &[&str]) -> &'r str {
        self.header
            .index(names)
            .and_then(|index| self.cells.get(index))
            .map_or("", |it| it.trim().trim_matches('"'))
    }

    /// Both readings, where a local time occurs twice.
    fn time(&self, name: &'static str, options: &Options) -> Result<Option<[Instant; 2]>, Invalid> {
        let text = Some(self.cell(&[name])).filter(|it| !["", "Unknown", "None"].contains(it));
        let read = |text| Written::parse(text, options.date_order)?.instants(&options.zone);
        text.map(read).transpose().map_err(|fault| fault.at(name))
    }
}

/// Takes rows, whatever form they came in.
struct Reader<'a> {
    header: &'a SlurmHeader,
    options: &'a Options,
    /// `None` for events.
    jobs: Option<Jobs<'a>>,
}

impl<'a> Reader<'a> {
    fn new(
        header: &'a SlurmHeader,
        options: &'a Options,
        diagnostics: &mut Diagnostics,
    ) -> Result<Self, Diagnostic> {
        let (needed, tool, remedy): (&[&[&str]], _, _) = match header.is_of_events() {
            true => (&[&["timeend"]], "sacctmgr", "run sacctmgr --parsable2 show event"),
            false => (&[&["account"], &["start"], &["end"], &["nodelist"], RESOURCES], "sacct", SACCT_FORMAT),
        };
        if header.delimiter == " " {
            return Err(Diagnostic::new(
                header.line,
                format!("{tool} cuts the values in its table short"),
                remedy,
            ));
        } else if let Some(names) = needed.iter().find(|names| header.index(names).is_none()) {
            return Err(Diagnostic::new(
                header.line,
                format!("this is {tool}'s output, but has no {} column", names[0]),
                remedy,
            ));
        }
        diagnostics.tally.unit = "row";
        let is_from_spreadsheet = [",", ";", "\t"].contains(&header.delimiter.as_str());
        Ok(Self {
            header,
            options,
            jobs: (!header.is_of_events()).then(|| Jobs::new(options, is_from_spreadsheet)),
        })
    }

    fn add(&mut self, cells: &[&str], line: u64, diagnostics: &mut Diagnostics) {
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
            Ok(left_out) => left_out.into_iter().for_each(|why| diagnostics.tally.leave_out(why)),
            Err(invalid) => diagnostics.fail(line, invalid),
        }
    }

    fn finish(self, diagnostics: &mut Diagnostics) {
        match self.jobs {
            Some(jobs) => jobs.finish(diagnostics),
            None => diagnostics
                .note("read as Slurm's events; each is the provider's outage, unless it is maintenance"),
        }
    }

    /// `text` is one row, with any line breaks that its fields hold.
    fn add_text(&mut self, text: &str, line: u64, diagnostics: &mut Diagnostics) {
        let header = self.header;
        let unquoted = if header.delimiter == "," { split(text, b',') } else { Vec::new() };
        let mut cells: Vec<&str> = match header.delimiter.as_str() {
            "," => unquoted.iter().map(String::as_str).collect(),
            delimiter => text.split(delimiter).collect(),
        };
        // Users choose their jobs' names, and may put the delimiter in one. `--parsable` ends each row with it.
        let extra_count = cells.len().saturating_sub(header.names.len());
        match header.index(&["jobname", "reason"]) {
            _ if cells[cells.len() - extra_count..].iter().all(|cell| cell.trim().is_empty())
                && header.line == 0 =>
            {
                cells.truncate(header.names.len())
            }
            Some(at) => _ = cells.drain(at.min(cells.len())..at.min(cells.len()) + extra_count),
            None => {}
        }
        self.add(&cells, line, diagnostics);
    }
}

pub(crate) fn read_slurm(
    text: Text,
    header: &SlurmHeader,
    options: &Options,
    diagnostics: &mut Diagnostics,
) -> Result<(), Diagnostic> {
    let mut reader = Reader::new(header, options, diagnostics)?;
    let (mut record, mut first_line, mut cell_count, mut quote_count) = (String::new(), 0, 1, 0);
    let (is_csv, ends_in_resources) =
        (header.delimiter == ",", header.index(RESOURCES) == Some(header.names.len() - 1));
    each_line(text, |number, line| {
        if number <= header.line {
            return Ok(true);
        } else if record.trim().is_empty() {
            (record, first_line, cell_count, quote_count) = (String::new(), number, 1, 0);
        }
        if ends_in_resources && !line.ends_with(['\n', '"']) && !line.contains("node=") && line.contains('=')
        {
            let remedy = "export it again, or end the row with a line break";
            return Err(Diagnostic::new(
                number,
                "the last row ends early, so the file may be cut off",
                remedy,
            ));
        }
        record += line;
        cell_count += line.matches(&header.delimiter).count();
        quote_count += line.matches('"').count();
        if record.len() > RECORD_BYTES_MAX {
            return Err(Diagnostic::new(first_line, "the row is longer than 1 MiB", SACCT_FORMAT));
        }
        // Otherwise a field, such as a submit line, has a line break in it.
        if is_csv && record.trim_matches([',', '"', '\n', ' ']).is_empty() {
            record.clear();
        } else if cell_count >= header.names.len() && (!is_csv || quote_count % 2 == 0) {
            reader.add_text(&std::mem::take(&mut record), first_line, diagnostics);
        }
        Ok(!diagnostics.is_stopped())
    })?;
    if !record.trim().is_empty() && !diagnostics.is_stopped() {
        return Err(Diagnostic::new(
            first_line,
            "the last row is short, so the file may be cut off",
            "export it again",
        ));
    }
    reader.finish(diagnostics);
    diagnostics.note_zone(&options.zone);
    Ok(())
}
