//! Queries by hardware: which GPUs and nodes there are, and the facts that are on each.

use std::collections::BTreeSet;

use super::{Book, Recorded, Topic, only};
use crate::facts::{Fact, FactName, Fault, Gpu, Incident, Instance, Registration, Target};
use crate::values::{GpuId, Instant, NodeId};

impl Book {
    /// Every GPU in the inventory or registered by telemetry.
    pub fn gpus(&self) -> impl Iterator<Item = &GpuId> {
        self.stays_by_gpu.keys()
    }

    /// Every node that the inventory or telemetry has named, in order.
    pub fn nodes(&self) -> impl Iterator<Item = &NodeId> {
        self.stays_by_node.keys()
    }

    /// The GPUs that have ever been in `node`, some more than once.
    pub(crate) fn gpus_of<'a>(&'a self, node: &NodeId) -> impl Iterator<Item = &'a GpuId> + use<'a> {
        self.stays_by_node.get(node).filter_map(|recorded| match &recorded.fact {
            Fact::Gpu(gpu) => Some(&gpu.id),
            Fact::Registration(registration) => Some(&registration.gpu),
            _ => None,
        })
    }

    /// How many GPUs the inventory has in `node` at `time`.
    pub fn listed_count(&self, node: &NodeId, time: Instant) -> usize {
        let is_there = |gpu: &&GpuId| {
            let row = self.latest_inventory_row(gpu, time);
            row.is_some_and(|row| row.node == *node && row.service.contains(time))
        };
        self.gpus_of(node).filter(is_there).collect::<BTreeSet<_>>().len()
    }

    /// Whether the inventory, and not just telemetry, has ever put a GPU in `node`.
    pub(crate) fn lists_node(&self, node: &NodeId) -> bool {
        only!(Gpu, self.stays_by_node.get(node)).next().is_some()
    }

    pub fn inventory_rows<'a>(&'a self, gpu: &GpuId) -> impl Iterator<Item = &'a Gpu> + use<'a> {
        only!(Gpu, self.stays_by_gpu.get(gpu)).map(|(_, row)| row)
    }

    /// The last of the GPU's inventory rows to have started by `time`. It may also have ended by then.
    pub(crate) fn latest_inventory_row(&self, gpu: &GpuId, time: Instant) -> Option<&Gpu> {
        self.inventory_rows(gpu).filter(|row| row.service.start <= time).max_by_key(|row| row.service.start)
    }

    pub fn registrations<'a>(&'a self, gpu: &GpuId) -> impl Iterator<Item = &'a Registration> + use<'a> {
        only!(Registration, self.stays_by_gpu.get(gpu)).map(|(_, registration)| registration)
    }

    /// The MIG instances that have this id, and those in the GPU that has it.
    pub(crate) fn instances<'a>(&'a self, id: &GpuId) -> impl Iterator<Item = &'a Instance> + use<'a> {
        only!(Instance, self.instances.get(id)).map(|(_, instance)| instance)
    }

    pub(crate) fn faults<'a>(&'a self, gpu: &GpuId) -> impl Iterator<Item = &'a Fault> + use<'a> {
        only!(Fault, self.faults.get(gpu)).map(|(_, fault)| fault)
    }

    pub(crate) fn incidents_on<'a>(
        &'a self,
        target: &Target,
    ) -> impl Iterator<Item = (&'a FactName, &'a Incident)> + use<'a> {
        only!(Incident, self.incidents.get(target))
    }

    /// Whether a rack or a site has ever had an incident, even one that was withdrawn. Incidents are the
    /// only facts about such a place, so any revision for it is of one.
    pub(crate) fn has_had_incident(&self, place: &Target) -> bool {
        self.revisions_after(i64::MIN, &Topic::Hardware(place.clone())).next().is_some()
    }

    /// The target's inventory rows, registrations, MIG instances and incidents.
    pub(crate) fn facts_on<'a>(&'a self, target: &Target) -> Vec<&'a Recorded> {
        let incidents = self.incidents.get(target);
        match target {
            Target::Gpu(gpu) => {
                self.stays_by_gpu.get(gpu).chain(self.instances.get(gpu)).chain(incidents).collect()
            }
            Target::Node(node) => self.stays_by_node.get(node).chain(incidents).collect(),
            Target::Rack(_) | Target::Site(_) | Target::Model(_) => incidents.collect(),
        }
    }
}
