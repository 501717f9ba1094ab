//! The allocations that a kubelet's list of pods begins and ends.

use crate::book::Book;
use crate::facts::{Allocation, Caveat, CaveatKind, Fact, Target};
use crate::telemetry::{Census, Tenant};
use crate::values::{GpuId, Instant, Span};

impl Tenant {
    /// Whether `row` is for this pod, on the same device and at the same share.
    fn matches_row(&self, row: &Allocation) -> bool {
        matches!(&row.target, Target::Gpu(gpu) if *gpu == self.gpu)
            && row.account == self.namespace
            && row.workload == self.pod
            && row.share == self.share
    }

    /// The caveat for a pod that holds a device which the census does not list.
    fn unplaced_caveat(&self, census: &Census, time: Instant) -> Caveat {
        let Self { gpu, namespace, pod, .. } = self;
        let node = &census.node;
        let message = format!(
            "The pod {namespace}/{pod} on {node} holds {gpu}, which the collector there does not see, so it is not \
             billed. If that is a MIG instance, give the collector the right to see those. Then add the allocation."
        );
        let key = format!("{gpu}.{namespace}.{pod}");
        Caveat {
            account: namespace.clone(),
            ..Caveat::daily(CaveatKind::LeftOut, "unplaced_pod", &key, time, message)
        }
    }
}

impl Book {
    /// The allocations that end and begin, if `census` says who holds its GPUs, and a caveat for each
    /// pod that is on none of them.
    pub fn tenancies_after(&self, census: &Census, now: Instant) -> Vec<Fact> {
        let Some(tenants) = &census.tenants else { return Vec::new() };
        let time = census.time.min(now);
        // The kubelet knows of pods on a GPU that the driver has lost.
        let missing = if census.is_whole { self.missing_from(census) } else { Vec::new() };
        let gpus = || census.gpus.iter().chain(&missing);

        // Each tenant with its physical GPU, which for a MIG instance is the GPU that the instance is in.
        let located: Vec<(&Tenant, &GpuId)> = tenants
            .iter()
            .map(|tenant| {
                let board = self.lives_of(&tenant.gpu).last().map_or(&tenant.gpu, |life| &life.partition.gpu);
                (tenant, board)
            })
            .collect();

        let mut facts = Vec::new();
        for gpu in gpus() {
            let here: Vec<&Tenant> =
                located.iter().filter(|(_, board)| *board == gpu).map(|(tenant, _)| *tenant).collect();
            facts.extend(self.tenancies_on(gpu, &here, time).into_iter().map(Fact::Allocation));
        }
        for (tenant, board) in located {
            if gpus().all(|gpu| gpu != board) {
                let caveat = Fact::Caveat(tenant.unplaced_caveat(census, time));
                if self.get(&caveat.name()).is_none() {
                    facts.push(caveat);
                }
            }
        }
        facts
    }

    /// The rows that end and begin on `gpu`, given that `tenants` are all who hold it at `time`.
    fn tenancies_on(&self, gpu: &GpuId, tenants: &[&Tenant], time: Instant) -> Vec<Allocation> {
        let mut rows: Vec<&Allocation> =
            self.rows_reaching(gpu, time).map(|(_, row)| row).filter(|row| row.is_of_pod()).collect();
        // A census changes nothing if a row has begun or ended since it was taken.
        if rows.iter().any(|row| row.span.end.bounded().unwrap_or(row.span.start) >= time) {
            return Vec::new();
        }
        rows.retain(|row| row.span.end == Instant::NEVER);

        // A pod that outlives its contract begins again, under whichever contract comes next.
        let goes_on = |tenant: &Tenant, row: &Allocation| {
            tenant.matches_row(row)
                && self.contract(&row.contract).is_none_or(|contract| time < contract.term.end)
        };
        let ended = rows
            .iter()
            .filter(|row| !tenants.iter().any(|tenant| goes_on(tenant, row)))
            .map(|row| Allocation { span: Span::new(row.span.start, time), ..(*row).clone() });
        let begun = tenants
            .iter()
            .filter(|tenant| !rows.iter().any(|row| goes_on(tenant, row)))
            .enumerate()
            .filter_map(|(index, tenant)| tenant.allocation(Span::open_ended(time, None), index).ok());
        ended.chain(begun).collect()
    }
}
