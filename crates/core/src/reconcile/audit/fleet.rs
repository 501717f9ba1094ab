//! Discrepancies that belong to the hardware, or to several contracts alike.

use std::collections::{BTreeMap, BTreeSet};

use super::discrepancy::{printed, subject_of};
use super::{Discrepancies, DiscrepancyKind as Kind, Scope, reaches};
use crate::exact::Exact;
use crate::facts::{self, FactName, Target};
use crate::reconcile::account::Account;
use crate::reconcile::charges::priced;
use crate::reconcile::fleet::available_spans;
use crate::reconcile::prices::tariffs;
use crate::reconcile::review::{Claim, Claims};
use crate::reconcile::{Reconciler, Result};
use crate::spans::{Steps, cut};
use crate::{ContractId, Currency, GpuId, GpuTime, Millis, Model, Share, Span, SpanSet, exact};

/// One model's reservations, less its GPUs.
#[derive(Default)]
pub(super) struct Excess {
    parts: Vec<(Span, i64)>,
    contracts: BTreeSet<ContractId>,
}

fn whole_gpu_hours(length: Millis) -> Exact {
    GpuTime::new(Share::WHOLE.units(), length).hours()
}

impl<'a> Reconciler<'a> {
    pub(super) fn fleet_window(&self, scope: &Scope) -> Span {
        scope.period.span(&scope.zone).clip(self.past())
    }

    /// `hours` are taken as spread evenly over `span`. Without a `currency`, it is that of the model's first list price.
    pub(super) fn at_list_price(
        &self,
        model: &Model,
        currency: Option<Currency>,
        span: Span,
        hours: &Exact,
    ) -> Option<(Currency, Exact)> {
        let currency =
            currency.or_else(|| self.book.list_prices(model).next().map(|(_, price)| price.currency));
        let share_of = |part: Span| exact::fraction(part.length().into(), span.length().max(1).into());
        let values = (tariffs(self.book, None, currency?, model, span).into_iter())
            .filter_map(|tariff| Some(priced(hours * share_of(tariff.span), tariff.list?.per_hour)));
        currency.zip(values.reduce(|a, b| a + b))
    }

    pub(super) fn add_reservations(
        &self,
        account: &Account,
        scope: &Scope,
        all: &mut BTreeMap<Model, Excess>,
    ) {
        let window = self.fleet_window(scope);
        for (model, levels) in
            account.levels.iter().filter(|(_, it)| it.reserved.time_in(window) > GpuTime::ZERO)
        {
            // The contract may have a name of its own for the model.
            let mut names = self.book.product_names();
            let name = names.find(|name| self.book.resolve_model(name, Some(account.contract)) == *model);
            let excess = all.entry(self.book.resolve_model(name.unwrap_or(model), None)).or_default();
            excess.parts.extend(levels.reserved.pieces(window));
            excess.contracts.insert(account.contract.id.clone());
        }
    }

    pub(super) fn audit_fleet(
        &self,
        scope: &Scope,
        mut excesses: BTreeMap<Model, Excess>,
        found: &mut Discrepancies,
    ) -> Result<()> {
        let (window, currency) = (self.fleet_window(scope), self.fleet_currency(scope.period, scope.period));

        let has_inventory = self.book.of_kind(facts::Kind::Gpu).next().is_some();
        let mut nodes = BTreeMap::<_, Vec<&GpuId>>::new();
        for gpu in self.book.gpus() {
            let (stays, claims) =
                (self.inventory.stays(&Target::Gpu(gpu.clone()))?, self.claims_on(gpu, window)?);
            let is_in_scope = scope.only.is_none_or(|only| claims.contains_key(&only.id));
            if is_in_scope && has_inventory {
                self.audit_listing(gpu, scope, found)?;
            }
            for stay in stays.iter().filter(|stay| stay.service.overlaps(window)) {
                let model = self.book.resolve_model(&stay.model_name, None);
                if let Some(excess) = excesses.get_mut(&model) {
                    let available = available_spans(stay, &self.inventory.troubles(gpu)?, window);
                    excess.parts.extend(available.into_iter().map(|span| (span, -Share::WHOLE.units())));
                }
                if !is_in_scope {
                    continue;
                }
                let span = stay.service.clip(window);
                nodes.entry(stay.node.clone()).or_default().push(gpu);
                self.audit_samples(gpu, &model, span, found)?;
                self.audit_shares((gpu, &model), &claims, (span, currency), scope, found);
            }
        }

        for node in nodes.keys().flatten().filter(|_| scope.only.is_none()) {
            let mut rows = self.rows_in_excess(node, window)?;
            for (span, units) in self.excess_on(node, window)? {
                (found.note(Kind::SharesAboveOne, None, format!("jobs@{node}")).during(span))
                    .hours(&GpuTime::new(units, span.length()).hours())
                    .facts(rows.drain(..))
                    .say(format!(
                        "More GPUs were allocated on {node} than it had from {} to {}.",
                        span.start, span.end
                    ));
            }
        }
        let limit = exact::from_decimal(scope.thresholds.skew_seconds);
        for (node, time, skew) in scope.skews.iter().filter(|(_, time, _)| window.contains(*time)) {
            let (gpus, seconds) = (nodes.get(&Some(node.clone())), exact::fraction(skew.abs().into(), 1000));
            if reaches(&seconds, &limit) && (gpus.is_some() || scope.only.is_none()) {
                let side = if *skew > 0 { "ahead" } else { "behind" };
                let entry = found.note(Kind::SkewedClock, None, node).during(Span::new(*time, *time + 1));
                entry.say(format!("At {time} it was {} seconds {side}.", exact::print(&seconds, 3)));
                entry.gpus.extend(gpus.into_iter().flatten().copied().cloned());
            }
        }
        for (model, excess) in excesses {
            if scope.only.is_none_or(|only| excess.contracts.contains(&only.id)) {
                self.audit_capacity(&model, excess, (window, currency), scope, found);
            }
        }
        Ok(())
    }

