//! From a file to its text: compression, workbooks, encodings and line ends. It knows no format.

mod json;
mod source;
mod text;

pub(crate) use json::is_json;
pub(crate) use source::{Rows, Source};
pub(crate) use text::{Text, decode, each_line, nul_bytes, unreadable};
