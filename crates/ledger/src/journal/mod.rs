//! The journal's records, their bytes, and an index of request ids. It does not know what the records mean.

mod encoding;
mod file;
mod records;
mod requests;

pub use encoding::read_statement;
pub(crate) use encoding::{MAGIC, encode, records_in, stored_bytes};
pub(crate) use file::JournalFile;
pub use records::{AdminRecord, OWN_ACTOR, StatementLocation, Version};
pub(crate) use records::{ClosedStatement, Leaf, Location, NewWrite, Record, Stored, VersionLocation};
pub(crate) use requests::RequestIndex;
