//! Looks for facts that do not fit together.

use std::collections::{BTreeMap, BTreeSet};

use num_traits::Signed;

use super::account::{Account, Holding};
use super::bill::Bill;
use super::findings::{FindingKind, Findings};
use super::{Reconciler, Result};
use crate::book::only;
use crate::facts::{Allocation, AllocationKind, ConcessionValue, Fact, FactName, Kind, SlaUnit, Target};
use crate::spans::{SpanSet, Steps, cut};
use crate::{ContractId, GpuId, GpuTime, Instant, Model, NodeId, Period, Recorded, Rules, Share, Span};

/// A `use` or `spot` row as far as it holds one GPU.
pub(super) struct Claim<'a> {
    pub(super) name: &'a FactName,
    pub(super) span: Span,
    pub(super) share: Share,
    pub(super) instance: Option<&'a GpuId>,
    pub(super) instance_units: i64,
}

pub(super) type Claims<'a> = BTreeMap<&'a ContractId, Vec<Claim<'a>>>;

impl<'a> Reconciler<'a> {
    pub(super) fn review_bill(&self, account: &Account, bill: &Bill, findings: &mut Findings) -> Result<()> {
        self.review_counts(account, bill.window, findings)?;
        for charges in &bill.charges {
            for tariff in &charges.tariffs {
                let (used, spare) = (charges.on_demand_in(tariff.span), charges.spare_in(tariff.span));
                if tariff.on_demand.is_none() && used.is_positive() {
                    findings.note(FindingKind::UnpricedUse, charges.model).hours(used);
                }
                if tariff.spot.is_none() && charges.spot_in(tariff.span).is_positive() {
                    findings
                        .note(FindingKind::UnpricedUse, format!("{} spot", charges.model))
                        .hours(charges.spot_in(tariff.span));
                }
                if tariff.list.is_none() && spare.is_positive() {
                    findings.note(FindingKind::NoListPrice, charges.model).hours(spare);
                }
            }
        }
        self.review_targets(&account.contract.id, bill.window, findings)?;
        self.review_terms(account, findings);
        self.review_reports(account, bill, findings);
        let needs_racks =
            account.contract.terms(bill.period).sla.is_some_and(|sla| sla.unit == SlaUnit::Rack);
        for (gpu, holdings) in &account.holdings {
            let in_use: Vec<&Holding> = holdings
                .iter()
                .filter(|it| it.kind != AllocationKind::Spare && it.span.overlaps(bill.window))
                .filter(|it| !it.stay.is_unplaced)
                .collect();
            for holding in in_use.iter().filter(|holding| {
                needs_racks && holding.kind == AllocationKind::Use && holding.stay.rack.is_none()
            }) {
                findings.note(FindingKind::MissingRack, gpu).hours(holding.time_in(bill.window).hours());
            }
            if !in_use.is_empty() {
                self.review_shares(&account.contract.id, gpu, bill.window, findings)?;
            }
        }
        Ok(())
    }

    /// Claims and undelivered capacity that do less than they say.
    fn review_reports(&self, account: &Account, bill: &Bill, findings: &mut Findings) {
        let claim = FactName::of_claim(&account.contract.id, bill.period);
        if self.book.get(&claim).is_some() && bill.claim.is_none_or(|status| status.is_untimely) {
            findings.note(FindingKind::IdleClaim, &claim).fact(&claim);
        }
        let reports = || self.book.undelivered(&account.contract.id).filter(|(_, it)| it.cause.is_down());
        for (name, incident) in reports() {
            let span = incident.span.clip(bill.window);
            let alike = reports().filter(|(_, other)| other.model == incident.model);
            let said: Steps =
                alike.map(|(_, it)| (it.span, i64::from(it.gpu_count) * Share::WHOLE.units())).collect();
            let counted =
                account.levels.get(&incident.model).map_or(GpuTime::ZERO, |it| it.undelivered.time_in(span));
            if said.time_in(span) > counted {
                findings.note(FindingKind::UndeliveredTooMany, &incident.model).fact(name);
            }
        }
    }

