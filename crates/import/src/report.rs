//! Collects one file's faults and notes, so that one run reports them all.

use std::fmt;
use std::path::{Path, PathBuf};

use gpuledger_core::Invalid;

use crate::{Item, Sink};

const PROBLEMS_MAX: usize = 20;

/// Where, what, and what to do.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub path: PathBuf,
    /// 0 for the file as a whole.
    pub line: u64,
    pub invalid: Invalid,
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Invalid { field, problem, remedy } = &self.invalid;
        write!(f, "{}", self.path.display())?;
        if self.line > 0 {
            write!(f, ":{}", self.line)?;
        }
        if !field.is_empty() {
            write!(f, ": field {field:?}")?;
        }
        write!(f, ": {problem}\n  help: {remedy}")
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, thiserror::Error)]
pub struct Problems(pub Vec<Problem>);

impl fmt::Display for Problems {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))
    }
}

/// A fault in the file that is being read.
#[derive(Debug)]
pub(crate) struct Fault {
    pub(crate) line: u64,
    pub(crate) invalid: Invalid,
}

impl Fault {
    pub(crate) fn new(line: u64, problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { line, invalid: Invalid::new(problem, remedy) }
    }
}

pub(crate) struct Report<'a> {
    path: &'a Path,
    sink: Sink<'a>,
    problems: Vec<Problem>,
    notes: Vec<String>,
    is_stopped: bool,
}

impl<'a> Report<'a> {
    pub(crate) fn new<'s: 'a>(path: &'a Path, sink: Sink<'s>) -> Self {
        Self { path, sink, problems: Vec::new(), notes: Vec::new(), is_stopped: false }
    }

    pub(crate) fn emit(&mut self, item: Item) {
        if self.problems.is_empty() && !self.is_stopped {
            self.is_stopped = (self.sink)(item).is_break();
        }
    }

    pub(crate) fn fail(&mut self, line: u64, mut invalid: Invalid) {
        if self.problems.len() == PROBLEMS_MAX {
            invalid = Invalid::new("there are more faults from here on", "mend those above and run again");
            self.is_stopped = true;
        }
        if self.problems.len() <= PROBLEMS_MAX {
            self.problems.push(Problem { path: self.path.to_owned(), line, invalid });
        }
    }

    pub(crate) fn note(&mut self, note: impl fmt::Display) {
        self.notes.push(format!("{}: {note}", self.path.display()));
    }

    pub(crate) fn has_failed(&self) -> bool {
        !self.problems.is_empty()
    }

    /// Whether reading on is of no use.
    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub(crate) fn finish(self) -> Result<Vec<String>, Problems> {
        if self.problems.is_empty() { Ok(self.notes) } else { Err(Problems(self.problems)) }
    }
}
