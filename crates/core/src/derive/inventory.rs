//! Where each GPU was in service, and the incidents that reached it there.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;

use crate::book::Book;
use crate::facts::{AllocationKind, Cause, FactName, Gpu, Registration, Target};
use crate::telemetry::{Telemetry, TelemetryError};
use crate::values::{Fit, GpuId, Instant, Model, NodeId, Rack, Site, Span, id_part, unknown_model};

/// A GPU's time in one node. A GPU's stays never overlap.
#[derive(Debug, Clone)]
pub(crate) struct Stay {
    pub(crate) gpu: GpuId,
    pub(crate) node: Option<NodeId>,
    pub(crate) rack: Option<Rack>,
    pub(crate) site: String,
    /// The name as the inventory or NVML wrote it. [`Book::resolve_model`] gives the model that is billed.
    pub(crate) model_name: Model,
    pub(crate) service: Span,
    pub(crate) installed: Instant,
    /// Whether only telemetry puts the GPU in a node that the inventory describes. It may be a listed GPU
    /// under another name, and telemetry must never set a charge, so no allocation on the node holds it.
    pub(crate) is_unlisted: bool,
    /// Whether this stay stands for any number of GPUs that a count holds without saying where, and not for a
    /// real GPU.
    pub(crate) is_unplaced: bool,
}

pub(crate) type Stays = Rc<[Rc<Stay>]>;

/// An incident, as far as it reaches one GPU.
#[derive(Debug, Clone, Copy)]
pub(crate) struct GpuIncident<'a> {
    pub(crate) name: &'a FactName,
    pub(crate) cause: Cause,
    pub(crate) span: Span,
}

/// Works stays out on demand and remembers them.
pub(crate) struct Inventory<'a> {
    book: &'a Book,
    telemetry: &'a dyn Telemetry,
    now: Instant,
    stays_by_target: RefCell<HashMap<Target, Stays>>,
    /// The answers of [`Self::fit`], by GPU type and the GPU's own name.
    fits: RefCell<HashMap<(Model, Model), Fit>>,
}

impl<'a> Inventory<'a> {
    pub(crate) fn new(book: &'a Book, telemetry: &'a dyn Telemetry, now: Instant) -> Self {
        Self { book, telemetry, now, stays_by_target: RefCell::default(), fits: RefCell::default() }
    }

    /// The stays of the GPUs in `target`, in order of GPU and then time. Empty for a target that nothing
    /// describes.
    pub(crate) fn stays(&self, target: &Target) -> Result<Stays, TelemetryError> {
        if let Some(stays) = self.stays_by_target.borrow().get(target) {
            return Ok(stays.clone());
        }
        let stays: Stays = match target {
            Target::Gpu(gpu) => self.stays_of(gpu)?.into_iter().map(Rc::new).collect(),
            Target::Node(node) => {
                let gpus: BTreeSet<&GpuId> = self.book.gpus_of(node).collect();
                self.matching_stays(gpus, |stay| stay.listed_node() == Some(node))?
            }
            Target::Rack(_) | Target::Site(_) => {
                self.matching_stays(self.book.gpus(), |stay| stay.places().any(|place| place == *target))?
            }
            Target::Model(model) => [Rc::new(Stay::unplaced(model, AllocationKind::Use, None))].into(),
        };
        self.stays_by_target.borrow_mut().insert(target.clone(), stays.clone());
        Ok(stays)
    }

    fn matching_stays<'g>(
        &self,
        gpus: impl IntoIterator<Item = &'g GpuId>,
        is_wanted: impl Fn(&Stay) -> bool,
    ) -> Result<Stays, TelemetryError> {
        let mut wanted = Vec::new();
        for gpu in gpus {
            let stays = self.stays(&Target::Gpu(gpu.clone()))?;
            wanted.extend(stays.iter().filter(|stay| is_wanted(stay)).cloned());
        }
        Ok(wanted.into())
    }

    /// How well a scheduler's `gpu_type` describes the GPU of `stay`.
    pub(crate) fn fit(&self, gpu_type: &Model, stay: &Stay) -> Fit {
        let name = &stay.model_name;
        let work_out = || Fit::of(gpu_type, name, &self.book.resolve_model(name, None));
        *self.fits.borrow_mut().entry((gpu_type.clone(), name.clone())).or_insert_with(work_out)
    }

    fn stays_of(&self, gpu: &GpuId) -> Result<Vec<Stay>, TelemetryError> {
        let book = self.book;
        self.stays_from(gpu, book.inventory_rows(gpu), book.registrations(gpu), |node| book.lists_node(node))
    }

    /// The GPU's stays from its `rows` in the inventory or, if it has none, from its `registrations`.
    pub(crate) fn stays_from<'f>(
        &self,
        gpu: &GpuId,
        rows: impl IntoIterator<Item = &'f Gpu>,
        registrations: impl IntoIterator<Item = &'f Registration>,
        is_listed: impl Fn(&NodeId) -> bool,
    ) -> Result<Vec<Stay>, TelemetryError> {
        let mut stays: Vec<Stay> = rows.into_iter().map(Stay::from_inventory).collect();
        stays.sort_by_key(|stay| stay.service.start);

        if stays.is_empty() {
            let mut registrations = Vec::from_iter(registrations);
            registrations.sort_by_key(|registration| registration.start);
            if !registrations.is_empty() {
                stays = Stay::from_registrations(&registrations, self.telemetry.extent(gpu)?);
            }
            for stay in &mut stays {
                stay.is_unlisted = stay.node.as_ref().is_some_and(&is_listed);
            }
        }

        // A stay ends no later than the next one begins.
        for later in 1..stays.len() {
            let moved = stays[later].service.start;
            let earlier = &mut stays[later - 1].service;
            earlier.end = earlier.end.min(moved);
        }
        Ok(stays)
    }

    /// The incidents that reach `gpu`. One on the GPU itself runs on after the GPU leaves service, but one on
    /// a node, a rack or a site reaches it only while it is there. An open incident runs to the present.
    pub(crate) fn incidents(&self, gpu: &GpuId) -> Result<Vec<GpuIncident<'a>>, TelemetryError> {
        let own = Target::Gpu(gpu.clone());
        let places = time_in_places(&self.stays(&own)?);

        let mut incidents = Vec::new();
        for (target, reach) in places.into_iter().chain([(own, Span::ALWAYS)]) {
            for (name, incident) in self.book.incidents_on(&target) {
                let so_far = Span::new(incident.span.start, incident.span.end.bounded().unwrap_or(self.now));
                if let Some(span) = so_far.overlap(reach) {
                    incidents.push(GpuIncident { name, cause: incident.cause, span });
                }
            }
        }
        Ok(incidents)
    }
}

