//! What a contract held and reserved at each instant of its term so far.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::{Reconciler, Result};
use crate::facts::{Allocation, AllocationKind, Contract, FactName};
use crate::inventory::Stay;
use crate::spans::{Steps, cut};
use crate::{GpuId, GpuTime, Instant, Millis, Model, Period, Share, Span};

/// A constant share of one GPU.
#[derive(Debug, Clone)]
pub(super) struct Holding {
    pub(super) span: Span,
    pub(super) stay: Rc<Stay>,
    pub(super) model: Model,
    pub(super) kind: AllocationKind,
    pub(super) share_units: i64,
}

impl Holding {
    pub(super) fn time_in(&self, span: Span) -> GpuTime {
        GpuTime::new(self.share_units, self.span.clip(span).length())
    }
}

/// Time that `increment` and `minimum` add to one row on one GPU.
#[derive(Debug, Clone)]
pub(super) struct Rounding<'a> {
    /// The row's last millisecond.
    pub(super) moment: Instant,
    pub(super) time: GpuTime,
    pub(super) allocation: &'a FactName,
}

/// One model's share units over time.
#[derive(Debug, Default)]
pub(super) struct Levels<'a> {
    pub(super) reserved: Steps,
    pub(super) allocated: Steps,
    pub(super) spare: Steps,
    /// In order of moment.
    pub(super) roundings: Vec<Rounding<'a>>,
}

pub(super) struct Account<'a> {
    pub(super) contract: &'a Contract,
    /// The term, up to the present.
    pub(super) elapsed: Span,
    /// Each GPU's are in order of time.
    pub(super) holdings: BTreeMap<GpuId, Vec<Holding>>,
    pub(super) levels: BTreeMap<Model, Levels<'a>>,
}

impl Account<'_> {
    /// The part of `period` that is billed.
    pub(super) fn window(&self, period: Period) -> Span {
        self.contract.period_span(period).clip(self.elapsed)
    }

    pub(super) fn first_period(&self) -> Period {
        self.contract.period_at(self.contract.term.start)
    }
}

impl<'a> Reconciler<'a> {
    pub(super) fn account(&self, contract: &'a Contract) -> Result<Account<'a>> {
        let elapsed = contract.term.clip(self.past());
        let mut models: HashMap<Model, Model> = HashMap::new();
        let mut claims: BTreeMap<GpuId, Vec<Holding>> = BTreeMap::new();
        let mut roundings: Vec<(Model, Rounding)> = Vec::new();
        for (name, row) in self.book.allocations_of(&contract.id) {
            let Some(held) = row.span.overlap(elapsed) else { continue };
            let added = self.added_time(contract, row);
            for stay in self.inventory.stays(&row.target)?.iter() {
                let Some(span) = held.overlap(stay.service) else { continue };
                let model = models
                    .entry(stay.model_name.clone())
                    .or_insert_with(|| self.book.resolve_model(&stay.model_name, Some(contract)));
                let share_units = row.share.units();
                if added > 0 && span.end == held.end {
                    let time = GpuTime::new(share_units, added);
                    roundings
                        .push((model.clone(), Rounding { moment: held.end + -1, time, allocation: name }));
                }
                let claim =
                    Holding { span, stay: stay.clone(), model: model.clone(), kind: row.kind, share_units };
                claims.entry(stay.gpu.clone()).or_default().push(claim);
            }
        }
        let holdings = claims.into_iter().map(|(gpu, claims)| (gpu, settle_claims(claims))).collect();
        let levels = levels(contract, &holdings, roundings);
        Ok(Account { contract, elapsed, holdings, levels })
    }

    fn added_time(&self, contract: &Contract, row: &Allocation) -> Millis {
        let within_term = row.span.clip(contract.term);
        if row.kind != AllocationKind::Use || within_term.end > self.now {
            return 0;
        }
        let raised = within_term.length().max(contract.minimum);
        let step = contract.increment.max(1);
        (raised + step - 1) / step * step - within_term.length()
    }
}

/// Turns rows that may overlap into holdings that never exceed the GPU. Use comes before spare.
fn settle_claims(mut claims: Vec<Holding>) -> Vec<Holding> {
    claims.sort_by_key(|claim| claim.span);
    if claims.windows(2).all(|pair| pair[0].span.end <= pair[1].span.start) {
        return claims;
    }
    let pieces = cut(Span::ALWAYS, claims.iter().flat_map(|claim| [claim.span.start, claim.span.end]));
    let mut waiting = claims.into_iter().peekable();
    let mut current: Vec<Holding> = Vec::new();
    let mut holdings: Vec<Holding> = Vec::new();
    for piece in pieces {
        current.retain(|claim| claim.span.end > piece.start);
        current.extend(std::iter::from_fn(|| waiting.next_if(|claim| claim.span.start <= piece.start)));
        current.sort_by_key(|claim| claim.kind);
        let mut free = Share::WHOLE.units();
        for alike in current.chunk_by(|a, b| a.kind == b.kind) {
            let share_units = alike.iter().map(|claim| claim.share_units).sum::<i64>().min(free);
            free -= share_units;
            if share_units > 0 {
                holdings.push(Holding { span: piece, share_units, ..alike[0].clone() });
            }
        }
    }
    holdings
}

fn levels<'a>(
    contract: &Contract,
    holdings: &BTreeMap<GpuId, Vec<Holding>>,
    mut roundings: Vec<(Model, Rounding<'a>)>,
) -> BTreeMap<Model, Levels<'a>> {
    let mut held: BTreeMap<&Model, Vec<&Holding>> =
        contract.reservations.iter().map(|reservation| (&reservation.model, Vec::new())).collect();
    for holding in holdings.values().flatten() {
        held.entry(&holding.model).or_default().push(holding);
    }
    roundings.sort_by_key(|(_, rounding)| rounding.moment);
    let of_model = |(model, held): (&Model, Vec<&Holding>)| {
        let steps = |kind: AllocationKind| -> Steps {
            held.iter().filter(|it| it.kind == kind).map(|it| (it.span, it.share_units)).collect()
        };
        let reserved: Steps = (contract.reservations.iter().filter(|it| it.model == *model))
            .map(|it| (contract.span_of(it), i64::from(it.gpu_count) * Share::WHOLE.units()))
            .collect();
        let roundings = (roundings.iter())
            .filter(|(rounded, rounding)| rounded == model && reserved.at(rounding.moment) == 0)
            .map(|(_, rounding)| rounding.clone())
            .collect();
        let (allocated, spare) = (steps(AllocationKind::Use), steps(AllocationKind::Spare));
        (model.clone(), Levels { reserved, allocated, spare, roundings })
    };
    held.into_iter().map(of_model).collect()
}
