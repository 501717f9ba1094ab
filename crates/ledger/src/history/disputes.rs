//! What the steps of disputes add up to.

use std::collections::BTreeMap;

use gpuledger_api::fields::stamp;
use gpuledger_api::v1::{self, ApprovalState, DisputeAction, DisputeState, DisputeStep};
use gpuledger_samples::{Position, Tick};

#[derive(Debug, Clone)]
pub struct RecordedDispute {
    pub dispute: v1::Dispute,
    /// The positions of its first step and of its last.
    pub opened: Position,
    pub position: Position,
}

#[derive(Debug, Default)]
pub struct Disputes {
    pub by_id: BTreeMap<i64, RecordedDispute>,
    /// Each step, in order: its position, its dispute's id, and its index in that one's history.
    pub steps: Vec<(Position, i64, usize)>,
}

impl Disputes {
    /// `record` has one step. The first record of a dispute also says what it is about.
    pub(super) fn apply(&mut self, mut record: v1::Dispute, actor: String, tick: Tick) {
        let Some(step) = record.history.pop() else { return };
        let id = record.id;
        self.by_id.entry(id).or_insert(RecordedDispute {
            dispute: record,
            opened: tick.position,
            position: tick.position,
        });
        self.add_step(id, DisputeStep { actor, ..step }, None, tick);
    }

    /// Adds the step that `approval` has just taken, if it is about a dispute.
    pub(super) fn follow(&mut self, approval: &v1::Approval, tick: Tick) {
        let Some(v1::Dispute { id, history, .. }) = &approval.dispute else { return };
        let Some(proposed) = history.first() else { return };
        let mut step = DisputeStep { actor: approval.proposed_by.clone(), ..proposed.clone() };
        let mut awaited = None;
        match approval.state() {
            ApprovalState::Approved => step.approved_by.clone_from(&approval.decided_by),
            ApprovalState::Rejected => {
                step = DisputeStep {
                    action: DisputeAction::ProposalRejected.into(),
                    actor: approval.decided_by.clone(),
                    text: approval.note.clone(),
                    ..DisputeStep::default()
                };
            }
            ApprovalState::Pending | ApprovalState::Unspecified => {
                step.set_action(DisputeAction::Proposed);
                awaited = Some(approval.id);
            }
        }
        self.add_step(*id, step, awaited, tick);
    }

    /// `awaited` is the approval that the step begins to wait for.
    fn add_step(&mut self, id: i64, step: DisputeStep, awaited: Option<i64>, tick: Tick) {
        let Some(RecordedDispute { dispute, position, .. }) = self.by_id.get_mut(&id) else { return };
        // A message leaves the dispute waiting for the same approval.
        if step.action() != DisputeAction::Replied {
            dispute.approval_id = awaited;
        }
        if matches!(step.action(), DisputeAction::Upheld | DisputeAction::PartlyUpheld) {
            dispute.upheld_amount.clone_from(&step.amount);
        }
        *position = tick.position;
        self.steps.push((tick.position, id, dispute.history.len()));
        dispute.history.push(DisputeStep { time: stamp(tick.recorded), ..step });

        let is_waiting = dispute.approval_id.is_some();
        dispute.set_state(if is_waiting { DisputeState::AwaitingApproval } else { dispute.shown_state() });
    }
}
