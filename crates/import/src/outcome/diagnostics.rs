//! Collects one file's faults and notes, so that one run reports them all.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use gpuledger_core::Invalid;
use gpuledger_core::facts::{Allocation, Caveat, Change, Fact, Incident};

use super::item::{Item, Sink};
use super::tally::Tally;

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
pub(crate) struct Diagnostic {
    pub(crate) line: u64,
    pub(crate) invalid: Invalid,
}

impl Diagnostic {
    pub(crate) fn new(line: u64, problem: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { line, invalid: Invalid::new(problem, remedy) }
    }
}

pub(crate) struct Diagnostics<'a> {
    path: &'a Path,
    sink: Sink<'a>,
    problems: Vec<Problem>,
    notes: Vec<String>,
    /// By topic: the first caveat's message, and how many there are.
    caveats: BTreeMap<String, (String, u64)>,
    pub(crate) tally: Tally,
    is_stopped: bool,
    /// The worksheet that is being read.
    pub(crate) sheet: Option<String>,
    /// How many lines were put above the file's own in making a table of it.
    pub(crate) added_lines: u64,
    /// Samples and facts are cut to this.
    pub(crate) within: gpuledger_core::Span,
}

impl<'a> Diagnostics<'a> {
    pub(crate) fn new<'s: 'a>(path: &'a Path, sink: Sink<'s>) -> Self {
        Self {
            path,
            sink,
            problems: Vec::new(),
            notes: Vec::new(),
            caveats: BTreeMap::new(),
            tally: Tally { unit: "row", ..Tally::default() },
            is_stopped: false,
            sheet: None,
            added_lines: 0,
            within: gpuledger_core::Span::ALWAYS,
        }
    }

    fn place(&self) -> PathBuf {
        self.sheet
            .as_ref()
            .map_or(self.path.to_owned(), |sheet| format!("{}[{sheet}]", self.path.display()).into())
    }

    pub(crate) fn change(&mut self, mut change: Change, line: u64) {
        if let Some(
            Fact::Allocation(Allocation { span, .. })
            | Fact::Incident(Incident { span, .. })
            | Fact::Caveat(Caveat { span, .. }),
        ) = &mut change.fact
            && !self.within.encloses(*span)
        {
            let Some(part) = span.overlap(self.within) else { return };
            *span = part;
        }
        if let Some(Fact::Caveat(caveat)) = &change.fact {
            self.caveats.entry(caveat.topic.to_string()).or_insert_with(|| (caveat.message.clone(), 0)).1 +=
                1;
        }
        self.emit(Item::Change { change: Box::new(change), line });
    }

    pub(crate) fn caveat(&mut self, caveat: Caveat) {
        self.change(Fact::Caveat(caveat).into(), 0);
    }

    pub(crate) fn emit(&mut self, mut item: Item) {
        match &mut item {
            Item::Change { line, .. } => *line = line.saturating_sub(self.added_lines),
            Item::Sighting(sighting) => match sighting.span.overlap(self.within) {
                Some(part) => sighting.span = part,
                None => return,
            },
            Item::Tally(_) => {}
            Item::Series(series) => {
                series.samples.retain_mut(|sample| {
                    let part = sample.span.overlap(self.within);
                    sample.energy_joules = sample.energy_joules.filter(|_| part == Some(sample.span));
                    part.map(|part| sample.span = part).is_some()
                });
                if series.samples.is_empty() {
                    return;
                }
            }
        }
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
            self.problems.push(Problem {
                path: self.place(),
                line: line.saturating_sub(self.added_lines),
                invalid,
            });
        }
    }

    pub(crate) fn note(&mut self, note: impl fmt::Display) {
        self.notes.push(format!("{}: {note}", self.place().display()));
    }

    pub(crate) fn note_zone(&mut self, zone: &gpuledger_core::Zone) {
        self.note(format!("times without an offset are read as {zone}; --time-zone changes that"));
    }

    pub(crate) fn has_failed(&self) -> bool {
        !self.problems.is_empty()
    }

    /// Whether reading on is of no use.
    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    pub(crate) fn finish(mut self) -> Result<Vec<String>, Problems> {
        self.sheet = None;
        for (topic, (message, count)) in std::mem::take(&mut self.caveats) {
            let more = if count > 1 { format!(" There are {count} like it.") } else { String::new() };
            self.note(format!("caveat {topic}: {message}{more}"));
        }
        let tally = std::mem::take(&mut self.tally);
        self.emit(Item::Tally(tally));
        if self.problems.is_empty() { Ok(self.notes) } else { Err(Problems(self.problems)) }
    }
}
