//! Streams files to the Import call. The commit goes last, so an error in any file stores nothing.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::atomic::Ordering;

use anyhow::Result;
use gpuledger_api::v1;
use gpuledger_api::v1::import_request::Part;
use gpuledger_core::Invalid;
use gpuledger_import::{Input, Item, Options, Problem, Problems, Tally, expand};
use indicatif::{ProgressBar, ProgressStyle};
use prost::Message;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::Status;
use tonic_types::StatusExt;

use crate::connection::Client;
use crate::output::note;

const QUEUED_PARTS_MAX: usize = 8;
const PART_BYTES_MAX: usize = 1 << 20;

pub(crate) struct Upload {
    inputs: Vec<Input>,
    options: Options,
}

/// What was read from each input.
type Tallies = Vec<(PathBuf, Tally)>;

/// Turns what is read into parts of the call. Facts and sightings are gathered, and sent in large parts.
struct Sender {
    parts: mpsc::Sender<v1::ImportRequest>,
    facts: v1::ImportFacts,
    sightings: v1::ImportSightings,
    /// The encoded size of `facts` and `sightings` together.
    fact_bytes: usize,
    tallies: Tallies,
    /// The input and the line of each change that was sent.
    origins: Vec<(usize, u64)>,
    /// The input whose samples are being sent.
    sample_file: Option<usize>,
}

impl Sender {
    fn send(&self, part: Part) -> ControlFlow<()> {
        match self.parts.blocking_send(v1::ImportRequest { part: Some(part) }) {
            Ok(()) => ControlFlow::Continue(()),
            Err(_) => ControlFlow::Break(()),
        }
    }

    fn flush(&mut self) -> ControlFlow<()> {
        self.fact_bytes = 0;
        let facts = std::mem::take(&mut self.facts);
        let sightings = std::mem::take(&mut self.sightings);
        // Sightings are sent only if there are any, so that a server of an earlier release takes an
        // import that has none.
        if !sightings.sightings.is_empty() {
            self.send(Part::Sightings(sightings))?;
        }
        self.send(Part::Facts(facts))
    }

    fn take(&mut self, index: usize, input: &Input, item: Item) -> ControlFlow<()> {
        match item {
            Item::Change { change, line } => {
                let change = v1::FactChange::from(change.as_ref());
                self.fact_bytes += change.encoded_len();
                self.facts.changes.push(change);
                self.origins.push((index, line));
            }
            Item::Sighting(sighting) => {
                let sighting = v1::Sighting::from(&sighting);
                self.fact_bytes += sighting.encoded_len();
                self.sightings.sightings.push(sighting);
            }
            Item::Tally(tally) => self.tallies.push((input.path.clone(), tally)),
            Item::Series(series) => {
                if self.sample_file.replace(index) != Some(index) {
                    let name = input.path.file_name().unwrap_or_default().to_string_lossy();
                    self.send(Part::SampleFile(name.into_owned()))?;
                }
                self.send(Part::Series((&series).into()))?;
            }
        }
        if self.fact_bytes >= PART_BYTES_MAX { self.flush() } else { ControlFlow::Continue(()) }
    }
}

impl Upload {
    pub(crate) fn new(paths: &[PathBuf], options: Options) -> Result<Self> {
        Ok(Self { inputs: expand(paths)?, options })
    }

    pub(crate) fn add(&mut self, input: Input) {
        self.inputs.push(input);
    }

    pub(crate) async fn send(
        self,
        client: &mut Client,
        commit: v1::ImportCommit,
    ) -> Result<(v1::ImportResponse, Tallies)> {
        let (parts, outgoing) = mpsc::channel(QUEUED_PARTS_MAX);
        let inputs = self.inputs.clone();
        let reading = tokio::task::spawn_blocking(move || self.read(parts, commit));
        let answer = client.import(ReceiverStream::new(outgoing)).await;
        let (origins, tallies) = reading.await??;
        match answer {
            Ok(answer) => Ok((answer.into_inner(), tallies)),
            Err(status) => match located(&status, &origins, &inputs) {
                Some(problem) => Err(Problems(vec![problem]).into()),
                None => Err(status.into()),
            },
        }
    }

    /// After a problem it reads on without sending, so that one run reports the problems of every file.
    fn read(
        self,
        parts: mpsc::Sender<v1::ImportRequest>,
        commit: v1::ImportCommit,
    ) -> Result<(Vec<(usize, u64)>, Tallies), Problems> {
        let mut sender = Sender {
            parts,
            facts: v1::ImportFacts::default(),
            sightings: v1::ImportSightings::default(),
            fact_bytes: 0,
            tallies: Vec::new(),
            origins: Vec::new(),
            sample_file: None,
        };
        let mut problems = Problems::default();
        // The bar is drawn only on a terminal.
        let style = ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left")
            .unwrap_or(ProgressStyle::default_bar());
        let bar = ProgressBar::new(self.inputs.iter().map(Input::size).sum()).with_style(style);
        let mut done = 0;
        for (index, input) in self.inputs.iter().enumerate() {
            let is_clean = problems.0.is_empty();
            let mut sink = |item: Item| {
                bar.set_position(done + self.options.progress.load(Ordering::Relaxed));
                if is_clean { sender.take(index, input, item) } else { ControlFlow::Continue(()) }
            };
            match gpuledger_import::read(input, &self.options, &mut sink) {
                Ok(notes) => bar.suspend(|| {
                    for text in &notes {
                        note(text);
                    }
                }),
                Err(found) => problems.0.extend(found.0),
            }
            done += input.size();
        }
        bar.finish_and_clear();
        if !problems.0.is_empty() {
            return Err(problems);
        }
        // If the call has failed, its own error says why.
        if sender.flush().is_continue() {
            let _ = sender.send(Part::Commit(commit));
        }
        Ok((sender.origins, sender.tallies))
    }
}

/// The file and line of a change that the ledger refused.
fn located(status: &Status, origins: &[(usize, u64)], inputs: &[Input]) -> Option<Problem> {
    let mut details = status.get_details_error_info()?.metadata;
    let (input, line) = *origins.get(details.get("index")?.parse::<usize>().ok()?)?;
    let [field, problem, remedy] =
        ["field", "problem", "remedy"].map(|key| details.remove(key).unwrap_or_default());
    Some(Problem { path: inputs.get(input)?.path.clone(), line, invalid: Invalid { field, problem, remedy } })
}
