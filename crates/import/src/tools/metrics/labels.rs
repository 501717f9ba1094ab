//! What a series' labels say: which GPU it is of, who scraped it, and which pod was there.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use gpuledger_core::accounts::Account;
use gpuledger_core::mig::Profile;
use gpuledger_core::{Device, GpuId, Invalid, NodeId, Partition, Series};

use super::settings::Settings;
use crate::options::{Measure, Metric, Role, Table, Unit};

pub type Labels = BTreeMap<String, String>;

const NAME: &str = "__name__";
/// Prometheus's name for the address that it scraped.
const ADDRESS: &str = "instance";
const KUBERNETES_NAME_BYTES_MAX: usize = 253;
/// The namespace of a pod whose labels give none. Kubernetes allows no such name, so these pods wait for a
/// contract as any unknown account's do.
const NO_NAMESPACE: &str = "no_namespace";
const EXPORTERS_MAX: usize = 10_000;

fn values<'a>(labels: &'a Labels, name: &'a str) -> impl Iterator<Item = &'a str> {
    let named = labels.iter().filter(move |(own, value)| own.eq_ignore_ascii_case(name) && !value.is_empty());
    named.map(|(_, value)| value.as_str())
}

/// The value of the label `name`, in any case. An empty value counts as none.
pub(super) fn label<'a>(labels: &'a Labels, name: &'a str) -> Option<&'a str> {
    values(labels, name).next()
}

/// Whether a metric that is not in the table is named like a GPU's utilization, and so should have been.
pub fn looks_like_utilization(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["gpu_util", "utilization_gpu", "gpu_busy", "gpu_duty_cycle"].iter().any(|part| name.contains(part))
}

