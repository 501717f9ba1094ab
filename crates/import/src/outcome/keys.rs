//! Finds two entries of one file that have the same key and say different things.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use gpuledger_core::Invalid;
use gpuledger_core::facts::{Change, Fact, FactName};

/// Finds two different entries of one file that share a key without having an `id`.
#[derive(Default)]
pub(crate) struct Keys(HashMap<FactName, (u64, Change)>);

impl Keys {
    pub(crate) fn claim(&mut self, change: &Change, line: u64) -> Result<(), Invalid> {
        match self.0.entry(change.name.clone()) {
            Entry::Occupied(first) if !first.get().1.says_the_same_as(change) => Err(Invalid::new(
                format!(
                    "this and the different entry on line {} share the key {}",
                    first.get().0,
                    change.name
                ),
                "keep one of them, or give each its own id if both are meant",
            )),
            Entry::Occupied(first) if matches!(&change.fact, Some(Fact::Allocation(row)) if row.gpu_count.is_some()) => {
                Err(Invalid::new(
                    format!("this repeats line {}, and may be a second job or the same one", first.get().0),
                    "keep one of them, or give each its own id if both are meant",
                ))
            }
            entry => {
                entry.or_insert_with(|| (line, change.clone()));
                Ok(())
            }
        }
    }
}
