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
    /// Whether the pod left at the span's end, so that a row that is still open ends there.
    pub is_last: bool,
}

/// What has to change for the allocations to agree with some sightings.
#[derive(Debug, Default)]
pub struct Restated {
    pub withdrawn: Vec<FactName>,
    /// The rows to add or amend.
    pub rows: Vec<Allocation>,
}

/// A pod's time at one share.
type Stretch = (Span, Share);

/// One pod on one device.
struct Tenancy<'a> {
    namespace: &'a str,
    pod: &'a str,
    /// The pod's standing allocations, in order of start.
    rows: Vec<(&'a FactName, &'a Allocation)>,
    sightings: Vec<&'a Sighting>,
}

impl<'a> Tenancy<'a> {
    fn new(namespace: &'a str, pod: &'a str) -> Self {
        Self { namespace, pod, rows: Vec::new(), sightings: Vec::new() }
    }

    /// The time that the standing rows cover.
    fn held(&self) -> SpanSet {
        self.rows.iter().map(|(_, row)| row.span).collect()
    }

    /// The time that the rows and the sightings cover together. An open row ends where the pod left.
    fn held_after_sightings(&self) -> SpanSet {
        let mut spans: Vec<Span> = self.held().iter().collect();
        let left =
            self.sightings.iter().filter(|sighting| sighting.is_last).map(|sighting| sighting.span.end).max();
        if let Some(left) = left
            && let Some(last) = spans.last_mut()
            && last.end == Instant::NEVER
            && last.contains(left)
        {
            last.end = left;
        }
        spans.into_iter().chain(self.sightings.iter().map(|sighting| sighting.span)).collect()
    }

    fn row_at(&self, instant: Instant) -> Option<&Allocation> {
        let begun = self.rows.partition_point(|(_, row)| row.span.start <= instant);
        self.rows[..begun].iter().rev().map(|(_, row)| *row).find(|row| row.span.contains(instant))
    }

    /// Splits `wanted` into the time that the standing rows already have right, and the other stretches.
    fn kept_and_new(&self, wanted: Vec<Stretch>) -> (SpanSet, Vec<Stretch>) {
        let standing = self.rows.iter().map(|(_, row)| (row.span, row.share)).collect();
        // A row that was cut at the end of a term is still one stretch.
        let standing = joined(standing, |later| later.end != Instant::NEVER);
        let (kept, new): (Vec<Stretch>, Vec<Stretch>) =
            wanted.into_iter().partition(|stretch| standing.binary_search(stretch).is_ok());
        (kept.into_iter().map(|(span, _)| span).collect(), new)
    }
}

/// How all the pods on one device share it, once the sightings are taken in.
struct Sharing {
    /// How many pods hold the device at each instant.
    pod_count: Steps,
    /// The time that the sightings add to some pod or take from it.
    changed: SpanSet,
}

impl Sharing {
    /// `held` is the time that each of `tenancies` holds after its sightings.
    fn new(tenancies: &[Tenancy], held: &[SpanSet]) -> Self {
        let mut changed = Vec::new();
        for (before, after) in tenancies.iter().map(Tenancy::held).zip(held) {
            changed.extend(after.minus(&before).iter());
            changed.extend(before.minus(after).iter());
        }
        let pod_count = held.iter().flat_map(SpanSet::iter).map(|span| (span, 1)).collect();
        Self { pod_count, changed: SpanSet::from_iter(changed) }
    }
}

/// Joins each stretch to the one before it, if it follows on at the same share and `may_join` allows it.
fn joined(mut stretches: Vec<Stretch>, may_join: impl Fn(Span) -> bool) -> Vec<Stretch> {
    stretches.dedup_by(|(later, later_share), (kept, kept_share)| {
        let joins = later.start == kept.end && later_share == kept_share && may_join(*later);
        if joins {
            kept.end = later.end;
        }
        joins
    });
    stretches
}

impl Book {
    /// The changes that make the allocations agree with `sightings`, which must all be on `gpu`. Pods that
    /// hold the GPU at one time hold equal parts of it.
    pub fn after_sightings(
        &self,
        gpu: &GpuId,
        sightings: &[&Sighting],
        now: Instant,
    ) -> Result<Restated, Invalid> {
        let tenancies = self.sighted_tenancies(gpu, sightings);
        let held: Vec<SpanSet> = tenancies.iter().map(Tenancy::held_after_sightings).collect();
        let sharing = Sharing::new(&tenancies, &held);

        let mut restated = Restated::default();
        let mut new_names = BTreeSet::new();
        for (tenancy, held) in tenancies.iter().zip(&held) {
            let mut wanted = self.wanted_stretches(gpu, tenancy, held, &sharing);
            self.cut_at_renewal(&mut wanted, tenancy.namespace, now);
            self.restate_tenancy(gpu, tenancy, wanted, &mut restated, &mut new_names)?;
        }
        Ok(restated)
    }

