//! Runs every check of the audit over one period.

use std::collections::BTreeMap;

use super::discrepancy::Discrepancies;
use super::fleet::{add_reservations, audit_fleet};
use super::gap::{HoursGap, audit_gap};
use super::loose_ends::add_loose_ends;
use super::records::{audit_bill, audit_corrections};
use super::scope::Scope;
use crate::reconcile::bill::bills_of;
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::holdings_of;

/// Audits the ledger as it stands, whether or not the period is closed.
pub(crate) fn audit_period<'a>(
    context: &Context<'a>,
    scope: &Scope<'a>,
) -> Result<(Discrepancies, Vec<HoursGap>)> {
    let mut found = Discrepancies::default();
    let mut gaps = Vec::new();
    let mut reserved = BTreeMap::new();
    for contract in context.book.billed_contracts() {
        let holdings = holdings_of(context, contract)?;
        // Every contract's reservations count against the fleet, even in the audit of one contract.
        add_reservations(context, &holdings, scope, &mut reserved);
        if scope.only.is_some_and(|only| only.id != contract.id) {
            continue;
        }
        audit_corrections(context, &holdings, scope.period, &mut found)?;
        for bill in bills_of(context, &holdings, scope.period, scope.period)? {
            gaps.push(audit_gap(context, &holdings, &bill, scope, &mut found)?);
            audit_bill(&holdings, &bill, scope, &mut found);
        }
    }

    add_loose_ends(context, scope, &mut found)?;
    audit_fleet(context, scope, reserved, &mut found)?;
    Ok((found, gaps))
}
