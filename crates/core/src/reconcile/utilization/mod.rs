//! What the utilization report is made from: hours and money by model and site, what is still owed, how
//! soon GPUs earned, and where a buyer's idle time goes. It measures, and leaves the ratios to the report.

mod advice;
mod backlog;
mod idle;
mod patterns;
mod pools;
mod queues;
mod ramp;
mod sales;
mod sizing;
mod supply;
mod survey;
mod tally;
mod uses;

pub use advice::{Advice, Habits, Heading};
pub use backlog::Owed;
pub use idle::CoarseTime;
pub(crate) use idle::idle_habits;
pub use pools::{Filter, Pool};
pub use queues::Queue;
pub use ramp::Ramp;
pub use sales::Sale;
pub use survey::Survey;
pub(crate) use survey::survey_pools;
pub use tally::{Tallies, Tally};
