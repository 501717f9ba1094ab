//! The gRPC and HTTP service: thin handlers over the ledger and the reconciliation.
//!
//! Start at `serve`, which wires the parts together. A gRPC request passes the gate in `access` and the
//! limits in `transport`, and then reaches its handler in `rpc`.
//!
//! Internal to gpuledger. The public contract is `proto/gpuledger/v1`.

#![forbid(unsafe_code)]

mod access;
mod approvals;
mod audit;
mod blocking;
mod closing;
mod cluster;
mod disputes;
mod events;
mod failure;
mod ingest;
mod labels;
mod letterhead;
mod lookup;
mod meters;
mod reads;
mod routes;
mod rpc;
mod serve;
mod streams;
mod tasks;
mod transport;
mod webhooks;

pub use access::{Admission, has_valid_token, id_in_secret, new_secret};
pub use approvals::{ApprovalLimit, ApprovalScope};
pub use cluster::Membership;
pub use letterhead::Letterhead;
pub use serve::{Policy, serve};
pub use tasks::Backups;
pub use transport::Tls;
pub use webhooks::Webhook;
