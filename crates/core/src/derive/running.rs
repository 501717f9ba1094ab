//! Compares what a sender says is running with what is being billed.

use std::collections::BTreeSet;

use super::reports::{Problem, ProblemKind};
use crate::book::{Book, RowFilter};
use crate::facts::{Allocation, Fact, FactName, Kind, Target};
use crate::values::{ContractId, FactId, Instant, NodeId};

/// All the allocations that a sender has running at one time.
pub struct Running {
    pub ids: BTreeSet<FactId>,
    pub time: Instant,
    /// If given, the list is only of this contract, or of this node.
    pub contract: Option<ContractId>,
    pub node: Option<NodeId>,
}

impl Running {
    /// Where the list and `book` differ.
    pub fn differences(&self, book: &Book) -> Vec<Problem> {
        // A list under a misspelt name would otherwise be found to agree with the ledger.
        if let Some((kind, name)) = self.unknown_name(book) {
            let message =
                format!("The list was not compared, because the ledger has no {name}. Check the name.");
            return vec![Problem { id: String::new(), kind, message }];
        }

        let time = self.time;
        let open = RowFilter { ends_from: time, starts_before: time, ..book.standing_rows() };
        let holders = self.contract.clone().map_or_else(|| book.holders(&open), |only| [only].into());

        let mut problems = Vec::new();
        for holder in holders {
            book.scan_rows(&holder, &open, |_, row| {
                if let Some(id) = &row.id
                    && row.span.end > time
                    && self.covers(book, row)
                    && !self.ids.contains(id)
                {
                    let message = format!(
                        "{id} was not running at {time}, and is still being billed. Report its stop."
                    );
                    problems.push(Problem::new(id, ProblemKind::LostStop, message));
                }
            });
        }
        for id in &self.ids {
            match book.get(&FactName::with_id(Kind::Allocation, id)) {
                Some(Fact::Allocation(row)) if row.span.end >= time => {}
                Some(Fact::Allocation(row)) => {
                    let message = format!(
                        "{id} was running at {time}, and is billed only until {}. Report the rest under a new id.",
                        row.span.end
                    );
                    problems.push(Problem::new(id, ProblemKind::AlreadyStopped, message));
                }
                _ => {
                    let message =
                        format!("{id} was running at {time}, and is not being billed. Report its start.");
                    problems.push(Problem::new(id, ProblemKind::LostStart, message));
                }
            }
        }
        problems
    }

    fn unknown_name(&self, book: &Book) -> Option<(ProblemKind, String)> {
        let contract = self.contract.as_ref().filter(|id| book.contract(id).is_none());
        let node = self.node.as_ref().filter(|node| book.gpus_of(node).next().is_none());
        contract
            .map(|id| (ProblemKind::UnknownContract, format!("contract {id}")))
            .or(node.map(|node| (ProblemKind::UnknownTarget, format!("node {node}"))))
    }

    /// Whether the list would have `row` if that were running. Jobs and pods, which have an account, have feeds of
    /// their own.
    fn covers(&self, book: &Book, row: &Allocation) -> bool {
        let is_on = |node: &NodeId| match &row.target {
            Target::Node(own) => own == node,
            Target::Gpu(gpu) => book.gpus_of(node).any(|other| other == gpu),
            Target::Rack(_) | Target::Site(_) | Target::Model(_) => false,
        };
        row.account.is_empty() && self.node.as_ref().is_none_or(is_on)
    }
}
