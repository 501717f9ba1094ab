//! The portal's routes, forms and sessions over HTTP. tests/browser has what needs a browser.

mod forms;
mod heat;
mod pages;
mod roles;
mod sessions;
pub(crate) mod visitor;
