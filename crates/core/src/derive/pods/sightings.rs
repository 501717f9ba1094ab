//! Merges what an exporter's labels show of pods with the allocations that are there. Ranges may
//! overlap and come in any order: a pod's time on a GPU is the union of its sightings.

use std::collections::{BTreeMap, BTreeSet};

use crate::book::Book;
use crate::derive::accounts::unmapped;
use crate::facts::{Allocation, Fact, FactName, Target};
use crate::telemetry::Tenant;
use crate::values::{GpuId, Instant, Invalid, Share, Span, SpanSet, Steps, cut};

/// A pod was on a GPU or a MIG instance for this time. With no end, it is still there.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sighting {
    pub gpu: GpuId,
    pub namespace: String,
    pub pod: String,
    pub span: Span,
    /// The pod left at the span's end, so a row that is still open ends there.
    pub is_last: bool,
}

/// What has to change for the allocations to agree with some sightings.
#[derive(Debug, Default)]
pub struct Restated {
    pub withdrawn: Vec<FactName>,
    pub rows: Vec<Allocation>,
}

/// A pod's time at one share.
type Stretch = (Span, Share);

/// One pod on one device.
#[derive(Default)]
struct Tenancy<'a> {
    /// In order of start.
    rows: Vec<(&'a FactName, &'a Allocation)>,
    sightings: Vec<&'a Sighting>,
}

impl Tenancy<'_> {
    fn held(&self) -> SpanSet {
        self.rows.iter().map(|(_, row)| row.span).collect()
    }

    fn held_after_sightings(&self) -> SpanSet {
        let mut spans: Vec<Span> = self.held().iter().collect();
        let left = self.sightings.iter().filter(|it| it.is_last).map(|it| it.span.end).max();
        if let Some((open, left)) = spans.last_mut().zip(left).filter(|(it, _)| it.end == Instant::NEVER) {
            open.end = if open.contains(left) { left } else { open.end };
        }
        spans.into_iter().chain(self.sightings.iter().map(|it| it.span)).collect()
    }

    fn row_at(&self, instant: Instant) -> Option<&Allocation> {
        let begun = self.rows.partition_point(|(_, row)| row.span.start <= instant);
        self.rows[..begun].iter().rev().map(|(_, row)| *row).find(|row| row.span.contains(instant))
    }
}

/// Joins each stretch to the one before it, if it follows on at the same share and `may_join` it.
fn joined(mut stretches: Vec<Stretch>, may_join: impl Fn(Span) -> bool) -> Vec<Stretch> {
    stretches.dedup_by(|(later, share), (kept, same)| {
        let joins = later.start == kept.end && share == same && may_join(*later);
        if joins {
            kept.end = later.end;
        }
        joins
    });
    stretches
}

impl Book {
    /// `sightings` are all of `gpu`. Pods that hold it at one time hold equal parts of it.
    pub fn after_sightings(
        &self,
        gpu: &GpuId,
        sightings: &[&Sighting],
        now: Instant,
    ) -> Result<Restated, Invalid> {
        let since = sightings.iter().map(|it| it.span.start).min().unwrap_or(Instant::NEVER);
        let mut pods: BTreeMap<(&str, &str), Tenancy> = BTreeMap::new();
        for (name, row) in
            self.allocations_on(&Target::Gpu(gpu.clone()), since).filter(|(_, row)| row.is_of_pod())
        {
            pods.entry((&row.account, &row.workload)).or_default().rows.push((name, row));
        }
        for sighting in sightings {
            pods.entry((&sighting.namespace, &sighting.pod)).or_default().sightings.push(sighting);
        }
        pods.values_mut().for_each(|tenancy| tenancy.rows.sort_by_key(|(_, row)| row.span.start));

        let held: Vec<SpanSet> = pods.values().map(Tenancy::held_after_sightings).collect();
        let mut changed = Vec::new();
        for (before, after) in pods.values().map(Tenancy::held).zip(&held) {
            changed.extend(after.minus(&before).iter().chain(before.minus(after).iter()));
        }
        let changed = SpanSet::from_iter(changed);
        let sharers: Steps = held.iter().flat_map(SpanSet::iter).map(|span| (span, 1)).collect();

        let (mut restated, mut new_names) = (Restated::default(), BTreeSet::new());
        for (((namespace, pod), tenancy), held) in pods.iter().zip(&held) {
            let wanted = self.stretches((gpu, namespace), tenancy, held, (&sharers, &changed), now);
            let standing = tenancy.rows.iter().map(|(_, row)| (row.span, row.share)).collect();
            // A row that was cut at the end of a term is still one stretch.
            let standing = joined(standing, |later| later.end != Instant::NEVER);
            let (kept, new): (Vec<Stretch>, Vec<Stretch>) =
                wanted.into_iter().partition(|stretch| standing.binary_search(stretch).is_ok());
            let kept: SpanSet = kept.into_iter().map(|(span, _)| span).collect();
            let mut stale: BTreeMap<Instant, (&FactName, &Allocation)> = BTreeMap::new();
            for (name, row) in tenancy.rows.iter().filter(|(_, row)| !kept.encloses(row.span)) {
                restated
                    .withdrawn
                    .extend(stale.insert(row.span.start, (name, row)).map(|(name, _)| name.clone()));
            }
            for (span, share) in new {
                let tenant = Tenant {
                    gpu: gpu.clone(),
                    share,
                    namespace: namespace.to_string(),
                    pod: pod.to_string(),
                };
                restated.rows.push(match stale.remove(&span.start) {
                    Some((_, row)) => self.amended(row, span, share)?,
                    None => self.unnamed_yet(&tenant, span, &mut new_names)?,
                });
            }
            restated.withdrawn.extend(stale.into_values().map(|(name, _)| name.clone()));
        }
        Ok(restated)
    }