impl Table {
    /// The value of the first of `role`'s labels that the series has.
    pub(super) fn find<'a>(&'a self, role: Role, labels: &'a Labels) -> Option<&'a str> {
        self.names_of(role).find_map(|name| label(labels, name))
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Pod {
    pub(super) namespace: String,
    pub(super) name: String,
    /// The scrape job, if the pod's name comes from the label `pod`. Prometheus also puts the exporter's own
    /// pod in that label, so this may be the exporter.
    pub(super) doubtful_in: Option<String>,
}

/// A scrape job and a namespace in which the label `pod` is known to name the exporter.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
struct ExporterPlace {
    job: String,
    namespace: String,
}

/// Where exporters are known to run, so that their own pods are not billed.
#[derive(Debug, Clone, Default)]
pub struct Exporters(BTreeSet<ExporterPlace>);

impl Exporters {
    pub fn learn_from(&mut self, source: &Source) {
        if let Some(place) = &source.exporter
            && self.0.len() < EXPORTERS_MAX
            && !self.0.contains(place)
        {
            self.0.insert(place.clone());
        }
    }

    /// Whether `pod` is an exporter.
    pub(super) fn has(&self, pod: &Pod) -> bool {
        let Some(job) = &pod.doubtful_in else { return false };
        !self.0.is_empty()
            && self.0.contains(&ExporterPlace { job: job.clone(), namespace: pod.namespace.clone() })
    }
}

/// How well a series speaks for its whole device, where several have a point at one time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rank {
    /// The series' value may be that of one pod's share of the device.
    OfShare,
    WithPod,
    OfDevice,
}

/// One series, as its labels describe it.
#[derive(Debug, Clone)]
pub struct Source {
    /// The whole GPU, as a series with no samples.
    pub(super) board: Series,
    /// The MIG instance, if the series is of one.
    pub(super) instance: Option<Series>,
    pub(super) measure: Measure,
    pub(super) unit: Unit,
    /// A hash that is the same for all the series that one scraper gets of one device, whatever runs there.
    pub(super) scraper: u64,
    /// For a series with no UUID, the labels in which it could differ from another GPU's series.
    pub(super) marks: Option<Arc<Labels>>,
    pub(super) pod: Option<Arc<Pod>>,
    pub(super) rank: Rank,
    /// Whether the series is of a partition of an AMD GPU, whose share the labels do not give.
    pub(super) is_partition: bool,
    exporter: Option<ExporterPlace>,
}

impl Source {
    /// `None` for a metric that is not read. One with no name is utilization, in percent.
    pub fn of(labels: &Labels, settings: &Settings) -> Result<Option<Self>, Invalid> {
        let table = &settings.table;
        let unnamed = Metric::UNNAMED;
        let Some(metric) = label(labels, NAME).map_or(Some(&unnamed), |name| table.metric(name)) else {
            return Ok(None);
        };
        let (board, has_uuid) = board(labels, metric, settings)?;

        // The lasting labels are those that do not come and go with the work on the GPU.
        let is_of_work = |name: &str| {
            [Role::Workload, Role::Pod, Role::Namespace].iter().any(|role| table.has_role(*role, name))
        };
        let lasting =
            || labels.iter().filter(|(name, value)| *name != NAME && !value.is_empty() && !is_of_work(name));
        let mut scraper = DefaultHasher::new();
        for (name, value) in lasting() {
            (name.to_ascii_lowercase(), value).hash(&mut scraper);
        }
        let marks =
            lasting().filter(|(name, _)| !table.has_role(Role::Scraper, name) && !name.starts_with("err_"));
        // One exporter may be reached at two addresses, and a label of the node says that it is one.
        let marks = marks.filter(|(name, _)| *name != ADDRESS || table.find(Role::Node, labels).is_none());

        let (pod, exporter) = pod(labels, table)?;
        let partitioning = label(labels, "gpu_compute_partition_type").map(str::to_ascii_lowercase);
        Ok(Some(Self {
            instance: instance(labels, &board, table)?,
            board,
            measure: metric.measure,
            unit: metric.unit,
            scraper: scraper.finish(),
            marks: (!has_uuid)
                .then(|| Arc::new(marks.map(|(name, value)| (name.clone(), value.clone())).collect())),
            rank: match (&pod, label(labels, "vgpu")) {
                (_, Some(_)) => Rank::OfShare,
                (Some(_), None) => Rank::WithPod,
                (None, None) => Rank::OfDevice,
            },
            pod: pod.map(Arc::new),
            is_partition: partitioning.is_some_and(|mode| !["none", "spx", "na"].contains(&mode.as_str())),
            exporter,
        }))
    }

    /// The GPU that it is of, or that its MIG instance is in.
    pub fn gpu(&self) -> &GpuId {
        &self.board.gpu
    }

