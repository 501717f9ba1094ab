//! Bounds what reads cost: how many run at once, for how long, and how often the same one is worked out.

mod calculation;
mod fair_pool;
mod page_cache;
#[cfg(test)]
mod tests;

pub(crate) use calculation::{Calculations, Priority, let_samples_go_first, on_own_thread};
pub(crate) use fair_pool::FairPool;
pub(crate) use page_cache::PageCache;
