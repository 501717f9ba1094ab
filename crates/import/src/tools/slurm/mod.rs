//! Reads what Slurm's `sacct` and `sacctmgr show event` print, even after a spreadsheet has saved it again.
//!
//! `text` and `json` split a file into rows, which `reader` passes to `jobs` or to `events`.

mod events;
mod gres;
mod header;
mod hostlist;
mod jobs;
mod json;
mod reader;
mod record;
mod run;
mod text;

pub(crate) use header::{SACCT_FORMAT, SlurmHeader};
pub(crate) use json::{is_sacct, read_sacct_json};
pub(crate) use text::read_slurm;
