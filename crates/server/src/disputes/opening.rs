//! Opens a dispute: a query of a statement or one of its lines, or a claim to a downtime credit.

use gpuledger_api::clock;
use gpuledger_api::fields::{missing, optional_decimal, parsed, stamp};
use gpuledger_api::v1::{self, DisputeAction, DisputeState, DisputeStep};
use gpuledger_core::facts::{Change, Claim, Contract, Decision, Fact, FactName};
use gpuledger_core::{Amount, Currency, Invalid, Period, quote};
use gpuledger_ledger::{Ledger, Snapshot};

use super::steps::{check_evidence, check_step, is_retry, next_version, write_of};
use crate::approvals::Approvals;
use crate::failure::{Answer, Failure};
use crate::lookup::{Case, claim_status, contract, find_statement, read_period, snapshot};

/// Disputes stay in memory, and customers write them.
const DISPUTES_PER_PERIOD_MAX: usize = 25;

/// Reads an amount of money that someone typed. It must be above zero.
pub(super) fn read_amount(text: Option<String>, currency: Currency) -> Result<Option<Amount>, Invalid> {
    let Some(decimal) = optional_decimal("amount", text)? else { return Ok(None) };
    currency.check_whole(decimal).map_err(|invalid| invalid.at("amount"))?;
    let amount = currency.amount(decimal);
    if amount <= Amount::ZERO {
        return Err(
            Invalid::new("it is not above zero", "give what the customer should be credited").at("amount")
        );
    }
    Ok(Some(amount))
}

pub(crate) fn open(
    ledger: &Ledger,
    approvals: &Approvals,
    mut request: v1::OpenDisputeRequest,
    by_customer: bool,
) -> Answer<v1::Dispute> {
    let step = DisputeStep {
        action: DisputeAction::Opened.into(),
        actor: request.actor.clone(),
        by_customer,
        text: request.reason.clone(),
        evidence: request.evidence.take(),
        request_id: request.request_id.clone(),
        ..Default::default()
    };
    check_step(&step, "reason")?;

    let _turn = approvals.turn();
    let present = snapshot(ledger, None)?;
    let contract = contract(&present, &request.contract)?;
    let (mut dispute, charged) = subject_of(&present, contract, &request)?;
    let earlier = Case::all_of(ledger, &present, &dispute.contract, &dispute.period)?;
    for case in &earlier {
        if is_retry(&case.dispute, &step)? {
            return Ok(case.dispute.clone());
        }
    }
    check_is_new(&dispute, &earlier)?;
    check_evidence(&present, &dispute, &step)?;

    let id = ledger.admin_state(|admin| admin.disputes.by_id.len() as i64 + 1);
    let mut changes = Vec::new();
    let amount = if request.sla_claim {
        let (earned, claim) = claim_of(&present, contract, parsed("period", &dispute.period)?, id)?;
        changes.push(claim);
        earned
    } else {
        asked_amount(request.amount, contract.currency, charged, &dispute, &earlier)?
    };
    dispute.amount = contract.currency.print(amount);

    if request.validate_only {
        dispute.set_state(DisputeState::Open);
        return Ok(v1::Dispute {
            history: vec![DisputeStep { time: stamp(present.time), ..step }],
            ..dispute
        });
    }
    ledger.write(write_of(v1::Dispute { id, ..dispute }, step, changes), clock::now())?;
    Ok(Case::find(ledger, &snapshot(ledger, None)?, id)?.dispute)
}

/// What was charged for the subject of a dispute.
#[derive(Clone, Copy, Default)]
struct Charged {
    amount: Amount,
    /// Whether that is one line's, and so is what is asked for by default.
    is_line: bool,
}

