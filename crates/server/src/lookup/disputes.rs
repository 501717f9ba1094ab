//! A dispute as it stands: its steps, with what the facts and statements have made of them since.

use gpuledger_api::fields::{parsed, stamp};
use gpuledger_api::v1::{self, DisputeAction};
use gpuledger_core::facts::{Contract, Decision, Fact, FactName, Kind};
use gpuledger_core::reconcile::ClaimStatus;
use gpuledger_core::{Amount, ContractId, Currency, FactId, Period};
use gpuledger_ledger::{Ledger, Position, RecordedDispute, Snapshot};

use super::statements::closed_statement;
use crate::failure::{Answer, Failure};

const REFERENCE_PREFIX: &str = "dispute ";

pub(crate) struct Case {
    pub(crate) dispute: v1::Dispute,
    pub(crate) contract: ContractId,
    pub(crate) period: Period,
    pub(crate) currency: Currency,
    /// The positions of its first step and of its last.
    pub(crate) opened: Position,
    pub(crate) position: Position,
}

/// The reference of the facts that the dispute `id` writes.
pub(crate) fn reference_to(id: i64) -> String {
    format!("{REFERENCE_PREFIX}{id}")
}

/// What has become of the downtime credit of `period`, if the SLA pays on claim and something was earned.
pub(crate) fn claim_status(
    snapshot: &Snapshot,
    contract: &Contract,
    period: Period,
) -> Answer<Option<ClaimStatus>> {
    Ok(snapshot.reconciler().outlook(contract)?.claims.into_iter().find(|claim| claim.period == period))
}

/// Takes out what is between the provider's own people.
pub(crate) fn for_customer(dispute: &mut v1::Dispute) {
    dispute.history.retain(|step| !step.is_internal());
    for step in &mut dispute.history {
        step.approved_by.clear();
        step.cautions.clear();
    }
    dispute.approval_id = None;
    dispute.set_state(dispute.shown_state());
}

impl Case {
    pub(crate) fn find(ledger: &Ledger, snapshot: &Snapshot, id: i64) -> Answer<Self> {
        let recorded = ledger.admin_state(|admin| admin.disputes.by_id.get(&id).cloned());
        let unknown = || Failure::NotFound(format!("there is no dispute {id}; list them for their ids"));
        let RecordedDispute { dispute, opened, position } = recorded.ok_or_else(unknown)?;
        let mut case = Self {
            contract: parsed("contract", &dispute.contract)?,
            period: parsed("period", &dispute.period)?,
            currency: parsed("currency_code", &dispute.currency_code)?,
            dispute,
            opened,
            position,
        };
        if case.dispute.sla_claim && !case.dispute.is_decided() {
            case.follow_claim(snapshot)?;
        }
        if case.dispute.upheld_amount.is_some() {
            case.follow_credit(snapshot)?;
        }
        Ok(case)
    }

    /// The disputes of one period of a contract.
    pub(crate) fn all_of(
        ledger: &Ledger,
        snapshot: &Snapshot,
        contract: &str,
        period: &str,
    ) -> Answer<Vec<Self>> {
        let ids: Vec<i64> = ledger.admin_state(|admin| {
            let all = admin.disputes.by_id.values().map(|recorded| &recorded.dispute);
            all.filter(|each| each.contract == contract && each.period == period)
                .map(|each| each.id)
                .collect()
        });
        ids.into_iter().map(|id| Self::find(ledger, snapshot, id)).collect()
    }

    pub(crate) fn upheld(&self) -> Answer<Amount> {
        let amount = self.dispute.upheld_amount.as_deref().map(|amount| self.currency.read(amount));
        Ok(amount.transpose()?.unwrap_or_default())
    }

    pub(crate) fn is_upheld_by_correction(&self) -> bool {
        self.dispute.upheld_amount.is_some()
            && self.dispute.history.last().is_some_and(|step| step.by_correction)
    }

    /// Whether its period is closed.
    pub(crate) fn is_closed(&self, snapshot: &Snapshot) -> bool {
        snapshot.book.closed_periods(&self.contract).iter().any(|closed| closed.period >= self.period)
    }

    /// Whether it is upheld for a closed period, and no statement carries that yet.
    pub(crate) fn lacks_credit_note(&self, snapshot: &Snapshot) -> bool {
        self.is_closed(snapshot)
            && self.dispute.upheld_amount.is_some()
            && self.dispute.credit_statement_number.is_none()
    }

    /// The id of the concession that upholds it.
    pub(crate) fn concession_id(&self) -> Answer<FactId> {
        Ok(format!("dispute-{}", self.dispute.id).parse()?)
    }