    /// A slip in a model's name or in a period would otherwise cost money without a word.
    fn review_terms(&self, account: &Account, findings: &mut Findings) {
        let contract = account.contract;
        let own_name = FactName::of_contract(&contract.id);
        let reserved = contract.reservations.iter().map(|it| (&own_name, &it.model));
        let priced = contract.prices.iter().map(|it| (&own_name, &it.model));
        let credited = only!(Credit, self.book.grants(&contract.id))
            .flat_map(|(name, credit)| credit.models.iter().map(move |model| (name, model)));
        let conceded =
            only!(Concession, self.book.grants(&contract.id)).filter_map(|(name, it)| match &it.value {
                ConcessionValue::Hours(_, model) => Some((name, model.as_ref()?)),
                _ => None,
            });
        let held: BTreeSet<&Model> = account.holdings.values().flatten().map(|it| &it.model).collect();
        for (name, model) in
            reserved.chain(priced).chain(credited).chain(conceded).filter(|(_, model)| !held.contains(model))
        {
            let is_billed_as = || {
                self.book
                    .allocations_of(&contract.id, Instant::EPOCH)
                    .any(|(_, row)| row.billed_as.as_ref() == Some(model))
            };
            let is_known = |product: &Model| self.book.resolve_model(product, Some(contract)) == *model;
            if self.book.product_names().next().is_some()
                && !self.book.product_names().any(is_known)
                && !is_billed_as()
            {
                findings.note(FindingKind::UnknownModel, model).fact(name);
            }
        }
        for Recorded { name, fact, .. } in self.book.grants(&contract.id) {
            let is_stated = match fact {
                Fact::Concession(concession) => contract.bills(concession.period),
                Fact::Charge(charge) => contract.nearest_period(charge.period).is_some(),
                _ => true,
            };
            if !is_stated {
                findings.note(FindingKind::OutsideTerm, name).fact(name);
            }
        }
    }

    fn review_targets(&self, contract: &ContractId, window: Span, findings: &mut Findings) -> Result<()> {
        let mut nodes: BTreeSet<&NodeId> = BTreeSet::new();
        let rows =
            self.book.allocations_of(contract, window.start).filter(|(_, row)| row.span.overlaps(window));
        for (name, row) in rows {
            if let Target::Node(node) = &row.target {
                nodes.insert(node);
            }
            for placed in self.book.placements(row).iter().filter(|placed| placed.span.overlaps(window)) {
                if self.inventory.stays(&placed.target)?.is_empty() {
                    findings.note(FindingKind::UnknownTarget, &row.target).fact(name);
                }
            }
            if !self.out_of_service(row, row.span.clip(window))?.is_empty() {
                findings.note(FindingKind::NotInService, &row.target).fact(name);
            }
        }
        for gpu in nodes.into_iter().flat_map(|node| self.book.gpus_of(node)) {
            let stays = self.inventory.stays(&Target::Gpu(gpu.clone()))?;
            if stays.iter().any(|stay| stay.is_unlisted && stay.service.overlaps(window)) {
                findings.note(FindingKind::UnlistedGpu, gpu);
            }
        }
        Ok(())
    }

    /// The parts of `span` in which `row` holds nothing, though the inventory knows what it names.
    pub(super) fn out_of_service(&self, row: &Allocation, span: Span) -> Result<SpanSet> {
        let mut held = Vec::new();
        for placed in self.book.placements(row) {
            let stays = self.inventory.stays(&placed.target)?;
            if placed.span.encloses(span) && stays.iter().any(|stay| stay.service.encloses(span)) {
                return Ok(SpanSet::default());
            }
            held.extend(stays.iter().map(|stay| stay.service.clip(placed.span)));
            held.extend(stays.is_empty().then_some(placed.span));
        }
        Ok(SpanSet::from_iter(held).outside(span).collect())
    }

    /// When a contract's `own` claims, which are among `all`, hold with the others more than the GPU, or than one instance.
    pub(super) fn contested(&self, own: &[Claim], all: &Claims, window: Span) -> SpanSet {
        let shares: Steps = all.values().flat_map(|claims| Self::shares(claims, window)).collect();
        let over = shares.above(Share::WHOLE.units());
        let mut contested: Vec<Span> = own.iter().flat_map(|claim| over.inside(claim.span)).collect();
        let others = || all.values().filter(|claims| !std::ptr::eq(claims.as_slice(), own)).flatten();
        for claim in own.iter().filter(|claim| claim.instance.is_some()) {
            let beside = others().filter(|other| other.instance == claim.instance);
            let taken: Steps =
                beside.map(|other| (other.span.clip(claim.span), other.share.units())).collect();
            // Version 1 of the rules let no two contracts share an instance.
            let room =
                if self.book.rules() >= Rules::V2 { claim.instance_units - claim.share.units() } else { 0 };
            contested.extend(taken.above(room.max(0)).iter());
        }
        contested.into_iter().collect()
    }

