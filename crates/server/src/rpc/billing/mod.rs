//! What is owed: contracts, closes, statements in each form, balances and disputes.

mod balances;
mod close;
mod contracts;
pub(super) mod disputes;
mod documents;
mod explain;
mod postings;
mod spendable;
pub(super) mod statement_stream;
mod statements;
