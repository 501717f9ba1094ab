//! Reads the output of NVIDIA's command-line tools. There is one reader, for the CSV of `--query-gpu`, and
//! the other formats are rewritten as that.

mod dmon;
mod query;
mod readings;
mod screens;

pub(crate) use dmon::{dmon_as_table, is_dmon};
pub(crate) use query::{QUERY_GPU, read_nvidia_smi};
pub(crate) use screens::{dcgmi_as_table, is_dcgmi, is_plain_table, plain_as_table};