/// When one GPU was in each node, rack and site. Stays that follow each other in one place are joined, so
/// that an incident there is not cut in two.
fn time_in_places(stays: &[Rc<Stay>]) -> Vec<(Target, Span)> {
    let mut places: Vec<(Target, Span)> = Vec::new();
    for stay in stays {
        for place in stay.places() {
            match places.iter_mut().rfind(|(known, _)| *known == place) {
                Some((_, latest)) if latest.end == stay.service.start => latest.end = stay.service.end,
                _ => places.push((place, stay.service)),
            }
        }
    }
    places
}

impl Stay {
    /// The node whose allocations hold this GPU.
    pub(crate) fn listed_node(&self) -> Option<&NodeId> {
        self.node.as_ref().filter(|_| !self.is_unlisted)
    }

    pub(crate) fn is_at(&self, site: &Site) -> bool {
        self.site.trim() == site.as_str()
    }

    /// The name of the GPU's node. A GPU with no node counts as a node of its own.
    pub(crate) fn node_or_gpu(&self) -> &str {
        self.node.as_ref().map_or(self.gpu.as_str(), NodeId::as_str)
    }

    /// The stay's node, rack and site, as far as it has them.
    pub(crate) fn places(&self) -> impl Iterator<Item = Target> {
        let site = Site::named(&self.site);
        [self.node.clone().map(Target::Node), self.rack.clone().map(Target::Rack), site.map(Target::Site)]
            .into_iter()
            .flatten()
    }

    /// The stand-in for counted GPUs that have no node. There is one for each way of billing the model, so
    /// that the holdings of each never overlap.
    pub(crate) fn unplaced(model: &Model, kind: AllocationKind, billed_as: Option<&Model>) -> Self {
        let mut id = format!("any:{}", id_part(model.as_str()));
        if let Some(billed_as) = billed_as {
            id += &format!(":as:{}", id_part(billed_as.as_str()));
        }
        if kind != AllocationKind::Use {
            id += &format!(":{kind}");
        }
        Self {
            gpu: GpuId::made_up(&id),
            node: None,
            rack: None,
            site: String::new(),
            model_name: model.clone(),
            service: Span::ALWAYS,
            installed: Instant::EPOCH,
            is_unlisted: false,
            is_unplaced: true,
        }
    }

    /// The same stand-in, for GPUs that are known to have been at `site`. An empty site changes nothing.
    pub(crate) fn at_site(self, site: &str) -> Self {
        if site.is_empty() {
            return self;
        }
        let gpu = GpuId::made_up(&format!("{}:at:{}", self.gpu, id_part(site)));
        Self { gpu, site: site.to_owned(), ..self }
    }

    fn from_inventory(row: &Gpu) -> Self {
        Self {
            gpu: row.id.clone(),
            node: Some(row.node.clone()),
            rack: row.rack.clone(),
            site: row.site.clone(),
            model_name: row.model.clone(),
            service: row.service,
            installed: row.installed,
            is_unlisted: false,
            is_unplaced: false,
        }
    }

    /// `registrations` are in order of start, and `sampled` is the extent of the GPU's samples. A
    /// registration that leaves the node or the product out takes it from the last earlier one that has it,
    /// or else from the first that does.
    fn from_registrations(registrations: &[&Registration], sampled: Option<Span>) -> Vec<Self> {
        let mut node = registrations.iter().find_map(|registration| registration.node.clone());
        let mut product_name =
            registrations.iter().find_map(|registration| registration.product_name.clone());
        let mut is_live = false;
        let mut stays = Vec::new();
        for registration in registrations {
            node = registration.node.clone().or(node);
            product_name = registration.product_name.clone().or(product_name);

            // A GPU that a collector found stays in service without samples, until a registration ends.
            let outlasts_samples = is_live || registration.live;
            is_live = outlasts_samples && registration.end == Instant::NEVER;

            // The first stay reaches back to the first sample.
            let start = match sampled {
                Some(sampled) if stays.is_empty() => registration.start.min(sampled.start),
                _ => registration.start,
            };
            let claimed = Span::new(start, registration.end);
            let service = if outlasts_samples {
                Some(claimed)
            } else {
                sampled.and_then(|sampled| sampled.overlap(claimed))
            };
            let Some(service) = service else { continue };

            stays.push(Self {
                gpu: registration.gpu.clone(),
                node: node.clone(),
                rack: None,
                site: String::new(),
                model_name: product_name.clone().unwrap_or_else(unknown_model),
                service,
                installed: service.start,
                is_unlisted: false,
                is_unplaced: false,
            });
        }
        stays
    }
}
