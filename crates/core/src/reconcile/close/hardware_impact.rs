//! From when a late fact about hardware can have changed a contract's figures. Before version 3 of the rules,
//! every such fact was taken to reach all time.

use super::scope::FactScope;
use crate::book::{Recorded, Topic};
use crate::derive::Stay;
use crate::facts::{Fact, Gpu, Registration, Target};
use crate::reconcile::context::{Context, Result};
use crate::values::{ContractId, GpuId, Instant, NodeId};

/// Compares the inventory as it stands with the inventory at an earlier position.
pub(super) struct HardwareChanges<'c, 'a> {
    pub(super) context: &'c Context<'a>,
    pub(super) scope: &'c FactScope<'c>,
    pub(super) position: i64,
}

impl HardwareChanges<'_, '_> {
    /// From when one version of an inventory row can have changed anything, or `None` if it cannot have.
    pub(super) fn of_row(&self, row: &Gpu) -> Result<Option<Instant>> {
        let mut starts = Vec::new();
        if self.scope.has_gpu(&row.id) {
            starts.extend(self.first_difference(&row.id)?);
        } else if self.scope.holds_node(&row.node) {
            starts.push(row.service.start);
        }

        // A node's first row shuts out the GPUs that only telemetry puts there, and its last lets them in.
        let book = self.context.book;
        if self.scope.has_node(&row.node) && self.listed_node(&row.node) != book.lists_node(&row.node) {
            for gpu in book.gpus_of(&row.node).filter(|gpu| self.scope.has_gpu(gpu)) {
                starts.extend(self.first_difference(gpu)?);
            }
        }
        Ok(starts.into_iter().min().map(|start| self.with_counted_slices(start)))
    }

    pub(super) fn of_registration(&self, registration: &Registration) -> Result<Option<Instant>> {
        if !self.scope.has_gpu(&registration.gpu) {
            return Ok(Some(Instant::EPOCH));
        }
        Ok(self.first_difference(&registration.gpu)?.map(|start| self.with_counted_slices(start)))
    }

    /// A MIG instance matters only to the allocations that name it.
    pub(super) fn of_instance(&self, id: &GpuId, contract: &ContractId) -> Option<Instant> {
        let rows = self.context.book.allocations_on(&Target::Gpu(id.clone()), Instant::EPOCH);
        rows.filter(|(_, row)| row.contract == *contract).map(|(_, row)| row.span.start).min()
    }

    /// A count of MIG slices takes its size from the GPUs of its whole span, so a change reaches back to its start.
    fn with_counted_slices(&self, start: Instant) -> Instant {
        if start == Instant::EPOCH {
            return start;
        }
        let rows = self.context.book.allocations_of(self.scope.contract, start).map(|(_, row)| row);
        let sliced =
            rows.filter(|row| row.count_details.as_ref().is_some_and(|details| details.mig_slices.is_some()));
        sliced.map(|row| row.span.start).fold(start, Instant::min)
    }

    fn facts_then(&self, target: Target) -> Vec<&Recorded> {
        let book = self.context.book;
        book.as_they_stood(book.facts_on(&target), &Topic::Hardware(target), self.position)
    }

    fn listed_node(&self, node: &NodeId) -> bool {
        let then = self.facts_then(Target::Node(node.clone()));
        then.iter().any(|recorded| matches!(&recorded.fact, Fact::Gpu(row) if row.node == *node))
    }

    /// The first instant at which the GPU's stays differ from what they were.
    fn first_difference(&self, gpu: &GpuId) -> Result<Option<Instant>> {
        let target = Target::Gpu(gpu.clone());
        let mut rows = Vec::new();
        let mut registrations = Vec::new();
        for recorded in self.facts_then(target.clone()) {
            match &recorded.fact {
                Fact::Gpu(row) => rows.push(row),
                Fact::Registration(registration) => registrations.push(registration),
                _ => {}
            }
        }
        let inventory = &self.context.inventory;
        let then = inventory.stays_from(gpu, rows, registrations, |node| self.listed_node(node))?;
        let now = inventory.stays(&target)?;

        for index in 0..then.len().max(now.len()) {
            match (then.get(index), now.get(index).map(AsRef::as_ref)) {
                (Some(old), Some(new)) if is_same_place(old, new) => {
                    if old.service.end != new.service.end {
                        return Ok(Some(old.service.end.min(new.service.end)));
                    }
                }
                (old, new) => return Ok(old.into_iter().chain(new).map(|stay| stay.service.start).min()),
            }
        }
        Ok(None)
    }
}

/// Whether two stays agree in all that a bill depends on, except perhaps their end.
fn is_same_place(old: &Stay, new: &Stay) -> bool {
    let Stay { gpu: _, node, rack, site, model_name, service, installed: _, is_unlisted, is_unplaced: _ } =
        old;
    (node, rack, site, model_name) == (&new.node, &new.rack, &new.site, &new.model_name)
        && service.start == new.service.start
        && *is_unlisted == new.is_unlisted
}
