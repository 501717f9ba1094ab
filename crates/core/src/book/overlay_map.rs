//! A map that is cheap to copy, and as quick as a plain one for what it held before its first copy.
//! After a start, that is all that was loaded. A persistent map alone would miss the cache at every level.

use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use imbl::shared_ptr::DefaultSharedPtr;

type Persistent<K, V> = imbl::GenericHashMap<K, V, foldhash::fast::RandomState, DefaultSharedPtr>;

/// A plain map that copies share, under a persistent map of each copy's own changes.
#[derive(Debug, Clone)]
pub(super) struct OverlayMap<K: Hash + Eq, V> {
    base: Arc<HashMap<K, V>>,
    /// The changes since `base` was first shared. `None` hides a key of `base`.
    changes: Persistent<K, Option<V>>,
}

impl<K: Hash + Eq, V> Default for OverlayMap<K, V> {
    fn default() -> Self {
        Self { base: Arc::default(), changes: Persistent::default() }
    }
}

impl<K: Hash + Eq + Clone, V: Clone> OverlayMap<K, V> {
    /// Whether a write can go straight to `base`: no copy shares it, and no change lies over it.
    fn owns_base(&self) -> bool {
        self.changes.is_empty() && Arc::strong_count(&self.base) == 1
    }

    pub(super) fn get(&self, key: &K) -> Option<&V> {
        self.get_key_value(key).map(|(_, value)| value)
    }

    pub(super) fn get_key_value(&self, key: &K) -> Option<(&K, &V)> {
        match self.changes.get_key_value(key) {
            Some((key, value)) => Some((key, value.as_ref()?)),
            None => self.base.get_key_value(key),
        }
    }

    pub(super) fn get_or_default(&mut self, key: K) -> &mut V
    where
        V: Default,
    {
        if self.owns_base() {
            return Arc::make_mut(&mut self.base).entry(key).or_default();
        }
        let in_base = self.base.get(&key);
        self.changes.entry(key).or_insert_with(|| in_base.cloned()).get_or_insert_default()
    }

    /// Returns the value that was replaced.
    pub(super) fn insert(&mut self, key: K, value: V) -> Option<V> {
        if self.owns_base() {
            return Arc::make_mut(&mut self.base).insert(key, value);
        }
        let in_base = self.base.get(&key);
        self.changes.insert(key, Some(value)).unwrap_or_else(|| in_base.cloned())
    }

    /// Returns the value that was removed.
    pub(super) fn remove(&mut self, key: &K) -> Option<V> {
        if self.owns_base() {
            return Arc::make_mut(&mut self.base).remove(key);
        }
        match self.base.get(key) {
            Some(in_base) => self.changes.insert(key.clone(), None).unwrap_or_else(|| Some(in_base.clone())),
            None => self.changes.remove(key).flatten(),
        }
    }

    /// The keys, in no particular order.
    pub(super) fn keys(&self) -> impl Iterator<Item = &K> {
        let changed = self.changes.iter().filter(|(_, value)| value.is_some()).map(|(key, _)| key);
        self.base.keys().filter(|key| !self.changes.contains_key(*key)).chain(changed)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn every_copy_holds_what_a_plain_map_would() {
        let mut random = StdRng::seed_from_u64(1);
        for _ in 0..200 {
            let mut copies = vec![(OverlayMap::<u8, u32>::default(), BTreeMap::new())];
            for value in 0..200 {
                let at = random.random_range(0..copies.len());
                let key = random.random_range(0..12);
                let (map, plain) = &mut copies[at];
                match random.random_range(0..40) {
                    0 => copies.push(copies[at].clone()),
                    1..=2 => copies = vec![copies.swap_remove(at)],
                    3..=15 => assert_eq!(map.remove(&key), plain.remove(&key)),
                    16..=28 => assert_eq!(map.insert(key, value), plain.insert(key, value)),
                    _ => {
                        *map.get_or_default(key) += value;
                        *plain.entry(key).or_default() += value;
                    }
                }
                for (map, plain) in &copies {
                    let mut keys = Vec::from_iter(map.keys());
                    keys.sort();
                    assert_eq!(keys, Vec::from_iter(plain.keys()));
                    assert!((0..12).all(|key| map.get(&key) == plain.get(&key)));
                }
            }
        }
    }
}
