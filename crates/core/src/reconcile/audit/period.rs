//! Runs every check of the audit over one period.

use super::discrepancy::Discrepancies;
use super::fleet::{Excesses, add_reservations, audit_fleet};
use super::gap::{HoursGap, audit_gap};
use super::loose_ends::add_loose_ends;
use super::records::{audit_bill, audit_corrections};
use super::scope::{Scope, fleet_window};
use crate::facts::Contract;
use crate::reconcile::bill::bills_of;
use crate::reconcile::close::holdings_to_bill;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::holdings_around;

/// What the audit finds by going through contracts.
#[derive(Default)]
struct OfContracts {
    found: Discrepancies,
    gaps: Vec<HoursGap>,
    reserved: Excesses,
}

/// Audits the ledger as it stands, whether or not the period is closed.
pub(crate) fn audit_period<'a>(
    context: &Context<'a>,
    scope: &Scope<'a>,
) -> Result<(Discrepancies, Vec<HoursGap>)> {
    // Every contract's reservations count against the fleet, even in the audit of one contract.
    let is_wanted = |contract: &&Contract| is_audited(contract, scope) || !contract.reservations.is_empty();
    let contracts = Vec::from_iter(context.book.billed_contracts().filter(is_wanted));
    let audit_few = |context: &Context, few: &[&Contract]| {
        let mut part = OfContracts::default();
        for contract in few {
            context.afresh(|context| audit_contract(context, contract, scope, &mut part))?;
        }
        Ok(part)
    };

    let OfContracts { mut found, mut gaps, mut reserved } = OfContracts::default();
    for part in context.sweep(&contracts, audit_few)? {
        found.absorb(part.found);
        gaps.extend(part.gaps);
        reserved.absorb(part.reserved);
    }
    add_loose_ends(context, scope, &mut found)?;
    audit_fleet(context, scope, reserved, &mut found)?;
    Ok((found, gaps))
}

fn is_audited(contract: &Contract, scope: &Scope) -> bool {
    scope.only.is_none_or(|only| only.id == contract.id)
}

fn audit_contract(
    context: &Context,
    contract: &Contract,
    scope: &Scope,
    part: &mut OfContracts,
) -> Result<()> {
    let fleet_start = fleet_window(context, scope).start;
    if !is_audited(contract, scope) {
        add_reservations(
            context,
            &holdings_around(context, contract, fleet_start)?,
            scope,
            &mut part.reserved,
        );
        return Ok(());
    }

    let holdings = holdings_to_bill(context, contract, scope.period.min(contract.period_at(fleet_start)))?;
    add_reservations(context, &holdings, scope, &mut part.reserved);
    audit_corrections(context, &holdings, scope.period, &mut part.found)?;
    for bill in bills_of(context, &holdings, scope.period, scope.period)? {
        part.gaps.push(audit_gap(context, &holdings, &bill, scope, &mut part.found)?);
        audit_bill(&holdings, &bill, scope, &mut part.found);
    }
    Ok(())
}
