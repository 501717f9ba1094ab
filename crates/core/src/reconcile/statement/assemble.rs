//! A contract's statement for one period: its bill, with what the GPUs did and what the reader should know.

use super::correction::Correction;
use super::review::review_bill;
use crate::facts::{Contract, Provider};
use crate::figures::{Activity, Balance, Figures, Issued, IssuedLine};
use crate::reconcile::bill::{Bill, Line};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::findings::{Finding, Findings};
use crate::reconcile::holdings::{Holdings, observe_contract};
use crate::reconcile::sla::ClaimStatus;
use crate::values::{Currency, Model, Period, Rules, Span};

/// One contract's hours and money for one period.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Statement<'a> {
    pub contract: &'a Contract,
    pub period: Period,
    pub rules: Rules,
    /// Whether it only carries corrections up to `period`, whose own statement came before it.
    pub is_corrections_only: bool,
    /// Who issues it, if the ledger says.
    pub provider: Option<&'a Provider>,
    /// The part of the period that is billed: within the term, and up to the present.
    pub window: Span,
    pub total: Figures,
    /// The figures of each model that the contract reserved or held, in order of name.
    pub models: Vec<(Model, Figures)>,
    pub lines: Vec<Line>,
    pub balances: Vec<Balance>,
    pub findings: Vec<Finding>,
    /// The changes in closed periods that this statement carries.
    pub corrections: Vec<Correction>,
    pub claim: Option<ClaimStatus>,
}

/// Adds activity and findings to `bill`. The statement has no corrections, as if nothing had been closed.
pub(crate) fn statement_of<'a>(
    context: &Context<'a>,
    holdings: &Holdings<'a>,
    bill: Bill,
) -> Result<Statement<'a>> {
    let mut activity = vec![Activity::default(); bill.charges.len()];
    let mut findings = Findings::default();
    if holdings.contract.bills(bill.period) {
        let slot = |_, model: &Model| bill.charges.partition_point(|charges| charges.model < model);
        let with_invalid = observe_contract(context, holdings, &[bill.window], slot, &mut activity)?;
        let invalid_count = activity.iter().map(|of_model| of_model.invalid_count).sum();
        findings.note_invalid_samples(with_invalid, invalid_count);
        review_bill(context, holdings, &bill, &mut findings)?;
    }

    let mut total = Figures { money: bill.money, ..Figures::default() };
    let mut models = Vec::new();
    for ((charges, money), activity) in bill.charges.iter().zip(&bill.money_by_model).zip(&activity) {
        let mut hours = charges.hours_in(bill.window);
        hours.observe(activity);
        total.hours += &hours;
        total.readings += activity.readings;
        models.push((charges.model.clone(), Figures { hours, money: *money, readings: activity.readings }));
    }

    Ok(Statement {
        total,
        models,
        lines: bill.lines,
        balances: bill.balances,
        findings: findings.into_list(),
        claim: bill.claim,
        ..Statement::blank(context, holdings.contract, bill.period, bill.window)
    })
}

impl<'a> Statement<'a> {
    /// A statement with no figures.
    pub(crate) fn blank(context: &Context<'a>, contract: &'a Contract, period: Period, window: Span) -> Self {
        Self {
            contract,
            period,
            rules: context.book.rules(),
            is_corrections_only: false,
            provider: context.book.provider(),
            window,
            total: Figures::default(),
            models: Vec::new(),
            lines: Vec::new(),
            balances: Vec::new(),
            findings: Vec::new(),
            corrections: Vec::new(),
            claim: None,
        }
    }

    /// The figures as they are printed. Corrections are differences between these.
    pub fn printed(&self) -> Issued {
        let printed_line = |line: &Line| {
            let hours = line.quantity().map(|hours| Currency::GPU_HOURS.round(hours)).unwrap_or_default();
            let unit = line.item.as_ref().map(|item| item.unit.clone());
            let issued =
                IssuedLine { description: line.description.clone(), hours, unit, amount: line.amount };
            (line.id.clone(), issued)
        };
        Issued {
            hours: self.total.hours.printed(),
            money: self.total.money.printed(),
            lines: self.lines.iter().map(printed_line).collect(),
        }
    }
}
