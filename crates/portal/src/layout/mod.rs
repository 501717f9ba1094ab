//! The pieces that pages are made of. They make no call.

pub(crate) mod charts;
mod frame;
pub(crate) mod inputs;
mod kinds;
mod list;
pub(crate) mod parts;
pub(crate) mod proposals;
pub(crate) mod records;
mod sheets;
pub(crate) mod words;

pub(crate) use frame::{Frame, document, refusal};
pub(crate) use kinds::kind_in_words;
pub(crate) use list::{Column, List};
pub(crate) use sheets::on_screen;
