//! Delimited files: finding the header, reading cells, and gpuledger's own tables.

mod dates;
mod header;
mod inventory;
mod native;
mod rows;
mod samples;

pub(crate) use dates::settle_date_order;
pub(crate) use header::{INVOICE_FIGURES, Layout, PREAMBLE_LINES_MAX, TableKind, currency_in, split};
pub(crate) use native::read_facts;
pub(crate) use rows::{Row, Table, is_no_value};
pub(crate) use samples::{SERIES_SAMPLES_MAX, Scale, WAITING_MAX, read_samples};
