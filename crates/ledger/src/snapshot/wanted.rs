//! Lets a long calculation stop once nobody waits for it.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

thread_local! {
    static IS_WANTED: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

/// Puts back the flag that the thread had before, also when it unwinds.
struct Restore(Option<Arc<AtomicBool>>);

impl Drop for Restore {
    fn drop(&mut self) {
        IS_WANTED.set(self.0.take());
    }
}

/// Does `work`. Calculations on the snapshots that it takes fail soon after `is_wanted` is cleared, on any thread.
pub fn while_wanted<T>(is_wanted: Arc<AtomicBool>, work: impl FnOnce() -> T) -> T {
    let _restore = Restore(IS_WANTED.replace(Some(is_wanted)));
    work()
}

/// The flag for a snapshot that this thread takes now.
pub(super) fn current_flag() -> Option<Arc<AtomicBool>> {
    IS_WANTED.with_borrow(Clone::clone)
}
