//! What a contract can still spend, and whether that covers a launch.

use gpuledger_api::fields::{length, stamp};
use gpuledger_api::v1::{self, Role};
use gpuledger_core::facts::{Allocation, Change, Contract, Fact, Target};
use gpuledger_core::reconcile::Funds;
use gpuledger_core::{Amount, DAY, Instant, Invalid, Millis, exact};
use gpuledger_ledger::{Ledger, Snapshot};

use crate::access::{Caller, SPENDERS, check_contract};
use crate::failure::{Answer, Failure};
use crate::lookup::{as_of, contract, snapshot};
use crate::reads::Priority;
use crate::rpc::call::{Call, Rpc, Unary};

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

    const PRIORITY: Priority = Priority::Urgent;

    fn handle(self, Call { ledger, shared, .. }: Call) -> Answer<Self::Response> {
        if self.launch.is_some() && self.as_of.is_some() {
            return Err(Invalid::new("a launch starts now", "leave it out").at("as_of").into());
        }
        let present = snapshot(ledger, self.as_of)?;
        let terms = contract(&present, &self.contract)?;
        if present.book.contract(&terms.id).is_none() {
            return Err(Failure::NotFound(format!(
                "the contract {} was withdrawn, and can spend nothing",
                terms.id
            )));
        }
        let invoiced = shared.invoiced.of(&present.book, &terms.id);
        let funds = present.reconciler().funds(terms, invoiced)?;

        let check = |launch| check_launch(&present, terms, invoiced, launch);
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
            warnings: warnings(terms, &funds, present.time),
        })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

/// Why the figures may mislead.
fn warnings(terms: &Contract, funds: &Funds, now: Instant) -> Vec<String> {
    let all = [
        (funds.unpriced_hours > exact::zero(), "Some GPU time has no price, and is counted as free."),
        (funds.has_unpriced_items, "Some use of an item has no price, and is counted as free."),
        (now >= terms.term.end, "The contract's term has ended, so no more use is billed to it."),
    ];
    all.into_iter().filter(|(applies, _)| *applies).map(|(_, warning)| warning.to_owned()).collect()
}

fn check_launch(
    present: &Snapshot,
    terms: &Contract,
    invoiced: Amount,
    launch: v1::Launch,
) -> Answer<v1::LaunchCheck> {
    let row = allocation_of(launch, terms, present.time).map_err(|invalid| invalid.at("launch"))?;
    let is_counted = matches!(row.target, Target::Model(_));
    if !is_counted && !present.reconciler().knows(&row.target)? {
        let problem = format!("the inventory has no {}", row.target);
        return Err(Invalid::new(problem, "check its name").at("launch.node").into());
    }
    let check = present.reconciler().launch_check(terms, invoiced, &row)?;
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
    if launch.gpu_count < 0 {
        return Err(Invalid::new("it is negative", "give 1 or more").at("gpu_count"));
    }
    let row = Allocation::try_from(v1::Allocation {
        // No other allocation has this id, so the launch replaces none.
        id: format!("launch-{:032x}", rand::random::<u128>()),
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
