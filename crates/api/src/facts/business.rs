//! The report's facts, to and from messages. Their fields are all plain, so they are paired by name.

use gpuledger_core::facts::business::{
    Asset, Business, Cost, CostBasis, CostKind, Debt, Demand, DemandState, Output, OutputUnit, Power, Spec,
};
use gpuledger_core::{ContractId, Currency, FactId, Instant, Invalid, Model, Period};
use prost_types::Timestamp;
use rust_decimal::Decimal;

use crate::fields::{
    Checked, count, decimal, decimal_text, instant, optional, optional_decimal, optional_instant, parsed,
    stamp, text_of,
};
use crate::v1::{self, fact::Kind};

trait Field: Sized {
    type Wire;

    fn write(&self) -> Self::Wire;
    fn read(field: &str, wire: Self::Wire) -> Checked<Self>;
}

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
    String => String: Clone::clone, |_, it| Ok(it);
    bool => bool: Clone::clone, |_, it| Ok(it);
    i64 => i64: Clone::clone, |_, it| Ok(it);
    u32 => i32: |it| (*it).try_into().unwrap_or(i32::MAX), count;
    FactId, ContractId, Model, Period, CostKind, OutputUnit => String: ToString::to_string, |field, it| parsed(field, &it);
    Currency, CostBasis, DemandState => String: ToString::to_string, |field, it| Ok(optional(field, &it)?.unwrap_or_default());
    Option<Model>, Option<ContractId> => String: |it| text_of(it.as_ref()), |field, it| optional(field, &it);
    Decimal => String: ToString::to_string, |field, it| decimal(field, &it);
    Option<Decimal> => Option<String>: |it| decimal_text(*it), optional_decimal;
    Instant => Option<Timestamp>: |it| stamp(*it), instant;
    Option<Instant> => Option<Timestamp>: |it| it.and_then(stamp), optional_instant;
}

/// Each kind's fields of the same name, and then those that are named apart, the core's first.
macro_rules! kinds {
    ($($kind:ident { $($same:ident),+; $($core:ident = $wire:ident),* })+) => {
        impl From<&Business> for Kind {
            fn from(fact: &Business) -> Self {
                match fact {
                    $(Business::$kind(it) => Self::$kind(v1::$kind { $($same: it.$same.write(),)+ $($wire: it.$core.write(),)* }),)+
                }
            }
        }

        $(impl TryFrom<v1::$kind> for Business {
            type Error = Invalid;

            fn try_from(it: v1::$kind) -> Checked<Self> {
                Ok(Self::$kind($kind {
                    $($same: Field::read(stringify!($same), it.$same)?,)+
                    $($core: Field::read(stringify!($wire), it.$wire)?,)*
                }))
            }
        })+
    };
}

kinds! {
    Cost { id, kind, amount, per, model, site; currency = currency_code, start = start_time, end = end_time }
    Power { site, tariff, pue, megawatts; currency = currency_code, start = start_time }
    Asset {
        id, model, site, cost, life_months, cost_of_capital, underwritten_utilization, underwritten_rate,
        economic_utilization; currency = currency_code, start = start_time, warranty_end = warranty_end_time
    }
    Debt {
        id, principal, interest, first_period, months, payment, model, site, advance_rate, backlog_advance_rate;
        currency = currency_code
    }
    Demand { id, customer, contract, model, site, gpu_count, state, source, independent; start = start_time, end = end_time }
    Output { contract, period, unit, count; }
    Spec { model, memory_gib, speed, slice_count; }
}
