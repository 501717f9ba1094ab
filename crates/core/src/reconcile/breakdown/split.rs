//! Divides each line of a bill, and each figure of its hours, among the parts.

use std::collections::BTreeMap;

use num_bigint::BigInt;
use num_traits::Signed;

use super::parts::{Breakdown, Dimension};
use super::shares::{Amounts, Charged, all_to, as_weights, divide, scaled_to};
use super::totals::divide_totals;
use super::usage::{Filling, UNLABELLED, UNUSED, Usage, Weights, add_weights, held_hours, hours_by_tag};
use crate::facts::{AllocationKind, Contract, Fact, Remedy, SlaUnit};
use crate::figures::{Hours, Issued, IssuedLine, Money};
use crate::reconcile::bill::{Bill, Line, LineKind, bills_of, reservation_line};
use crate::reconcile::close::holdings_to_bill;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::{Holdings, Tag};
use crate::reconcile::pricing::Charges;
use crate::reconcile::statement::statement_of;
use crate::values::exact::{self, Exact};
use crate::values::{Amount, Currency, GpuTime, Period};

/// The breakdown of `period` as the facts stand, whether or not it is closed, and without corrections.
pub(crate) fn breakdown_of<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    period: Period,
    by: &Dimension,
) -> Result<Breakdown> {
    let holdings = holdings_to_bill(context, contract, period)?;
    let Some(bill) = bills_of(context, &holdings, period, period)?.pop() else {
        return Ok(Breakdown::default());
    };
    let usage = Usage::new(context, &holdings, bill.window, by)?;
    let mut split = Split {
        context,
        bill: &bill,
        hours: usage.observed(context)?,
        usage,
        parts: BTreeMap::new(),
        charged: vec![Charged::default(); bill.charges.len() + 1],
    };
    for (slot, charges) in bill.charges.iter().enumerate() {
        split.divide_hour_lines(slot, charges);
    }
    split.divide_item_lines(&holdings);
    split.divide_other_lines();

    let Split { usage, hours, mut parts, charged, .. } = split;
    let tags = usage.tags;
    let statement = statement_of(context, &holdings, bill)?;
    divide_totals(&statement, &hours, &charged, &mut parts);
    let named = parts.into_iter().map(|(tag, part)| (tags.names[tag as usize].clone(), part));
    Ok(Breakdown(named.filter(|(_, part)| *part != Issued::default()).collect()))
}

struct Split<'s> {
    context: &'s Context<'s>,
    bill: &'s Bill<'s>,
    usage: Usage<'s>,
    /// Each part's hours before rounding.
    hours: BTreeMap<Tag, Hours>,
    parts: BTreeMap<Tag, Issued>,
    /// One for each model, and then one for the items.
    charged: Vec<Charged>,
}

