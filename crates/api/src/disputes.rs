//! What follows from a dispute's history, and the comparison that it may carry.

use gpuledger_core::reconcile::audit::printed;
use gpuledger_core::reconcile::compare::{Comparison, Difference, Tolerances, Total};
use gpuledger_core::{Currency, Invalid, exact};
use serde_json::Value;

use crate::fields::{duration, stamp, text_of};
use crate::json::{descriptors, from_json};
use crate::v1::{self, DisputeAction, DisputeState};

/// The most differences that a dispute keeps of one comparison.
pub const ATTACHED_DIFFERENCES_MAX: usize = 500;
const UNMATCHED_MAX: usize = 100;

impl v1::DisputeStep {
    /// Whether it is about an approval, which is the provider's own business.
    pub fn is_internal(&self) -> bool {
        matches!(self.action(), DisputeAction::Proposed | DisputeAction::ProposalRejected)
    }
}

impl v1::Dispute {
    /// The state that the steps which a customer sees come to.
    pub fn shown_state(&self) -> DisputeState {
        let Some(last) = self.history.iter().rfind(|step| !step.is_internal()) else {
            return DisputeState::Open;
        };
        match last.action() {
            DisputeAction::Replied if !last.by_customer => DisputeState::Answered,
            DisputeAction::Upheld => DisputeState::Upheld,
            DisputeAction::PartlyUpheld => DisputeState::PartlyUpheld,
            DisputeAction::Rejected => DisputeState::Rejected,
            DisputeAction::Withdrawn => DisputeState::Withdrawn,
            _ => DisputeState::Open,
        }
    }

    /// Whether it has been upheld, rejected or withdrawn.
    pub fn is_decided(&self) -> bool {
        !matches!(self.state(), DisputeState::Open | DisputeState::Answered | DisputeState::AwaitingApproval)
    }
}

impl v1::Comparison {
    /// `compared` is the comparison of `statement` with the logs in `files`.
    pub fn new(
        statement: &v1::Statement,
        files: Vec<v1::ComparedFile>,
        tolerances: &Tolerances,
        compared: &Comparison,
    ) -> Self {
        let currency = compared.currency;
        Self {
            statement_number: statement.number(),
            statement_sha256: statement.attestation.clone().unwrap_or_default().sha256,
            currency_code: statement.currency_code.clone(),
            time_zone: statement.time_zone.clone(),
            files,
            tolerances: Some(v1::Tolerances {
                utilization_points: tolerances.utilization_points.normalize().to_string(),
                stretch: duration(tolerances.stretch),
            }),
            differences: compared.differences.iter().map(|each| difference_message(each, currency)).collect(),
            unlisted_difference_count: 0,
            totals: compared.totals.iter().map(|total| total_message(total, currency)).collect(),
            allocated_hours: statement.hours.clone().unwrap_or_default().allocated,
            unmatched: compared.unmatched.iter().take(UNMATCHED_MAX).cloned().collect(),
        }
    }

    /// Reads the JSON that `gpuledger verify --against` prints, and keeps as much as a dispute does.
    pub fn from_report(report: &[u8]) -> Result<Self, Invalid> {
        let remedy =
            "attach what `gpuledger verify --against` writes with --out, or prints with --format json";
        // PowerShell saves a command's output as UTF-16.
        let (text, ..) = encoding_rs::UTF_8.decode(report);
        let mut fields = match serde_json::from_str(&text) {
            Ok(Value::Object(fields)) if fields.contains_key("differences") => fields,
            _ => return Err(Invalid::new("it is not a comparison", remedy)),
        };
        // The report also says what was verified.
        let descriptor = descriptors().get_message_by_name("gpuledger.v1.Comparison");
        fields.retain(|key, _| descriptor.as_ref().is_some_and(|own| own.get_field_by_name(key).is_some()));
        let mut comparison: Self = from_json(Value::Object(fields).to_string().as_bytes())
            .map_err(|error| Invalid::new(format!("it cannot be read as a comparison: {error}"), remedy))?;

        if comparison.differences.iter().any(|difference| difference.kind.is_empty()) {
            return Err(Invalid::new("one of its differences has no kind", remedy));
        }

        let unlisted_count = comparison.differences.len().saturating_sub(ATTACHED_DIFFERENCES_MAX);
        comparison.differences.truncate(ATTACHED_DIFFERENCES_MAX);
        comparison.unlisted_difference_count =
            comparison.unlisted_difference_count.saturating_add(unlisted_count as i64);
        Ok(comparison)
    }
}

fn difference_message(difference: &Difference, currency: Currency) -> v1::Difference {
    let [logged_percent, billed_percent] =
        [0, 1].map(|side| difference.percents.as_ref().map(|percents| exact::print(&percents[side], 1)));
    v1::Difference {
        kind: difference.kind.to_string(),
        gpu: text_of(difference.gpu.as_ref()),
        node: text_of(difference.node.as_ref()),
        start_time: stamp(difference.span.start),
        end_time: stamp(difference.span.end),
        hours: printed(&difference.hours),
        amount: currency.print(currency.round(&difference.value)),
        logged_percent,
        billed_percent,
    }
}

fn total_message(total: &Total, currency: Currency) -> v1::DifferenceTotal {
    v1::DifferenceTotal {
        kind: total.kind.to_string(),
        difference_count: total.difference_count as i64,
        hours: printed(&total.hours),
        amount: currency.print(total.amount),
        compared_hours: printed(&total.compared_hours),
        tolerated_hours: printed(&total.tolerated_hours),
    }
}
