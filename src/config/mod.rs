//! The TOML files that configure a command: its settings, sign-in and webhooks.

mod keys;
pub(crate) mod settings;
pub(crate) mod sign_in;
pub(crate) mod webhooks;
