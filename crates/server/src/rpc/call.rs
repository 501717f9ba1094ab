//! The traits that an RPC implements, on its request message, and what its handler is given.

use std::sync::Arc;

use gpuledger_api::v1::Role;
use gpuledger_ledger::Ledger;

use crate::access::Caller;
use crate::approvals::Approvals;
use crate::failure::Answer;
use crate::ingest::{Collectors, Ingest};
use crate::letterhead::Letterhead;
use crate::streams::{Exports, Feed};

/// What all calls share.
pub(crate) struct Shared {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) ingest: Ingest,
    pub(crate) feed: Feed,
    pub(crate) exports: Exports,
    pub(crate) collectors: Collectors,
    pub(crate) approvals: Approvals,
    pub(crate) letterhead: Letterhead,
    pub(crate) closes_strictly: bool,
}

/// What a handler is given.
pub(crate) struct Call<'a> {
    pub(crate) ledger: &'a Ledger,
    pub(crate) caller: &'a Caller,
    pub(crate) shared: &'a Shared,
}

/// Who may make a call. No request reaches its handler without this, so a new RPC has to say what it allows.
pub(crate) trait Rpc: Send + 'static {
    /// The gate refuses any other role before it reads the request.
    const ROLES: &[Role];

    /// Holds the request to what this caller may ask, by refusing it or by narrowing it.
    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()>;
}

/// An RPC with one request and one response. Its handler runs where it may block.
pub(crate) trait Unary: Rpc {
    type Response: Send + 'static;

    fn handle(self, call: Call) -> Answer<Self::Response>;

    /// Takes the provider's costs, and whatever is another customer's, out of an answer to a customer.
    /// It has no default, so that a new RPC must say if there is nothing to take out.
    fn redact_for_customer(response: &mut Self::Response, caller: &Caller);
}
