//! Finds what a request names: a moment, a page, a contract, a statement. It knows nothing of callers.

mod contracts;
mod corrections;
mod descriptions;
mod dispute_money;
mod disputes;
mod explanation;
mod extras;
mod facts;
mod incidents;
mod invoiced;
mod paging;
mod statements;

pub(crate) use contracts::{contract, months, optional_contract, read_period};
pub(crate) use corrections::later_corrections;
pub(crate) use descriptions::{LISTED_MAX, describe_change, listed};
pub(crate) use dispute_money::{Fall, charged};
pub(crate) use disputes::{Case, claim_status, for_customer, reference_to};
pub(crate) use explanation::{Detail, WholeExplanation, whole_explanation, without_lists};
pub(crate) use extras::{Extras, statement_as_asked};
pub(crate) use facts::{read_changes, result_message, version_message};
pub(crate) use invoiced::Invoiced;
pub(crate) use paging::{
    ListId, PAGE_BYTES_MAX, Page, PageSizes, Paging, as_of, fitting_count, foreign_token, snapshot,
};
pub(crate) use statements::{at_close, closed_statement, find_statement, open_statements};
