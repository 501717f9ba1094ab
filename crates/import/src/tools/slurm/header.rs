//! Finds the header of Slurm's output, and the delimiter that it uses.

use crate::options::Options;
use crate::tables::{PREAMBLE_LINES_MAX, split};

/// The remedy for an export that cannot be read.
pub(crate) const SACCT_FORMAT: &str = "run sacct --allusers --allocations --duplicates --parsable2 --format JobID,DBIndex,Account,User,State,Eligible,Start,End,Elapsed,NodeList,AllocTRES";
/// The columns that may give a job's resources.
pub(super) const RESOURCES: &[&str] = &["alloctres", "allocgres"];

pub(crate) struct SlurmHeader {
    /// A space stands for Slurm's fixed-width table, which is recognised only to be refused.
    pub(super) delimiter: String,
    /// The columns' titles in lower case.
    pub(super) names: Vec<String>,
    /// The header's line, or 0 if `--columns` stands for it.
    pub(super) line: u64,
}

impl SlurmHeader {
    /// `None` unless the titles are those of jobs or of events.
    fn new(delimiter: &str, titles: &[String], line: u64) -> Option<Self> {
        let names = titles.iter().map(|title| title.trim().to_lowercase()).collect();
        let header = Self { delimiter: delimiter.to_owned(), names, line };
        let has = |names: &[&str]| header.index(names).is_some();
        let is_of_jobs =
            has(&["jobid", "jobidraw"]) && has(&["alloctres", "allocgres", "nodelist", "exitcode"]);
        (is_of_jobs || header.is_of_events()).then_some(header)
    }

    pub(crate) fn find(head: &str, options: &Options) -> Option<Self> {
        let mut lines = (1..).zip(head.lines().take(PREAMBLE_LINES_MAX));
        lines
            .find_map(|(number, line)| Self::from_line(number, line))
            .or_else(|| Self::from_columns(head, &options.columns))
    }

    /// sacct allows any delimiter, so it is taken to be whatever follows the first title.
    fn from_line(number: u64, line: &str) -> Option<Self> {
        let bare = line.trim().replace('"', "");
        let after_first_title = bare.trim_start_matches(|c: char| c.is_ascii_alphanumeric());
        let delimiter: String =
            after_first_title.chars().take_while(|c| !c.is_ascii_alphanumeric()).collect();
        if delimiter.trim_matches(' ').is_empty() {
            return Self::from_fixed_width(number, &bare);
        }
        let titles: Vec<String> = bare.split(&delimiter).map(str::to_owned).collect();
        Self::new(",", &split(line, b','), number).or_else(|| Self::new(&delimiter, &titles, number))
    }

    fn from_fixed_width(number: u64, line: &str) -> Option<Self> {
        let words: Vec<String> = line.split_whitespace().map(str::to_owned).collect();
        if let Some(header) = Self::new(" ", &words, number) {
            return Some(header);
        }
        // The other titles may be cut short, as the values are.
        let is_table_of_jobs = line.starts_with("JobID ") && words.len() > 2;
        is_table_of_jobs.then(|| Self { delimiter: " ".to_owned(), names: Vec::new(), line: number })
    }

    /// `--columns` is given for all the files, and most have a header of their own. So it applies only where
    /// the first line has something like a time in the column of the start.
    fn from_columns(head: &str, columns: &[String]) -> Option<Self> {
        let first = head.lines().find(|line| !line.trim().is_empty())?;
        let delimiter = ["|", "\t", ";"].into_iter().find(|mark| first.contains(mark)).unwrap_or(",");
        let header = Self::new(delimiter, columns, 0)?;
        let start_index = header.index(&["start", "timestart"]).unwrap_or(0);
        let start = first.split(delimiter).nth(start_index)?.trim();
        let is_time = start.contains(|c: char| c.is_ascii_digit()) || ["Unknown", "None"].contains(&start);
        is_time.then_some(header)
    }

    /// The index of the first of these columns that the header has.
    pub(super) fn index(&self, names: &[&str]) -> Option<usize> {
        names.iter().find_map(|name| self.names.iter().position(|own| own == name))
    }

    pub(super) fn is_of_events(&self) -> bool {
        self.index(&["nodename"]).is_some() && self.index(&["timestart"]).is_some()
    }
}
