//! What one copy of the book has read of the saved history. It lends those facts out, so it keeps them for
//! as long as it lives. A new copy starts with none, which is how a long job bounds its memory.

use std::fmt;
use std::sync::OnceLock;

use elsa::sync::FrozenMap;

use super::Recorded;
use super::saved::Owner;
use crate::facts::FactName;
use crate::figures::Closed;
use crate::values::{DAY, Instant};

#[derive(Default)]
pub(super) struct Loaded {
    rows: FrozenMap<Owner, Box<OnceLock<Rows>>>,
    pub(super) by_name: FrozenMap<FactName, Box<Option<Recorded>>>,
    /// By statement number.
    pub(super) closed: FrozenMap<i64, Box<Closed>>,
}

/// One read of an owner's allocations.
struct Rows {
    since: Instant,
    /// Those that end at `since` or later, in order of end and name.
    rows: Vec<Recorded>,
    /// A later read that had to go further back.
    longer: Box<OnceLock<Rows>>,
}

impl Loaded {
    /// The owner's allocations that end at `since` or later. `read` gives them from any instant, in order.
    pub(super) fn rows(
        &self,
        owner: &Owner,
        since: Instant,
        read: impl Fn(Instant) -> Vec<Recorded>,
    ) -> &[Recorded] {
        // Questions about one period differ by minutes, so reading from the day before answers them all.
        let day_before = since + -(since.millis().rem_euclid(DAY) + DAY);
        let mut slot =
            self.rows.get(owner).unwrap_or_else(|| self.rows.insert(owner.clone(), Box::default()));
        loop {
            let known = slot.get_or_init(|| Rows {
                since: day_before,
                rows: read(day_before),
                longer: Box::default(),
            });
            if known.since <= since {
                return &known.rows[known.rows.partition_point(|row| row.end() < since)..];
            }
            slot = &known.longer;
        }
    }
}

impl Clone for Loaded {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl fmt::Debug for Loaded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Loaded")
    }
}
