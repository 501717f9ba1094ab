//! What a contract can still spend, and whether that covers a launch.

use gpuledger_api::fields::{length, stamp};
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::{Allocation, Change, Contract, Fact, Target};
use gpuledger_core::reconcile::{Funds, LaunchCheck};
use gpuledger_core::{DAY, Instant, Invalid, Millis};
use gpuledger_ledger::{Ledger, Snapshot, Write};

use super::call::{Call, Rpc, Unary};
use crate::access::{Caller, SPENDERS, check_contract};
use crate::failure::{Answer, Failure};
use crate::lookup::{Invoiced, as_of, contract, snapshot};

const LAUNCH_LENGTH_MAX: Millis = 366 * DAY;

impl Rpc for v1::GetSpendableRequest {
    const ROLES: &[Role] = SPENDERS;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        check_contract(&self.contract, caller)?;
        // A customer could otherwise try out the names and prices of models and nodes that it has never held.
        if self.launch.is_some() && caller.contracts().is_some() {
            return Err(Failure::Denied("a customer may not check a launch; ask the provider".to_owned()));
        }
        Ok(())
    }
}

impl Unary for v1::GetSpendableRequest {
    type Response = v1::GetSpendableResponse;

    fn handle(self, Call { ledger, shared, .. }: Call) -> Answer<Self::Response> {
        if self.launch.is_some() && self.as_of.is_some() {
            return Err(Invalid::new("a launch starts now", "leave it out").at("as_of").into());
        }
        let present = snapshot(ledger, self.as_of)?;
        let terms = contract(&present, &self.contract)?;
        let funds = funds_in(&present, &self.contract, &shared.invoiced)?;

        let check = |launch| check_launch(ledger, &present, (terms, &funds), launch, &shared.invoiced);
        let print = |amount| terms.currency.print(amount);
        Ok(v1::GetSpendableResponse {
            launch: self.launch.map(check).transpose()?,
            contract: self.contract,
            currency_code: terms.currency.to_string(),
            spendable: print(funds.spendable()),
            credit: print(funds.credit),
            prepaid: print(funds.prepaid),
            unpaid: print(funds.unpaid),
            invoiced: print(funds.invoiced),
            burn_per_hour: print(funds.burn_per_hour),
            run_out_time: funds.runs_out.and_then(stamp),
            as_of: as_of(&present),
        })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

fn funds_in(snapshot: &Snapshot, id: &str, invoiced: &Invoiced) -> Answer<Funds> {
    let terms = contract(snapshot, id)?;
    Ok(snapshot.reconciler().funds(terms, invoiced.of(&snapshot.book, &terms.id))?)
}

/// Bills the contract up to the launch's end, once with it and once without. So every term counts as it will.
fn check_launch(
    ledger: &Ledger,
    present: &Snapshot,
    (terms, funds): (&Contract, &Funds),
    launch: v1::Launch,
    invoiced: &Invoiced,
) -> Answer<v1::LaunchCheck> {
    let row = allocation_of(launch, terms, present.time).map_err(|invalid| invalid.at("launch"))?;
    let is_counted = matches!(row.target, Target::Model(_));
    if !is_counted && !present.reconciler().knows(&row.target)? {
        let problem = format!("the inventory has no {}", row.target);
        return Err(Invalid::new(problem, "check its name").at("launch.node").into());
    }
    let span = row.span;
    let write = Write { changes: vec![Change::from(Fact::Allocation(row))], ..Write::default() };
    let (_, [without, with]) = ledger.preview(&write, span.end)?;

    let id = terms.id.as_str();
    let [without, with] = [funds_in(&without, id, invoiced)?, funds_in(&with, id, invoiced)?];
    let mut check = LaunchCheck::new(terms.currency, funds, &without, &with);
    if !terms.term.encloses(span) || present.book.contract(&terms.id).is_none() {
        check.is_covered = false;
        check.reason = "Some of it is outside the contract's term, and would not be billed.".to_owned();
    }
    Ok(v1::LaunchCheck {
        covered: check.is_covered,
        cost: terms.currency.print(check.cost),
        spendable_after: terms.currency.print(check.spendable_after),
        reason: check.reason,
    })
}

fn allocation_of(launch: v1::Launch, terms: &Contract, now: Instant) -> Result<Allocation, Invalid> {
    let length = length("duration", launch.duration)?;
    if !(1..=LAUNCH_LENGTH_MAX).contains(&length) {
        return Err(Invalid::new("it is missing or too long", "give up to 366 days").at("duration"));
    }
    let target = match (launch.model.is_empty(), launch.node.is_empty()) {
        (false, true) => v1::allocation::Target::AnyOfModel(launch.model),
        (true, false) => v1::allocation::Target::Node(launch.node),
        _ => return Err(Invalid::new("it needs a model or a node", "give one of the two").at("model")),
    };
    let row = Allocation::try_from(v1::Allocation {
        contract: terms.id.to_string(),
        target: Some(target),
        gpu_count: Some(if launch.gpu_count == 0 { 1 } else { launch.gpu_count }),
        share: launch.share,
        kind: launch.kind,
        start_time: stamp(now),
        end_time: stamp(now + length),
        ..Default::default()
    })?;
    Change::from(Fact::Allocation(row.clone())).check()?;
    Ok(row)
}
