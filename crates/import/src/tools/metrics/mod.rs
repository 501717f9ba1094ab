//! The one reader of exporters' metrics, for files, backfills and remote-write alike.
//!
//! A [`Source`] is what one series' labels say. Its points are added to its GPU's [`Board`], which
//! gives samples, sightings of pods and Xids as a [`Yield`].

mod backfill;
mod board;
mod coverage;
pub mod dcgm;
mod device;
mod exposition;
mod found;
mod grafana;
mod http;
mod labels;
mod pieces;
mod prometheus;
mod scrapes;
mod settings;
mod stream;
mod tenancy;
mod xids;

pub use crate::options::Table;
pub use backfill::Backfill;
pub use board::Board;
pub(crate) use exposition::{is_exposition, read_exposition};
pub use found::Yield;
pub(crate) use grafana::read_grafana;
pub use labels::{Exporters, Labels, Source, looks_like_utilization};
pub(crate) use prometheus::{is_series, read_prometheus};
pub use settings::{Context, Settings};
pub use stream::number;
