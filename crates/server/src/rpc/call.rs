//! The traits that an RPC implements, on its request message, and what its handler is given.

use std::sync::Arc;

use gpuledger_api::v1::{self, Role};
use gpuledger_ledger::Ledger;
use tokio_util::sync::CancellationToken;

use crate::access::Caller;
use crate::approvals::{ApprovalScope, Approvals};
use crate::closing::ClockWatch;
use crate::events::Sources;
use crate::failure::Answer;
use crate::ingest::{Collectors, Ingest};
use crate::letterhead::Letterhead;
use crate::lookup::{Invoiced, WholeExplanation};
use crate::reads::{Calculations, PageCache, Priority};
use crate::streams::{Exports, Feed};

/// What all calls share.
pub(crate) struct Shared {
    pub(crate) ledger: Arc<Ledger>,
    pub(crate) ingest: Ingest,
    pub(crate) feed: Feed,
    pub(crate) event_feed: Feed,
    /// Whether a task searches for events all the time. If none does, each read of events searches first.
    pub(crate) is_watched: bool,
    pub(crate) exports: Exports,
    pub(crate) collectors: Collectors,
    pub(crate) approvals: Approvals,
    pub(crate) letterhead: Letterhead,
    /// The address at which people reach the server, with no slash at its end. May be empty.
    pub(crate) public_url: String,
    pub(crate) closes_strictly: bool,
    pub(crate) clock: ClockWatch,
    pub(crate) calculations: Calculations,
    pub(crate) audits: PageCache<v1::GetAuditResponse>,
    pub(crate) explanations: PageCache<WholeExplanation>,
    pub(crate) changes: PageCache<Vec<v1::ManualChange>>,
    pub(crate) invoiced: Invoiced,
}

impl Shared {
    /// With no approval limits and no letterhead. Streams end once `stop` is cancelled.
    pub(crate) fn new(ledger: Arc<Ledger>, ingest: Ingest, stop: &CancellationToken) -> Self {
        Self {
            ledger,
            ingest,
            feed: Feed::new(stop.clone()),
            event_feed: Feed::new(stop.clone()),
            is_watched: false,
            exports: Exports::new(stop.clone()),
            collectors: Collectors::default(),
            approvals: Approvals::new(Vec::new(), ApprovalScope::default()),
            letterhead: Letterhead::default(),
            public_url: String::new(),
            closes_strictly: false,
            clock: ClockWatch::default(),
            calculations: Calculations::default(),
            audits: PageCache::default(),
            explanations: PageCache::default(),
            changes: PageCache::default(),
            invoiced: Invoiced::default(),
        }
    }

    pub(crate) fn event_sources(&self) -> Sources<'_> {
        Sources { ledger: &self.ledger, collectors: &self.collectors, invoiced: &self.invoiced }
    }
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

    /// Whether the call may write. Of several servers, only the leader then answers it.
    const NEEDS_LEADER: bool = false;

    /// Holds the request to what this caller may ask, by refusing it or by narrowing it.
    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()>;
}

/// An RPC with one request and one response. Its handler runs where it may block.
pub(crate) trait Unary: Rpc {
    type Response: Send + 'static;

    /// Whether the call only reads, and may take long. It then waits its turn among such calls, and stops when its
    /// caller goes. Any other call starts at once and runs to its end.
    fn is_calculation(&self) -> bool {
        true
    }

    /// The priority of a calculation that staff or their services ask for. A customer's is never urgent.
    const PRIORITY: Priority = Priority::Ordinary;

    fn handle(self, call: Call) -> Answer<Self::Response>;

    /// Takes the provider's costs, and whatever is another customer's, out of an answer to a customer.
    /// It has no default, so that a new RPC must say if there is nothing to take out.
    fn redact_for_customer(response: &mut Self::Response, caller: &Caller);
}
