//! The ways in: a token, a single-use link, OpenID Connect, and the demo's guests. Each ends in a session.

mod entrance;
mod grants;
mod open_id;
mod routes;

pub(crate) use entrance::{Entrance, TokenInCookie};
pub use entrance::{Guest, Proof, Sessions, Settings};
pub use grants::Grant;
pub use open_id::{OpenId, OpenIdConfig};
pub use routes::link_address;
pub(crate) use routes::{by_link, by_token, from_provider, sign_out, to_provider};
