//! A file for each command.

pub(crate) mod collect;
pub(crate) mod demo;
pub(crate) mod import;
pub(crate) mod reconcile;
pub(crate) mod serve;
pub(crate) mod statement;
pub(crate) mod usage;
