//! Carries batches into the spool, and from the spool to the server. This part does not know where they
//! come from.

mod feed;
mod servers;
mod uplink;

pub(crate) use feed::{Feed, Losses};
pub(crate) use servers::Servers;
pub use uplink::Delivered;
pub(crate) use uplink::Uplink;
