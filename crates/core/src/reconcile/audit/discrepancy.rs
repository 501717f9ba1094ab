//! Gathers what an audit finds, with one entry for each kind, contract and subject.

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use num_traits::Signed;

use super::kinds::DiscrepancyKind;
use crate::facts::{FactName, Target};
use crate::reconcile::context::{Context, Result};
use crate::values::exact::{self, Exact};
use crate::values::{ContractId, Currency, GpuId, Span};

const SENTENCES_MAX: usize = 20;

/// Something that an auditor would ask about. Its methods add to it, and can be chained.
#[derive(Debug, Clone)]
pub struct Discrepancy {
    pub kind: DiscrepancyKind,
    pub contract: Option<ContractId>,
    /// What it is about, such as a model or a node. May be empty.
    pub subject: String,
    pub gpus: BTreeSet<GpuId>,
    pub span: Option<Span>,
    pub hours: Exact,
    /// The money at stake.
    pub value: Option<(Currency, Exact)>,
    pub evidence: Vec<String>,
    pub facts: BTreeSet<FactName>,
    /// The GPUs that have the most of `hours`, worst first.
    pub worst: Vec<GpuPart>,
}

/// One GPU's part of a discrepancy.
#[derive(Debug, Clone)]
pub struct GpuPart {
    pub gpu: GpuId,
    pub hours: Exact,
    sentence: String,
}

/// What an audit has found so far, by kind, contract and subject.
#[derive(Debug, Default)]
pub struct Discrepancies(BTreeMap<(DiscrepancyKind, Option<ContractId>, String), Discrepancy>);

impl Discrepancies {
    /// The discrepancy with this kind, contract and subject, which starts empty.
    pub fn note(
        &mut self,
        kind: DiscrepancyKind,
        contract: Option<&ContractId>,
        subject: impl ToString,
    ) -> &mut Discrepancy {
        self.0.entry((kind, contract.cloned(), subject.to_string())).or_insert_with(|| Discrepancy {
            kind,
            contract: contract.cloned(),
            subject: subject.to_string(),
            gpus: BTreeSet::new(),
            span: None,
            hours: exact::zero(),
            value: None,
            evidence: Vec::new(),
            facts: BTreeSet::new(),
            worst: Vec::new(),
        })
    }

    /// Adds `later` to these, as if it had been noted after them.
    pub(super) fn absorb(&mut self, later: Self) {
        for (key, theirs) in later.0 {
            match self.0.entry(key) {
                Entry::Vacant(unknown) => {
                    unknown.insert(theirs);
                }
                Entry::Occupied(known) => known.into_mut().absorb(theirs),
            }
        }
    }

    /// Runs `check` on each of `items` in a [sweep](Context::sweep), and adds what it finds.
    pub(super) fn check_each<I: Sync>(
        &mut self,
        context: &Context,
        items: &[I],
        check: impl Fn(&Context, &I, &mut Self) -> Result<()> + Sync,
    ) -> Result<()> {
        let check_few = |context: &Context, few: &[I]| {
            let mut found = Self::default();
            few.iter().try_for_each(|item| check(context, item, &mut found)).map(|()| found)
        };
        for found in context.sweep(items, check_few)? {
            self.absorb(found);
        }
        Ok(())
    }

    pub(super) fn retain(&mut self, mut is_kept: impl FnMut(&Discrepancy) -> bool) {
        self.0.retain(|_, discrepancy| is_kept(discrepancy));
    }

    /// Most money first, then most hours. Currencies are not converted.
    pub fn largest_first(self) -> Vec<Discrepancy> {
        let mut all: Vec<Discrepancy> = self.0.into_values().collect();
        for discrepancy in &mut all {
            let sentences = discrepancy.worst.iter().map(|part| part.sentence.clone());
            discrepancy.evidence.splice(..0, sentences);
            discrepancy.evidence.truncate(SENTENCES_MAX);
        }
        all.sort_by_cached_key(|discrepancy| {
            let money = discrepancy.value.as_ref().map_or_else(exact::zero, |(_, value)| value.abs());
            Reverse((money, discrepancy.hours.abs()))
        });
        all
    }
}

impl Discrepancy {
    fn absorb(&mut self, later: Self) {
        let Self { kind: _, contract: _, subject: _, gpus, span, hours, value, evidence, facts, worst } =
            later;
        self.during(span).hours(&hours).worth(value);
        self.gpus.extend(gpus);
        self.facts.extend(facts);
        for sentence in evidence {
            self.say(sentence);
        }
        for GpuPart { gpu, hours, sentence } in worst {
            self.say_of(&gpu, &hours, sentence);
        }
    }

    /// Widens its span to take in `span`.
    pub fn during(&mut self, span: impl Into<Option<Span>>) -> &mut Self {
        self.span = self.span.into_iter().chain(span.into()).reduce(Span::hull);
        self
    }

    pub fn hours(&mut self, hours: &Exact) -> &mut Self {
        self.hours += hours;
        self
    }

    /// Adds to the money at stake, which keeps the first currency that it was given.
    pub fn worth(&mut self, value: impl Into<Option<(Currency, Exact)>>) -> &mut Self {
        if let Some((currency, value)) = value.into() {
            let (_, total) = self.value.get_or_insert((currency, exact::zero()));
            *total += value;
        }
        self
    }

    pub fn gpu(&mut self, gpu: &GpuId) -> &mut Self {
        self.gpus.insert(gpu.clone());
        self
    }

    pub fn facts<'n>(&mut self, names: impl IntoIterator<Item = &'n FactName>) -> &mut Self {
        self.facts.extend(names.into_iter().cloned());
        self
    }

    /// Adds a sentence about one GPU's `hours`. Only those of the worst GPUs are kept, and they come first.
    pub(super) fn say_of(&mut self, gpu: &GpuId, hours: &Exact, sentence: String) {
        let place = self.worst.partition_point(|part| part.hours >= *hours);
        self.worst.insert(place, GpuPart { gpu: gpu.clone(), hours: hours.clone(), sentence });
        self.worst.truncate(SENTENCES_MAX);
    }

    /// Adds a sentence of evidence. Only the first few distinct ones are kept.
    pub fn say(&mut self, sentence: String) -> &mut Self {
        if self.evidence.len() < SENTENCES_MAX && !self.evidence.contains(&sentence) {
            self.evidence.push(sentence);
        }
        self
    }
}

/// Names `target` with no space, since a subject is part of an id that people type.
pub(super) fn subject_of(target: &Target) -> String {
    match target {
        Target::Gpu(gpu) => format!("gpu:{gpu}"),
        Target::Node(node) => format!("node:{node}"),
        Target::Rack(rack) => format!("rack:{rack}"),
        Target::Site(site) => format!("site:{site}"),
        Target::Model(model) => format!("any:{model}"),
    }
}

/// Hours, rounded and printed as on a statement.
pub fn printed(hours: &Exact) -> String {
    Currency::GPU_HOURS.print(Currency::GPU_HOURS.round(hours))
}
