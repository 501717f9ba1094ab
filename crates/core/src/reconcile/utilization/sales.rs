//! The statements' money, by pool. A site keeps what its own terms bill, and the rest of a model's money is
//! shared among the sites by the hours that the contract held in each.

use num_traits::Zero;

use super::backlog::unspent_commitment;
use super::pools::{Filter, Pool, place_shares, site_shares};
use super::survey::Survey;
use crate::facts::Contract;
use crate::figures::{HourKind, Money};
use crate::reconcile::context::{Context, Result};
use crate::reconcile::holdings::Holdings;
use crate::reconcile::pricing::{Charges, period_charges};
use crate::reconcile::views::drafted_bills;
use crate::values::exact::{self, Exact};
use crate::values::{Amount, Currency, Model, Period};

/// A part of a statement. A statement's parts add up to it exactly.
#[derive(Debug, Clone)]
pub struct Sale<'a> {
    pub contract: &'a Contract,
    pub period: Period,
    pub is_closed: bool,
    /// `None` for what belongs to no model.
    pub pool: Option<Pool>,
    pub money: Money,
    /// The hours that this money is for. They may differ from those of the calendar month, or from what later
    /// facts show.
    pub billable: Exact,
    /// Its gross: committed, on demand and spot.
    pub gross_by_kind: [Amount; 3],
}

/// The money of one statement, whether closed or a draft.
struct StatementMoney {
    period: Period,
    /// The billable hours that a closed statement was issued with. `None` for a draft.
    issued_hours: Option<Amount>,
    money: Money,
    by_model: Vec<(Model, Money)>,
}

/// Adds the closed statements as they were issued, and the drafts as they stand.
pub(super) fn add_sales<'a>(
    context: &Context<'a>,
    holdings: &Holdings<'a>,
    filter: &Filter,
    first: Period,
    last: Period,
    survey: &mut Survey<'a>,
) -> Result<()> {
    let mut statements = Vec::new();
    for closed in context.book.closed_through(&holdings.contract.id, first, last) {
        statements.push(StatementMoney {
            period: closed.period,
            issued_hours: Some(closed.issued.hours[HourKind::Billable]),
            money: closed.issued.money,
            by_model: closed.models.clone(),
        });
    }
    for bill in drafted_bills(context, holdings, first, last)? {
        let models = bill.charges.iter().map(|charges| charges.model.clone());
        let by_model = models.zip(bill.money_by_model).collect();
        statements.push(StatementMoney {
            period: bill.period,
            issued_hours: None,
            money: bill.money,
            by_model,
        });
    }

    for statement in statements {
        add_statement(context, holdings, filter, statement, survey)?;
    }
    Ok(())
}

/// Divides one statement into a sale for each pool, and one for the money that belongs to no model.
fn add_statement<'a>(
    context: &Context<'a>,
    holdings: &Holdings<'a>,
    filter: &Filter,
    statement: StatementMoney,
    survey: &mut Survey<'a>,
) -> Result<()> {
    let StatementMoney { period, issued_hours, money, by_model } = statement;
    let contract = holdings.contract;
    let is_closed = issued_hours.is_some();
    let charges = period_charges(context, holdings, period);
    let hours = hours_by_model(&by_model, &charges, issued_hours);
    let committed = committed_part(context, holdings, period, &charges)?;

    // This starts as the whole statement. Each model's money is taken off it.
    let mut rest = Sale {
        contract,
        period,
        is_closed,
        pool: None,
        money,
        billable: exact::zero(),
        gross_by_kind: Default::default(),
    };
    for ((model, mut money), hours) in by_model.into_iter().zip(hours) {
        rest.money += -money;
        let model_charges = charges.iter().find(|charges| *charges.model == model);
        // A closed statement does not keep the list value of its spares.
        if is_closed && let Some(model_charges) = model_charges {
            money.spare_list_value = contract.currency.round(&model_charges.spare_list_value());
        }
        let [reserved, on_demand, spot] = model_charges.map(charges_by_kind).unwrap_or_default();
        let kind_weights = [reserved + &on_demand * &committed, &on_demand - &on_demand * &committed, spot];

        let shares = match model_charges {
            Some(charges) => place_shares(context, holdings, charges, &survey.supply, |place| {
                charges.billed_at(place).value
            }),
            None => site_shares(context, holdings, &model, holdings.window(period), &survey.supply),
        };
        let (pools, weights): (Vec<_>, Vec<_>) = shares.into_iter().unzip();
        for ((pool, money), weight) in pools.into_iter().zip(money.apportion(&weights)).zip(&weights) {
            if filter.takes(&pool) {
                let gross_by_kind = money.gross.apportion(&kind_weights).try_into().unwrap_or_default();
                let billable = &hours * weight;
                survey.sales.push(Sale { pool: Some(pool), money, billable, gross_by_kind, ..rest });
            }
        }
    }
    if filter.takes_all_pools() {
        survey.sales.push(rest);
    }
    Ok(())
}

/// The part of a period's on-demand charges that commitments would have billed anyway.
fn committed_part(
    context: &Context,
    holdings: &Holdings,
    period: Period,
    charges: &[Charges],
) -> Result<Exact> {
    let contract = holdings.contract;
    let month = contract.period_span(period);
    let mut committed = exact::zero();
    for commitment in &contract.commitments {
        if contract.within_term(commitment.start, commitment.end).overlaps(month) {
            let unspent = unspent_commitment(context, holdings, commitment, month.start)?;
            let minimum = exact::from_decimal(commitment.monthly_minimum.unwrap_or_default());
            committed += unspent.max(minimum);
        }
    }
    if committed.is_zero() {
        return Ok(exact::zero());
    }

    let mut reserved = exact::zero();
    let mut on_demand = exact::zero();
    for [model_reserved, model_on_demand, _] in charges.iter().map(charges_by_kind) {
        reserved += model_reserved;
        on_demand += model_on_demand;
    }
    if on_demand.is_zero() {
        return Ok(exact::zero());
    }
    Ok(((committed - reserved) / on_demand).clamp(exact::zero(), exact::whole(1)))
}

/// Each model's billable hours. A closed statement keeps only their sum, `issued`. That is shared as the
/// hours are now or, if a model that was charged has none now, as its gross was.
fn hours_by_model(models: &[(Model, Money)], charges: &[Charges], issued: Option<Amount>) -> Vec<Exact> {
    let now = |model: &Model| {
        charges
            .iter()
            .filter(|charges| charges.model == model)
            .map(|charges| charges.billable_in(charges.window))
            .sum()
    };
    let mut hours: Vec<Exact> = models.iter().map(|(model, _)| now(model)).collect();
    let Some(issued) = issued else { return hours };
    if models.iter().zip(&hours).any(|((_, money), hours)| hours.is_zero() && money.gross != Amount::ZERO) {
        hours = models.iter().map(|(_, money)| Currency::GPU_HOURS.exact(money.gross)).collect();
    }
    issued.apportion(&hours).into_iter().map(|hours| Currency::GPU_HOURS.exact(hours)).collect()
}

/// A model's charges for the period: for reservations, on demand and spot.
fn charges_by_kind(charges: &Charges) -> [Exact; 3] {
    let [reserved, rest] = charges.accruals_in(charges.window);
    let spot = charges.spot_value_in(charges.window);
    [reserved.value, rest.value - &spot, spot]
}
