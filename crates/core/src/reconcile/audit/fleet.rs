//! Discrepancies that belong to the hardware, or to several contracts alike.

use std::collections::{BTreeMap, BTreeSet};

use super::busy::busy_time;
use super::discrepancy::{Discrepancies, printed, subject_of};
use super::kinds::DiscrepancyKind as Kind;
use super::scope::{Scope, fleet_window, reaches};
use crate::facts::{self, FactName, Target};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{
    Holdings, Occupant, Occupants, available_spans, excess_on, occupants_of, rows_in_excess,
};
use crate::reconcile::pricing::{priced, tariffs};
use crate::reconcile::views::fleet_currency;
use crate::values::exact::{self, Exact};
use crate::values::{
    ContractId, Currency, GpuId, GpuTime, Millis, Model, NodeId, Share, Span, SpanSet, Steps, cut,
};

/// One model's reservations, less its GPUs.
#[derive(Default)]
struct Excess {
    /// Share units over time. Reservations are positive, and available GPUs are negative.
    parts: Vec<(Span, i64)>,
    contracts: BTreeSet<ContractId>,
}

/// The excess of each model.
#[derive(Default)]
pub(super) struct Excesses(BTreeMap<Model, Excess>);

impl Excesses {
    pub(super) fn absorb(&mut self, other: Self) {
        for (model, Excess { parts, contracts }) in other.0 {
            let excess = self.0.entry(model).or_default();
            excess.parts.extend(parts);
            excess.contracts.extend(contracts);
        }
    }
}

/// What the audit finds by going through GPUs.
#[derive(Default)]
struct OfGpus<'a> {
    found: Discrepancies,
    available: Excesses,
    /// Each audited GPU, with each node that it was in.
    places: Vec<(Option<NodeId>, &'a GpuId)>,
}

/// The audited GPUs, by the node that they were in.
type GpusByNode<'a> = BTreeMap<Option<NodeId>, Vec<&'a GpuId>>;

fn whole_gpu_hours(length: Millis) -> Exact {
    GpuTime::new(Share::WHOLE.units(), length).hours()
}

/// What `hours`, spread evenly over `span`, are worth at list prices. Without a `currency`, the currency of
/// the model's first list price is used.
pub(super) fn at_list_price(
    context: &Context,
    model: &Model,
    currency: Option<Currency>,
    span: Span,
    hours: &Exact,
) -> Option<(Currency, Exact)> {
    let currency =
        currency.or_else(|| context.book.list_prices(model).next().map(|(_, price)| price.currency))?;
    let share_of = |part: Span| exact::fraction(part.length().into(), span.length().max(1).into());
    let value = tariffs(context.book, None, currency, (model, None), span)
        .into_iter()
        .filter_map(|tariff| Some(priced(hours * share_of(tariff.span), tariff.list?.per_hour)))
        .reduce(|sum, value| sum + value)?;
    Some((currency, value))
}

/// Adds one contract's reservations to the excess of each model.
pub(super) fn add_reservations(
    context: &Context,
    holdings: &Holdings,
    scope: &Scope,
    excesses: &mut Excesses,
) {
    let window = fleet_window(context, scope);
    for (model, levels) in
        holdings.levels.iter().filter(|(_, levels)| levels.reserved.time_in(window) > GpuTime::ZERO)
    {
        // The contract may have a name of its own for the model.
        let mut names = context.book.product_names();
        let name = names.find(|name| context.book.resolve_model(name, Some(holdings.contract)) == *model);
        let excess = excesses.0.entry(context.book.resolve_model(name.unwrap_or(model), None)).or_default();
        excess.parts.extend(levels.reserved.pieces(window));
        excess.contracts.insert(holdings.contract.id.clone());
    }
}

/// Checks each GPU, node and model. `excesses` come from [`add_reservations`].
pub(super) fn audit_fleet<'a>(
    context: &Context<'a>,
    scope: &Scope,
    mut excesses: Excesses,
    found: &mut Discrepancies,
) -> Result<()> {
    let window = fleet_window(context, scope);
    let currency = fleet_currency(context, scope.period, scope.period);

    let gpus = Vec::from_iter(context.book.gpus());
    let audit_few = |context: &Context, few: &[&'a GpuId]| {
        let mut part = OfGpus::default();
        few.iter()
            .try_for_each(|gpu| audit_gpu(context, gpu, currency, scope, &excesses, &mut part))
            .map(|()| part)
    };

    let mut nodes = GpusByNode::new();
    for part in context.sweep(&gpus, audit_few)? {
        found.absorb(part.found);
        excesses.absorb(part.available);
        for (node, gpu) in part.places {
            nodes.entry(node).or_default().push(gpu);
        }
    }
    if scope.only.is_none() {
        let named = Vec::from_iter(nodes.keys().flatten());
        found.check_each(context, &named, |context, node, found| {
            audit_node_load(context, node, window, found)
        })?;
    }
    audit_clocks(&nodes, window, scope, found);
    for (model, excess) in excesses.0 {
        if scope.only.is_none_or(|only| excess.contracts.contains(&only.id)) {
            audit_capacity(context, &model, excess, window, currency, scope, found);
        }
    }
    Ok(())
}

