//! What a customer sees of its money: its home, its terms, its statements and their lines.

mod attention;
mod contracts;
mod home;
mod line;
mod statement;
mod terms;

pub(super) use contracts::{contracts, statements};
pub(super) use home::{home, home_of};
pub(super) use line::line;
pub(super) use statement::{incident_table, incidents, statement};
