//! What an allocation holds, once a MIG device is traced to its GPU.

use std::collections::BTreeSet;

use crate::book::Book;
use crate::facts::{Allocation, Fact, FactName, Instance, Registration, Target};
use crate::telemetry::{Census, Series};
use crate::values::{GpuId, Instant, Share, Span};

/// A stretch of an allocation.
pub(crate) struct Placement<'a> {
    pub(crate) target: Target,
    pub(crate) span: Span,
    pub(crate) share: Share,
    pub(crate) instance: Option<&'a GpuId>,
    /// The instance's own, in units; 0 without one.
    pub(crate) instance_units: i64,
}

impl Book {
    /// In order of start.
    pub fn lives_of(&self, id: &GpuId) -> Vec<&Instance> {
        let mut lives: Vec<&Instance> = self.instances(id).filter(|instance| instance.id == *id).collect();
        lives.sort_by_key(|instance| instance.start);
        lives
    }

    /// The row as it stands or, if it names an instance, once for each shape that the instance has had.
    pub(crate) fn placements<'a>(&'a self, row: &Allocation) -> Vec<Placement<'a>> {
        let lives = if let Target::Gpu(id) = &row.target { self.lives_of(id) } else { Vec::new() };
        if lives.is_empty() {
            return vec![Placement {
                target: row.target.clone(),
                span: row.span,
                share: row.share,
                instance: None,
                instance_units: 0,
            }];
        }
        let placed = |(index, life): (usize, &&'a Instance)| {
            let start = if index == 0 { Instant::EPOCH } else { life.start };
            let end = lives.get(index + 1).map_or(life.end, |next| next.start.min(life.end));
            let span = row.span.overlap(Span::new(start, end))?;
            let share = if row.share == Share::WHOLE { life.partition.share } else { row.share };
            Some(Placement {
                target: Target::Gpu(life.partition.gpu.clone()),
                span,
                share,
                instance: Some(&life.id),
                instance_units: life.partition.share.units(),
            })
        };
        lives.iter().enumerate().filter_map(placed).collect()
    }

    /// The rows that name `gpu`, or an instance that has ever been in it.
    pub(crate) fn rows_reaching<'a>(
        &'a self,
        gpu: &GpuId,
        since: Instant,
    ) -> impl Iterator<Item = (&'a FactName, &'a Allocation)> + use<'a> {
        let named: BTreeSet<GpuId> = self.instances(gpu).map(|life| &life.id).chain([gpu]).cloned().collect();
        named.into_iter().flat_map(move |id| self.allocations_on(&Target::Gpu(id), since))
    }

    /// The rows on `target`, and on any instance in it, as far as they are placed there.
    pub(crate) fn placed_on(
        &self,
        target: &Target,
        since: Instant,
    ) -> Vec<(&FactName, &Allocation, Placement<'_>)> {
        let rows: Vec<_> = match target {
            Target::Gpu(gpu) => self.rows_reaching(gpu, since).collect(),
            _ => self.allocations_on(target, since).collect(),
        };
        let placed = rows
            .into_iter()
            .flat_map(|(name, row)| self.placements(row).into_iter().map(move |it| (name, row, it)));
        placed.filter(|(_, _, placement)| placement.target == *target).collect()
    }

    /// What `series` says of its GPU or instance, if the book does not know that yet.
    pub fn news_of(&self, series: &Series) -> Option<Fact> {
        let Some(partition) = series.device.partition.clone() else {
            // A file of samples does not say that an id is an instance's, but the book may know.
            let is_gpu = self.lives_of(&series.gpu).is_empty();
            return Registration::news(series, self).filter(|_| is_gpu).map(Fact::Registration);
        };
        let (start, lives) = (series.first_seen()?, self.lives_of(&series.gpu));
        if let Some(start) = lives.last().and_then(|last| series.seen_since(last.end)) {
            return Some(Fact::Instance(Instance {
                id: series.gpu.clone(),
                partition,
                start,
                end: Instant::NEVER,
            }));
        }
        let known = lives.iter().rfind(|life| life.start <= start).or(lives.first());
        // Not by share, so that an operator's amendment of that stands.
        let is_known = known.is_some_and(|it| {
            (&it.partition.gpu, &it.partition.profile) == (&partition.gpu, &partition.profile)
        });
        (!is_known).then(|| {
            Fact::Instance(Instance { id: series.gpu.clone(), partition, start, end: Instant::NEVER })
        })
    }

    /// The collector's instances that `census` shows to be gone, each with its end. `series` are of its batch.
    pub fn destroyed_instances(&self, census: &Census, series: &[Series], now: Instant) -> Vec<Instance> {
        let Some(unread) = &census.unread_layouts else { return Vec::new() };
        let end = census.time.min(now);
        let is_gone = |life: &&Instance| {
            // An exporter's instances have other ids, which no collector lists.
            life.end == Instant::NEVER
                && life.id.as_str().starts_with("MIG-")
                && life.start < end
                && series.iter().all(|listed| listed.gpu != life.id)
                && self.lives_of(&life.id).last() == Some(life)
        };
        let read = census.gpus.iter().filter(|gpu| !unread.contains(gpu));
        let lives = read.flat_map(|gpu| self.instances(gpu)).filter(is_gone);
        lives.map(|life| Instance { end, ..life.clone() }).collect()
    }
}

impl Registration {
    /// What `series` says of its GPU, if `book` does not know that yet.
    pub(crate) fn news(series: &Series, book: &Book) -> Option<Self> {
        let (Series { gpu, node, device, .. }, start) = (series, series.first_seen()?);
        let latest = book.registrations(gpu).max_by_key(|known| known.start);
        let returned = latest.and_then(|latest| series.seen_since(latest.end));
        let start = returned.unwrap_or(start);
        let in_force =
            book.registrations(gpu).filter(|known| known.start <= start).max_by_key(|known| known.start);
        let known = in_force.or_else(|| book.registrations(gpu).min_by_key(|known| known.start));
        let told = Self {
            gpu: gpu.clone(),
            node: node.clone().or_else(|| known?.node.clone()),
            product_name: device.product_name.clone().or_else(|| known?.product_name.clone()),
            serial: device.serial.clone(),
            start,
            end: known.map(|known| known.end).filter(|end| start < *end).unwrap_or(Instant::NEVER),
            live: device.found.is_some() || known.is_some_and(|known| known.live && returned.is_none()),
        };
        let is_known = |known: &Self| {
            (&known.node, &known.product_name, known.live) == (&told.node, &told.product_name, told.live)
        };
        (returned.is_some() || !known.is_some_and(is_known)).then_some(told)
    }
}