/// Checks one GPU, and notes when it was available if its model is among the `reserved`.
fn audit_gpu<'g>(
    context: &Context,
    gpu: &'g GpuId,
    currency: Option<Currency>,
    scope: &Scope,
    reserved: &Excesses,
    part: &mut OfGpus<'g>,
) -> Result<()> {
    let window = fleet_window(context, scope);
    let occupants = occupants_of(context, gpu, window)?;
    let is_in_scope = scope.only.is_none_or(|only| occupants.contains_key(&only.id));
    let has_inventory = context.book.of_kind(facts::Kind::Gpu).next().is_some();
    if is_in_scope && has_inventory {
        audit_listing(context, gpu, scope, &mut part.found)?;
    }

    let stays = context.inventory.stays(&Target::Gpu(gpu.clone()))?;
    for stay in stays.iter().filter(|stay| stay.service.overlaps(window)) {
        let model = context.book.resolve_model(&stay.model_name, None);
        if reserved.0.contains_key(&model) {
            let available = available_spans(stay, &context.inventory.incidents(gpu)?, window);
            let excess = part.available.0.entry(model.clone()).or_default();
            excess.parts.extend(available.into_iter().map(|span| (span, -Share::WHOLE.units())));
        }
        if is_in_scope {
            let span = stay.service.clip(window);
            part.places.push((stay.node.clone(), gpu));
            audit_samples(context, gpu, &model, span, &mut part.found)?;
            audit_shares(
                context,
                GpuStay { gpu, model: &model, span },
                &occupants,
                currency,
                scope,
                &mut part.found,
            );
        }
    }
    Ok(())
}

/// Reports the times at which counts put more on `node` than it has GPUs.
fn audit_node_load(context: &Context, node: &NodeId, window: Span, found: &mut Discrepancies) -> Result<()> {
    let mut rows = rows_in_excess(context, node, window)?;
    for (span, units) in excess_on(context, node, window)? {
        let entry = found.note(Kind::SharesAboveOne, None, format!("jobs@{node}")).during(span);
        entry.hours(&GpuTime::new(units, span.length()).hours()).facts(rows.drain(..));
        entry.say(format!(
            "More GPUs were allocated on {node} than it had from {} to {}.",
            span.start, span.end
        ));
    }
    Ok(())
}

fn audit_clocks(nodes: &GpusByNode, window: Span, scope: &Scope, found: &mut Discrepancies) {
    let limit = exact::from_decimal(scope.thresholds.skew_seconds);
    for (node, time, skew) in scope.skews.iter().filter(|(_, time, _)| window.contains(*time)) {
        let gpus = nodes.get(&Some(node.clone()));
        let seconds = exact::fraction(skew.abs().into(), 1000);
        if reaches(&seconds, &limit) && (gpus.is_some() || scope.only.is_none()) {
            let side = if *skew > 0 { "ahead" } else { "behind" };
            let entry = found.note(Kind::SkewedClock, None, node).during(Span::new(*time, *time + 1));
            entry.say(format!("At {time} it was {} seconds {side}.", exact::print(&seconds, 3)));
            entry.gpus.extend(gpus.into_iter().flatten().copied().cloned());
        }
    }
}

/// Reports the times at which more of `model` was reserved than the fleet had.
fn audit_capacity(
    context: &Context,
    model: &Model,
    excess: Excess,
    window: Span,
    currency: Option<Currency>,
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
        let hours = hours_of(piece);
        let gpus = exact::fraction((*units).into(), Share::WHOLE.units().into());
        entry.during(*span).hours(&hours).worth(at_list_price(context, model, currency, *span, &hours));
        entry.say(format!(
            "From {} to {}, {gpus} more GPUs were reserved than the fleet had.",
            span.start, span.end
        ));
    }
}

