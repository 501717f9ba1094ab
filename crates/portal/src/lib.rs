//! The web portal: pages made on the server, with no script.
//!
//! It is a client of the gRPC service with the visitor's session, so it has no access rules of its own.

#![forbid(unsafe_code)]

mod forms;
mod layout;
mod pages;
mod routes;
mod sign_in;
mod web;

pub use routes::{keeps_sessions, routes, routes_with, serves};
pub use sign_in::{Grant, Guest, OpenId, OpenIdConfig, Proof, Sessions, Settings, link_address};
