//! The facts that a batch of samples calls for: registrations of GPUs, and MIG instances that come and go.

use crate::book::Book;
use crate::facts::{Fact, Instance, Partition, Registration};
use crate::telemetry::{Census, Series};
use crate::values::Instant;

impl Book {
    /// What `series` says of its GPU or instance, if the book does not know that yet.
    pub fn news_of(&self, series: &Series) -> Option<Fact> {
        match &series.device.partition {
            Some(partition) => self.instance_from_series(series, partition).map(Fact::Instance),
            // A file of samples does not say that an id is an instance's, but the book may know.
            None if !self.lives_of(&series.gpu).is_empty() => None,
            None => self.registration_from_series(series).map(Fact::Registration),
        }
    }

    /// A new life for the instance, if it is unknown, has come back, or has another GPU or profile.
    fn instance_from_series(&self, series: &Series, partition: &Partition) -> Option<Instance> {
        let first_seen = series.first_seen()?;
        let lives = self.lives_of(&series.gpu);
        let life_from = |start| Instance {
            id: series.gpu.clone(),
            partition: partition.clone(),
            start,
            end: Instant::NEVER,
        };
        if let Some(returned) = lives.last().and_then(|last| series.seen_since(last.end)) {
            return Some(life_from(returned));
        }

        let known = lives.iter().rfind(|life| life.start <= first_seen).or(lives.first());
        // The shares are not compared, so that an operator's amendment of a share stands.
        let is_known = known.is_some_and(|life| {
            life.partition.gpu == partition.gpu && life.partition.profile == partition.profile
        });
        if is_known { None } else { Some(life_from(first_seen)) }
    }

    /// A registration for the GPU, if it is unknown, has come back, or differs from the one in force.
    fn registration_from_series(&self, series: &Series) -> Option<Registration> {
        let Series { gpu, node, device, .. } = series;
        let first_seen = series.first_seen()?;
        let latest = self.registrations(gpu).max_by_key(|known| known.start);
        let returned = latest.and_then(|latest| series.seen_since(latest.end));
        let start = returned.unwrap_or(first_seen);

        // What the series leaves out is taken from the registration in force, or else from the earliest.
        let in_force =
            self.registrations(gpu).filter(|known| known.start <= start).max_by_key(|known| known.start);
        let known = in_force.or_else(|| self.registrations(gpu).min_by_key(|known| known.start));
        let reported = Registration {
            gpu: gpu.clone(),
            node: node.clone().or_else(|| known?.node.clone()),
            product_name: device.product_name.clone().or_else(|| known?.product_name.clone()),
            serial: device.serial.clone(),
            start,
            end: known.map(|known| known.end).filter(|end| start < *end).unwrap_or(Instant::NEVER),
            live: device.found.is_some() || known.is_some_and(|known| known.live && returned.is_none()),
        };

        let is_known = known.is_some_and(|known| {
            known.node == reported.node
                && known.product_name == reported.product_name
                && known.live == reported.live
        });
        (returned.is_some() || !is_known).then_some(reported)
    }

    /// The collector's instances that `census` shows to be gone, each with its end. `series` are those of
    /// the batch that holds the census.
    pub fn destroyed_instances(&self, census: &Census, series: &[Series], now: Instant) -> Vec<Instance> {
        let Some(unread) = &census.unread_layouts else { return Vec::new() };
        let end = census.time.min(now);
        let is_gone = |life: &&Instance| {
            life.end == Instant::NEVER
                // An exporter's instances have other ids, which no collector lists.
                && life.id.as_str().starts_with("MIG-")
                && life.start < end
                && series.iter().all(|listed| listed.gpu != life.id)
                && self.lives_of(&life.id).last() == Some(life)
        };
        let read_gpus = census.gpus.iter().filter(|gpu| !unread.contains(gpu));
        let gone = read_gpus.flat_map(|gpu| self.instances(gpu)).filter(is_gone);
        gone.map(|life| Instance { end, ..life.clone() }).collect()
    }
}
