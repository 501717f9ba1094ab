//! Works out what a close would issue, and what blocks it. It writes nothing, and knows no approval limit.

mod loose_ends;
mod prepare;

pub(crate) use prepare::prepare_close;
