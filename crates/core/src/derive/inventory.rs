//! Where each GPU was in service, and the incidents that reached it there.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;

use crate::book::Book;
use crate::facts::{AllocationKind, Cause, FactName, Gpu, Registration, Target};
use crate::telemetry::{Telemetry, TelemetryError};
use crate::values::{Fit, GpuId, Instant, Model, NodeId, Rack, Span, id_part, unknown_model};

/// A GPU's time in one node. A GPU's stays never overlap.
#[derive(Debug, Clone)]
pub(crate) struct Stay {
    pub(crate) gpu: GpuId,
    pub(crate) node: Option<NodeId>,
    pub(crate) rack: Option<Rack>,
    pub(crate) site: String,
    /// As the inventory or NVML wrote it; see [`Book::resolve_model`].
    pub(crate) model_name: Model,
    pub(crate) service: Span,
    pub(crate) installed: Instant,
    /// Only telemetry puts it in a node that the inventory describes. It may be a listed GPU under
    /// another name, and telemetry must never set a charge, so no row on the node holds it.
    pub(crate) is_unlisted: bool,
    /// It is no GPU, but stands for any number of them that a count holds without saying where.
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
    known: RefCell<HashMap<Target, Stays>>,
    /// By type, and the GPU's own name.
    fits: RefCell<HashMap<(Model, Model), Fit>>,
}

impl<'a> Inventory<'a> {
    pub(crate) fn new(book: &'a Book, telemetry: &'a dyn Telemetry, now: Instant) -> Self {
        Self { book, telemetry, now, known: RefCell::default(), fits: RefCell::default() }
    }

    /// In order of GPU, then time. Empty for a target that nothing describes.
    pub(crate) fn stays(&self, target: &Target) -> Result<Stays, TelemetryError> {
        if let Some(stays) = self.known.borrow().get(target) {
            return Ok(stays.clone());
        }
        let stays: Stays = match target {
            Target::Gpu(gpu) => self.stays_of(gpu)?.into_iter().map(Rc::new).collect(),
            Target::Node(node) => {
                let mut stays = Vec::new();
                for gpu in self.book.gpus_of(node).collect::<BTreeSet<_>>() {
                    let all = self.stays(&Target::Gpu(gpu.clone()))?;
                    stays.extend(all.iter().filter(|stay| stay.listed_node() == Some(node)).cloned());
                }
                stays.into()
            }
            Target::Rack(_) | Target::Site(_) => {
                let mut stays = Vec::new();
                for gpu in self.book.gpus() {
                    let all = self.stays(&Target::Gpu(gpu.clone()))?;
                    stays.extend(
                        all.iter().filter(|stay| stay.places().any(|place| place == *target)).cloned(),
                    );
                }
                stays.into()
            }
            Target::Model(model) => [Rc::new(Stay::unplaced(model, AllocationKind::Use, None))].into(),
        };
        self.known.borrow_mut().insert(target.clone(), stays.clone());
        Ok(stays)
    }

    pub(crate) fn fit(&self, gpu_type: &Model, stay: &Stay) -> Fit {
        let name = &stay.model_name;
        let work_out = || Fit::of(gpu_type, name, &self.book.resolve_model(name, None));
        *self.fits.borrow_mut().entry((gpu_type.clone(), name.clone())).or_insert_with(work_out)
    }

    fn stays_of(&self, gpu: &GpuId) -> Result<Vec<Stay>, TelemetryError> {
        let mut stays: Vec<Stay> = self.book.inventory_rows(gpu).map(Stay::from_inventory).collect();
        stays.sort_by_key(|stay| stay.service.start);
        if stays.is_empty() {
            let mut registrations: Vec<&Registration> = self.book.registrations(gpu).collect();
            registrations.sort_by_key(|registration| registration.start);
            if !registrations.is_empty() {
                stays = Stay::from_registrations(&registrations, self.telemetry.extent(gpu)?);
            }
            for stay in &mut stays {
                stay.is_unlisted = stay.node.as_ref().is_some_and(|node| self.book.lists_node(node));
            }
        }
        for later in 1..stays.len() {
            let moved = stays[later].service.start;
            let earlier = &mut stays[later - 1].service;
            earlier.end = earlier.end.min(moved);
        }
        Ok(stays)
    }

    /// An incident on the GPU itself runs on after it leaves service; one on a node, a rack or a site
    /// does not follow it out. An open incident runs to the present.
    pub(crate) fn incidents(&self, gpu: &GpuId) -> Result<Vec<GpuIncident<'a>>, TelemetryError> {
        let own = Target::Gpu(gpu.clone());
        let stays = self.stays(&own)?;
        // Stays that follow each other in one place are one, so that an incident is not cut in two.
        let mut places: Vec<(Target, Span)> = Vec::new();
        for stay in stays.iter() {
            for place in stay.places() {
                let before = places.iter_mut().rfind(|(known, _)| *known == place);
                match before.filter(|(_, span)| span.end == stay.service.start) {
                    Some((_, span)) => span.end = stay.service.end,
                    None => places.push((place, stay.service)),
                }
            }
        }
        let mut incidents = Vec::new();
        for (target, reach) in places.into_iter().chain([(own, Span::ALWAYS)]) {
            incidents.extend(self.book.incidents_on(&target).filter_map(|(name, incident)| {
                let so_far = Span::new(incident.span.start, incident.span.end.bounded().unwrap_or(self.now));
                Some(GpuIncident { name, cause: incident.cause, span: so_far.overlap(reach)? })
            }));
        }
        Ok(incidents)
    }
}

impl Stay {
    /// The node whose allocations hold it.
    pub(crate) fn listed_node(&self) -> Option<&NodeId> {
        self.node.as_ref().filter(|_| !self.is_unlisted)
    }

    /// Its node, its rack and its site, as far as it has them.
    pub(crate) fn places(&self) -> impl Iterator<Item = Target> {
        let site = (!self.site.is_empty()).then(|| self.site.trim().parse().ok()).flatten();
        [self.node.clone().map(Target::Node), self.rack.clone().map(Target::Rack), site.map(Target::Site)]
            .into_iter()
            .flatten()
    }

    /// There is one for each way of billing the model, so that the holdings of each never overlap.
    pub(crate) fn unplaced(model: &Model, kind: AllocationKind, billed_as: Option<&Model>) -> Self {
        let mut id = format!("any:{}", id_part(model.as_str()));
        id.extend(billed_as.map(|other| format!(":as:{}", id_part(other.as_str()))));
        id.extend((kind != AllocationKind::Use).then(|| format!(":{kind}")));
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

    /// `registrations` are in order of start. One that leaves the node or product out takes it from
    /// the nearest that has it.
    fn from_registrations(registrations: &[&Registration], sampled: Option<Span>) -> Vec<Self> {
        let mut node = registrations.iter().find_map(|it| it.node.clone());
        let mut product_name = registrations.iter().find_map(|it| it.product_name.clone());
        let mut is_live = false;
        let mut stays = Vec::new();
        for registration in registrations {
            node = registration.node.clone().or(node);
            product_name = registration.product_name.clone().or(product_name);
            let is_lasting = is_live || registration.live;
            is_live = is_lasting && registration.end == Instant::NEVER;
            let first_sample = sampled.filter(|_| stays.is_empty()).map(|sampled| sampled.start);
            let claimed =
                Span::new(registration.start.min(first_sample.unwrap_or(Instant::NEVER)), registration.end);
            let Some(service) =
                (if is_lasting { Some(claimed) } else { sampled.and_then(|it| it.overlap(claimed)) })
            else {
                continue;
            };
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
