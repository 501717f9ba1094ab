//! The journal's records, their bytes, and an index into them. It does not know what the records mean.

mod encoding;
mod index;
mod records;

pub use encoding::read_statement;
pub(crate) use encoding::{MAGIC, decode, encode, read, stored_bytes};
pub(crate) use index::Index;
pub use records::{AdminRecord, OWN_ACTOR, Version};
pub(crate) use records::{ClosedStatement, JournalWrite, Location, Record};
