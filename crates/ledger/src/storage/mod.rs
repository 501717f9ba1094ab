//! Keeps the journal and the sample store in step, under one sequence of positions. Every write to either
//! goes through a [`Turn`].

mod seal;
mod turn;
mod upgrade;

pub(crate) use turn::{Storage, Turn};
