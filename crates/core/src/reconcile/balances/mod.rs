//! Stage 4: free credits, prepayments and commitments, the only things that carry from one period to the
//! next.

mod purses;
mod uncovered;

pub(crate) use purses::{Purse, Purses};
pub(crate) use uncovered::Uncovered;
