//! Readers of what other programs print. Each knows only its own tool.

pub mod metrics;
mod nvidia_smi;
mod slurm;

pub use metrics::Backfill;
pub(crate) use metrics::{is_exposition, is_series, read_exposition, read_grafana, read_prometheus};
pub(crate) use nvidia_smi::{
    QUERY_GPU, dcgmi_as_table, dmon_as_table, is_dcgmi, is_dmon, is_plain_table, plain_as_table,
    read_nvidia_smi,
};
pub(crate) use slurm::{SACCT_FORMAT, SlurmHeader, is_sacct, read_sacct_json, read_slurm};
