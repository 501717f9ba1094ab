//! Into the spool, and from the spool to the server. It does not know where batches come from.

mod feed;
mod uplink;

pub(crate) use feed::{Feed, Losses};
pub use uplink::Delivered;
pub(crate) use uplink::Uplink;
