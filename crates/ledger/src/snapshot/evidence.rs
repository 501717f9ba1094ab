//! The list of all that a statement was worked out from, which its close commits to.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::fields::text_of;
use gpuledger_api::store::{self, GpuInputs, Inputs, Removal, SampleNews};
use gpuledger_core::reconcile::{FactsUsed, Reconciler, Resumption};
use gpuledger_core::{Consulted, ContractId, GpuId, Instant, LateSamples, Recorder, Span, SpanSet};

use super::view::Snapshot;
use crate::error::Result;

/// The facts and the samples that one contract's statement consulted.
pub struct EvidenceInputs {
    pub contract: ContractId,
    pub basis: FactsUsed,
    pub consulted: BTreeMap<GpuId, Consulted>,
}

/// Each number less the one before it, which takes fewer bytes to store.
fn steps(numbers: impl Iterator<Item = i64>) -> Vec<i64> {
    let mut steps = Vec::new();
    let mut before = 0;
    for number in numbers {
        steps.push(number - before);
        before = number;
    }
    steps
}

fn span_steps(spans: impl Iterator<Item = Span>) -> Vec<i64> {
    steps(spans.flat_map(|span| [span.start.millis(), span.end.millis()]))
}

/// Adds `steps` up to the numbers that they stand for. `None` unless the numbers rise, from 0 or more.
pub fn read_steps(steps: &[i64]) -> Option<Vec<i64>> {
    let mut numbers = Vec::new();
    let mut number = 0_i64;
    for step in steps {
        let step_min = if numbers.is_empty() { 0 } else { 1 };
        if *step < step_min {
            return None;
        }
        number = number.checked_add(*step)?;
        numbers.push(number);
    }
    Some(numbers)
}

/// The spans whose starts and ends `steps` stand for, or `None` if they are malformed.
pub fn read_spans(steps: &[i64]) -> Option<SpanSet> {
    let edges: Vec<Instant> = read_steps(steps)?
        .into_iter()
        .map(|millis| Instant::from_millis(millis).ok())
        .collect::<Option<_>>()?;
    let (pairs, []) = edges.as_chunks() else { return None };
    Some(pairs.iter().map(|[start, end]| Span::new(*start, *end)).collect())
}

/// `None` if the message is malformed.
pub fn read_resumption(message: &store::Resumption) -> Option<Resumption> {
    Some(Resumption {
        period: message.period.parse().ok()?,
        horizon: Instant::from_millis(message.horizon_ms).ok()?,
    })
}

/// Gathers the evidence of one contract's statement. A close and its later verification both use this,
/// since their lists must agree byte for byte.
pub struct EvidenceBuilder<'a> {
    snapshot: &'a Snapshot<'a>,
    recorder: Recorder<'a>,
}

impl<'a> EvidenceBuilder<'a> {
    /// Each contract needs its own, so that its evidence is all that it consulted and no more.
    pub fn new(snapshot: &'a Snapshot<'a>) -> Self {
        Self { snapshot, recorder: Recorder::new(snapshot) }
    }

    /// Every sample that this reconciler reads becomes part of the evidence.
    pub fn reconciler(&self) -> Reconciler<'_> {
        let Snapshot { book, time, shared, .. } = self.snapshot;
        Reconciler::sharing(book, &self.recorder, *time, shared.clone())
    }

    /// The list of `facts` and of the samples that were read.
    pub fn finish(&self, contract: &ContractId, facts: FactsUsed) -> Result<Inputs> {
        self.snapshot.inputs(EvidenceInputs {
            contract: contract.clone(),
            basis: facts,
            consulted: self.recorder.take(),
        })
    }
}

impl Snapshot<'_> {
    /// The list of inputs. The same snapshot and `evidence` always give the same list.
    pub fn inputs(&self, evidence: EvidenceInputs) -> Result<Inputs> {
        let EvidenceInputs { contract, mut basis, mut consulted } = evidence;
        let copies = self.take_copies(&mut basis.entries)?;
        let earlier = self.book.closed_periods(&contract);
        let first_period =
            basis.resumption.map(|resumption| resumption.period).min(earlier.last().map(|last| last.period));
        for closed in earlier.iter().filter(|closed| Some(closed.period) >= first_period) {
            if let Some(location) = self.storage.history.locate_statement(closed.number) {
                basis.entries.insert(location.entry);
            }
        }

        let removal = |(index, (position, name)): (u64, (i64, _))| Removal {
            index: index.cast_signed(),
            position,
            name: text_of(Some(&name)),
        };
        let mut gpus = Vec::new();
        for gpu in consulted.keys().chain(basis.extents.keys()).cloned().collect::<BTreeSet<_>>() {
            let Consulted { spans, news } = consulted.remove(&gpu).unwrap_or_default();
            let spans: SpanSet = spans.into_iter().collect();
            let news_of = |of_one_import: &[LateSamples]| SampleNews {
                import: text_of(of_one_import[0].import.as_ref()),
                span_steps: span_steps(of_one_import.iter().map(|late| late.span)),
            };
            gpus.push(GpuInputs {
                gpu: gpu.to_string(),
                span_steps: span_steps(spans.iter()),
                samples_sha256: self.samples_sha256(&gpu, &spans)?.to_vec(),
                extent_steps: span_steps(basis.extents.get(&gpu).copied().into_iter()),
                news: news.chunk_by(|a, b| a.import == b.import).map(news_of).collect(),
            });
        }
        Ok(Inputs {
            entry_steps: steps(basis.entries.into_iter().map(u64::cast_signed)),
            removals: basis.removals.into_iter().map(removal).collect(),
            gpus,
            copies,
            resumption: basis.resumption.map(|Resumption { period, horizon }| store::Resumption {
                period: period.to_string(),
                horizon_ms: horizon.millis(),
            }),
        })
    }
}
