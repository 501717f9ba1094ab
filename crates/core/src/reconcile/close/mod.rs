//! What closed statements mean for later ones: which periods are drafts, what has changed since a close and
//! must be corrected, whether a period can close, and which facts its statement rests on.

mod blockers;
mod corrections;
mod drafts;
mod forecast;
mod hardware_impact;
mod impact;
mod price_scope;
mod readiness;
mod resume_point;
mod scope;

pub(crate) use blockers::name_facts;
pub(crate) use corrections::{corrections_amount, corrections_of, reached_periods, restated_money};
pub(crate) use drafts::{
    amounts_due, carrying_period, corrections_statement, first_open_period, next_to_close, open_bills,
    open_statements,
};
pub(crate) use forecast::forecast;
pub(crate) use impact::counts_silence;
pub use readiness::Readiness;
pub(crate) use readiness::{readiness_to_close, readiness_to_correct};
pub(crate) use resume_point::{holdings_to_bill, open_holdings};
pub use scope::FactsUsed;
pub(crate) use scope::facts_used;
