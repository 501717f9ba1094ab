//! A seeded fleet's contracts, inventory, allocations and incidents, as the files that an operator imports.

use std::fmt::Write;
use std::ops::Range;

use anyhow::Result;
use gpuledger_core::{HOUR, Instant, MINUTE, Period, SECOND, Span, Zone};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};

use crate::samples::{GPUS_PER_NODE, gpu_id, node_id};
use crate::server::Server;

pub(crate) const START: &str = "2024-01-01";
pub(crate) const PRICES: &str = "[[price]]\nmodel = 'H100'\nrate = '3.00'\n";
const ROWS_PER_FILE: usize = 10_000;

#[derive(Clone, Copy)]
pub(crate) struct Fleet {
    pub(crate) gpu_count: usize,
    pub(crate) contract_count: usize,
    /// The others share the rest evenly.
    pub(crate) first_contract_gpus: usize,
    /// A month.
    pub(crate) allocations_per_gpu: usize,
}

pub(crate) struct Allocation {
    pub(crate) gpu: usize,
    pub(crate) contract: usize,
    pub(crate) span: Span,
}

pub(crate) fn contract_id(contract: usize) -> String {
    format!("contract-{contract:04}")
}

pub(crate) fn month(period: Period) -> Span {
    period.span(&Zone::default())
}

/// A table with `header`, and a line for each of `rows`.
pub(crate) fn table(header: &str, rows: impl Iterator<Item = String>) -> String {
    [header.to_owned()].into_iter().chain(rows).map(|line| line + "\n").collect()
}

pub(crate) fn allocations_file(rows: &[Allocation]) -> String {
    let line = |Allocation { gpu, contract, span: Span { start, end } }: &Allocation| {
        format!(
            "job-{}-{gpu},{},{},{start},{end}",
            start.millis() / SECOND,
            contract_id(*contract),
            gpu_id(*gpu)
        )
    };
    table("id,contract,gpu,start,end", rows.iter().map(line))
}

pub(crate) fn inventory_file(gpu_count: usize) -> String {
    let line = |gpu: usize| format!("{},{},H100,{START}", gpu_id(gpu), node_id(gpu / GPUS_PER_NODE));
    table("gpu,node,model,start", (0..gpu_count).map(line))
}

impl Fleet {
    pub(crate) fn node_count(self) -> usize {
        self.gpu_count / GPUS_PER_NODE
    }

    fn gpus_of(self, contract: usize) -> Range<usize> {
        let end = |contract| {
            self.first_contract_gpus
                + (self.gpu_count - self.first_contract_gpus) * contract / (self.contract_count - 1)
        };
        contract.checked_sub(1).map_or(0, end)..end(contract)
    }

    /// Each reserves four fifths of its GPUs and has an SLA. A third have a credit and a prepayment.
    pub(crate) fn import_terms(self, server: &Server, first: Period) -> Result<()> {
        let mut terms = PRICES.to_owned();
        for contract in 0..self.contract_count {
            let (id, reserved) = (contract_id(contract), self.gpus_of(contract).len() * 4 / 5);
            writeln!(terms, "[[contract]]\nid = '{id}'\nstart = {first}-01")?;
            writeln!(terms, "reservation = [{{ model = 'H100', gpus = {reserved}, rate = '2.10' }}]")?;
            terms += "sla = { unit = 'node', minimum_outage = '5m', tiers = [{ below = '99.9', credit = '10' }] }\n";
            if contract % 3 == 0 {
                terms += "credit = [{ id = 'welcome', amount = '5000' }]\nprepayment = [{ id = 'deposit', amount = '9000000' }]\n";
            }
        }
        server.import("contracts.toml", &terms)?;
        server.import("gpus.csv", &inventory_file(self.gpu_count))
    }

    /// In order of start. Each begins and ends at a second of its own, so no two share a boundary.
    /// A GPU's last in the month goes to the neighbouring contract.
    pub(crate) fn allocations(self, period: Period) -> Vec<Allocation> {
        let (month, mut all) = (month(period), Vec::new());
        let (mut random, slot) = (
            SmallRng::seed_from_u64(month.start.millis().cast_unsigned()),
            month.length() / self.allocations_per_gpu as i64,
        );
        for (owner, gpu) in (0..self.contract_count).flat_map(|it| self.gpus_of(it).map(move |gpu| (it, gpu)))
        {
            for index in 0..self.allocations_per_gpu {
                let mut margin = || random.random_range(0..slot / 8 / SECOND) * SECOND;
                let start = month.start + index as i64 * slot;
                let is_lent = owner > 1 && index + 1 == self.allocations_per_gpu;
                let span = Span::new(start + margin(), start + (slot - margin()));
                all.push(Allocation { gpu, contract: owner - usize::from(is_lent), span });
            }
        }
        all.sort_by_key(|it| it.span.start);
        all
    }

    /// With an incident for every ten GPUs, each on a whole node.
    pub(crate) fn import_month(self, server: &Server, period: Period) -> Result<()> {
        for rows in self.allocations(period).chunks(ROWS_PER_FILE) {
            server.import("allocations.csv", &allocations_file(rows))?;
        }
        let (month, mut file) = (month(period), "id,node,start,end\n".to_owned());
        let mut random = SmallRng::seed_from_u64(month.end.millis().cast_unsigned());
        for index in 0..self.gpu_count / 10 {
            // One within `minimum_outage` of the month's start makes its contract work out the month before too.
            let seconds = random.random_range(5 * MINUTE / SECOND + 1..month.length() / SECOND);
            let start: Instant = month.start + seconds * SECOND;
            let (node, end) = (
                node_id(random.random_range(0..self.node_count())),
                start + random.random_range(MINUTE..4 * HOUR),
            );
            writeln!(file, "outage-{period}-{index},{node},{start},{end}")?;
        }
        server.import("incidents.csv", &file)
    }
}
