//! Delimited files: finding the header, reading cells, and gpuledger's own tables.

mod dates;
mod header;
mod header_check;
mod inventory;
mod invoice_header;
mod kind;
mod native;
mod rows;
mod samples;
mod titles;

pub(crate) use dates::settle_date_order;
pub(crate) use header::{Layout, PREAMBLE_LINES_MAX, split};
pub(crate) use invoice_header::{INVOICE_FIGURES, currency_in};
pub(crate) use kind::TableKind;
pub(crate) use native::read_facts;
pub(crate) use rows::{Row, Table, is_no_value};
pub(crate) use samples::{SERIES_SAMPLES_MAX, Scale, WAITING_MAX, read_samples};
