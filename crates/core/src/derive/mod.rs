//! What follows from the facts that stand: where each GPU was, which contract an account belongs to, and
//! the new facts that reports from collectors and schedulers call for. Nothing here changes the book.

pub mod accounts;
mod health;
mod instances;
mod inventory;
pub mod jobs;
pub mod pods;
mod registrations;
pub mod reports;
mod routine;
pub mod running;

pub(crate) use instances::Placement;
pub(crate) use inventory::{GpuIncident, Inventory, Stay};
pub use routine::Weight;