    /// The fact that upholding it writes: its claim, the one-off charge that it is about, or else a concession.
    pub(crate) fn fact_name(&self, snapshot: &Snapshot) -> Answer<FactName> {
        if self.dispute.sla_claim {
            return Ok(FactName::of_claim(&self.contract, self.period));
        }
        if let Some(id) = self.dispute.line_id.strip_prefix("charge/") {
            // A line's id and a fact's name escape their parts alike.
            let mut charges = snapshot.book.grants(&self.contract).map(|recorded| &recorded.name);
            let found =
                charges.find(|name| name.is(Kind::Charge) && name.as_str().rsplit('/').next() == Some(id));
            if let Some(name) = found {
                return Ok(name.clone());
            }
        }
        Ok(FactName::within(Kind::Concession, &self.contract, &self.concession_id()?))
    }

    /// Whether upholding it amends a one-off charge.
    pub(crate) fn is_about_charge(&self) -> bool {
        self.dispute.line_id.starts_with("charge/")
    }

    /// Warns if the credit of a claim that was upheld has changed with the outages on record.
    pub(crate) fn follow_earnings(&mut self, snapshot: &Snapshot) -> Answer<()> {
        let is_upheld_claim = self.dispute.sla_claim && self.dispute.upheld_amount.is_some();
        let Some(contract) = snapshot.book.billed_contract(&self.contract).filter(|_| is_upheld_claim) else {
            return Ok(());
        };
        let approved =
            claim_status(snapshot, contract, self.period)?.map_or(Amount::ZERO, |status| status.approved);
        if approved != self.upheld()? {
            self.dispute.warnings.push(format!(
                "The records have changed since the decision, and the downtime credit for {} now stands at {} {}.",
                self.period,
                self.currency.print(approved),
                self.currency
            ));
        }
        Ok(())
    }

    /// A claim is a fact too, so the credit may have grown, and a billing system may have decided it.
    fn follow_claim(&mut self, snapshot: &Snapshot) -> Answer<()> {
        let contract = snapshot.book.billed_contract(&self.contract);
        let status =
            contract.map(|contract| claim_status(snapshot, contract, self.period)).transpose()?.flatten();
        let [earned, approved] = status.map_or([Amount::ZERO; 2], |status| [status.earned, status.approved]);
        self.dispute.amount = self.currency.print(earned);

        // Once another dispute has made the claim anew, what becomes of it is that one's.
        let own = reference_to(self.dispute.id);
        let is_anothers = |reference: &str| reference.starts_with(REFERENCE_PREFIX) && reference != own;
        let versions = snapshot.versions(&self.fact_name(snapshot)?)?.into_iter();
        let since_opening = versions.filter(|version| version.position >= self.opened);
        let Some(version) =
            since_opening.take_while(|version| !is_anothers(&version.change.reference)).last()
        else {
            return Ok(());
        };
        let action = match version.change.standing() {
            Some(Fact::Claim(claim)) => match claim.decision {
                Decision::Pending => return Ok(()),
                Decision::Rejected => DisputeAction::Rejected,
                Decision::Approved if approved < earned => DisputeAction::PartlyUpheld,
                Decision::Approved => DisputeAction::Upheld,
            },
            _ => DisputeAction::Withdrawn,
        };
        let is_upheld = matches!(action, DisputeAction::Upheld | DisputeAction::PartlyUpheld);
        self.dispute.upheld_amount = is_upheld.then(|| self.currency.print(approved));
        self.dispute.history.push(v1::DisputeStep {
            action: action.into(),
            actor: version.actor,
            time: stamp(version.recorded),
            text: "This was recorded on the claim itself.".to_owned(),
            amount: self.dispute.upheld_amount.clone(),
            ..Default::default()
        });
        self.dispute.set_state(self.dispute.shown_state());
        self.position = version.position;
        Ok(())
    }

    /// The numbers of the statements after `position` that bill or correct its period, oldest first.
    pub(crate) fn statements_after<'s>(
        &'s self,
        snapshot: &'s Snapshot,
        position: Position,
    ) -> impl Iterator<Item = Answer<i64>> + 's {
        let later =
            snapshot.book.closed_periods(&self.contract).iter().filter(move |it| it.position > position);
        later.filter_map(|closed| {
            let is_own = closed.period == self.period && !closed.is_corrections_only;
            let has_period = closed_statement(snapshot, closed.number)
                .map(|it| is_own || it.corrections.iter().any(|each| each.period == self.dispute.period));
            has_period.map(|has| has.then_some(closed.number)).transpose()
        })
    }

    /// Finds the statement that carries the credit, and warns if the credit was changed after the decision.
    fn follow_credit(&mut self, snapshot: &Snapshot) -> Answer<()> {
        let earlier = self.dispute.history.last().and_then(|step| step.earlier_statement_number);
        self.dispute.credit_statement_number = match earlier {
            Some(number) => Some(number),
            None => self.statements_after(snapshot, self.position).next().transpose()?,
        };

        let last = snapshot.versions(&self.fact_name(snapshot)?)?.pop();
        if last.is_some_and(|version| version.position > self.position) {
            let warning = "The record that credits it was changed after the decision, so the statements may show another amount.";
            self.dispute.warnings.push(warning.to_owned());
        }
        Ok(())
    }
}