fn audit_samples(
    context: &Context,
    gpu: &GpuId,
    model: &Model,
    span: Span,
    found: &mut Discrepancies,
) -> Result<()> {
    for totals in context.telemetry.totals(gpu, &[span])? {
        if totals.invalid_count > 0 {
            let sentence = format!("{gpu} has {} invalid samples.", totals.invalid_count);
            found.note(Kind::InvalidSamples, None, model).during(span).gpu(gpu).say(sentence);
        }
        if totals.disputed > 0 {
            let hours = whole_gpu_hours(totals.disputed);
            let entry = found.note(Kind::ConflictingSamples, None, model).during(span).gpu(gpu);
            entry
                .hours(&hours)
                .say(format!("{gpu} has samples that disagree for {} hours.", printed(&hours)));
        }
    }
    Ok(())
}

/// The part of one of a GPU's stays that is audited.
struct GpuStay<'s> {
    gpu: &'s GpuId,
    model: &'s Model,
    span: Span,
}

/// Reports the times at which the contracts' shares of a GPU came to more than the whole.
fn audit_shares(
    context: &Context,
    stay: GpuStay,
    occupants: &Occupants,
    currency: Option<Currency>,
    scope: &Scope,
    found: &mut Discrepancies,
) {
    let GpuStay { gpu, model, span } = stay;
    let whole = Share::WHOLE.units();
    let all = || occupants.values().flatten();
    let load: Steps = all().map(|occupant| (occupant.span, occupant.share.units())).collect();
    let crowded = load.above(whole);
    let edges = || all().flat_map(|occupant| [occupant.span.start, occupant.span.end]);
    for piece in crowded.inside(span).flat_map(|stretch| cut(stretch, edges())) {
        let shares = occupants.iter().map(|(id, occupants)| (*id, share_during(occupants, piece)));
        let holders: BTreeMap<&ContractId, i64> = shares.filter(|(_, units)| *units > 0).collect();
        let excess = holders.values().sum::<i64>() - whole;
        if excess > 0 && scope.only.is_none_or(|only| holders.contains_key(&only.id)) {
            let hours = GpuTime::new(excess, piece.length()).hours();
            let names: Vec<&str> = holders.keys().map(|id| id.as_str()).collect();
            let entry = found.note(Kind::SharesAboveOne, None, names.join("+")).during(piece).gpu(gpu);
            entry
                .hours(&hours)
                .worth(at_list_price(context, model, currency, piece, &hours))
                .facts(all().filter(|occupant| occupant.span.overlaps(piece)).map(|occupant| occupant.name))
                .say(format!(
                    "{gpu} was allocated more than once over from {} to {}.",
                    piece.start, piece.end
                ));
        }
    }
}

/// Reports a GPU that the inventory never lists, or that works on after it has left service. Before its first
/// day of service a GPU is only being tried out.
fn audit_listing(context: &Context, gpu: &GpuId, scope: &Scope, found: &mut Discrepancies) -> Result<()> {
    let listed: SpanSet = context.book.inventory_rows(gpu).map(|row| row.service).collect();
    let window = fleet_window(context, scope);
    let (length, span, sentence) = if let Some(service) = listed.hull() {
        let unlisted = listed.outside(window).filter(|span| span.start >= service.start).collect();
        let busy = busy_time(context, gpu, &unlisted, scope)?;
        let span = busy.span.filter(|_| scope.thresholds.counts(&whole_gpu_hours(busy.length())));
        (busy.length(), span, "It was active after it left service.")
    } else {
        let seen: SpanSet =
            context.telemetry.observed(gpu, &[window].into_iter().collect())?.into_iter().collect();
        let seen: SpanSet = seen.inside(window).collect();
        (seen.length(), seen.hull(), "It has samples.")
    };
    if span.is_some() {
        let entry = found.note(Kind::UnknownGpu, None, subject_of(&Target::Gpu(gpu.clone())));
        entry.during(span).gpu(gpu).hours(&whole_gpu_hours(length)).say(sentence.to_owned());
    }
    Ok(())
}

/// The share units that one contract holds in `piece`. Its rows for the same device count once, as on its
/// statement.
fn share_during(occupants: &[Occupant], piece: Span) -> i64 {
    let mut by_device: BTreeMap<Option<&GpuId>, i64> = BTreeMap::new();
    for occupant in occupants.iter().filter(|occupant| occupant.span.overlaps(piece)) {
        let units = by_device.entry(occupant.instance).or_default();
        *units = occupant.share.units().max(*units);
    }
    by_device.values().sum::<i64>().min(Share::WHOLE.units())
}
