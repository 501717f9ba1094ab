//! An SLA that a period can no longer meet, however well the rest of it goes.

use num_traits::Signed;

use super::happening::{EventKind, Happening, Look, Marks};
use crate::facts::{Contract, Remedy, Sla, SlaUnit};
use crate::reconcile::bill::{Bill, bills_of};
use crate::reconcile::close::{counts_silence, next_to_close, open_holdings};
use crate::reconcile::context::{Context, Result, SharedWork};
use crate::reconcile::holdings::Holdings;
use crate::reconcile::sla::UnitCredit;
use crate::values::exact::{self, Exact};
use crate::values::{DAY, HOUR, MINUTE, Millis, Period};

/// Samples that are still on their way must not be taken for downtime.
const DELIVERY_TIME: Millis = 5 * MINUTE;

pub(super) fn watch_sla<'a>(
    context: &Context<'a>,
    holdings: &Holdings<'a>,
    marks: &Marks,
    look: &mut Look,
) -> Result<()> {
    let contract = holdings.contract;
    let Some(first) = next_to_close(context, contract).filter(|_| contract.slas().next().is_some()) else {
        return Ok(());
    };
    let line_of = |period: Period| format!("sla/{period}");
    let periods = first.through(contract.period_at(context.now));
    // A period is breached once, even if its incidents are amended back and forth.
    look.marks.extend(
        periods.map(line_of).filter(|line| marks.contains_key(line)).map(|line| (line, String::new())),
    );

    let counts_silence = counts_silence(contract);
    let mut last_end = None;
    for gpu in holdings.by_gpu.keys() {
        let incidents = context.inventory.incidents(gpu)?;
        let outages = incidents
            .iter()
            .filter(|incident| incident.cause.is_outage() && incident.span.start <= context.now);
        last_end = last_end.max(outages.map(|outage| outage.span.end).max());
    }
    if !counts_silence && last_end <= Some(contract.period_span(first).start) {
        return Ok(());
    }

    let time = if counts_silence { context.now + -DELIVERY_TIME } else { context.now };
    let judged = &Context::new(context.book, context.telemetry, time, context.shared.clone());
    let so_far = open_holdings(judged, contract)?;
    for bill in bills_of(judged, &so_far, first, contract.period_at(time))? {
        if !look.marks.contains_key(&line_of(bill.period))
            && let Some(happening) = breach_in(judged, contract, &bill, look)?
        {
            look.cross(marks, (line_of(bill.period), String::new()), happening);
        }
    }
    if last_end >= Some(context.now) && !look.marks.contains_key(&line_of(contract.period_at(context.now))) {
        look.expect_in(context.now, 0);
    }
    Ok(())
}

fn units_of<'b>(bill: &'b Bill) -> impl Iterator<Item = &'b UnitCredit> {
    bill.lines.iter().flat_map(|line| &line.sla_units)
}

fn breach_in<'a>(
    context: &Context<'a>,
    contract: &'a Contract,
    bill: &Bill,
    look: &mut Look,
) -> Result<Option<Happening>> {
    let period = bill.period;
    let Some(sla) = contract.terms(period).sla else { return Ok(None) };
    let end = contract.period_span(period).clip(contract.term).end;
    let hours_to_come = exact::fraction((end - bill.window.end).into(), HOUR.into());

    let mut breached = Vec::new();
    for unit in units_of(bill).filter(|unit| fails(sla, unit, &unit.counted_hours)) {
        let counted_at_end = if sla.unit == SlaUnit::Pool && hours_to_come.is_positive() {
            // A pool counts GPU-hours, so its month is taken to go on with what is reserved and what runs.
            let at_end = &Context::new(context.book, context.telemetry, end, SharedWork::default());
            let holdings = open_holdings(at_end, contract)?;
            let bills = bills_of(at_end, &holdings, period, period)?;
            let counted = bills.iter().flat_map(units_of).map(|pool| &pool.counted_hours);
            counted.fold(&unit.counted_hours, Ord::max).clone()
        } else {
            &unit.counted_hours + &hours_to_come
        };
        if fails(sla, unit, &counted_at_end) {
            breached.push(unit);
        } else if sla.unit != SlaUnit::Pool {
            // Each hour in which the unit is not used is one less to make its downtime good in.
            let spare_hours = counted_at_end - hours_needed(sla, unit);
            let wait =
                exact::round(&(spare_hours * exact::whole(HOUR.into())), 0).clamp(0, (31 * DAY).into());
            look.expect_in(context.now, wait as Millis);
        }
    }

    let Some(worst) = breached.iter().max_by_key(|unit| &unit.down_hours) else { return Ok(None) };
    let message = format!(
        "The SLA can no longer be met in {period}: {} has lost {} hours. Units in breach: {}.",
        worst.unit,
        exact::print(&worst.down_hours, 4),
        breached.len()
    );
    Ok(Some(Happening {
        period: Some(period),
        ..Happening::new(EventKind::SlaBreached, Some(&contract.id), message)
    }))
}

/// The fewest counted hours in which the unit's downtime earns no credit.
fn hours_needed(sla: &Sla, unit: &UnitCredit) -> Exact {
    let Remedy::Tiers(tiers) = &sla.remedy else { return exact::zero() };
    let allowances = tiers.iter().map(|tier| exact::whole(1) - exact::percent(tier.below));
    allowances
        .filter(Signed::is_positive)
        .min()
        .map_or_else(exact::zero, |allowed| &unit.down_hours / allowed)
}

/// Whether the unit's downtime earns a credit in a period of `counted_hours`. Under a multiplier, any does.
fn fails(sla: &Sla, unit: &UnitCredit, counted_hours: &Exact) -> bool {
    match &sla.remedy {
        Remedy::Multiplier(_) => true,
        Remedy::Tiers(tiers) => tiers
            .iter()
            .any(|tier| counted_hours - &unit.down_hours < counted_hours * exact::percent(tier.below)),
    }
}
