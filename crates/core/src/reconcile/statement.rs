//! A contract's statement for one period.

use super::account::Account;
use super::activity::Activity;
use super::balances::Balance;
use super::bill::Bill;
use super::charges::Charges;
use super::figures::{Figures, Hours, Money};
use super::findings::{Finding, Findings};
use super::lines::Line;
use super::{Reconciler, Result};
use crate::facts::Contract;
use crate::{Model, Period, Span};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Statement<'a> {
    pub contract: &'a Contract,
    pub period: Period,
    /// The part of the period that is billed: within the term, and up to the present.
    pub window: Span,
    pub total: Figures,
    pub models: Vec<(Model, Figures)>,
    pub lines: Vec<Line>,
    pub balances: Vec<Balance>,
    pub findings: Vec<Finding>,
}

impl<'a> Reconciler<'a> {
    /// The statements from `first` through `last` that the contract's term touches.
    pub fn statements(
        &self,
        contract: &'a Contract,
        first: Period,
        last: Period,
    ) -> Result<Vec<Statement<'a>>> {
        let account = self.account(contract)?;
        self.bills(&account, first, last)?.into_iter().map(|bill| self.statement(&account, bill)).collect()
    }

    /// The money alone, which is quicker because no sample is read.
    pub fn money(&self, contract: &'a Contract, first: Period, last: Period) -> Result<Vec<(Period, Money)>> {
        let account = self.account(contract)?;
        Ok(self.bills(&account, first, last)?.iter().map(|bill| (bill.period, bill.money)).collect())
    }

    fn statement(&self, account: &Account<'a>, bill: Bill) -> Result<Statement<'a>> {
        let mut activity = vec![Activity::default(); bill.charges.len()];
        let slot = |_, model: &Model| bill.charges.partition_point(|charges| charges.model < model);
        let with_invalid = self.observe_account(account, &[bill.window], slot, &mut activity)?;
        let mut findings = Findings::default();
        findings.note_invalid_samples(with_invalid, activity.iter().map(|it| it.invalid_count).sum());
        self.review_bill(account, &bill, &mut findings)?;

        let mut total = Figures { hours: Hours::default(), money: bill.money };
        let mut models = Vec::new();
        for ((charges, money), activity) in bill.charges.iter().zip(&bill.money_by_model).zip(&activity) {
            let mut hours = charges.hours_in(bill.window);
            hours.observe(activity);
            total.hours += &hours;
            models.push((charges.model.clone(), Figures { hours, money: *money }));
        }
        let Bill { period, window, lines, balances, .. } = bill;
        let findings = findings.into_list();
        Ok(Statement { contract: account.contract, period, window, total, models, lines, balances, findings })
    }
}

impl Charges<'_> {
    /// The hours that do not depend on what the GPUs did.
    pub(super) fn hours_in(&self, span: Span) -> Hours {
        Hours {
            reserved: self.reserved_in(span),
            allocated: self.allocated_in(span),
            overage: self.overage_in(span),
            rounding: self.rounding_in(span),
            spare: self.spare_in(span),
            ..Hours::default()
        }
    }
}
