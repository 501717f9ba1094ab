//! NVIDIA's command-line tools. Their other formats are rewritten as the CSV of `--query-gpu`, which has the one reader.

mod dmon;
mod query;
mod readings;
mod screens;

pub(crate) use dmon::{dmon_as_table, is_dmon};
pub(crate) use query::{QUERY_GPU, read_nvidia_smi};
pub(crate) use screens::{dcgmi_as_table, is_dcgmi, is_plain_table, plain_as_table};
