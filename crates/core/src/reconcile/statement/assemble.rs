//! A contract's statement for one period that is not closed.

use super::account::Account;
use super::activity::Activity;
use super::balances::{Balance, BalanceKind, follow_on};
use super::bill::Bill;
use super::charges::Charges;
use super::claims::ClaimStatus;
use super::corrections::Correction;
use super::figures::{Figures, Hours};
use super::findings::{Finding, Findings};
use super::lines::Line;
use super::{Reconciler, Result};
use crate::book::only;
use crate::facts::Contract;
use crate::{Amount, Model, Period, Rules, Span};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Statement<'a> {
    pub contract: &'a Contract,
    pub period: Period,
    pub rules: Rules,
    /// The part of the period that is billed: within the term, and up to the present.
    pub window: Span,
    pub total: Figures,
    pub models: Vec<(Model, Figures)>,
    pub lines: Vec<Line>,
    pub balances: Vec<Balance>,
    pub findings: Vec<Finding>,
    pub corrections: Vec<Correction>,
    pub claim: Option<ClaimStatus>,
}

impl<'a> Reconciler<'a> {
    /// The drafts from `first` through `last`: one for each period after the last closed one that
    /// the contract bills or, once there are no more of those, one with corrections alone.
    pub fn statements(
        &self,
        contract: &'a Contract,
        first: Period,
        last: Period,
    ) -> Result<Vec<Statement<'a>>> {
        if self.book.last_closed(&contract.id).is_some_and(|closed| last <= closed.period) {
            return Ok(Vec::new());
        }
        let mut drafts = self.drafts(&self.open_account(contract)?, first, last)?;
        drafts.retain(|draft| self.has_something_to_state(draft));
        Ok(drafts)
    }

    /// A refund moves no line, and still belongs on record.
    pub(super) fn has_something_to_state(&self, draft: &Statement) -> bool {
        let is_refunded = |balance: &Balance| {
            let mut prepayments = only!(Prepayment, self.book.grants(&draft.contract.id));
            balance.kind == BalanceKind::Prepayment
                && balance.corrected != Amount::ZERO
                && prepayments.any(|(_, it)| it.id == balance.id && !it.refunds.is_empty())
        };
        draft.contract.bills(draft.period)
            || !draft.corrections.is_empty()
            || draft.balances.iter().any(is_refunded)
    }

    /// With the one after the term even if it has nothing to state.
    pub(super) fn drafts(
        &self,
        account: &Account<'a>,
        first: Period,
        last: Period,
    ) -> Result<Vec<Statement<'a>>> {
        let (contract, closed) = (account.contract, self.book.last_closed(&account.contract.id));
        let carrier = self.carrier(contract, first);
        let mut drafts = Vec::new();
        for bill in self.open_bills(account, first, last)? {
            let mut draft = self.statement(account, bill)?;
            if let Some(closed) = closed.filter(|_| carrier == Some(draft.period)) {
                let mut findings = Findings::default();
                draft.corrections = self.corrections(account, closed, &mut findings)?;
                draft.findings.extend(findings.into_list());
                for correction in &draft.corrections {
                    draft.total.money.corrections += correction.amount();
                    draft.lines.push(correction.line(contract));
                }
                follow_on(&mut draft.balances, &closed.balances);
            }
            drafts.push(draft);
        }
        Ok(drafts)
    }

    /// The period whose statement carries the corrections: the next to close. After the term any
    /// period can, so it is the first from `asked` on.
    pub fn carrier(&self, contract: &Contract, asked: Period) -> Option<Period> {
        let after = self.book.last_closed(&contract.id)?.period.next();
        Some(self.next_to_close(contract).unwrap_or(after.max(asked)))
    }

    /// Of the periods that the contract bills.
    pub(super) fn next_to_close(&self, contract: &Contract) -> Option<Period> {
        let after = self.book.last_closed(&contract.id).map(|closed| closed.period.next());
        after.max(Some(contract.first_period())).filter(|period| contract.bills(*period))
    }

    /// The bills behind [`Self::statements`], as yet without corrections.
    pub(super) fn open_bills<'b>(
        &self,
        account: &'b Account<'b>,
        first: Period,
        last: Period,
    ) -> Result<Vec<Bill<'b>>> {
        let contract = account.contract;
        match (self.next_to_close(contract), self.carrier(contract, first)) {
            (Some(next), _) => self.bills(account, first.max(next), last),
            (None, Some(period)) if period <= last => {
                let end = contract.last_period().unwrap_or(period);
                let left = self.bills(account, end, end)?.into_iter().flat_map(|bill| bill.balances);
                let balances = left.map(|balance| balance.carried()).collect();
                Ok(vec![Bill { balances, ..Bill::new(self.book, account, period, Vec::new()) }])
            }
            (None, _) => Ok(Vec::new()),
        }
    }

    /// As if nothing had been closed.
    pub(super) fn statement(&self, account: &Account<'a>, bill: Bill) -> Result<Statement<'a>> {
        let mut activity = vec![Activity::default(); bill.charges.len()];
        let mut findings = Findings::default();
        if account.contract.bills(bill.period) {
            let slot = |_, model: &Model| bill.charges.partition_point(|charges| charges.model < model);
            let with_invalid = self.observe_account(account, &[bill.window], slot, &mut activity)?;
            findings.note_invalid_samples(with_invalid, activity.iter().map(|it| it.invalid_count).sum());
            self.review_bill(account, &bill, &mut findings)?;
        }
        let mut total = Figures { money: bill.money, ..Figures::default() };
        let mut models = Vec::new();
        for ((charges, money), activity) in bill.charges.iter().zip(&bill.money_by_model).zip(&activity) {
            let mut hours = charges.hours_in(bill.window);
            hours.observe(activity);
            total.hours += &hours;
            total.readings += activity.readings;
            models
                .push((charges.model.clone(), Figures { hours, money: *money, readings: activity.readings }));
        }
        let Bill { period, window, lines, balances, claim, .. } = bill;
        let (contract, findings, corrections) = (account.contract, findings.into_list(), Vec::new());
        Ok(Statement {
            contract,
            period,
            rules: self.book.rules(),
            window,
            total,
            models,
            lines,
            balances,
            findings,
            corrections,
            claim,
        })
    }
}

impl Charges<'_> {
    /// The hours that do not depend on what the GPUs did.
    pub(super) fn hours_in(&self, span: Span) -> Hours {
        Hours {
            reserved: self.reserved_in(span),
            allocated: self.allocated_in(span),
            overage: self.overage.hours_in(span) + self.spot_in(span),
            rounding: self.rounding_in(span),
            spare: self.spare_in(span),
            spot: self.spot_in(span),
            undelivered: self.hours(&self.levels.undelivered, span),
            ..Hours::default()
        }
    }
}
