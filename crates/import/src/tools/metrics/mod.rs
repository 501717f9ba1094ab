//! The one reader of exporters' metrics, for files, backfills and remote-write alike.
//!
//! A [`Source`] is what one series' labels say. Its points are added to its GPU's [`Board`], which
//! gives samples, sightings of pods and Xids as a [`Yield`].

mod board;
mod coverage;
pub mod dcgm;
mod device;
mod formats;
mod found;
mod labels;
mod pieces;
mod settings;
mod stream;
mod tenancy;
mod xids;

pub use crate::options::Table;
pub use board::Board;
pub use formats::backfill::Backfill;
pub(crate) use formats::exposition::{is_exposition, read_exposition};
pub(crate) use formats::grafana::read_grafana;
pub(crate) use formats::prometheus::{is_series, read_prometheus};
pub use found::Yield;
pub use labels::{Exporters, Labels, Source, looks_like_utilization};
pub use settings::{Context, Settings};
pub use stream::number;
