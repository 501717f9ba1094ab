//! Finds events and stores them, and gives each reader those that it may see.

mod agenda;
mod found;
mod reading;
mod sources;
mod watcher;

pub(crate) use reading::{Wanted, shortened};
pub(crate) use watcher::{Sources, Watcher};