    /// Every contract's `use` and `spot` rows on `gpu` within `window`.
    pub(super) fn claims_on(&self, gpu: &GpuId, window: Span) -> Result<Claims<'a>> {
        let own = Target::Gpu(gpu.clone());
        let mut claims: BTreeMap<&ContractId, Vec<Claim>> = BTreeMap::new();
        for stay in self.inventory.stays(&own)?.iter() {
            let Some(present) = stay.service.overlap(window) else { continue };
            let targets = [Some(own.clone()), stay.listed_node().cloned().map(Target::Node)];
            for (name, row, placed) in
                targets.iter().flatten().flat_map(|target| self.book.placed_on(target, window.start))
            {
                let held = placed
                    .span
                    .overlap(present)
                    .filter(|_| row.kind != AllocationKind::Spare && row.gpu_count.is_none());
                if let Some(span) =
                    held.and_then(|held| held.overlap(self.book.contract(&row.contract)?.term))
                {
                    claims.entry(&row.contract).or_default().push(Claim {
                        name,
                        span,
                        share: placed.share,
                        instance: placed.instance,
                        instance_units: placed.instance_units,
                    });
                }
            }
        }
        Ok(claims)
    }

    /// Each contract's share of `gpu`, which is never more than all of it.
    pub(super) fn shares(claims: &[Claim], window: Span) -> Vec<(Span, i64)> {
        let held: Steps = claims.iter().map(|claim| (claim.span, claim.share.units())).collect();
        let pieces = cut(window, held.edges(window));
        pieces.into_iter().map(|piece| (piece, held.at(piece.start).min(Share::WHOLE.units()))).collect()
    }

    /// The share units of `gpu` in use under all contracts together.
    pub(super) fn use_of(&self, gpu: &GpuId, window: Span) -> Result<Steps> {
        let (named, counted) = (self.claims_on(gpu, window)?, self.counted_shares(gpu, window)?);
        Ok(named.values().flat_map(|claims| Self::shares(claims, window)).chain(counted).collect())
    }

    fn review_shares(
        &self,
        contract: &ContractId,
        gpu: &GpuId,
        window: Span,
        findings: &mut Findings,
    ) -> Result<()> {
        let claims = self.claims_on(gpu, window)?;
        let Some(own) = claims.get(contract).filter(|_| claims.len() > 1) else { return Ok(()) };
        let contested = self.contested(own, &claims, window);
        if !contested.is_empty() {
            let evidence = findings.note(FindingKind::OversubscribedGpu, gpu);
            evidence.hours(GpuTime::new(Share::WHOLE.units(), contested.length()).hours());
            // The other contracts' rows are not for this one's statement. The close and the audit name them.
            for claim in own.iter().filter(|claim| contested.length_inside(claim.span) > 0) {
                evidence.fact(claim.name);
            }
        }
        Ok(())
    }

    /// Facts of the month that reach no statement.
    pub(super) fn review_strays(&self, period: Period, window: Span, findings: &mut Findings) -> Result<()> {
        for (name, row) in only!(Allocation, self.book.of_kind(Kind::Allocation)) {
            let Some(span) = row.span.overlap(window) else { continue };
            // Here too, since a row that comes after its period's close is on no draft.
            for placed in self.book.placements(row) {
                if self.inventory.stays(&placed.target)?.is_empty() {
                    findings.note(FindingKind::UnknownTarget, &row.target).fact(name);
                }
            }
            // A row with no end is simply cut off by the end of the term.
            let is_outside = |term: Span| {
                span.start < term.start || (span.end > term.end && row.span.end.bounded().is_some())
            };
            match self.book.contract(&row.contract) {
                None => {
                    findings.note(FindingKind::UnknownContract, &row.contract).fact(name);
                }
                Some(contract) if is_outside(contract.term) || !row.span.overlaps(contract.term) => {
                    findings.note(FindingKind::OutsideTerm, &row.contract).fact(name);
                }
                Some(_) => {}
            }
        }
        for (name, concession) in only!(Concession, self.book.of_kind(Kind::Concession)) {
            let kind = match self.book.contract(&concession.contract) {
                _ if concession.period != period => continue,
                Some(contract) if contract.period_span(period).overlaps(contract.term) => continue,
                Some(_) => FindingKind::OutsideTerm,
                None => FindingKind::UnknownContract,
            };
            findings.note(kind, &concession.contract).fact(name);
        }
        for (name, incident) in only!(Incident, self.book.of_kind(Kind::Incident)) {
            if incident.span.overlaps(window) && self.inventory.stays(&incident.target)?.is_empty() {
                findings.note(FindingKind::UnmatchedIncident, &incident.target).fact(name);
            }
        }
        Ok(())
    }
}
