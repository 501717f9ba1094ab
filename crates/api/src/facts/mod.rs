//! Facts, to and from messages. Most are paired field by field, in `pairing.rs`. Those with a choice of
//! fields or a default of their own are written out.
//!
//! A conversion checks only what it must to build the value. The limits in `Change::check` are for new
//! writes, so that tightening one can never make a stored fact unreadable.

mod business;
mod change;
mod contracts;
mod feeds;
mod fleet;
mod grants;
mod pairing;
mod partial;
mod prices;
