//! What a server knows of its own place among the others.

use std::time::{Duration, Instant};

use crate::database::Peer;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Following,
    /// It has the lead, and is making the writes that come before any caller's.
    TakingOver,
    Leading,
    /// It is stopping, or must start again.
    Leaving,
}

#[derive(Debug, Clone)]
pub struct Standing {
    pub role: Role,
    /// The leader, if another server leads.
    pub leader: Option<Peer>,
    /// The cache has every write that was acknowledged before this. For a leader it is ahead of the clock.
    pub current_until: Instant,
    /// Why the last attempt to reach the shared log failed, if it did.
    pub problem: Option<String>,
    /// How many frames the log had that the cache lacked, at the last look.
    pub lag_frames: i64,
    /// How many of the journal's frames this process has applied as a follower.
    pub applied_count: u64,
    pub is_store_up: bool,
    /// Whether the signing key can be read.
    pub has_key: bool,
    /// Whether PostgreSQL waits for a replica before it acknowledges a commit.
    pub is_synchronous: bool,
}

impl Standing {
    /// How far the cache may be behind.
    pub fn age(&self) -> Duration {
        self.current_until.elapsed()
    }

    /// Whether no other server can have taken the lead.
    pub(super) fn holds_lease(&self) -> bool {
        matches!(self.role, Role::TakingOver | Role::Leading)
            && self.problem.is_none()
            && self.age().is_zero()
    }

    /// Whether callers' writes are made here.
    pub fn leads(&self) -> bool {
        self.role == Role::Leading && self.holds_lease()
    }
}
