//! One server's part in a shared ledger.
//!
//! Within a process the role only moves on: from following, to leading, to leaving. A leader that finds another's
//! frame in the log starts again as a new process, so nothing that it planned or remembered can outlive its lead.

mod following;
mod join;
mod leading;
mod losses;
mod run;
mod standing;
mod state;
mod upkeep;

pub use crate::database::Peer;
pub(crate) use join::open_cache;
pub use standing::{Role, Standing};
pub use state::{Member, Settings};
