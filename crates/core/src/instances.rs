//! What an allocation holds, once a MIG device is traced to its GPU.

use std::collections::BTreeSet;

use crate::facts::{Allocation, Fact, FactName, Instance, Registration, Target};
use crate::{Book, GpuId, Instant, Series, Share, Span};

/// A stretch of an allocation.
pub(crate) struct Placement<'a> {
    pub(crate) target: Target,
    pub(crate) span: Span,
    pub(crate) share: Share,
    pub(crate) instance: Option<&'a GpuId>,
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
            }];
        }
        let placed = |(index, life): (usize, &&'a Instance)| {
            let start = if index == 0 { Instant::EPOCH } else { life.start };
            let span =
                row.span.overlap(Span::open_ended(start, lives.get(index + 1).map(|next| next.start)))?;
            let share = if row.share == Share::WHOLE { life.partition.share } else { row.share };
            Some(Placement {
                target: Target::Gpu(life.partition.gpu.clone()),
                span,
                share,
                instance: Some(&life.id),
            })
        };
        lives.iter().enumerate().filter_map(placed).collect()
    }

    /// The rows on `target`, and on any instance in it, as far as they are placed there.
    pub(crate) fn placed_on(
        &self,
        target: &Target,
        since: Instant,
    ) -> Vec<(&FactName, &Allocation, Placement<'_>)> {
        let mut named = BTreeSet::from([target.clone()]);
        if let Target::Gpu(gpu) = target {
            named.extend(self.instances(gpu).map(|instance| Target::Gpu(instance.id.clone())));
        }
        let rows = named.iter().flat_map(|named| self.allocations_on(named, since));
        let placed =
            rows.flat_map(|(name, row)| self.placements(row).into_iter().map(move |it| (name, row, it)));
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
        let known = lives.iter().rfind(|life| life.start <= start).or(lives.first());
        // Not by share, so that an operator's amendment of that stands.
        let is_known = known.is_some_and(|it| {
            (&it.partition.gpu, &it.partition.profile) == (&partition.gpu, &partition.profile)
        });
        (!is_known).then(|| Fact::Instance(Instance { id: series.gpu.clone(), partition, start }))
    }
}
