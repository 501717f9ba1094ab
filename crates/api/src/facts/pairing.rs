//! Converts a core struct to and from its message, given only which field goes with which.

use std::collections::BTreeMap;

use gpuledger_core::facts::business::{CostBasis, CostKind, DemandState, OutputUnit};
use gpuledger_core::facts::{Decision, Instalment, Labels};
use gpuledger_core::{ContractId, Currency, FactId, GpuId, Instant, ItemName, Model, Period};
use prost_types::Timestamp;
use rust_decimal::Decimal;

use crate::fields::{
    Checked, count, decimal, decimal_text, each, instant, optional, optional_decimal, optional_instant,
    parsed, stamp, text_of,
};
use crate::v1;

/// A type that has one way to be written in a message.
pub(super) trait Field: Sized {
    /// The type of the field in the message.
    type Wire;
    fn write(&self) -> Self::Wire;
    /// An error names `field`.
    fn read(field: &str, wire: Self::Wire) -> Checked<Self>;
}

/// Each line is `CORE TYPES => MESSAGE TYPE: HOW TO WRITE, HOW TO READ;`.
macro_rules! fields {
    ($($($core:ty),+ => $wire:ty: $write:expr, $read:expr;)+) => {$($(
        impl Field for $core {
            type Wire = $wire;

            fn write(&self) -> $wire {
                let write: fn(&Self) -> $wire = $write;
                write(self)
            }

            fn read(field: &str, wire: $wire) -> Checked<Self> {
                let read: fn(&str, $wire) -> Checked<Self> = $read;
                read(field, wire)
            }
        }
    )+)+};
}

fields! {
    String => String: Clone::clone, |_, text| Ok(text);
    bool => bool: Clone::clone, |_, flag| Ok(flag);
    i64 => i64: Clone::clone, |_, number| Ok(number);
    u32 => i32: |number| (*number).try_into().unwrap_or(i32::MAX), count;
    u64 => i64: |number| number.cast_signed(), |_, number| Ok(number.cast_unsigned());
    FactId, ContractId, GpuId, ItemName, Model, Period, CostKind, OutputUnit => String:
        ToString::to_string, |field, text| parsed(field, &text);
    Currency, CostBasis, DemandState => String:
        ToString::to_string, |field, text| Ok(optional(field, &text)?.unwrap_or_default());
    Option<Model>, Option<ContractId> => String:
        |name| text_of(name.as_ref()), |field, text| optional(field, &text);
    Decimal => String: ToString::to_string, |field, text| decimal(field, &text);
    Option<Decimal> => Option<String>: |number| decimal_text(*number), optional_decimal;
    Instant => Option<Timestamp>: |time| stamp(*time), instant;
    Option<Instant> => Option<Timestamp>: |time| time.and_then(stamp), optional_instant;
    Labels => BTreeMap<String, String>:
        |labels| labels.iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect(),
        |_, labels| Ok(labels.into_iter().collect());
    Decision => i32: |decision| v1::Decision::from(*decision).into(), v1::Decision::read;
    Vec<Instalment> => Vec<v1::Instalment>:
        |list| list.iter().map(Into::into).collect(), |field, list| each(field, list, TryInto::try_into);
}

/// Implements both conversions for each `Core => Message { same; core = wire; span }`. The braces list the
/// fields that have the same name on both sides, then those whose names differ, then a span that is
/// `start_time` and `end_time` in the message. A field that is left out does not compile.
macro_rules! paired {
    ($(
        $core:ident => $message:ident {
            $($same:ident),+ $(; $($field:ident = $wire:ident),* $(; $span:ident)?)?
        }
    )+) => {$(
        impl From<&$core> for v1::$message {
            fn from(value: &$core) -> Self {
                use $crate::facts::pairing::Field;
                Self {
                    $($same: value.$same.write(),)+
                    $(
                        $($wire: value.$field.write(),)*
                        $(start_time: value.$span.start.write(), end_time: value.$span.end.write(),)?
                    )?
                }
            }
        }

        impl TryFrom<v1::$message> for $core {
            type Error = gpuledger_core::Invalid;

            fn try_from(message: v1::$message) -> $crate::fields::Checked<Self> {
                use $crate::facts::pairing::Field;
                Ok(Self {
                    $($same: Field::read(stringify!($same), message.$same)?,)+
                    $(
                        $($field: Field::read(stringify!($wire), message.$wire)?,)*
                        $($span: $crate::fields::span(message.start_time, message.end_time)?,)?
                    )?
                })
            }
        }
    )+};
}
pub(super) use paired;
