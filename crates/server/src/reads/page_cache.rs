//! Keeps a list that was worked out whole, so that its later pages need not work it out again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::failure::Answer;
use crate::lookup::{ListId, Page};

const LISTS_MAX: usize = 4;
/// A list whose next page is not asked for in this time is forgotten.
const PAUSE_MAX: Duration = Duration::from_secs(60);

struct Kept<T> {
    id: ListId,
    list: Arc<T>,
    last_read: Instant,
}

/// A list that is not found here is worked out again, with the same result.
pub(crate) struct PageCache<T> {
    kept: Mutex<VecDeque<Kept<T>>>,
}

impl<T> Default for PageCache<T> {
    fn default() -> Self {
        Self { kept: Mutex::default() }
    }
}

impl<T> PageCache<T> {
    /// Takes the list that `page` is of out of the cache, or works it out.
    pub(crate) fn take(&self, page: &Page, work_out: impl FnOnce() -> Answer<T>) -> Answer<Arc<T>> {
        let id = page.list_id();
        let mut kept = self.kept.lock();
        let index = kept.iter().position(|kept| page.cursor.is_some() && kept.id == id);
        let found = index.and_then(|index| kept.remove(index));
        drop(kept);
        found.map_or_else(|| work_out().map(Arc::new), |kept| Ok(kept.list))
    }

    /// Keeps `list` if it has a next page.
    pub(crate) fn keep(&self, page: &Page, list: Arc<T>, next_page_token: &str) {
        if !next_page_token.is_empty() {
            let mut kept = self.kept.lock();
            kept.truncate(LISTS_MAX - 1);
            kept.push_front(Kept { id: page.list_id(), list, last_read: Instant::now() });
        }
    }

    pub(crate) fn forget_abandoned(&self) {
        self.kept.lock().retain(|kept| kept.last_read.elapsed() < PAUSE_MAX);
    }
}
