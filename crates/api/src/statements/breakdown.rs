//! Prints a statement's breakdown, and makes a statement of one part.

use gpuledger_core::reconcile::{Breakdown, LineKind, PartName};
use gpuledger_core::{Currency, Issued};

use super::figures::money;
use crate::v1;

const VALUE: &str = "value";

impl v1::BreakdownPart {
    /// The label's value, unless the part is one of those that stand for no value.
    pub fn label_value(&self) -> Option<&str> {
        (self.kind == VALUE).then_some(&self.value)
    }

    pub fn is_unused(&self) -> bool {
        self.kind == "unused"
    }
}

impl v1::Statement {
    /// `currency` must be the statement's own.
    pub fn set_breakdown(&mut self, breakdown: &Breakdown, currency: Currency) {
        self.breakdown =
            breakdown.0.iter().map(|(name, part)| self.part_message(name, part, currency)).collect();
    }

    fn part_message(&self, name: &PartName, part: &Issued, currency: Currency) -> v1::BreakdownPart {
        let kind = match name {
            PartName::Value(_) => VALUE,
            PartName::Unlabelled => "unlabelled",
            PartName::Unused => "unused",
            PartName::Others => "others",
        };
        let place_of = |id: &str| self.lines.iter().position(|line| line.id == id);
        let mut lines = Vec::new();
        for (id, share) in &part.lines {
            let has_quantity = place_of(id).is_some_and(|index| self.lines[index].quantity.is_some());
            lines.push(v1::LineShare {
                id: id.clone(),
                quantity: has_quantity.then(|| Currency::GPU_HOURS.print(share.hours)),
                amount: currency.print(share.amount),
            });
        }
        lines.sort_by_cached_key(|share| place_of(&share.id).unwrap_or(usize::MAX));
        v1::BreakdownPart {
            value: name.to_string(),
            kind: kind.to_owned(),
            hours: Some(part.hours.into()),
            money: Some(money(&part.money, currency)),
            lines,
        }
    }

    /// The statement's lines, with only `part`'s share of each.
    pub fn lines_of(&self, part: &v1::BreakdownPart) -> Vec<v1::Line> {
        let line_of = |share: &v1::LineShare| {
            let shared = match self.lines.iter().find(|line| line.id == share.id) {
                // The lists are about all parts, and may be long.
                Some(line) => v1::Line {
                    kind: line.kind.clone(),
                    description: line.description.clone(),
                    model: line.model.clone(),
                    rate: line.rate.clone(),
                    // These clauses give the quantity of the whole line.
                    clause: if ["on_demand", "spot", "item"].contains(&line.kind.as_str()) {
                        "This part's share of the contract's use.".to_owned()
                    } else {
                        line.clause.clone()
                    },
                    site: line.site.clone(),
                    item: line.item.clone(),
                    unit: line.unit.clone(),
                    ..Default::default()
                },
                None => v1::Line {
                    kind: LineKind::Correction.to_string(),
                    description: share.id.replace("correction/", "Correction of "),
                    clause: "Use in that period was moved from one part to another.".to_owned(),
                    ..Default::default()
                },
            };
            v1::Line {
                id: share.id.clone(),
                quantity: share.quantity.clone(),
                amount: share.amount.clone(),
                ..shared
            }
        };
        part.lines.iter().map(line_of).collect()
    }

    /// A statement of `part` alone. It has nothing of the other parts, and no signature, which is of the whole.
    #[must_use]
    pub fn only_part(self, part: v1::BreakdownPart) -> Self {
        Self {
            lines: self.lines_of(&part),
            hours: part.hours.clone(),
            money: part.money.clone(),
            part: Some(part.value.clone()),
            breakdown: vec![part],
            utilization: None,
            models: Vec::new(),
            balances: Vec::new(),
            findings: Vec::new(),
            corrections: Vec::new(),
            claim: None,
            readings: None,
            attestation: None,
            incidents: Vec::new(),
            unlisted_incident_count: None,
            ..self
        }
    }
}
