//! Finds two entries of one file that have the same key and say different things.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use gpuledger_core::Invalid;
use gpuledger_core::facts::{Change, Fact, FactName};

/// Finds two different entries of one file that share a key without having an `id`.
#[derive(Default)]
pub(crate) struct Keys(HashMap<FactName, FirstEntry>);

struct FirstEntry {
    line: u64,
    change: Change,
}

impl Keys {
    /// Records the change's key, or refuses the change if it clashes with an earlier one.
    pub(crate) fn claim(&mut self, change: &Change, line: u64) -> Result<(), Invalid> {
        const REMEDY: &str = "keep one of them, or give each its own id if both are meant";
        let first = match self.0.entry(change.name.clone()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(FirstEntry { line, change: change.clone() });
                return Ok(());
            }
        };

        if !first.change.says_the_same_as(change) {
            let problem =
                format!("this and the different entry on line {} share the key {}", first.line, change.name);
            return Err(Invalid::new(problem, REMEDY));
        }
        if matches!(&change.fact, Some(Fact::Allocation(row)) if row.gpu_count.is_some()) {
            let problem =
                format!("this repeats line {}, and may be a second job or the same one", first.line);
            return Err(Invalid::new(problem, REMEDY));
        }
        Ok(())
    }
}
