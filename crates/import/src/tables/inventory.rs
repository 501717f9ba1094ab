//! The rows of an inventory: one for each GPU, or one for each node with a count.

use std::collections::{BTreeSet, HashMap};

use gpuledger_core::facts::Gpu;
use gpuledger_core::{GpuId, Invalid, Model, NodeId, Span};

use super::native::span;
use super::rows::Row;
use crate::values::parse_whole;

const NODE_GPUS_MAX: u32 = 1024;
/// No node has been built with more, so a larger number is an asset's.
const LIKELY_COUNT_MAX: u32 = 16;

#[derive(Default)]
pub(crate) struct Inventory {
    /// The rows with a count so far: each one's time in service, model, and the index after its last GPU's.
    counted: HashMap<NodeId, Vec<(Span, Model, u32)>>,
    /// The numbers in the column `gpu`, and their nodes, for as long as they could all be counts.
    numbers: Vec<u32>,
    nodes: BTreeSet<NodeId>,
    has_ids: bool,
}

impl Inventory {
    /// A count gives GPUs called `NODE:INDEX`, as logs without UUIDs call them.
    pub(crate) fn gpus(&mut self, row: &Row) -> Result<Vec<Gpu>, Invalid> {
        let (service, node, model): (_, NodeId, Model) =
            (span(row)?, row.required("node")?, row.required("model")?);
        let ids: Vec<GpuId> = if row.text("gpu").is_empty() && !row.text("gpus").is_empty() {
            let count = parse_whole(&row.text("gpus")).map_err(|fault| fault.at("gpus"))?;
            let indexes = self.indexes(&node, (service, &model), count).map_err(|fault| fault.at("gpus"))?;
            indexes.map(|index| format!("{node}:{index}").parse()).collect::<Result<_, _>>()?
        } else {
            let number =
                row.text("gpu").parse().ok().filter(|number| (1..=LIKELY_COUNT_MAX).contains(number));
            self.has_ids = self.has_ids || number.is_none() || !self.nodes.insert(node.clone());
            self.numbers.extend(number.filter(|_| !self.has_ids));
            vec![row.required("gpu")?]
        };
        let (installed, rack) =
            (row.optional_instant("installed")?.unwrap_or(service.start), row.optional("rack")?);
        let gpu = |id: GpuId| Gpu {
            id,
            node: node.clone(),
            model: model.clone(),
            service,
            installed,
            rack: rack.clone(),
            site: row.text("site").into_owned(),
            serial: row.text("serial").into_owned(),
        };
        Ok(ids.into_iter().map(gpu).collect())
    }

    /// A node's rows of several models stand side by side, and number their GPUs on from each other.
    fn indexes(
        &mut self,
        node: &NodeId,
        (service, model): (Span, &Model),
        count: u32,
    ) -> Result<std::ops::Range<u32>, Invalid> {
        let earlier = self.counted.entry(node.clone()).or_default();
        let beside = || earlier.iter().filter(|(span, ..)| span.overlaps(service));
        if beside().any(|(_, same, _)| same == model) {
            let problem = format!(
                "{node} has an earlier row of {model} for that time, which this may add to or replace"
            );
            return Err(Invalid::new(
                problem,
                "give the earlier row an end, and this one the node's whole count",
            ));
        }
        let first = beside().map(|(.., after)| *after).max().unwrap_or(0);
        if count > NODE_GPUS_MAX - first {
            return Err(Invalid::new(
                format!("a node has at most {NODE_GPUS_MAX} GPUs"),
                "correct the count",
            ));
        }
        earlier.push((service, model.clone(), first + count));
        Ok(first..first + count)
    }

    /// Read as ids, counts would give each node one GPU.
    pub(crate) fn check_ids(&self) -> Result<(), Invalid> {
        let is_numbering = self.numbers.iter().copied().eq(1..=self.numbers.len() as u32);
        if self.has_ids || is_numbering {
            return Ok(());
        }
        let problem =
            "each node has one row with a small number here, which looks like a count and not an id";
        Err(Invalid::new(problem, "for a count, give --map gpu=gpus; otherwise give ids such as NODE:INDEX")
            .at("gpu"))
    }
}