    pub(super) fn device(&self) -> &Series {
        self.instance.as_ref().unwrap_or(&self.board)
    }
}

/// A UUID as NVML writes it, whatever an exporter or a store has done to its prefix.
fn whole_uuid(text: &str, missing_prefix: &str) -> String {
    let (prefix, bare) = text
        .split_at_checked(4)
        .filter(|(start, _)| start.eq_ignore_ascii_case("gpu-"))
        .unwrap_or(("", text));
    match (bare.split('-').map(str::len).eq([8, 4, 4, 4, 12]), prefix) {
        (false, _) => text.to_owned(),
        (true, "") => format!("{missing_prefix}{bare}"),
        (true, _) => format!("GPU-{bare}"),
    }
}

/// The whole GPU that a series is of, and whether a UUID names it.
fn board(labels: &Labels, metric: &Metric, settings: &Settings) -> Result<(Series, bool), Invalid> {
    let table = &settings.table;
    // In Kubernetes the host name is often that of the exporter's pod.
    let is_pod_name = |name: &&str| name.contains("dcgm-exporter") || label(labels, "pod") == Some(name);
    let named =
        table.names_of(Role::Node).flat_map(|name| values(labels, name)).find(|name| !is_pod_name(name));
    let named = named.map(str::parse).transpose().map_err(|invalid: Invalid| invalid.at("Hostname"))?;
    let mut node: Option<NodeId> = named.or(settings.node.clone());

    let uuid = table.find(Role::Uuid, labels);
    let gpu: GpuId = match uuid {
        Some(uuid) => {
            whole_uuid(uuid, &metric.uuid_prefix).parse().map_err(|invalid: Invalid| invalid.at("UUID"))?
        }
        None => {
            let host = label(labels, ADDRESS)
                .map(|address| address.rsplit_once(':').map_or(address, |(host, _)| host));
            node =
                node.or(host.map(str::parse).transpose().map_err(|invalid: Invalid| invalid.at(ADDRESS))?);
            let Some((node, index)) = node.as_ref().zip(table.find(Role::Index, labels)) else {
                return Err(Invalid::new(
                    "a series does not say which GPU it is",
                    "keep the UUID label, or keep gpu and give --node",
                ));
            };
            format!("{node}:{index}").parse()?
        }
    };

    let of_info = label(labels, "name").filter(|_| metric.measure == Measure::Info);
    let product_name =
        table.find(Role::Product, labels).or(of_info).map(|name| name.trim().parse()).transpose()?;
    let device = Device { product_name, ..Device::default() };
    Ok((Series { gpu, node, device, samples: Vec::new() }, uuid.is_some()))
}

/// The MIG instance that a series is of, if any.
fn instance(labels: &Labels, board: &Series, table: &Table) -> Result<Option<Series>, Invalid> {
    let Some(id) = table.find(Role::InstanceId, labels) else { return Ok(None) };
    let profile = table.find(Role::InstanceProfile, labels).unwrap_or_default();
    let (found, _) = Profile::find(profile).ok_or_else(|| {
        Invalid::expected("a MIG profile", profile, "keep that label, which gives the instance's share")
            .at("GPU_I_PROFILE")
    })?;
    let product = board.device.product_name.as_ref().map_or("", |name| name.as_str());
    let partition =
        Partition { gpu: board.gpu.clone(), share: found.share(product), profile: profile.to_owned() };
    let device = Device { partition: Some(partition), ..Device::default() };
    Ok(Some(Series {
        gpu: format!("{}:gi{id}", board.gpu).parse()?,
        node: None,
        device,
        samples: Vec::new(),
    }))
}

/// The pod on the GPU, and what the labels show of where exporters run.
type PodAndExporter = (Option<Pod>, Option<ExporterPlace>);

/// Prometheus gives each series the exporter's own pod as `pod`, and renames a label that was there.
fn pod(labels: &Labels, table: &Table) -> Result<PodAndExporter, Invalid> {
    let Some(name) = table.find(Role::Pod, labels) else { return Ok((None, None)) };
    let namespace = table.find(Role::Namespace, labels).unwrap_or(NO_NAMESPACE);
    let job = label(labels, "job").unwrap_or_default().to_owned();
    let is_renamed = table.names_of(Role::Pod).any(|own| own != "pod" && label(labels, own).is_some());
    let container = label(labels, "container");
    let runs_exporter =
        container.is_some_and(|container| container == "exporter" || container.contains("dcgm-exporter"));
    let is_exporter = !is_renamed
        && ((name.contains("dcgm-exporter") && (runs_exporter || container.is_none()))
            || (runs_exporter && label(labels, "service").is_some())
            || label(labels, "Hostname") == Some(name));
    if is_exporter {
        return Ok((None, None));
    }
    if name.len().max(namespace.len()) > KUBERNETES_NAME_BYTES_MAX {
        return Err(Invalid::new("the name is longer than Kubernetes allows", "correct the labels").at("pod"));
    }

    let own_namespace = label(labels, "namespace").filter(|_| is_renamed && label(labels, "pod").is_some());
    let exporter =
        own_namespace.map(|namespace| ExporterPlace { job: job.clone(), namespace: namespace.to_owned() });
    let Account(namespace) = namespace.parse::<Account>().map_err(|invalid| invalid.at("namespace"))?;
    Ok((Some(Pod { namespace, name: name.to_owned(), doubtful_in: (!is_renamed).then_some(job) }), exporter))
}