    /// Groups `sightings` by pod, with the pods' rows that end no earlier than the first of them begins.
    /// The pods are in order of namespace and name.
    fn sighted_tenancies<'a>(&'a self, gpu: &GpuId, sightings: &[&'a Sighting]) -> Vec<Tenancy<'a>> {
        let since = sightings.iter().map(|sighting| sighting.span.start).min().unwrap_or(Instant::NEVER);
        let rows = self.allocations_on(&Target::Gpu(gpu.clone()), since).filter(|(_, row)| row.is_of_pod());

        let mut by_pod: BTreeMap<(&str, &str), Tenancy> = BTreeMap::new();
        for (name, row) in rows {
            let Allocation { account: namespace, workload: pod, .. } = row;
            let tenancy = by_pod.entry((namespace, pod)).or_insert_with(|| Tenancy::new(namespace, pod));
            tenancy.rows.push((name, row));
        }
        for sighting in sightings {
            let Sighting { namespace, pod, .. } = sighting;
            let tenancy = by_pod.entry((namespace, pod)).or_insert_with(|| Tenancy::new(namespace, pod));
            tenancy.sightings.push(sighting);
        }
        for tenancy in by_pod.values_mut() {
            tenancy.rows.sort_by_key(|(_, row)| row.span.start);
        }
        by_pod.into_values().collect()
    }

    /// Cuts the time that a pod has `held` into stretches of one share each. A standing row keeps its
    /// share, except where the sightings have changed who holds the device.
    fn wanted_stretches(
        &self,
        gpu: &GpuId,
        tenancy: &Tenancy,
        held: &SpanSet,
        sharing: &Sharing,
    ) -> Vec<Stretch> {
        let Sharing { pod_count, changed } = sharing;
        let lives = self.lives_of(gpu);
        let equal_part = |instant: Instant| match pod_count.at(instant) {
            1 => Share::WHOLE,
            count => {
                let life = lives.iter().rfind(|life| life.start <= instant).or(lives.first());
                life.map_or(Share::WHOLE, |life| life.partition.share).part(1, count as usize)
            }
        };

        let mut stretches = Vec::new();
        for span in held.iter() {
            let first = tenancy.rows.partition_point(|(_, row)| row.span.start < span.start);
            let row_spans = tenancy.rows[first..]
                .iter()
                .map(|(_, row)| row.span)
                .take_while(|row_span| row_span.start < span.end);
            let edges = changed.inside(span).chain(row_spans).flat_map(|part| [part.start, part.end]);
            for piece in cut(span, edges.chain(pod_count.edges(span))) {
                let unchanged_row = if changed.encloses(piece) { None } else { tenancy.row_at(piece.start) };
                let share = unchanged_row.map_or_else(|| equal_part(piece.start), |row| row.share);
                stretches.push((piece, share));
            }
        }
        joined(stretches, |_| true)
    }

    /// Cuts an open stretch where the last term to have ended for `namespace` did. An open row has one
    /// contract, so a pod that outlives a term begins again under the next.
    fn cut_at_renewal(&self, stretches: &mut Vec<Stretch>, namespace: &str, now: Instant) {
        let Some((open, share)) = stretches.pop_if(|(span, _)| span.end == Instant::NEVER) else { return };
        let renewal = self
            .contracts()
            .filter(|contract| contract.accounts.iter().any(|account| account == namespace))
            .map(|contract| contract.term.end)
            .filter(|end| *end <= now)
            .max();
        stretches.extend(cut(open, renewal).into_iter().map(|span| (span, share)));
    }

    /// Adds to `restated` what turns one pod's rows into the `wanted` stretches. A row that is out of date
    /// is amended if a new stretch starts where it does, and is withdrawn otherwise.
    fn restate_tenancy(
        &self,
        gpu: &GpuId,
        tenancy: &Tenancy,
        wanted: Vec<Stretch>,
        restated: &mut Restated,
        new_names: &mut BTreeSet<FactName>,
    ) -> Result<(), Invalid> {
        let (kept, new) = tenancy.kept_and_new(wanted);

        let mut stale_by_start: BTreeMap<Instant, (&FactName, &Allocation)> = BTreeMap::new();
        for (name, row) in tenancy.rows.iter().filter(|(_, row)| !kept.encloses(row.span)) {
            if let Some((displaced, _)) = stale_by_start.insert(row.span.start, (name, row)) {
                restated.withdrawn.push(displaced.clone());
            }
        }

        for (span, share) in new {
            let row = match stale_by_start.remove(&span.start) {
                Some((_, stale)) => self.amended(stale, span, share)?,
                None => {
                    let namespace = tenancy.namespace.to_owned();
                    let tenant = Tenant { gpu: gpu.clone(), share, namespace, pod: tenancy.pod.to_owned() };
                    self.row_with_free_id(&tenant, span, new_names)?
                }
            };
            restated.rows.push(row);
        }
        restated.withdrawn.extend(stale_by_start.into_values().map(|(name, _)| name.clone()));
        Ok(())
    }

    /// `row` with a new span and share. Its contract is looked up again, unless someone has given it a
    /// different one from its account's.
    fn amended(&self, row: &Allocation, span: Span, share: Share) -> Result<Allocation, Invalid> {
        let by_account = Allocation { contract: unmapped(&row.account)?, ..row.clone() };
        let is_by_account = self.mapped(&by_account).is_some_and(|mapped| mapped.contract == row.contract);
        let base = if is_by_account { by_account } else { row.clone() };
        Ok(Allocation { span, share, ..base })
    }

    /// The tenant's allocation over `span`, with the first id that neither a standing row nor one of
    /// `new_names` has. Its name is added to `new_names`.
    fn row_with_free_id(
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
