//! Stage 4: free credits, prepayments and commitments, the only things that carry from one period to the
//! next.

mod uncovered;
mod wallet;

pub(crate) use uncovered::Uncovered;
pub(crate) use wallet::{Purse, Wallet};
