//! The ledger as it was at one position: its book, its samples and its statements. Later writes do not show.

mod copies;
mod evidence;
mod samples;
mod trail;
mod view;
mod wanted;

pub use evidence::{EvidenceBuilder, EvidenceInputs, read_resumption, read_spans, read_steps};
pub use trail::{TrailContent, TrailEntry};
pub use view::{AsOf, Snapshot};
pub use wanted::while_wanted;
