//! What an allocation holds, once a MIG instance is traced to its GPU.
//!
//! One id can have several [`Instance`] facts, as when it is destroyed and made again. Each is a *life*.

use std::collections::BTreeSet;

use crate::book::Book;
use crate::facts::{Allocation, FactName, Instance, Target};
use crate::values::{GpuId, Instant, Share, Span};

/// A stretch of an allocation, with any MIG instance that it names replaced by a share of the instance's GPU.
pub(crate) struct Placement<'a> {
    pub(crate) target: Target,
    pub(crate) span: Span,
    pub(crate) share: Share,
    /// The MIG instance that the allocation names, if it names one.
    pub(crate) instance: Option<&'a GpuId>,
    /// The instance's own share of its GPU, in units, or 0 if there is no instance.
    pub(crate) instance_units: i64,
}

impl Book {
    /// The facts of the MIG instance with this id, in order of start. Empty if the id is not an instance's.
    pub fn lives_of(&self, id: &GpuId) -> Vec<&Instance> {
        let mut lives: Vec<&Instance> = self.instances(id).filter(|instance| instance.id == *id).collect();
        lives.sort_by_key(|instance| instance.start);
        lives
    }

    /// One placement for `row` as it stands or, if it names an instance, one for each life that it overlaps.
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

        let mut placements = Vec::new();
        for (index, life) in lives.iter().enumerate() {
            // The first life also covers the time before the instance was first seen.
            let start = if index == 0 { Instant::EPOCH } else { life.start };
            let end = lives.get(index + 1).map_or(life.end, |next| next.start.min(life.end));
            let Some(span) = row.span.overlap(Span::new(start, end)) else { continue };
            let share = if row.share == Share::WHOLE { life.partition.share } else { row.share };
            placements.push(Placement {
                target: Target::Gpu(life.partition.gpu.clone()),
                span,
                share,
                instance: Some(&life.id),
                instance_units: life.partition.share.units(),
            });
        }
        placements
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
        let mut placed = Vec::new();
        for (name, row) in rows {
            for placement in self.placements(row) {
                if placement.target == *target {
                    placed.push((name, row, placement));
                }
            }
        }
        placed
    }
}
