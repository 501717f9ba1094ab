//! What billing staff do at the end of a month: outages, approvals, what blocks each contract, and the close.

mod approvals;
mod blockers;
mod close;
mod outages;
mod remedies;

pub(super) use approvals::{approval, approvals, waiting_approvals};
pub(super) use blockers::blockers;
pub(super) use close::{State, close, dry_run};
pub(super) use outages::{outage_list, outages, outages_in};
pub(super) use remedies::{Trouble, remedies};
