//! Opens, answers and decides disputes. A step is stored in the same write as the facts that it changes, and
//! every write here holds the approvals' turn, so that no two cross.

mod cautions;
mod credit;
mod deciding;
mod opening;
mod remedy;
mod steps;

pub(crate) use deciding::{check_still_holds, decide};
pub(crate) use opening::open;
pub(crate) use steps::reply;
