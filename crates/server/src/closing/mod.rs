//! Works out what a close would issue, and what blocks it. It writes nothing, and knows no approval limit.

mod clock;
mod loose_ends;
mod prepare;

pub(crate) use clock::ClockWatch;
pub(crate) use prepare::prepare_close;