    /// Shares are worked out again only where something has `changed`.
    fn stretches(
        &self,
        (gpu, namespace): (&GpuId, &str),
        tenancy: &Tenancy,
        held: &SpanSet,
        (sharers, changed): (&Steps, &SpanSet),
        now: Instant,
    ) -> Vec<Stretch> {
        let lives = self.lives_of(gpu);
        let equal_part = |instant: Instant| match sharers.at(instant) {
            1 => Share::WHOLE,
            count => {
                let life = lives.iter().rfind(|life| life.start <= instant).or(lives.first());
                life.map_or(Share::WHOLE, |life| life.partition.share).part(1, count as usize)
            }
        };
        let mut stretches = Vec::new();
        for span in held.iter() {
            let first = tenancy.rows.partition_point(|(_, row)| row.span.start < span.start);
            let rows =
                tenancy.rows[first..].iter().map(|(_, row)| row.span).take_while(|it| it.start < span.end);
            let edges = changed.inside(span).chain(rows).flat_map(|part| [part.start, part.end]);
            for piece in cut(span, edges.chain(sharers.edges(span))) {
                let row = (!changed.encloses(piece)).then(|| tenancy.row_at(piece.start)).flatten();
                stretches.push((piece, row.map_or_else(|| equal_part(piece.start), |row| row.share)));
            }
        }
        let mut stretches = joined(stretches, |_| true);
        // An open row has one contract, so a pod that outlives a term begins again under the next.
        if let Some((open, share)) = stretches.pop_if(|(span, _)| span.end == Instant::NEVER) {
            let listing =
                self.contracts().filter(|it| it.accounts.iter().any(|account| account == namespace));
            let renewed = listing.map(|contract| contract.term.end).filter(|end| *end <= now).max();
            stretches.extend(cut(open, renewed).into_iter().map(|span| (span, share)));
        }
        stretches
    }

    /// Its contract is found again, unless someone has given it another than its account would.
    fn amended(&self, row: &Allocation, span: Span, share: Share) -> Result<Allocation, Invalid> {
        let by_account = Allocation { contract: unmapped(&row.account)?, ..row.clone() };
        let is_by_account = self.mapped(&by_account).is_some_and(|mapped| mapped.contract == row.contract);
        Ok(Allocation { span, share, ..if is_by_account { by_account } else { row.clone() } })
    }

    /// With the first id that neither a standing row nor one of `new_names` has.
    fn unnamed_yet(
        &self,
        tenant: &Tenant,
        span: Span,
        new_names: &mut BTreeSet<FactName>,
    ) -> Result<Allocation, Invalid> {
        let mut index = 0;
        loop {
            let row = tenant.allocation(span, index)?;
            let name = Fact::Allocation(row.clone()).name();
            if self.get(&name).is_none() && new_names.insert(name) {
                return Ok(row);
            }
            index += 1;
        }
    }
}