    fn audit_capacity(
        &self,
        model: &Model,
        excess: Excess,
        (window, currency): (Span, Option<Currency>),
        scope: &Scope,
        found: &mut Discrepancies,
    ) {
        let level: Steps = excess.parts.into_iter().collect();
        let over: Vec<(Span, i64)> = level.pieces(window).filter(|(_, units)| *units > 0).collect();
        let hours_of = |(span, units): &(Span, i64)| GpuTime::new(*units, span.length()).hours();
        if !scope.thresholds.counts(&over.iter().map(hours_of).sum()) {
            return;
        }
        let entry = found.note(Kind::OverCapacity, None, model);
        entry.facts.extend(excess.contracts.iter().map(FactName::of_contract));
        for piece @ (span, units) in &over {
            let (hours, gpus) =
                (hours_of(piece), exact::fraction((*units).into(), Share::WHOLE.units().into()));
            (entry.during(*span).hours(&hours).worth(self.at_list_price(model, currency, *span, &hours)))
                .say(format!(
                    "From {} to {}, {gpus} more GPUs were reserved than the fleet had.",
                    span.start, span.end
                ));
        }
    }

    fn audit_samples(&self, gpu: &GpuId, model: &Model, span: Span, found: &mut Discrepancies) -> Result<()> {
        for totals in self.telemetry.totals(gpu, &[span])? {
            if totals.invalid_count > 0 {
                let sentence = format!("{gpu} has {} invalid samples.", totals.invalid_count);
                found.note(Kind::InvalidSamples, None, model).during(span).gpu(gpu).say(sentence);
            }
            if totals.disputed > 0 {
                let hours = whole_gpu_hours(totals.disputed);
                (found.note(Kind::ConflictingSamples, None, model).during(span).gpu(gpu).hours(&hours))
                    .say(format!("{gpu} has samples that disagree for {} hours.", printed(&hours)));
            }
        }
        Ok(())
    }

    fn audit_shares(
        &self,
        (gpu, model): (&GpuId, &Model),
        claims: &Claims,
        (span, currency): (Span, Option<Currency>),
        scope: &Scope,
        found: &mut Discrepancies,
    ) {
        let (whole, all) = (Share::WHOLE.units(), || claims.values().flatten());
        let crowded = all().map(|it| (it.span, it.share.units())).collect::<Steps>().above(whole);
        let edges = || all().flat_map(|it| [it.span.start, it.span.end]);
        for piece in crowded.inside(span).flat_map(|it| cut(it, edges())) {
            let shares = claims.iter().map(|(id, claims)| (*id, share_during(claims, piece)));
            let holders: BTreeMap<&ContractId, i64> = shares.filter(|(_, units)| *units > 0).collect();
            let excess = holders.values().sum::<i64>() - whole;
            if excess > 0 && scope.only.is_none_or(|only| holders.contains_key(&only.id)) {
                let hours = GpuTime::new(excess, piece.length()).hours();
                let names: Vec<&str> = holders.keys().map(|id| id.as_str()).collect();
                (found
                    .note(Kind::SharesAboveOne, None, names.join("+"))
                    .during(piece)
                    .gpu(gpu)
                    .hours(&hours))
                .worth(self.at_list_price(model, currency, piece, &hours))
                .facts(all().filter(|it| it.span.overlaps(piece)).map(|it| it.name))
                .say(format!(
                    "{gpu} was allocated more than once over from {} to {}.",
                    piece.start, piece.end
                ));
            }
        }
    }

    /// A GPU that the inventory never lists, or that works on after it has left. Before its first
    /// day of service it is only being tried out.
    fn audit_listing(&self, gpu: &GpuId, scope: &Scope, found: &mut Discrepancies) -> Result<()> {
        let listed: SpanSet = self.book.inventory_rows(gpu).map(|row| row.service).collect();
        let window = self.fleet_window(scope);
        let (length, span, sentence) = if let Some(service) = listed.hull() {
            let unlisted = listed.outside(window).filter(|it| it.start >= service.start).collect();
            let busy = self.busy(gpu, &unlisted, scope)?;
            let span = busy.span.filter(|_| scope.thresholds.counts(&whole_gpu_hours(busy.length())));
            (busy.length(), span, "It was active after it left service.")
        } else {
            let seen: SpanSet =
                self.telemetry.observed(gpu, &[window].into_iter().collect())?.into_iter().collect();
            let seen: SpanSet = seen.inside(window).collect();
            (seen.length(), seen.hull(), "It has samples.")
        };
        if span.is_some() {
            let entry = found.note(Kind::UnknownGpu, None, subject_of(&Target::Gpu(gpu.clone())));
            entry.during(span).gpu(gpu).hours(&whole_gpu_hours(length)).say(sentence.to_owned());
        }
        Ok(())
    }
}

/// A contract's rows for the same device count once, as on its statement.
fn share_during(claims: &[Claim], piece: Span) -> i64 {
    let mut by_device: BTreeMap<Option<&GpuId>, i64> = BTreeMap::new();
    for claim in claims.iter().filter(|claim| claim.span.overlaps(piece)) {
        let units = by_device.entry(claim.instance).or_default();
        *units = claim.share.units().max(*units);
    }
    by_device.values().sum::<i64>().min(Share::WHOLE.units())
}
