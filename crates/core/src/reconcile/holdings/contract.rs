//! What a contract held and reserved at each instant of its term so far.

use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use super::counts::{Counts, Portion};
use super::outset::Outset;
use super::rounding::{Rounder, Rounding};
use super::tranches::{Tranche, tranches};
use super::{Reconciler, Result};
use crate::facts::{AllocationKind, Contract};
use crate::inventory::Stay;
use crate::rules::Eras;
use crate::spans::{Steps, cut};
use crate::{GpuId, GpuTime, Instant, Model, Period, Rules, Share, Span};

/// A constant share of one GPU.
#[derive(Debug, Clone)]
pub(super) struct Holding {
    pub(super) span: Span,
    pub(super) stay: Rc<Stay>,
    /// What it is billed as.
    pub(super) model: Model,
    pub(super) kind: AllocationKind,
    pub(super) share_units: i64,
    /// The MIG device whose activity is meant.
    pub(super) instance: Option<GpuId>,
    /// What rows on that device can add up to. With 0, the largest of them stands for all.
    pub(super) instance_units: i64,
}

impl Holding {
    pub(super) fn time_in(&self, span: Span) -> GpuTime {
        GpuTime::new(self.share_units, self.span.clip(span).length())
    }
}

/// One model's share units over time.
#[derive(Debug)]
pub(super) struct Levels<'a> {
    pub(super) tranches: Vec<Tranche<'a>>,
    /// What the tranches delivered.
    pub(super) reserved: Steps,
    pub(super) undelivered: Steps,
    /// By `use` rows.
    pub(super) allocated: Steps,
    pub(super) spot: Steps,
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
    /// With one, holdings and levels are right only from its horizon on.
    pub(super) outset: Option<Outset<'a>>,
}

impl Account<'_> {
    pub(super) fn horizon(&self) -> Instant {
        self.outset.map_or(Instant::EPOCH, |it| it.horizon)
    }

    /// The part of `period` that is billed.
    pub(super) fn window(&self, period: Period) -> Span {
        self.contract.period_span(period).clip(self.elapsed)
    }
}

impl<'a> Reconciler<'a> {
    pub(super) fn account(&self, contract: &'a Contract) -> Result<Account<'a>> {
        self.account_from(contract, None)
    }

    pub(super) fn account_from(
        &self,
        contract: &'a Contract,
        outset: Option<Outset<'a>>,
    ) -> Result<Account<'a>> {
        let horizon = outset.map_or(Instant::EPOCH, |it| it.horizon);
        let elapsed = contract.term.clip(self.past());
        let mut rounder = Rounder::new(self.book, contract, self.now);
        let eras = Eras::of(self.book, contract);
        let mut holder = self.holder(contract, &eras);
        let mut claims: HashMap<GpuId, Vec<Holding>> = HashMap::default();
        let mut counts = Counts::default();
        let rows =
            self.book.allocations_of(&contract.id, horizon).filter(|(_, row)| row.span.overlaps(elapsed));
        for (name, row, placed) in
            rows.flat_map(|(name, row)| self.book.placements(row).into_iter().map(move |it| (name, row, it)))
        {
            let held = row.span.clip(elapsed);
            if let Some(units) = self.counted_units(row)? {
                counts.add(row, held, units);
            }
            for (stay, span, share_units) in self.portions(row, &placed, held.clip(placed.span))? {
                rounder.iter_mut().for_each(|rounder| rounder.see((name, row), &stay, span, share_units));
                if row.gpu_count.is_some() {
                    continue;
                }
                let of_gpu = claims.entry(stay.gpu.clone()).or_default();
                for claim in holder((stay, span, share_units), row.kind, row.billed_as.as_ref()) {
                    let may_add_up = eras.over(claim.span).all(|(_, rules)| rules >= Rules::V2);
                    let instance_units = if may_add_up { placed.instance_units } else { 0 };
                    of_gpu.push(Holding { instance: placed.instance.cloned(), instance_units, ..claim });
                }
            }
        }
        let unplaced = self.spread_counts((contract, &eras), counts, &mut claims)?;
        let holdings =
            claims.into_iter().map(|(gpu, claims)| (gpu, settle_claims(claims))).chain(unplaced).collect();
        let levels = self.levels(contract, &holdings, rounder.map(Rounder::finish).unwrap_or_default());
        Ok(Account { contract, elapsed, holdings, levels, outset })
    }

