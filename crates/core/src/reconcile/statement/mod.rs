//! Stage 6: joins a bill with activity and findings. It treats every period as if none were closed.

mod assemble;
mod correction;
mod review;
mod review_counts;
mod review_items;
mod review_terms;

pub use assemble::Statement;
pub(crate) use assemble::statement_of;
pub use correction::Correction;
