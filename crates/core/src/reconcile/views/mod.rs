//! Other ways to look at the same stages: explanations, usage, heat maps, live balances and the fleet.
//! No statement depends on them.

mod coverage;
mod explain;
mod fleet;
mod funds;
mod heat;
mod heat_bands;
mod incidents;
mod launch;
mod projection;
mod spending;
mod strays;
mod unused;
mod usage;
mod verdicts;

pub(crate) use coverage::covered_periods;
pub(crate) use explain::explain_line;
pub use explain::{Explanation, Interval};
pub use fleet::{Fleet, FleetFigures, FleetHours};
pub(crate) use fleet::{available_list_value, drafted_bills, fleet_currency, fleet_view, sampled_hours};
pub use funds::{EndingGrant, Funds};
pub(crate) use funds::{funds_and_holdings, funds_of};
pub(crate) use heat::heat_map;
pub use heat::{Heat, HeatCell, Seat};
pub use heat_bands::HeatBand;
pub use incidents::Outage;
pub(crate) use incidents::felt_outages;
pub use launch::LaunchCheck;
pub(crate) use launch::check_launch;
pub use projection::{LiveBalance, Outlook};
pub(crate) use projection::{balance_outlook, undecided_credits};
pub(crate) use spending::{gross_by_bucket, label_keys, restated_lines};
pub(crate) use unused::unused_hours;
pub use usage::{Granularity, Usage, UsageScope};
pub(crate) use usage::{knows_target, usage_by_bucket};
pub(crate) use verdicts::judged_incidents;
pub use verdicts::{JudgedIncident, Verdict};
