//! The allocations that a kubelet's list of pods begins and ends.

use crate::book::Book;
use crate::facts::{Allocation, Caveat, CaveatKind, Fact, Target};
use crate::telemetry::{Census, Tenant};
use crate::values::{GpuId, Instant, Span};

impl Tenant {
    fn is(&self, row: &Allocation) -> bool {
        matches!(&row.target, Target::Gpu(gpu) if *gpu == self.gpu)
            && (&row.account, &row.workload, row.share) == (&self.namespace, &self.pod, self.share)
    }

    fn caveat(&self, census: &Census, time: Instant) -> Caveat {
        let (Self { gpu, namespace, pod, .. }, node) = (self, &census.node);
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
        let boards: Vec<&GpuId> = tenants
            .iter()
            .map(|tenant| self.lives_of(&tenant.gpu).last().map_or(&tenant.gpu, |life| &life.partition.gpu))
            .collect();
        let mut facts = Vec::new();
        for gpu in gpus() {
            let here =
                tenants.iter().zip(&boards).filter(|(_, board)| **board == gpu).map(|(tenant, _)| tenant);
            facts.extend(
                self.tenancies_on(gpu, &Vec::from_iter(here), time).into_iter().map(Fact::Allocation),
            );
        }
        let unplaced = tenants.iter().zip(&boards).filter(|(_, board)| gpus().all(|gpu| gpu != **board));
        let caveats = unplaced.map(|(tenant, _)| Fact::Caveat(tenant.caveat(census, time)));
        facts.extend(caveats.filter(|caveat| self.get(&caveat.name()).is_none()));
        facts
    }

    fn tenancies_on(&self, gpu: &GpuId, tenants: &[&Tenant], time: Instant) -> Vec<Allocation> {
        let mut rows: Vec<&Allocation> =
            self.rows_reaching(gpu, time).map(|(_, row)| row).filter(|row| row.is_of_pod()).collect();
        // A census that comes late is older news than these.
        if rows.iter().any(|row| row.span.end.bounded().unwrap_or(row.span.start) >= time) {
            return Vec::new();
        }
        rows.retain(|row| row.span.end == Instant::NEVER);
        // A pod that outlives its contract begins again, under whichever contract comes next.
        let goes_on = |tenant: &Tenant, row: &Allocation| {
            tenant.is(row) && self.contract(&row.contract).is_none_or(|it| time < it.term.end)
        };
        let left = rows.iter().filter(|row| !tenants.iter().any(|tenant| goes_on(tenant, row)));
        let ended = left.map(|row| Allocation { span: Span::new(row.span.start, time), ..(*row).clone() });
        let new = tenants.iter().filter(|tenant| !rows.iter().any(|row| goes_on(tenant, row)));
        let begun =
            new.enumerate().filter_map(|(index, it)| it.allocation(Span::open_ended(time, None), index).ok());
        ended.chain(begun).collect()
    }
}
