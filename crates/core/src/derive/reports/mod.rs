//! What messages about use come to: the version of the fact that each calls for, and why some use is not billed.

mod merge;
mod message;
mod problems;
mod unbilled;

pub use merge::Merged;
pub use message::Report;
pub use problems::{Problem, ProblemKind};