    /// Makes the holdings of a portion, for a kind of row and its `billed_as`: one for each version of
    /// the rules that it falls under, since those say what a product is billed as.
    pub(super) fn holder(
        &self,
        contract: &Contract,
        eras: &Eras,
    ) -> impl FnMut(Portion, AllocationKind, Option<&Model>) -> Vec<Holding> {
        let mut models: HashMap<(Model, Rules), Model> = HashMap::default();
        move |(stay, span, share_units), kind, billed_as| {
            let under = |(span, rules): (Span, Rules)| {
                let resolve = || self.book.resolve_model_under(rules, &stay.model_name, Some(contract));
                let own = models.entry((stay.model_name.clone(), rules)).or_insert_with(resolve);
                let model = billed_as.unwrap_or(own).clone();
                Holding {
                    span,
                    stay: stay.clone(),
                    model,
                    kind,
                    share_units,
                    instance: None,
                    instance_units: 0,
                }
            };
            eras.over(span).map(under).collect()
        }
    }

    fn levels(
        &self,
        contract: &'a Contract,
        holdings: &BTreeMap<GpuId, Vec<Holding>>,
        mut roundings: Vec<Rounding<'a>>,
    ) -> BTreeMap<Model, Levels<'a>> {
        let mut held: BTreeMap<&Model, Vec<&Holding>> =
            contract.reservations.iter().map(|reservation| (&reservation.model, Vec::new())).collect();
        for holding in holdings.values().flatten() {
            held.entry(&holding.model).or_default().push(holding);
        }
        roundings.sort_by_key(|rounding| rounding.moment);
        let billed_as = |rounding: &Rounding| {
            let of_gpu = holdings.get(&rounding.stay.gpu)?;
            Some(&of_gpu.get(of_gpu.partition_point(|it| it.span.end <= rounding.moment))?.model)
        };
        let of_model = |(model, held): (&Model, Vec<&Holding>)| {
            let steps = |kind: AllocationKind| -> Steps {
                held.iter().filter(|it| it.kind == kind).map(|it| (it.span, it.share_units)).collect()
            };
            let allocated = steps(AllocationKind::Use);
            let tranches = tranches(self.book, contract, model, &allocated);
            let sum = |part: for<'t> fn(&'t Tranche) -> &'t Steps| -> Steps {
                tranches.iter().flat_map(|tranche| part(tranche).pieces(Span::ALWAYS)).collect()
            };
            let (reserved, undelivered) = (sum(|it| &it.delivered), sum(|it| &it.undelivered));
            let is_unreserved = |moment: Instant| reserved.at(moment) + undelivered.at(moment) == 0;
            let roundings = (roundings.iter())
                .filter(|rounding| billed_as(rounding) == Some(model) && is_unreserved(rounding.moment))
                .cloned()
                .collect();
            let (spot, spare) = (steps(AllocationKind::Spot), steps(AllocationKind::Spare));
            (model.clone(), Levels { tranches, reserved, undelivered, allocated, spot, spare, roundings })
        };
        held.into_iter().map(of_model).collect()
    }
}

/// Turns rows that may overlap into holdings that never exceed the GPU. Of overlapping rows of one
/// kind, the one that began first says what the GPU is billed as.
fn settle_claims(mut claims: Vec<Holding>) -> Vec<Holding> {
    claims.sort_by_key(|claim| claim.span.start);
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
        current.sort_by_key(|claim| (claim.kind, claim.instance.clone()));
        let mut free = Share::WHOLE.units();
        for alike in current.chunk_by(|a, b| (a.kind, &a.instance) == (b.kind, &b.instance)) {
            let shares = alike.iter().map(|claim| claim.share_units);
            // Two rows on one instance still hold only that instance.
            let most = match alike[0].instance {
                Some(_) => shares.clone().fold(alike[0].instance_units, i64::max),
                None => free,
            };
            let share_units = shares.sum::<i64>().min(most).min(free);
            free -= share_units;
            if share_units > 0 {
                holdings.push(Holding { span: piece, share_units, ..alike[0].clone() });
            }
        }
    }
    holdings
}
