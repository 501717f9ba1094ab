//! The book's ways of filing. They are persistent, so a copy is cheap and shares memory.

use std::hash::Hash;
use std::sync::Arc;

use imbl::OrdSet;

use super::Recorded;
use super::overlay_map::OverlayMap;
use crate::values::Instant;

pub(crate) trait Key: Ord + Hash + Clone {}

impl<K: Ord + Hash + Clone> Key for K {}

/// Facts filed under a key, in order of name. For keys that have few.
#[derive(Debug, Clone)]
pub(crate) struct ByKey<K: Key>(OverlayMap<K, Arc<Vec<Arc<Recorded>>>>, OrdSet<K>);

impl<K: Key> Default for ByKey<K> {
    fn default() -> Self {
        Self(OverlayMap::default(), OrdSet::new())
    }
}

impl<K: Key> ByKey<K> {
    pub(crate) fn set(&mut self, key: &K, recorded: &Arc<Recorded>, is_standing: bool) {
        let facts = Arc::make_mut(self.0.get_or_default(key.clone()));
        if facts.is_empty() {
            self.1.insert(key.clone());
        }
        match (facts.binary_search_by(|it| it.name.cmp(&recorded.name)), is_standing) {
            (Err(place), true) => facts.insert(place, recorded.clone()),
            (Ok(place), false) => drop(facts.remove(place)),
            _ => {}
        }
        if facts.is_empty() {
            self.0.remove(key);
            self.1.remove(key);
        }
    }

    pub(crate) fn get<'a>(&'a self, key: &K) -> impl Iterator<Item = &'a Recorded> + use<'a, K> {
        self.0.get(key).into_iter().flat_map(|facts| facts.iter().map(Arc::as_ref))
    }

    /// In order.
    pub(crate) fn keys(&self) -> impl Iterator<Item = &K> {
        self.1.iter()
    }
}

/// Facts with their ends, in order of end and then name.
type Chunk = Arc<Vec<(Instant, Arc<Recorded>)>>;

/// A change copies one drawer, so none is let to grow past this.
const DRAWER_LENGTH_MAX: usize = 128;

/// Facts filed under a key by their end, so that the recent ones are found without the others.
#[derive(Debug, Clone)]
pub(crate) struct ByEnd<K: Key>(OverlayMap<K, Arc<Vec<Chunk>>>);

impl<K: Key> Default for ByEnd<K> {
    fn default() -> Self {
        Self(OverlayMap::default())
    }
}

/// The first drawer that does not lie wholly before something.
fn first_reaching(drawers: &[Chunk], is_before: impl Fn(&(Instant, Arc<Recorded>)) -> bool) -> usize {
    drawers.partition_point(|drawer| drawer.last().is_some_and(&is_before))
}

impl<K: Key> ByEnd<K> {
    pub(crate) fn set(&mut self, key: &K, end: Instant, recorded: &Arc<Recorded>, is_standing: bool) {
        let drawers = Arc::make_mut(self.0.get_or_default(key.clone()));
        let is_before =
            |it: &(Instant, Arc<Recorded>)| it.0 < end || (it.0 == end && it.1.name < recorded.name);
        if drawers.is_empty() {
            drawers.push(Chunk::default());
        }
        let index = first_reaching(drawers, is_before).min(drawers.len() - 1);
        let drawer = Arc::make_mut(&mut drawers[index]);
        let place = drawer.partition_point(is_before);
        if is_standing {
            drawer.insert(place, (end, recorded.clone()));
        } else if drawer.get(place).is_some_and(|it| it.1.name == recorded.name) {
            drawer.remove(place);
        }
        if drawer.len() >= DRAWER_LENGTH_MAX {
            let later = drawer.split_off(DRAWER_LENGTH_MAX / 2);
            drawer.shrink_to_fit();
            drawers.insert(index + 1, Arc::new(later));
        } else if drawer.is_empty() {
            drawers.remove(index);
        }
    }

    /// `facts` are all that `key` has, in any order.
    pub(crate) fn fill(&mut self, key: K, mut facts: Vec<(Instant, Arc<Recorded>)>) {
        facts.sort_unstable_by(|a, b| a.0.cmp(&b.0).then_with(|| a.1.name.cmp(&b.1.name)));
        let (count, mut facts) = (facts.len().div_ceil(DRAWER_LENGTH_MAX / 2), facts.into_iter());
        let drawers = (0..count).map(|_| Arc::new(facts.by_ref().take(DRAWER_LENGTH_MAX / 2).collect()));
        self.0.insert(key, Arc::new(drawers.collect()));
    }

    /// The copy of `key` that it holds already, so that a million facts need not each have their own.
    pub(crate) fn shared(&self, key: &K) -> K {
        self.0.get_key_value(key).map_or(key, |(known, _)| known).clone()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Recorded> {
        sorted(self.0.keys()).flat_map(|key| self.get(key, Instant::EPOCH))
    }

    /// Those that end at `since` or later, in order of end.
    pub(crate) fn get<'a>(
        &'a self,
        key: &K,
        since: Instant,
    ) -> impl Iterator<Item = &'a Recorded> + use<'a, K> {
        let drawers =
            self.0.get(key).map_or(&[][..], |drawers| &drawers[first_reaching(drawers, |it| it.0 < since)..]);
        drawers.iter().flat_map(|it| it.iter()).skip_while(move |it| it.0 < since).map(|it| it.1.as_ref())
    }
}

/// How many standing facts name each key.
#[derive(Debug, Clone)]
pub(crate) struct Tally<K: Key>(OverlayMap<K, usize>);

impl<K: Key> Default for Tally<K> {
    fn default() -> Self {
        Self(OverlayMap::default())
    }
}

impl<K: Key> Tally<K> {
    pub(crate) fn set(&mut self, key: K, count: usize) {
        self.0.insert(key, count);
    }

    pub(crate) fn count(&mut self, key: &K, is_standing: bool) {
        match self.0.get_or_default(key.clone()) {
            count if is_standing => *count += 1,
            count @ 2.. => *count -= 1,
            _ => _ = self.0.remove(key),
        }
    }

    pub(crate) fn keys(&self) -> impl Iterator<Item = &K> {
        sorted(self.0.keys())
    }
}

fn sorted<'a, K: Key + 'a>(keys: impl Iterator<Item = &'a K>) -> impl Iterator<Item = &'a K> {
    let mut keys = Vec::from_iter(keys);
    keys.sort_unstable();
    keys.into_iter()
}
