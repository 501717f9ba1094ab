//! Delivers events to the endpoints in the server's settings, as the Standard Webhooks specification has it.

mod delivery;
mod endpoint;

pub(crate) use delivery::{deliver, enrol};
pub use endpoint::Webhook;
