//! The book's indexes. They are persistent, so a copy is cheap and shares memory.
//!
//! The methods that take `is_standing` add a fact if it is true, and take the fact out if it is false.

use std::hash::Hash;
use std::sync::Arc;

use imbl::OrdSet;

use super::Recorded;
use super::overlay_map::OverlayMap;
use crate::values::Instant;

/// What an index can be keyed by.
pub(super) trait Key: Ord + Hash + Clone {}

impl<K: Ord + Hash + Clone> Key for K {}

/// Facts under a key, in order of name. A change copies the key's whole list, so each key should have few.
#[derive(Debug, Clone)]
pub(super) struct ByKey<K: Key> {
    facts: OverlayMap<K, Arc<Vec<Arc<Recorded>>>>,
    /// The keys of `facts`, which does not keep them in order.
    keys: OrdSet<K>,
}

impl<K: Key> Default for ByKey<K> {
    fn default() -> Self {
        Self { facts: OverlayMap::default(), keys: OrdSet::new() }
    }
}

impl<K: Key> ByKey<K> {
    pub(super) fn set(&mut self, key: &K, recorded: &Arc<Recorded>, is_standing: bool) {
        let facts = Arc::make_mut(self.facts.get_or_default(key.clone()));
        if facts.is_empty() {
            self.keys.insert(key.clone());
        }
        match facts.binary_search_by(|known| known.name.cmp(&recorded.name)) {
            Err(place) if is_standing => facts.insert(place, recorded.clone()),
            Ok(place) if !is_standing => {
                facts.remove(place);
            }
            _ => {}
        }
        if facts.is_empty() {
            self.facts.remove(key);
            self.keys.remove(key);
        }
    }

    pub(super) fn get<'a>(&'a self, key: &K) -> impl Iterator<Item = &'a Recorded> + use<'a, K> {
        self.facts.get(key).into_iter().flat_map(|facts| facts.iter().map(Arc::as_ref))
    }

    /// The keys that have facts, in order.
    pub(super) fn keys(&self) -> impl Iterator<Item = &K> {
        self.keys.iter()
    }
}

/// A fact with the end of its span, by which it is sorted.
#[derive(Debug, Clone)]
struct Dated {
    end: Instant,
    recorded: Arc<Recorded>,
}

/// A run of one key's facts, in order of end and then name.
type Chunk = Arc<Vec<Dated>>;

/// A change copies one chunk, so a chunk that reaches this length is split in two.
const CHUNK_LENGTH_MAX: usize = 128;

/// Facts under a key, in order of end, so that the recent ones are found without reading the others.
#[derive(Debug, Clone)]
pub(super) struct ByEnd<K: Key> {
    chunks: OverlayMap<K, Arc<Vec<Chunk>>>,
}

impl<K: Key> Default for ByEnd<K> {
    fn default() -> Self {
        Self { chunks: OverlayMap::default() }
    }
}

/// The index of the first chunk that holds a fact for which `is_before` is false.
fn first_reaching(chunks: &[Chunk], is_before: impl Fn(&Dated) -> bool) -> usize {
    chunks.partition_point(|chunk| chunk.last().is_some_and(&is_before))
}

impl<K: Key> ByEnd<K> {
    pub(super) fn set(&mut self, key: &K, end: Instant, recorded: &Arc<Recorded>, is_standing: bool) {
        let chunks = Arc::make_mut(self.chunks.get_or_default(key.clone()));
        if chunks.is_empty() {
            chunks.push(Chunk::default());
        }

        let is_before =
            |known: &Dated| known.end < end || (known.end == end && known.recorded.name < recorded.name);
        let index = first_reaching(chunks, is_before).min(chunks.len() - 1);
        let chunk = Arc::make_mut(&mut chunks[index]);
        let place = chunk.partition_point(is_before);
        if is_standing {
            chunk.insert(place, Dated { end, recorded: recorded.clone() });
        } else if chunk.get(place).is_some_and(|known| known.recorded.name == recorded.name) {
            chunk.remove(place);
        }

        if chunk.len() >= CHUNK_LENGTH_MAX {
            let later = chunk.split_off(CHUNK_LENGTH_MAX / 2);
            chunk.shrink_to_fit();
            chunks.insert(index + 1, Arc::new(later));
        } else if chunk.is_empty() {
            chunks.remove(index);
        }
    }

    /// The index's own copy of `key` if it has one, so that a million facts need not each have their own.
    pub(super) fn shared(&self, key: &K) -> K {
        self.chunks.get_key_value(key).map_or(key, |(known, _)| known).clone()
    }

    /// The keys that have had facts, in no order.
    pub(super) fn keys(&self) -> impl Iterator<Item = &K> {
        self.chunks.keys()
    }

    /// The facts of `key` that end at `since` or later, in order of end.
    pub(super) fn get<'a>(
        &'a self,
        key: &K,
        since: Instant,
    ) -> impl Iterator<Item = &'a Recorded> + use<'a, K> {
        let is_before = move |dated: &Dated| dated.end < since;
        let chunks: &[Chunk] = match self.chunks.get(key) {
            Some(chunks) => &chunks[first_reaching(chunks, is_before)..],
            None => &[],
        };
        chunks
            .iter()
            .flat_map(|chunk| chunk.iter())
            .skip_while(move |dated| is_before(dated))
            .map(|dated| dated.recorded.as_ref())
    }
}

/// How many standing facts name each key.
#[derive(Debug, Clone)]
pub(super) struct Tally<K: Key> {
    counts: OverlayMap<K, usize>,
}

impl<K: Key> Default for Tally<K> {
    fn default() -> Self {
        Self { counts: OverlayMap::default() }
    }
}

impl<K: Key> Tally<K> {
    /// Counts one fact more or one fewer. A key that no fact names is forgotten.
    pub(super) fn count(&mut self, key: &K, is_standing: bool) {
        let count = self.counts.get_or_default(key.clone());
        if is_standing {
            *count += 1;
        } else if *count > 1 {
            *count -= 1;
        } else {
            self.counts.remove(key);
        }
    }

    /// The keys that some fact names, in order.
    pub(super) fn keys(&self) -> impl Iterator<Item = &K> {
        let mut keys = Vec::from_iter(self.counts.keys());
        keys.sort_unstable();
        keys.into_iter()
    }
}
