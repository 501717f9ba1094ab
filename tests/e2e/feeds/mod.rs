//! No real feed gives a wrong bill in silence.

#![allow(clippy::float_arithmetic, reason = "Prometheus writes floats")]

mod backfill;
mod cases;
mod hardware;
mod kubernetes;
mod prometheus;
mod remote_write;
mod strict;
mod truth;
mod wire;
