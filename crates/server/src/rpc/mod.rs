//! The RPCs. Each has its roles, its scope, its handler and its redaction together, in the
//! file of its subject.
//! `service.rs` lists them all, and `call.rs` says what each must provide.

mod access;
mod billing;
mod call;
mod evidence;
mod inputs;
mod service;
#[cfg(test)]
mod tests;
mod views;

pub(crate) use access::tokens::ensure_tokens;
pub(crate) use call::Shared;
pub(crate) use service::{Listing, Service};
