//! Tells from its content what a file is, and hands it to the right reader.

mod inputs;
mod invoices;
mod json;
mod read;
mod unread;

pub use inputs::{Input, expand};
pub use invoices::{Invoice, read_invoices};
pub use read::read;
