//! Counts that are billed on a guess at which GPUs they held.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, PoisonError};

use super::discrepancy::Discrepancies;
use super::kinds::DiscrepancyKind as Kind;
use crate::facts::{Allocation, AllocationKind, FactName, Target};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{counted_units, has_unknown_type, stays_of_type};
use crate::values::{Fit, GpuTime, Instant, Model, Share, Span, SpanSet, Steps, unknown_model};

/// For each model, when the counts with no node came to more GPUs than the fleet had.
pub(super) struct Overbooked {
    since: Instant,
    /// The models that have been worked out so far.
    known: Mutex<BTreeMap<Model, Arc<SpanSet>>>,
}

impl Overbooked {
    pub(super) fn since(since: Instant) -> Self {
        Self { since, known: Mutex::default() }
    }

    fn times(&self, context: &Context, model: &Model) -> Result<Arc<SpanSet>> {
        let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if !known.contains_key(model) {
            known.insert(model.clone(), overbooked_times(context, model, self.since)?.into());
        }
        Ok(known[model].clone())
    }
}

/// Reports `row` if it is a count that is billed on a guess. `held` is the part of it that is audited.
pub(super) fn audit_count(
    context: &Context,
    name: &FactName,
    row: &Allocation,
    held: Span,
    overbooked: &Overbooked,
    found: &mut Discrepancies,
) -> Result<()> {
    let Some(units) = counted_units(context, row)? else { return Ok(()) };
    let mut note = |topic: &str, span: Span, sentence: String| {
        let entry = found.note(Kind::Guessed, Some(&row.contract), topic).during(span).facts([name]);
        entry.hours(&GpuTime::new(units, span.length()).hours()).say(sentence);
    };
    if let Target::Model(model) = &row.target {
        for span in overbooked.times(context, model)?.inside(held) {
            let sentence = format!(
                "The jobs with no node hold more of {model} at once than the inventory has, and all are billed. \
                 Look for a job that is listed twice, or a wrong count."
            );
            note("count_above_fleet", span, sentence);
        }
    } else if let Some(gpu_type) = row.gpu_type()
        && has_unknown_type(context, row, held)?
    {
        let sentence = format!(
            "The type {gpu_type} is not the name of a GPU in its node, and is billed as a whole one. Say what it \
             is with --gres {gpu_type}=MODEL:SHARE, and import the jobs again."
        );
        note("gpu_type", held, sentence);
    } else if is_blended(context, row, held, units)? {
        let sentence = format!(
            "A count names no model, and {} has several, so it is billed at a mix of their prices. Give the \
             row a model, or the job's GPUs a type.",
            row.target
        );
        note("mixed_models", held, sentence);
    }
    Ok(())
}

/// Whether `row` takes only a part of GPUs that are of several models.
fn is_blended(context: &Context, row: &Allocation, span: Span, units: i64) -> Result<bool> {
    let stays = context.inventory.stays(&row.target)?;
    if row.billed_as.is_some() || stays.windows(2).all(|pair| pair[0].model_name == pair[1].model_name) {
        return Ok(false);
    }
    let contract = context.book.contract(&row.contract);
    let changes =
        stays.iter().map(|stay| stay.service.start).filter(|time| span.start < *time && *time < span.end);
    Ok([span.start].into_iter().chain(changes).any(|time| {
        let (alike, _) = stays_of_type(context, row.gpu_type(), &stays, Span::new(time, time + 1));
        let models: BTreeSet<Model> = alike
            .iter()
            .map(|index| context.book.resolve_model(&stays[*index].model_name, contract))
            .collect();
        models.len() > 1 && units < alike.len() as i64 * Share::WHOLE.units()
    }))
}

/// When the counts of `model` with no node exceed the fleet's GPUs. That is never, if no GPU is known at all.
fn overbooked_times(context: &Context, model: &Model, since: Instant) -> Result<SpanSet> {
    // GPUs count as negative load, so the level is above zero only where the counts exceed them.
    let mut load = Vec::new();
    let mut has_gpus = false;
    for gpu in context.book.gpus() {
        for stay in context.inventory.stays(&Target::Gpu(gpu.clone()))?.iter() {
            let is_alike = *model == unknown_model() || context.inventory.fit(model, stay) == Fit::Same;
            if is_alike {
                load.push((stay.service, -Share::WHOLE.units()));
            }
            has_gpus = true;
        }
    }
    for (_, row) in context.book.allocations_on(&Target::Model(model.clone()), since) {
        if let Some(units) = counted_units(context, row)?
            && has_gpus
            && row.kind != AllocationKind::Spare
        {
            load.push((row.span, units));
        }
    }
    Ok(Steps::from_iter(load).pieces(Span::ALWAYS).map(|(span, _)| span).collect())
}
