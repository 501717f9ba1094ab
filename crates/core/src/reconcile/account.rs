//! What a contract held and reserved at each instant of its term so far.

use std::collections::{BTreeMap, HashMap};
use std::rc::Rc;

use super::tranches::{Tranche, tranches};
use super::{Reconciler, Result};
use crate::facts::{Allocation, AllocationKind, Contract, FactName};
use crate::inventory::Stay;
use crate::spans::{SpanSet, Steps, cut};
use crate::{FactId, GpuId, GpuTime, Instant, Millis, Model, Period, Share, Span};

/// A constant share of one GPU.
#[derive(Debug, Clone)]
pub(super) struct Holding {
    pub(super) span: Span,
    pub(super) stay: Rc<Stay>,
    /// What it is billed as.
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
    /// The last millisecond of the row, or of its session.
    pub(super) moment: Instant,
    pub(super) time: GpuTime,
    pub(super) allocation: &'a FactName,
    pub(super) stay: Rc<Stay>,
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
}

impl Account<'_> {
    /// The part of `period` that is billed.
    pub(super) fn window(&self, period: Period) -> Span {
        self.contract.period_span(period).clip(self.elapsed)
    }
}

impl<'a> Reconciler<'a> {
    pub(super) fn account(&self, contract: &'a Contract) -> Result<Account<'a>> {
        let elapsed = contract.term.clip(self.past());
        let rounder = self.rounder(contract);
        let mut models: HashMap<Model, Model> = HashMap::new();
        let mut claims: BTreeMap<GpuId, Vec<Holding>> = BTreeMap::new();
        let mut roundings: Vec<Rounding> = Vec::new();
        for (name, row) in self.book.allocations_of(&contract.id) {
            let Some(held) = row.span.overlap(elapsed) else { continue };
            let added = rounder.as_ref().map_or(0, |rounder| rounder.added_time(row));
            for stay in self.inventory.stays(&row.target)?.iter() {
                let Some(span) = held.overlap(stay.service) else { continue };
                let own = models
                    .entry(stay.model_name.clone())
                    .or_insert_with(|| self.book.resolve_model(&stay.model_name, Some(contract)));
                let (model, share_units) = (row.billed_as.as_ref().unwrap_or(own).clone(), row.share.units());
                if added > 0 && span.end == held.end {
                    let time = GpuTime::new(share_units, added);
                    roundings.push(Rounding {
                        moment: held.end + -1,
                        time,
                        allocation: name,
                        stay: stay.clone(),
                    });
                }
                let claim = Holding { span, stay: stay.clone(), model, kind: row.kind, share_units };
                claims.entry(stay.gpu.clone()).or_default().push(claim);
            }
        }
        let holdings = claims.into_iter().map(|(gpu, claims)| (gpu, settle_claims(claims))).collect();
        let levels = self.levels(contract, &holdings, roundings);
        Ok(Account { contract, elapsed, holdings, levels })
    }

    /// `None` if the contract never rounds.
    fn rounder(&self, contract: &'a Contract) -> Option<Rounder<'a>> {
        let amended = contract.amendments.iter().flat_map(|it| [it.increment, it.minimum]).flatten();
        amended.chain([contract.increment, contract.minimum]).find(|length| *length > 0)?;
        let mut rows: HashMap<&FactId, Vec<Span>> = HashMap::new();
        for (_, row) in self.book.allocations_of(&contract.id) {
            if let Some(session) = &row.session {
                rows.entry(session).or_default().push(row.span.clip(contract.term));
            }
        }
        let whole = |spans: SpanSet| Some((spans.length(), spans.iter().last()?.end));
        let sessions =
            rows.into_iter().filter_map(|(id, spans)| Some((id, whole(spans.into_iter().collect())?)));
        Some(Rounder { contract, now: self.now, sessions: sessions.collect() })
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

struct Rounder<'a> {
    contract: &'a Contract,
    now: Instant,
    /// The length and the end of each.
    sessions: HashMap<&'a FactId, (Millis, Instant)>,
}

impl Rounder<'_> {
    /// A session's time is added to the rows that end with it.
    fn added_time(&self, row: &Allocation) -> Millis {
        let own = row.span.clip(self.contract.term);
        let session = row.session.as_ref().and_then(|session| self.sessions.get(session));
        let (length, end) = session.copied().unwrap_or((own.length(), own.end));
        if row.kind != AllocationKind::Use || end > self.now || own.end != end {
            return 0;
        }
        let terms = self.contract.terms(self.contract.period_at(end + -1));
        let step = terms.increment.max(1);
        (length.max(terms.minimum) + step - 1) / step * step - length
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
