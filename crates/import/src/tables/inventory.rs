//! The rows of an inventory: one for each GPU, or one for each node with a count.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use gpuledger_core::facts::Gpu;
use gpuledger_core::{GpuId, Invalid, Model, NodeId, Span};

use super::native::span;
use super::rows::Row;
use crate::values::parse_whole;

const NODE_GPUS_MAX: u32 = 1024;
/// No node has been built with more GPUs, so a larger number in the column `gpu` is an asset number.
const LIKELY_COUNT_MAX: u32 = 16;

/// A row that gives a count of GPUs in a node.
struct CountedRow {
    service: Span,
    model: Model,
    /// The index after that of the row's last GPU.
    next_index: u32,
}

/// What the rows of an inventory have said so far, as far as later rows and checks need it.
#[derive(Default)]
pub(super) struct Inventory {
    counted: HashMap<NodeId, Vec<CountedRow>>,
    /// The numbers in the column `gpu`, and their nodes, for as long as they could all be counts.
    numbers: Vec<u32>,
    nodes: BTreeSet<NodeId>,
    /// Whether a row has shown that the column `gpu` holds ids and not counts.
    has_ids: bool,
}

impl Inventory {
    /// The GPUs of one row. A count gives GPUs called `NODE:INDEX`, as logs without UUIDs call them.
    pub(super) fn gpus(&mut self, row: &Row) -> Result<Vec<Gpu>, Invalid> {
        let service = span(row)?;
        let node: NodeId = row.required("node")?;
        let model: Model = row.required("model")?;
        let ids: Vec<GpuId> = if row.text("gpu").is_empty() && !row.text("gpus").is_empty() {
            let count = parse_whole(&row.text("gpus")).map_err(|invalid| invalid.at("gpus"))?;
            let indexes =
                self.indexes(&node, service, &model, count).map_err(|invalid| invalid.at("gpus"))?;
            indexes.map(|index| format!("{node}:{index}").parse()).collect::<Result<_, _>>()?
        } else {
            let number =
                row.text("gpu").parse().ok().filter(|number| (1..=LIKELY_COUNT_MAX).contains(number));
            self.has_ids = self.has_ids || number.is_none() || !self.nodes.insert(node.clone());
            if !self.has_ids
                && let Some(number) = number
            {
                self.numbers.push(number);
            }
            vec![row.required("gpu")?]
        };

        let installed = row.optional_instant("installed")?.unwrap_or(service.start);
        let rack = row.optional("rack")?;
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

    /// The indexes for a row's GPUs. A node may have rows of several models at one time, and each continues
    /// the numbering of those before it.
    fn indexes(
        &mut self,
        node: &NodeId,
        service: Span,
        model: &Model,
        count: u32,
    ) -> Result<Range<u32>, Invalid> {
        let earlier = self.counted.entry(node.clone()).or_default();
        let beside = || earlier.iter().filter(|row| row.service.overlaps(service));
        if beside().any(|row| row.model == *model) {
            let problem = format!(
                "{node} has an earlier row of {model} for that time, which this may add to or replace"
            );
            return Err(Invalid::new(
                problem,
                "give the earlier row an end, and this one the node's whole count",
            ));
        }

        let first = beside().map(|row| row.next_index).max().unwrap_or(0);
        if count > NODE_GPUS_MAX - first {
            return Err(Invalid::new(
                format!("a node has at most {NODE_GPUS_MAX} GPUs"),
                "correct the count",
            ));
        }
        earlier.push(CountedRow { service, model: model.clone(), next_index: first + count });
        Ok(first..first + count)
    }

    /// Refuses a column `gpu` that seems to hold counts. Read as ids, they would give each node one GPU.
    pub(super) fn check_ids(&self) -> Result<(), Invalid> {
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
