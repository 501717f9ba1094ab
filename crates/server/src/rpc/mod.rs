//! The RPCs. Each has its roles, its scope, its handler and its redaction together, in the
//! file of its subject.
//! `service.rs` lists them all, and `call.rs` says what each must provide.

mod approvals;
mod audit;
mod balances;
mod call;
mod close;
mod collectors;
mod contracts;
mod disputes;
mod documents;
mod events;
mod explain;
mod exports;
mod facts;
mod fleet;
mod heat;
mod import;
mod keys;
mod postings;
mod proofs;
mod report;
mod report_use;
mod review;
mod search;
mod service;
mod spendable;
mod statement_stream;
mod statements;
#[cfg(test)]
mod tests;
mod tokens;
mod usage;

pub(crate) use call::Shared;
pub(crate) use service::{Listing, Service};
pub(crate) use tokens::ensure_tokens;
