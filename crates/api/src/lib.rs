//! The generated gRPC and storage types, and checked conversions to and from the core's.
//!
//! Internal to gpuledger. The public contract is `proto/gpuledger/v1`.

#![forbid(unsafe_code)]

#[path = "facts/business.rs"]
mod business;
pub mod client;
pub mod clock;
#[path = "statements/closed.rs"]
mod closed;
#[path = "facts/contracts.rs"]
mod contracts;
#[path = "facts/fleet.rs"]
mod facts;
#[path = "facts/feeds.rs"]
mod feeds;
pub mod fields;
#[path = "samples/fold.rs"]
mod fold;
#[path = "facts/grants.rs"]
mod grants;
pub mod json;
#[path = "samples/batches.rs"]
mod samples;
#[path = "statements/print.rs"]
mod statements;
pub mod traces;

#[allow(clippy::all, unreachable_pub, reason = "generated code")]
mod generated {
    pub mod v1 {
        tonic::include_proto!("gpuledger.v1");
    }

    pub mod store {
        pub mod v1 {
            tonic::include_proto!("gpuledger.store.v1");
        }
    }
}

pub use generated::store::v1 as store;
pub use generated::v1;
pub use samples::{BATCH_SAMPLES_MAX, REMARK_BYTES_MAX};
pub use statements::{
    balances_message, fleet_message, method as method_message, money as money_message, statement_message,
    usage_message,
};

/// The encoded descriptors of the API and its imports.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest request that the server takes.
pub const REQUEST_BYTES_MAX: usize = 16 << 20;
