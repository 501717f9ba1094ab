//! Passes one file's items to the sink, and collects its problems and notes so that one run reports them all.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use gpuledger_core::facts::{Allocation, Caveat, Change, Fact, Incident};
use gpuledger_core::{Invalid, Span, Zone};

use super::item::{Item, Sink};
use super::tally::Tally;

const PROBLEMS_MAX: usize = 20;

/// Something wrong with an input: where it is, what it is, and what to do about it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub path: PathBuf,
    /// The line, or 0 for the file as a whole.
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

/// A problem in the file that is being read. [`Diagnostics`] adds the path.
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

/// The caveats of one topic, which are summed up in one note.
struct CaveatSummary {
    first_message: String,
    count: u64,
}

/// Takes all that a reader produces: items go on to the sink, and problems and notes are kept to the end.
pub(crate) struct Diagnostics<'a> {
    path: &'a Path,
    sink: Sink<'a>,
    problems: Vec<Problem>,
    notes: Vec<String>,
    caveats_by_topic: BTreeMap<String, CaveatSummary>,
    pub(crate) tally: Tally,
    is_stopped: bool,
    /// The worksheet that is being read.
    pub(crate) sheet: Option<String>,
    /// How many lines were put above the file's own in making a table of it.
    pub(crate) added_lines: u64,
    /// Samples and facts are clipped to this span.
    pub(crate) within: Span,
}

impl<'a> Diagnostics<'a> {
    pub(crate) fn new<'s: 'a>(path: &'a Path, sink: Sink<'s>) -> Self {
        Self {
            path,
            sink,
            problems: Vec::new(),
            notes: Vec::new(),
            caveats_by_topic: BTreeMap::new(),
            tally: Tally { unit: "row", ..Tally::default() },
            is_stopped: false,
            sheet: None,
            added_lines: 0,
            within: Span::ALWAYS,
        }
    }

    /// The path to show in a message, with the worksheet if there is one.
    fn place(&self) -> PathBuf {
        self.sheet
            .as_ref()
            .map_or(self.path.to_owned(), |sheet| format!("{}[{sheet}]", self.path.display()).into())
    }

    /// Emits a change, clipped to `within`. A caveat is also counted for the final notes.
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
            let first = || CaveatSummary { first_message: caveat.message.clone(), count: 0 };
            let summary = self.caveats_by_topic.entry(caveat.topic.to_string()).or_insert_with(first);
            summary.count += 1;
        }
        self.emit(Item::Change { change: Box::new(change), line });
    }

    pub(crate) fn caveat(&mut self, caveat: Caveat) {
        self.change(Fact::Caveat(caveat).into(), 0);
    }

    /// Passes an item to the sink, with its samples or sighting clipped to `within`. Nothing is passed on
    /// after the first problem.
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
                    let Some(part) = sample.span.overlap(self.within) else { return false };
                    if part != sample.span {
                        // The energy is that of the whole span, and is not known for a part.
                        sample.energy_joules = None;
                    }
                    sample.span = part;
                    true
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

    /// Records a problem. After too many, reading is stopped.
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

    pub(crate) fn note_zone(&mut self, zone: &Zone) {
        self.note(format!("times without an offset are read as {zone}; --time-zone changes that"));
    }

    pub(crate) fn has_failed(&self) -> bool {
        !self.problems.is_empty()
    }

    /// Whether reading should stop, because the sink asked for that or there are too many problems.
    pub(crate) fn is_stopped(&self) -> bool {
        self.is_stopped
    }

    /// Emits the tally, and returns the notes, or the problems if there were any.
    pub(crate) fn finish(mut self) -> Result<Vec<String>, Problems> {
        self.sheet = None;
        for (topic, CaveatSummary { first_message, count }) in std::mem::take(&mut self.caveats_by_topic) {
            let more = if count > 1 { format!(" There are {count} like it.") } else { String::new() };
            self.note(format!("caveat {topic}: {first_message}{more}"));
        }
        let tally = std::mem::take(&mut self.tally);
        self.emit(Item::Tally(tally));
        if self.problems.is_empty() { Ok(self.notes) } else { Err(Problems(self.problems)) }
    }
}
