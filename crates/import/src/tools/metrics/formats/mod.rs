//! The forms in which points arrive: saved scrapes, Grafana panels and Prometheus's answers.

pub(super) mod backfill;
pub(super) mod exposition;
pub(super) mod grafana;
mod http;
pub(super) mod prometheus;
mod scrapes;
