//! The list of all that a statement was worked out from, which its close commits to.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::fields::text_of;
use gpuledger_api::store::{GpuInputs, Inputs, Removal, SampleNews};
use gpuledger_core::reconcile::{FactsUsed, Reconciler};
use gpuledger_core::{Consulted, ContractId, GpuId, Instant, LateSamples, Recorder, Span, SpanSet};

use super::view::Snapshot;
use crate::error::Result;

pub struct EvidenceInputs {
    pub contract: ContractId,
    pub basis: FactsUsed,
    pub consulted: BTreeMap<GpuId, Consulted>,
}

fn steps(numbers: impl Iterator<Item = i64>) -> Vec<i64> {
    numbers.scan(0, |before, number| Some(number - std::mem::replace(before, number))).collect()
}

fn span_steps(spans: impl Iterator<Item = Span>) -> Vec<i64> {
    steps(spans.flat_map(|span| [span.start.millis(), span.end.millis()]))
}

/// `None` unless the numbers rise, from 0 or more.
pub fn read_steps(steps: &[i64]) -> Option<Vec<i64>> {
    let mut number = 0_i64;
    let next = |(index, step): (usize, &i64)| {
        number = number.checked_add(*step).filter(|_| *step >= i64::from(index > 0))?;
        Some(number)
    };
    steps.iter().enumerate().map(next).collect()
}

pub fn read_spans(steps: &[i64]) -> Option<SpanSet> {
    let edges: Vec<Instant> =
        read_steps(steps)?.into_iter().map(|it| Instant::from_millis(it).ok()).collect::<Option<_>>()?;
    let (pairs, []) = edges.as_chunks() else { return None };
    Some(pairs.iter().map(|[start, end]| Span::new(*start, *end)).collect())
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
        Reconciler::new(&self.snapshot.book, &self.recorder, self.snapshot.time)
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
    /// The same snapshot and grounds always give the same list.
    pub fn inputs(
        &self,
        EvidenceInputs { contract, mut basis, mut consulted }: EvidenceInputs,
    ) -> Result<Inputs> {
        basis.entries.extend(
            self.book
                .closed(&contract)
                .filter_map(|it| Some(self.storage.history.locate_statement(it.number)?.entry)),
        );
        let removal = |(index, (position, name)): (u64, (i64, _))| Removal {
            index: index.cast_signed(),
            position,
            name: text_of(Some(&name)),
        };
        let mut gpus = Vec::new();
        for gpu in consulted.keys().chain(basis.extents.keys()).cloned().collect::<BTreeSet<_>>() {
            let Consulted { spans, news } = consulted.remove(&gpu).unwrap_or_default();
            let spans: SpanSet = spans.into_iter().collect();
            let news_of = |alike: &[LateSamples]| SampleNews {
                import: text_of(alike[0].import.as_ref()),
                span_steps: span_steps(alike.iter().map(|it| it.span)),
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
        })
    }
}