impl Split<'_> {
    /// Gives the parts their `amounts` of `line`, and their shares of its quantity by `weights`.
    fn record(&mut self, line: &Line, amounts: &Amounts, weights: &Weights) {
        let quantity =
            line.quantity().map(|quantity| Currency::GPU_HOURS.round(quantity)).unwrap_or_default();
        let quantities = divide(quantity, weights);
        for tag in amounts.keys().chain(quantities.keys()) {
            let [amount, hours] = [amounts, &quantities].map(|all| all.get(tag).copied().unwrap_or_default());
            let part = self.parts.entry(*tag).or_default();
            if [amount, hours] != [Amount::ZERO; 2] && !part.lines.contains_key(&line.id) {
                part.money += money_of(line.kind, amount);
                part.lines.insert(line.id.clone(), IssuedLine { hours, amount, ..IssuedLine::default() });
            }
        }
    }

    /// Divides a line of charges, whose quantity each part has by `weights`.
    fn charge(&mut self, slot: usize, line: &Line, weights: Weights) {
        let amounts = divide(line.amount, &weights);
        self.record(line, &amounts, &weights);
        let charged = &mut self.charged[slot];
        for (tag, amount) in amounts {
            *charged.gross.entry(tag).or_default() += amount;
            if line.kind != LineKind::Reservation {
                *charged.unreserved.entry(tag).or_default() += amount;
            }
            *charged.left.entry(tag).or_default() += amount;
        }
        add_weights(&mut charged.hours, weights, &exact::whole(1));
    }

    fn add_hours(&mut self, weights: &Weights, figure: fn(&mut Hours) -> &mut Exact) {
        for (tag, hours) in weights {
            *figure(self.hours.entry(*tag).or_default()) += hours;
        }
    }

    fn divide_hour_lines(&mut self, slot: usize, charges: &Charges) {
        let bill = self.bill;
        let mut by_line: BTreeMap<String, Weights> = BTreeMap::new();
        let mut overage = Weights::new();
        let mut reserved = Weights::new();
        let mut rounding = Weights::new();
        let one = exact::whole(1);

        let mut rounded_by_tariff = Vec::new();
        for place in &charges.places {
            let by_tariff = place
                .tariffs
                .iter()
                .map(|tariff| self.usage.rounded(self.context, place.roundings_in(tariff.span)));
            rounded_by_tariff.push(Vec::from_iter(by_tariff));
        }
        let held_at = |place: usize, kind| self.usage.held_at(charges, place, kind);
        let places = charges.places.iter().enumerate();
        let fillings = Vec::from_iter(
            places.map(|(index, place)| Filling::new(charges, place, held_at(index, AllocationKind::Use))),
        );

        for (id, weights) in reservation_weights(bill.contract, charges, &fillings) {
            add_weights(&mut reserved, weights.clone(), &one);
            by_line.insert(id, weights);
        }
        for (index, place) in charges.places.iter().enumerate() {
            let is_there =
                |line: &&Line| line.model.as_ref() == Some(charges.model) && line.site == place.site;
            let line_at = |kind, rate| {
                bill.lines.iter().filter(is_there).find(|line| line.kind == kind && line.rate == rate)
            };
            let spot = held_at(index, AllocationKind::Spot);
            for (tariff_index, tariff) in place.tariffs.iter().enumerate() {
                let mut on_demand = fillings[index].overage_in(tariff.span);
                let rounded = &rounded_by_tariff[index][tariff_index];
                add_weights(&mut overage, on_demand.clone(), &one);
                add_weights(&mut rounding, rounded.clone(), &one);
                add_weights(&mut on_demand, rounded.clone(), &one);

                // All parts share each tier alike, or those who came late in the month would pay less.
                for band in place.bands.iter().filter(|band| band.tariff == tariff_index) {
                    let Some(line) = line_at(LineKind::OnDemand, band.rate) else { continue };
                    let weights = scaled_to(&band.part_of(place.on_demand_in(band.span)), on_demand.clone());
                    add_weights(by_line.entry(line.id.clone()).or_default(), weights, &one);
                }
                if let Some(line) = line_at(LineKind::Spot, tariff.spot.as_ref().map(|spot| spot.per_hour)) {
                    let weights = held_hours(spot.iter().copied(), tariff.span);
                    add_weights(by_line.entry(line.id.clone()).or_default(), weights, &one);
                }
            }
        }

        self.add_hours(&overage, |hours| &mut hours.overage);
        self.add_hours(&reserved, |hours| &mut hours.reserved);
        self.add_hours(&rounding, |hours| &mut hours.rounding);
        for line in &bill.lines {
            if let Some(weights) = by_line.remove(&line.id) {
                self.charge(slot, line, weights);
            }
        }
    }

    fn divide_item_lines(&mut self, holdings: &Holdings) {
        let bill = self.bill;
        for charges in &bill.items {
            let mut by_rate: BTreeMap<_, Weights> = BTreeMap::new();
            for (index, tariff) in charges.tariffs.iter().enumerate() {
                let mut grains: BTreeMap<Tag, BigInt> = BTreeMap::new();
                for (_, row) in charges.uses(self.context, holdings, tariff.span) {
                    *grains.entry(self.usage.tag_of_labels(&row.labels)).or_default() +=
                        row.grains_in(tariff.span);
                }
                let used: Weights = grains.into_iter().map(|(tag, grains)| (tag, grains.into())).collect();
                for band in charges.bands.iter().filter(|band| band.tariff == index) {
                    let weights = scaled_to(&band.part_of(charges.quantity_in(band.span)), used.clone());
                    add_weights(by_rate.entry(band.rate).or_default(), weights, &exact::whole(1));
                }
            }
            for line in bill
                .lines
                .iter()
                .filter(|line| line.item.as_ref().is_some_and(|used| used.item == charges.item))
            {
                self.charge(bill.charges.len(), line, by_rate.remove(&line.rate).unwrap_or_default());
            }
        }
    }

    /// Divides the lines that follow the charges, in the order in which the bill made them.
    fn divide_other_lines(&mut self) {
        for line in &self.bill.lines {
            let weights = match line.kind {
                LineKind::Reservation | LineKind::OnDemand | LineKind::Spot | LineKind::Item => continue,
                LineKind::DowntimeCredit | LineKind::Concession | LineKind::FreeCredit
                    if !line.taken.is_empty() =>
                {
                    self.deduct(line);
                    continue;
                }
                LineKind::DelayCredit => {
                    let slot = self
                        .bill
                        .charges
                        .partition_point(|charges| Some(charges.model) < line.model.as_ref());
                    *self.charged[slot].left.entry(UNUSED).or_default() += line.amount;
                    all_to(UNUSED)
                }
                LineKind::Undelivered | LineKind::MonthlyMinimum | LineKind::TrueUp => all_to(UNUSED),
                LineKind::Prepayment if self.bill.contract.has_wallet => {
                    self.pay_from_wallet(line);
                    continue;
                }
                LineKind::Prepayment => {
                    let unpaid = |(tag, part): (&Tag, &Issued)| (*tag, part.money.due());
                    as_weights(&self.parts.iter().map(unpaid).collect())
                }
                LineKind::DowntimeCredit
                | LineKind::Concession
                | LineKind::FreeCredit
                | LineKind::Charge
                | LineKind::Correction => all_to(UNLABELLED),
            };
            self.record(line, &divide(line.amount, &weights), &weights);
        }
    }

    /// The wallet pays each part's net. At the end of the term its debt falls due: on the parts as far as this
    /// period ran it up, and otherwise on none of them.
    fn pay_from_wallet(&mut self, line: &Line) {
        let nets: Amounts = self.parts.iter().map(|(tag, part)| (*tag, part.money.due())).collect();
        let net = self.bill.money.net();
        let debt = line.amount + net;
        let own_debt = debt.min(net).max(Amount::ZERO);

        let mut amounts = divide(own_debt, &as_weights(&nets));
        *amounts.entry(UNLABELLED).or_default() += debt - own_debt;
        for (tag, net) in nets {
            *amounts.entry(tag).or_default() += -net;
        }
        self.record(line, &amounts, &Weights::new());
    }

    /// Divides what a line takes off each model, and off the items.
    fn deduct(&mut self, line: &Line) {
        let mut amounts = Amounts::new();
        let mut all_weights = Weights::new();
        for (slot, taken) in line.taken.iter().enumerate().filter(|(_, taken)| **taken != Amount::ZERO) {
            let charged = &self.charged[slot];
            let weights = match line.kind {
                LineKind::DowntimeCredit => self.downtime_weights(slot, line),
                LineKind::FreeCredit if self.is_for_overage(line) => {
                    let covered = |(tag, left): (&Tag, &Amount)| {
                        (*tag, charged.unreserved.get(tag).copied().unwrap_or_default().min(*left))
                    };
                    as_weights(&charged.left.iter().map(covered).collect())
                }
                LineKind::FreeCredit => as_weights(&charged.left),
                _ => as_weights(&charged.gross),
            };
            for (tag, amount) in divide(-*taken, &weights) {
                *amounts.entry(tag).or_default() += amount;
                *self.charged[slot].left.entry(tag).or_default() += amount;
            }
            add_weights(&mut all_weights, weights, &exact::whole(1));
        }
        self.record(line, &amounts, &all_weights);
    }

    fn is_for_overage(&self, credit_line: &Line) -> bool {
        let mut facts = credit_line.facts.iter().filter_map(|name| self.context.book.get(name));
        facts.any(|fact| matches!(fact, Fact::Credit(credit) if credit.overage_only))
    }

    /// What a unit earns goes to those who held its GPUs: under a multiplier while it was down, and under tiers at
    /// any time. What nobody held goes like the model's charges, and so does what a pool earns under tiers.
    fn downtime_weights(&self, slot: usize, line: &Line) -> Weights {
        let bill = self.bill;
        let by_gross = as_weights(&self.charged[slot].gross);
        let Some((sla, charges)) = bill.contract.terms(bill.period).sla.zip(bill.charges.get(slot)) else {
            return by_gross;
        };
        let is_by_lost_time = matches!(sla.remedy, Remedy::Multiplier(_));
        if sla.unit == SlaUnit::Pool && !is_by_lost_time {
            return by_gross;
        }

        let mut weights = Weights::new();
        for unit in line.sla_units.iter().filter(|unit| unit.credit_by_model[slot].is_positive()) {
            let mut times = Vec::new();
            for (gpu, down) in &unit.out {
                for holding in self.usage.held_on(gpu, charges) {
                    let span = holding.span.clip(bill.window);
                    let length = if is_by_lost_time { down.length_inside(span) } else { span.length() };
                    times.push((holding.tag, GpuTime::new(holding.share_units, length)));
                }
            }
            let held = Some(hours_by_tag(times)).filter(|held| held.values().any(Signed::is_positive));
            let shares = scaled_to(&unit.credit_by_model[slot], held.unwrap_or_else(|| by_gross.clone()));
            // Rounded, since exact sums over many units' different fractions grow without bound.
            let rounded =
                shares.into_iter().map(|(tag, share)| (tag, exact::whole(exact::round(&share, 12))));
            add_weights(&mut weights, rounded.collect(), &exact::whole(1));
        }
        weights
    }
}

