//! Messages about an allocation that may leave out its contract, its hardware or its start.

use gpuledger_core::facts::PartialAllocation;
use gpuledger_core::{Instant, Invalid};

use crate::fields::{Checked, parsed, stamp};
use crate::v1;

/// Stands in for a name that is lacking, so that the rest is read like any allocation.
const LACKING: &str = "lacking";

impl TryFrom<v1::Allocation> for PartialAllocation {
    type Error = Invalid;

    fn try_from(message: v1::Allocation) -> Checked<Self> {
        let id = parsed("id", &message.id)?;
        let has_contract = !message.contract.is_empty();
        let has_target = message.target.is_some();
        let has_start = message.start_time.is_some();
        let filled = v1::Allocation {
            contract: if has_contract { message.contract } else { LACKING.to_owned() },
            target: message.target.or_else(|| Some(v1::allocation::Target::Node(LACKING.to_owned()))),
            start_time: message.start_time.or(stamp(Instant::EPOCH)),
            ..message
        };
        Ok(Self { id, row: filled.try_into()?, has_contract, has_target, has_start })
    }
}

impl From<&PartialAllocation> for v1::Allocation {
    fn from(partial: &PartialAllocation) -> Self {
        let filled = Self::from(&partial.row);
        Self {
            contract: if partial.has_contract { filled.contract } else { String::new() },
            target: filled.target.filter(|_| partial.has_target),
            start_time: filled.start_time.filter(|_| partial.has_start),
            ..filled
        }
    }
}