/// The dispute that `request` would open, without its id and its amount.
fn subject_of(
    present: &Snapshot,
    contract: &Contract,
    request: &v1::OpenDisputeRequest,
) -> Answer<(v1::Dispute, Charged)> {
    let mut dispute = v1::Dispute {
        contract: contract.id.to_string(),
        customer: contract.customer.clone(),
        currency_code: contract.currency.to_string(),
        time_zone: contract.zone.to_string(),
        sla_claim: request.sla_claim,
        ..Default::default()
    };
    if request.sla_claim && (!request.line_id.is_empty() || request.amount.is_some()) {
        let problem = "a claim is to all of the period's downtime credit";
        return Err(Invalid::new(problem, "leave out the line and the amount").at("sla_claim").into());
    }

    let asked = match request.statement_number {
        0 => {
            let period = read_period("period", &request.period)?.to_string();
            v1::GetStatementRequest { contract: request.contract.clone(), period, ..Default::default() }
        }
        number => v1::GetStatementRequest { number, ..Default::default() },
    };
    let statement = find_statement(present, &asked)?;
    if statement.contract != dispute.contract {
        return Err(Invalid::new("it is another contract's", "check the number")
            .at("statement_number")
            .into());
    }
    dispute.period.clone_from(&statement.period);
    dispute.statement_number = statement.number;

    let amount_of = |line: &v1::Line| contract.currency.read(&line.amount);
    let amounts = statement.lines.iter().map(amount_of).collect::<Result<Vec<_>, _>>()?;
    let whole =
        Charged { amount: amounts.into_iter().filter(|amount| *amount > Amount::ZERO).sum(), is_line: false };
    if request.line_id.is_empty() {
        return Ok((dispute, whole));
    }

    let Some(line) = statement.lines.iter().find(|line| line.id == request.line_id) else {
        let problem = format!("the statement has no line {}", quote(&request.line_id));
        return Err(Invalid::new(problem, "give the id of one of its lines").at("line_id").into());
    };
    dispute.line_id.clone_from(&line.id);
    dispute.line_description.clone_from(&line.description);
    if let Some(corrected) = line.id.strip_prefix("correction/") {
        corrected.clone_into(&mut dispute.period);
    }
    // A credit that is said to be too small has no limit of its own.
    let amount = amount_of(line)?;
    Ok((dispute, if amount > Amount::ZERO { Charged { amount, is_line: true } } else { whole }))
}

fn is_alike(one: &v1::Dispute, other: &v1::Dispute) -> bool {
    one.sla_claim == other.sla_claim && one.line_id == other.line_id
}

fn check_is_new(dispute: &v1::Dispute, earlier: &[Case]) -> Answer<()> {
    let mut others = earlier.iter().map(|case| &case.dispute);
    let problem = match others.find(|other| is_alike(other, dispute) && !other.is_decided()) {
        Some(other) => {
            format!("dispute {} is about the same thing, and is not decided; write there", other.id)
        }
        None if earlier.len() >= DISPUTES_PER_PERIOD_MAX => {
            format!(
                "a period takes {DISPUTES_PER_PERIOD_MAX} disputes; take this up with the provider directly"
            )
        }
        None => return Ok(()),
    };
    Err(Failure::CannotDispute(problem))
}

/// No more can be asked for than was charged, less what earlier disputes of the same thing got.
fn asked_amount(
    given: Option<String>,
    currency: Currency,
    charged: Charged,
    dispute: &v1::Dispute,
    earlier: &[Case],
) -> Answer<Amount> {
    let counted = earlier.iter().filter(|case| !charged.is_line || is_alike(&case.dispute, dispute));
    // Where a charge itself was lowered before this statement was made, its line has that already.
    let is_in_line = |case: &&Case| {
        (case.is_about_charge() || case.is_upheld_by_correction())
            && case.dispute.credit_statement_number == dispute.statement_number
    };
    let left = charged.amount
        - counted.filter(|case| !is_in_line(case)).map(Case::upheld).sum::<Answer<Amount>>()?;
    if left <= Amount::ZERO {
        return Err(Failure::CannotDispute("nothing that was charged there is left to credit".to_owned()));
    }
    let amount =
        read_amount(given, currency)?.or(charged.is_line.then_some(left)).ok_or_else(|| missing("amount"))?;
    if amount > left {
        let remedy = format!("ask for at most {}", currency.print(left));
        return Err(Invalid::new("it is more than was charged and not credited", remedy).at("amount").into());
    }
    Ok(amount)
}

/// The credit that `period` has earned, and the fact that claims it for the dispute `id`.
fn claim_of(present: &Snapshot, contract: &Contract, period: Period, id: i64) -> Answer<(Amount, Change)> {
    let instead = "query the statement instead";
    let status = match claim_status(present, contract, period)? {
        Some(status) if status.claimed() > Amount::ZERO => {
            Err(format!("the credit for {period} has been claimed; {instead}"))
        }
        Some(status) if status.lapsed > Amount::ZERO => Err(format!(
            "the credit for {period} had to be claimed before {}; {instead}",
            contract.zone.describe(status.deadline)
        )),
        Some(status) if status.claimable > Amount::ZERO => Ok(status),
        _ => Err(format!("{period} has no downtime credit that waits for a claim; {instead}")),
    };
    let status = status.map_err(Failure::CannotDispute)?;
    let claim = Fact::Claim(Claim {
        contract: contract.id.clone(),
        period,
        made: present.time,
        amount: None,
        decision: Decision::Pending,
        approved_amount: None,
    });
    Ok((status.earned, next_version(present, FactName::of_claim(&contract.id, period), Some(claim), id)?))
}
