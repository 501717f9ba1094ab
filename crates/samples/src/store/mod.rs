//! The store's state: which segments, catalogs and unsealed samples it has, and the work that rearranges them.

mod archiving;
mod check;
mod clock;
mod compaction;
mod layout;
mod sample_store;
mod seal;
mod sharing;

pub use check::SampleCounts;
pub use layout::Frozen;
pub(crate) use layout::Layout;
pub use sample_store::SampleStore;
