//! The ledger as it was at one position: its book, its samples and its statements. Later writes do not show.

mod evidence;
mod samples;
mod view;

pub use evidence::{EvidenceBuilder, EvidenceInputs, read_spans, read_steps};
pub use view::{AsOf, Snapshot};
