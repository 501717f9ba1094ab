//! What a server does as one of several: it passes writes to the leader, and reads only from a current cache.

mod forward;
mod leader_link;
mod lent_body;
mod pinning;
mod routing;
mod state;
mod watch;

pub(crate) use routing::{Need, Routing, route};
pub(crate) use state::Cluster;
pub use state::Membership;
pub(crate) use watch::{register_cluster_gauges, watch_cluster};
