//! Immutable files of sorted keys and values. They know nothing of what the keys mean.
//!
//! A key's *group* is its part before the first zero byte. A table can tell that it lacks a group without a read.
//! Every failure to read a table is an [`crate::Error::Index`], since all that it holds can be made again.

mod filter;
mod stack;
mod table;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use stack::Stack;
pub(crate) use table::{Table, TableId};
pub(crate) use writer::{Pairs, write_table};
