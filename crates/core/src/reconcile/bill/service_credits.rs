//! The stage that credits what the provider failed to deliver: downtime under the SLA, and delays.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use super::hour_lines::delay_line;
use super::line::{Line, LineKind, rounded, unrounded};
use super::running::Bill;
use crate::book::Book;
use crate::facts::{Contract, Excused, FactName, Remedy, Sla, SlaUnit, Swaps, Unobserved};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::Holdings;
use crate::reconcile::sla::{ClaimStatus, Exposure, UnitCredit, exposure_of, slots_of, unit_credits};
use crate::values::exact::{self, Exact};
use crate::values::{Amount, Millis, describe_duration};

/// A cache of the contract's exposures, shared by its periods. An exposure covers the whole term, and
/// depends only on the SLA's `minimum_outage`, `unobserved` and `swaps`.
#[derive(Default)]
pub(super) struct Exposures<'a>(BTreeMap<(Millis, Unobserved, Option<Swaps>), Exposure<'a>>);

impl<'a> Exposures<'a> {
    fn under(&mut self, context: &Context<'a>, holdings: &Holdings, sla: &Sla) -> Result<&Exposure<'a>> {
        Ok(match self.0.entry((sla.minimum_outage, sla.unobserved, sla.swaps)) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(exposure_of(context, holdings, sla)?),
        })
    }
}

/// Deducts the downtime credit, if the period has an SLA and any of its units was down.
pub(super) fn credit_downtime<'a, 'b>(
    mut bill: Bill<'b>,
    context: &Context<'a>,
    holdings: &Holdings,
    exposures: &mut Exposures<'a>,
) -> Result<Bill<'b>> {
    let contract = bill.contract;
    let Some(sla) = contract.terms(bill.period).sla else { return Ok(bill) };
    let exposure = exposures.under(context, holdings, sla)?;
    let (slots, swap_doubts) = slots_of(context, holdings, (sla, exposure), bill.window);
    let units = unit_credits(sla, (exposure, &slots), &bill.charges, bill.window);
    bill.swap_doubts = swap_doubts;

    let earned_by = |model: usize| units.iter().map(|unit| &unit.credit_by_model[model]).sum();
    let weights: Vec<Exact> = (0..bill.charges.len()).map(earned_by).collect();
    let spot_lines = bill.lines.iter().filter(|line| line.kind == LineKind::Spot);
    let spot: Amount = spot_lines.map(|line| line.amount).sum();
    let mut line = downtime_line(contract, sla, bill.money.gross - bill.money.items - spot, units);

    if let Some(claim_window) = sla.claim_window {
        let earned = -line.amount;
        bill.claim = ClaimStatus::new(context.book, contract, bill.period, claim_window, earned, context.now);
    }
    if let Some(claim) = &bill.claim {
        line = limit_to_claim(line, claim, context.book, contract);
    }
    if !line.sla_units.is_empty() {
        bill.deduct(line, |money| &mut money.downtime_credits, &weights);
    }
    Ok(bill)
}

pub(super) fn credit_delays<'a>(mut bill: Bill<'a>, book: &Book) -> Bill<'a> {
    for (charges, money) in bill.charges.iter().zip(&mut bill.money_by_model) {
        if let Some(line) = delay_line(book, bill.contract, charges) {
            money.downtime_credits += -line.amount;
            bill.money.downtime_credits += -line.amount;
            bill.lines.push(line);
        }
    }
    bill
}

/// Makes the downtime credit's `line` pay what was approved and no more.
fn limit_to_claim(mut line: Line, claim: &ClaimStatus, book: &Book, contract: &Contract) -> Line {
    let earned = contract.currency.print(claim.earned);
    let claimed = contract.currency.print(claim.claimed() + claim.unearned);
    let approved = contract.currency.print(claim.approved);
    line.amount = -claim.approved;
    line.clause += &format!(" It is paid on a claim made before {}.", contract.zone.describe(claim.deadline));
    line.steps.push(format!("{earned} is earned, {claimed} claimed in time and {approved} approved."));

    let claim_name = FactName::of_claim(&contract.id, claim.period);
    if book.get(&claim_name).is_some() {
        line.facts.insert(claim_name);
    }
    line
}

/// The line for what `units` earn together, up to the SLA's cap. The cap is a percentage of `gross`,
/// which must leave out spot and items.
fn downtime_line(contract: &Contract, sla: &Sla, gross: Amount, units: Vec<UnitCredit>) -> Line {
    let currency = contract.currency;
    let earned: Exact = units.iter().map(|unit| &unit.credit).sum();
    let cap = currency.exact(gross) * exact::percent(sla.cap);
    let credit = (&earned).min(&cap);

    let mut clause = sla_in_words(sla);
    if earned > cap {
        let earned = currency.print(currency.round(&earned));
        clause += &format!(" The {earned} earned is capped at {}% of gross.", sla.cap.normalize());
    }

    let description = "Downtime credit".to_owned();
    let line = Line::new(LineKind::DowntimeCredit, &[], -currency.round(credit), description, clause)
        .step(format!("The units earn {} together.", unrounded(&earned)))
        .step(format!(
            "The cap is {}% × {} = {}.",
            sla.cap.normalize(),
            currency.print(gross),
            unrounded(&cap)
        ))
        .step(format!("The lesser is {}.", rounded(currency, credit)));
    Line { sla_units: units, ..line }.resting_on([FactName::of_contract(&contract.id)])
}

fn sla_in_words(sla: &Sla) -> String {
    let mut words = match sla.unit {
        SlaUnit::Pool => "SLA on the pool of GPU-hours: ".to_owned(),
        SlaUnit::Gpu => "SLA per GPU: ".to_owned(),
        unit => format!("SLA per {unit}: "),
    };
    words += &match &sla.remedy {
        Remedy::Multiplier(multiplier) => format!("{} × the value of the lost time.", multiplier.normalize()),
        Remedy::Tiers(tiers) => {
            let tiers: Vec<String> = tiers
                .iter()
                .map(|tier| format!("below {}% earns {}%", tier.below.normalize(), tier.credit.normalize()))
                .collect();
            format!("uptime {}.", tiers.join(", "))
        }
    };
    if sla.tolerated_node_count > 0 {
        words += &format!(" Nodes that may be out at once: {}.", sla.tolerated_node_count);
    }
    if sla.minimum_outage > 0 {
        words += &format!(" Outages under {} do not count.", describe_duration(sla.minimum_outage));
    }
    if sla.excused == Excused::Removed {
        words += " Excused time is left out of uptime.";
    }
    if sla.unobserved == Unobserved::Down {
        words += " Unobserved time counts as down.";
    }
    if sla.swaps == Some(Swaps::SameUnit) {
        words += " Replacement hardware continues what it replaces.";
    }
    words
}
