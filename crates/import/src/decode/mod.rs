//! Turns a file into text, dealing with compression, workbooks, encodings and line ends. This part knows none
//! of the input formats.

mod json;
mod rows;
mod source;
mod text;
mod workbook;

pub(crate) use json::is_json;
pub(crate) use rows::Rows;
pub(crate) use source::Source;
pub(crate) use text::{Text, decode, each_line, nul_bytes, unreadable};
