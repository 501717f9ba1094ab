//! A file for each command.

pub(crate) mod approvals;
pub(crate) mod audit;
pub(crate) mod balances;
pub(crate) mod bundle;
pub(crate) mod checkpoint;
pub(crate) mod close;
pub(crate) mod collect;
pub(crate) mod demo;
pub(crate) mod doctor;
pub(crate) mod explain;
pub(crate) mod facts;
pub(crate) mod feed;
pub(crate) mod history;
pub(crate) mod import;
pub(crate) mod init;
pub(crate) mod key;
pub(crate) mod nodes;
pub(crate) mod reconcile;
pub(crate) mod serve;
pub(crate) mod statement;
pub(crate) mod token;
pub(crate) mod usage;
pub(crate) mod verify;
pub(crate) mod withdraw;
