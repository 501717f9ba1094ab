//! The rules for GPUs, allocations, incidents and faults.

use super::fields::{Checked, GPU_COUNT_MAX, check_gpu_count, check_text, refuse};
use crate::facts::fleet::{Allocation, AllocationKind, Fault, Gpu, Incident, Target, Undelivered};

const NODE_GPUS_MAX: u32 = 1024;
const MIG_SLICES_MAX: u32 = 8;
const ACCOUNT_BYTES_MAX: usize = 253;

impl Gpu {
    pub(super) fn check(&self) -> Checked {
        self.service.check_order()?;
        if self.installed > self.service.start {
            let problem = "the GPU is installed after it enters service";
            return refuse("installed", problem, "correct installed or start");
        }
        check_text("site", &self.site)?;
        check_text("serial", &self.serial)
    }
}

impl Allocation {
    pub(super) fn check(&self) -> Checked {
        self.check_target_and_count()?;
        self.check_count_details()?;
        if self.account.len() > ACCOUNT_BYTES_MAX {
            return refuse("account", "it is too long", "shorten it");
        }
        if self.session.is_some() && self.kind != AllocationKind::Use {
            let problem = format!("a {} row is never rounded", self.kind);
            return refuse("session", &problem, "leave the session out");
        }
        if self.replaces.is_some() && self.kind != AllocationKind::Use {
            return refuse("replaces", &format!("a {} row is under no SLA", self.kind), "leave it out");
        }
        if self.requested > Some(self.span.start) {
            return refuse("requested", "it is after the start", "correct one of the two");
        }
        self.labels.check()?;
        self.span.check_order()?;
        check_text("workload", &self.workload)
    }

    /// A row on a GPU has no count, a row on a node may have one, and a row on a model must.
    fn check_target_and_count(&self) -> Checked {
        match (&self.target, self.gpu_count) {
            (Target::Rack(_) | Target::Site(_), _) => {
                refuse("target", "a rack or a site cannot be allocated", "name its nodes")
            }
            (Target::Gpu(_) | Target::Node(_), None)
            | (Target::Node(_), Some(1..=NODE_GPUS_MAX))
            | (Target::Model(_), Some(1..=GPU_COUNT_MAX)) => Ok(()),
            (Target::Model(_), _) => {
                refuse("gpus", "a row with no GPU and no node needs a count", "give 1 or more")
            }
            (Target::Gpu(_) | Target::Node(_), Some(_)) => {
                let problem = format!("a count is of 1 to {NODE_GPUS_MAX} GPUs on a node");
                refuse("gpus", &problem, "name the node and no GPU, or leave the count out")
            }
        }
    }

    fn check_count_details(&self) -> Checked {
        let Some(details) = &self.count_details else { return Ok(()) };
        if self.gpu_count.is_none() || !matches!(self.target, Target::Node(_)) {
            let problem = "a type, slices or a job describe a count on a node";
            return refuse("gpus", problem, "give both, or leave those out");
        }
        if details.mig_slices.is_some_and(|slices| !(1..=MIG_SLICES_MAX).contains(&slices)) {
            return refuse("mig_slices", "it is out of range", &format!("give 1 to {MIG_SLICES_MAX}"));
        }
        Ok(())
    }
}

impl Incident {
    pub(super) fn check(&self) -> Checked {
        if matches!(self.target, Target::Model(_)) {
            let remedy = "name a GPU, a node, a rack or a site";
            return refuse("target", "an incident cannot be on a model", remedy);
        }
        self.span.check_order()?;
        check_text("note", &self.note)
    }
}

impl Undelivered {
    pub(super) fn check(&self) -> Checked {
        if self.gpu_count == 0 {
            return refuse("gpus", "the incident is on no GPU", "give 1 or more");
        }
        check_gpu_count(self.gpu_count)?;
        self.span.check_order()?;
        check_text("note", &self.note)
    }
}

impl Fault {
    pub(super) fn check(&self) -> Checked {
        self.span.check_order()?;
        check_text("evidence", &self.evidence)
    }
}
