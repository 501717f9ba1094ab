//! Turns users' files into facts and samples. A file is recognised by its content, never its name.
//!
//! Internal to gpuledger. `docs/reference/input-files.md` describes the formats.

#![forbid(unsafe_code)]

mod decode;
mod options;
mod outcome;
mod recognize;
mod tables;
mod terms;
mod tools;
mod values;

pub use options::{Gres, Options};
pub use outcome::{Item, Problem, Problems, Sink, Tally};
pub use recognize::{Input, Invoice, expand, read, read_invoices};
pub use tools::Backfill;
pub use tools::metrics::{self, dcgm};
pub use values::{DateOrder, INTERVALS_BRIDGED, parse_duration, parse_time};
