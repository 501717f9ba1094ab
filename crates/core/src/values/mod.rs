//! The plain values that everything else is made of: time, money, shares and names. They know nothing
//! of facts or contracts, and hold no floats.

pub mod exact;
mod hardware;
mod invalid;
pub mod mig;
mod models;
mod money;
mod names;
mod period;
mod quantity;
mod rules;
mod span_index;
mod spans;
mod time;

pub use hardware::{HARDWARE_XIDS, HARMLESS_XIDS, KILOWATTS_MAX};
pub use invalid::{Invalid, quote};
pub use models::unknown_model;
pub(crate) use models::{Fit, built_in_model};
pub use money::{Amount, Currency};
pub(crate) use names::has_control;
pub use names::{
    ContractId, FactId, GpuId, ItemName, Model, NodeId, Rack, Site, StreamId, id_part, percent_encoded,
};
pub use period::{Period, Zone};
pub use quantity::{GpuTime, Share, Utilization};
pub use rules::Rules;
pub(crate) use span_index::SpanIndex;
pub(crate) use spans::spread;
pub use spans::{SpanSet, Steps, cut};
pub use time::{DAY, HOUR, Instant, MINUTE, Millis, SECOND, Span, describe_duration};
