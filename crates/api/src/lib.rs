//! The generated gRPC and storage types, and checked conversions to and from the core's.
//!
//! Internal to gpuledger. The public contract is `proto/gpuledger/v1`.

#![forbid(unsafe_code)]

pub mod client;
pub mod clock;
mod disputes;
mod facts;
pub mod fields;
pub mod json;
mod samples;
mod statements;
#[cfg(test)]
mod tests;
pub mod traces;

pub use disputes::ATTACHED_DIFFERENCES_MAX;
pub use generated::store::v1 as store;
pub use generated::v1;
pub use samples::{BATCH_SAMPLES_MAX, REMARK_BYTES_MAX};
pub use statements::{
    balances_message, fleet_message, line_message, method as method_message, money as money_message,
    statement_message, usage_message,
};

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

/// The encoded descriptors of the API and its imports.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The largest request that the server takes.
pub const REQUEST_BYTES_MAX: usize = 16 << 20;
