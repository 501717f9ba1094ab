//! Pages of text, one file for each kind of answer.
//! The tables that a sheet shows too are written for any `Surface`.

mod access;
mod audit;
mod balances;
mod close;
mod disputes;
mod explain;
mod facts;
pub(crate) mod figures;
mod fleet;
pub(crate) mod heading;
pub(crate) mod incidents;
pub(crate) mod lines;
mod live;
mod nodes;
mod rental;
mod review;
mod statement;
mod usage;
mod what_if;
mod writes;

pub use access::{approvals, tokens};
pub use audit::{audit, audit_finding, audit_gaps, brief_audit};
pub use balances::balances;
pub use close::{brief_close, close, feed_entry, whole_close};
pub use disputes::{
    comparison, comparison_summary, difference_in_words, difference_place, dispute, dispute_state_in_words,
    dispute_step_in_words, dispute_subject, disputes,
};
pub use explain::explanation;
pub use facts::facts;
pub(crate) use figures::{Figure, HOURS, MONEY, percent, ratio_row, shows_costs};
pub use fleet::{fleet, fleet_figures};
pub use incidents::{cause_in_words, incident_groups, incident_places, late_deliveries, verdict_in_words};
pub use live::{event_entry, reported_use, spendable};
pub use nodes::{method_name, node_table, nodes};
pub use rental::{rental, rental_json};
pub use review::{changes, sample, sample_in_words};
pub use statement::statement;
pub(crate) use statement::{
    balance_table, has_gpu_hours, has_own_figures, has_ratios, has_reservations, own_figures,
};
pub use usage::usage;
pub use what_if::{what_if, what_if_json};
pub use writes::{import, write};

/// What a statement says of a line whose lists are cut short.
pub(crate) const ABRIDGED: &str =
    "The lists of units and incidents are cut short; `gpuledger explain --format json` gives them whole.";