/// For the line of each of the model's reservations: the hours with which each part filled it, and those that none did.
fn reservation_weights(
    contract: &Contract,
    charges: &Charges,
    fillings: &[Filling],
) -> Vec<(String, Weights)> {
    let window = charges.window;
    let mut by_line = Vec::new();
    for ((index, tranche), unused) in
        charges.levels.tranches.iter().enumerate().zip(charges.unused_by_tranche())
    {
        let Some(line) = reservation_line(contract, charges, (index, tranche)) else { continue };
        let Some(alike) = charges.reserved_for(tranche.site()) else { continue };
        let filled_by = |measure: &dyn Fn(&Filling) -> Weights| {
            let mut weights = Weights::new();
            for (place, filling) in charges.places.iter().zip(fillings) {
                if tranche.site().is_none() || tranche.site() == place.site.as_ref() {
                    add_weights(&mut weights, measure(filling), &exact::whole(1));
                }
            }
            Some(weights).filter(|weights| weights.values().any(Signed::is_positive))
        };
        // Netting can fill a reservation with use from before or after it.
        let filled = filled_by(&|filling| filling.of_tranche(tranche, alike, window))
            .or_else(|| filled_by(&|filling| filling.of_all_like(tranche, window)));

        let used = line.hours.unwrap_or_default() - &unused;
        let mut weights = scaled_to(&used, filled.unwrap_or_else(|| all_to(UNUSED)));
        *weights.entry(UNUSED).or_default() += unused;
        by_line.push((line.id, weights));
    }
    by_line
}

/// The money that `amount` of a line of this `kind` stands for.
fn money_of(kind: LineKind, amount: Amount) -> Money {
    let mut money = Money::default();
    match kind {
        LineKind::Reservation | LineKind::Undelivered | LineKind::OnDemand | LineKind::Spot => {
            money.gross = amount
        }
        LineKind::Item => [money.gross, money.items] = [amount; 2],
        LineKind::DowntimeCredit | LineKind::DelayCredit => money.downtime_credits = -amount,
        LineKind::Concession => money.concessions = -amount,
        LineKind::FreeCredit => money.free_credits = -amount,
        LineKind::MonthlyMinimum | LineKind::TrueUp => money.shortfall = amount,
        LineKind::Charge => money.one_off = amount,
        LineKind::Prepayment => money.prepaid = -amount,
        LineKind::Correction => money.corrections = amount,
    }
    money
}
