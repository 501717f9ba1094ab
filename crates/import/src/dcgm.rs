//! What dcgm-exporter's labels and values mean, wherever they come from.

use std::collections::BTreeMap;

use gpuledger_core::{Device, GpuId, Invalid, NodeId, Partition, Series, Utilization};
use rust_decimal::Decimal;

pub type Labels = BTreeMap<String, String>;

/// DCGM writes "no value" as numbers from here up, for its 64-bit fields. Those of 32 bits are
/// beyond any percentage or memory size too.
const BLANK_FROM: i64 = 140_737_488_355_328;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Metric {
    Utilization,
    Engine,
    Sm,
    Tensor,
    Memory,
    Energy,
    Xid,
}

pub(crate) const METRICS: [(&str, Metric); 7] = [
    ("DCGM_FI_DEV_GPU_UTIL", Metric::Utilization),
    ("DCGM_FI_PROF_GR_ENGINE_ACTIVE", Metric::Engine),
    ("DCGM_FI_PROF_SM_ACTIVE", Metric::Sm),
    ("DCGM_FI_PROF_PIPE_TENSOR_ACTIVE", Metric::Tensor),
    ("DCGM_FI_DEV_FB_USED", Metric::Memory),
    ("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION", Metric::Energy),
    ("DCGM_FI_DEV_XID_ERRORS", Metric::Xid),
];

pub(crate) fn metric(name: &str) -> Option<Metric> {
    METRICS.iter().find(|(known, _)| *known == name).map(|(_, metric)| *metric)
}

pub(crate) fn label<'a>(labels: &'a Labels, names: &[&str]) -> Option<&'a str> {
    names.iter().filter_map(|name| labels.get(*name)).map(String::as_str).find(|value| !value.is_empty())
}

/// `None` for a blank marker, NaN and the like.
pub(crate) fn value(text: &str) -> Option<Decimal> {
    let number = if text.contains(['e', 'E']) {
        text.parse::<f64>().ok().map(|it| format!("{it:.9}"))?
    } else {
        text.to_owned()
    };
    number.parse().ok().filter(|it: &Decimal| (Decimal::ZERO..BLANK_FROM.into()).contains(it))
}

pub(crate) fn fraction(value: Decimal) -> Option<Utilization> {
    Utilization::from_percent(value * Decimal::ONE_HUNDRED)
}

/// The board, and the MIG instance if the labels are about one. `node` is for labels that name none.
pub(crate) fn devices(labels: &Labels, node: Option<&NodeId>) -> Result<(Series, Option<Series>), Invalid> {
    // In Kubernetes the host name is often that of the exporter's pod.
    let named = ["kubernetes_node", "node", "Hostname", "hostname"]
        .into_iter()
        .filter_map(|name| label(labels, &[name]));
    let named = named.into_iter().find(|name| !name.contains("dcgm-exporter")).map(str::parse).transpose();
    let node = named.map_err(|fault: Invalid| fault.at("Hostname"))?.or(node.cloned());
    let gpu: GpuId = match (label(labels, &["UUID", "uuid"]), label(labels, &["gpu"]), &node) {
        (Some(uuid), ..) => uuid.parse().map_err(|fault: Invalid| fault.at("UUID"))?,
        (None, Some(index), Some(node)) => format!("{node}:{index}").parse()?,
        _ => {
            return Err(Invalid::new(
                "a series does not say which GPU it is",
                "keep the UUID label, or keep gpu and give --node",
            ));
        }
    };
    let model = label(labels, &["modelName"]);
    let device = Device { product_name: model.map(str::parse).transpose()?, ..Device::default() };
    let board = Series { gpu: gpu.clone(), node, device, samples: Vec::new() };
    let Some((id, profile)) = label(labels, &["GPU_I_ID"]).zip(label(labels, &["GPU_I_PROFILE"])) else {
        return Ok((board, None));
    };
    let slice_count =
        if model.is_some_and(|name| name.contains("A30") || name.contains("RTX PRO")) { 4 } else { 7 };
    let slices = profile.split('.').find_map(|part| part.strip_suffix('g')).unwrap_or(profile);
    let share =
        format!("{slices}/{slice_count}").parse().map_err(|fault: Invalid| fault.at("GPU_I_PROFILE"))?;
    let device = Device {
        partition: Some(Partition { gpu: gpu.clone(), share, profile: profile.to_owned() }),
        ..Device::default()
    };
    Ok((
        board,
        Some(Series { gpu: format!("{gpu}:gi{id}").parse()?, node: None, device, samples: Vec::new() }),
    ))
}

/// A series that gives a GPU's or an instance's utilization by itself.
pub struct Gauge {
    pub board: Series,
    pub instance: Option<Series>,
}

impl Gauge {
    /// `None` for any other series.
    pub fn of(labels: &Labels) -> Result<Option<Self>, Invalid> {
        let is_instance = label(labels, &["GPU_I_ID"]).is_some();
        match label(labels, &["__name__"]).and_then(metric) {
            Some(metric) if metric == if is_instance { Metric::Engine } else { Metric::Utilization } => {
                devices(labels, None).map(|(board, instance)| Some(Self { board, instance }))
            }
            _ => Ok(None),
        }
    }

    pub fn utilization(&self, text: &str) -> Option<Utilization> {
        value(text).and_then(if self.instance.is_some() { fraction } else { Utilization::from_percent })
    }
}
