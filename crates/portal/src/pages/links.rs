//! The addresses of pages that other pages link to.

use gpuledger_api::v1;

use crate::layout::Frame;
use crate::layout::words::month;
use crate::web::{HOME, Visit, address};

pub(super) fn contract(id: &str) -> String {
    address("contract", &[("contract", id)])
}

pub(super) fn statement(contract: &str, period: &str) -> String {
    address("statement", &[("contract", contract), ("period", period)])
}

pub(super) fn numbered(number: i64) -> String {
    address("statement", &[("number", &number.to_string())])
}

pub(super) fn dispute(id: i64) -> String {
    address("dispute", &[("id", &id.to_string())])
}

pub(super) fn approval(id: i64) -> String {
    address("approval", &[("id", &id.to_string())])
}

pub(super) fn record(name: &str) -> String {
    address("record", &[("name", name)])
}

pub(super) fn claim(contract: &str, period: &str) -> String {
    address("disputes/open", &[("contract", contract), ("period", period), ("claim", "1")])
}

/// The address of a contract's heat map or, if `contract` is empty, of the fleet's.
pub(super) fn map(contract: &str, period: &str, narrowing: &[(&str, &str)]) -> String {
    address("map", &[&[("contract", contract), ("period", period)], narrowing].concat())
}

/// The form for a new record of the kind `plural`, with some fields filled in. It returns to this page.
pub(super) fn new_record(visit: &Visit, plural: &str, filled: &[(&str, &str)]) -> String {
    address("records/edit", &[&[("new", plural)], filled, &[("back", &visit.here(&[]))]].concat())
}

/// Which statement a page is of. One of corrections only has no period to itself, and goes by its number.
pub(super) struct Naming {
    contract: String,
    period: String,
    number: Option<String>,
}

impl Naming {
    pub(super) fn new(contract: &str, period: &str, number: Option<i64>, corrections_only: bool) -> Self {
        let number = number.filter(|_| corrections_only).map(|number| number.to_string());
        Self { contract: contract.to_owned(), period: period.to_owned(), number }
    }

    pub(super) fn of(statement: &v1::Statement) -> Self {
        Self::new(&statement.contract, &statement.period, statement.number, statement.corrections_only)
    }

    /// The address of `page` for this statement, with `more` fields.
    pub(super) fn address(&self, page: &str, more: &[(&str, &str)]) -> String {
        match &self.number {
            Some(number) => address(page, &[&[("number", number.as_str())], more].concat()),
            None => address(
                page,
                &[&[("contract", self.contract.as_str()), ("period", &self.period)], more].concat(),
            ),
        }
    }

    /// The form that queries the statement or, unless it is empty, its `line`.
    pub(super) fn query(&self, line: &str) -> String {
        let contract = if self.number.is_some() { self.contract.as_str() } else { "" };
        self.address("disputes/open", &[("contract", contract), ("line", line)])
    }

    /// The frame of a page below the statement's own.
    pub(super) fn frame(&self, visit: &Visit, customer: &str, title: impl Into<String>) -> Frame {
        under_contract(visit, Frame::new("statements", title), &self.contract, customer)
            .under(month(&self.period), self.address("statement", &[]))
    }
}

/// Puts the trail down to a contract's page in `frame`.
pub(super) fn under_contract(visit: &Visit, frame: Frame, id: &str, customer: &str) -> Frame {
    let frame = if visit.is_staff() { frame.under("Contracts", address("contracts", &[])) } else { frame };
    let has_one = visit.caller.token.as_ref().is_some_and(|token| token.contracts.len() == 1);
    frame.under(
        if customer.is_empty() { id } else { customer },
        if has_one { HOME.to_owned() } else { contract(id) },
    )
}
