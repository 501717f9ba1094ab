//! Bounds what reads cost: how many run at once, for how long, and how often the same one is worked out.

mod calculation;
mod fair_pool;
mod page_cache;
#[cfg(test)]
mod tests;

pub(crate) use calculation::{Calculations, let_samples_go_first};
pub(crate) use fair_pool::FairPool;
pub(crate) use page_cache::PageCache;
