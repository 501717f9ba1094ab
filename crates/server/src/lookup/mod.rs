//! Finds what a request names: a moment, a page, a contract, a statement. It knows nothing of callers.

mod contracts;
mod facts;
mod paging;
mod statements;

pub(crate) use contracts::{contract, months, optional_contract};
pub(crate) use facts::{read_changes, result_message, version_message};
pub(crate) use paging::{PageSizes, Paging, as_of, foreign_token, snapshot};
pub(crate) use statements::{at_close, closed_statement, find_statement};
