//! Where each GPU was in service, and the incidents that reached it there.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::rc::Rc;

use foldhash::HashMap;

use crate::facts::{Cause, FactName, Gpu, Registration, Target};
use crate::models::unknown_model;
use crate::{Book, GpuId, Instant, Model, NodeId, Rack, Span, Telemetry, TelemetryError};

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
}

pub(crate) type Stays = Rc<[Rc<Stay>]>;

/// An incident, as far as it reaches one GPU.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Trouble<'a> {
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
}

impl<'a> Inventory<'a> {
    pub(crate) fn new(book: &'a Book, telemetry: &'a dyn Telemetry, now: Instant) -> Self {
        Self { book, telemetry, now, known: RefCell::default() }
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
        };
        self.known.borrow_mut().insert(target.clone(), stays.clone());
        Ok(stays)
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

    /// An incident on the GPU itself runs on after it leaves service; one on a node does not follow
    /// it out. An open incident runs to the present.
    pub(crate) fn troubles(&self, gpu: &GpuId) -> Result<Vec<Trouble<'a>>, TelemetryError> {
        let own = Target::Gpu(gpu.clone());
        let stays = self.stays(&own)?;
        // Stays that follow each other in one node are one, so that an incident is not cut in two.
        let mut nodes: Vec<(Target, Span)> =
            stays.iter().filter_map(|stay| Some((Target::Node(stay.node.clone()?), stay.service))).collect();
        nodes.dedup_by(|(node, later), (same, kept)| {
            let continues = node == same && later.start == kept.end;
            if continues {
                kept.end = later.end;
            }
            continues
        });
        let mut troubles = Vec::new();
        for (target, reach) in nodes.into_iter().chain([(own, Span::ALWAYS)]) {
            troubles.extend(self.book.incidents_on(&target).filter_map(|(name, incident)| {
                let so_far = Span::new(incident.span.start, incident.span.end.bounded().unwrap_or(self.now));
                Some(Trouble { name, cause: incident.cause, span: so_far.overlap(reach)? })
            }));
        }
        Ok(troubles)
    }
}

impl Stay {
    /// The node whose allocations hold it.
    pub(crate) fn listed_node(&self) -> Option<&NodeId> {
        self.node.as_ref().filter(|_| !self.is_unlisted)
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
            is_live |= registration.live;
            let first_sample = sampled.filter(|_| stays.is_empty()).map(|sampled| sampled.start);
            let claimed =
                Span::open_ended(registration.start.min(first_sample.unwrap_or(Instant::NEVER)), None);
            let Some(service) =
                (if is_live { Some(claimed) } else { sampled.and_then(|it| it.overlap(claimed)) })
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
            });
        }
        stays
    }
}
