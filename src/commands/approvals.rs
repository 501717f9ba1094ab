//! `gpuledger approvals`

use anyhow::Result;
use gpuledger_api::v1::{self, ApprovalState};

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::flags::Actor;
use crate::output::Output;

/// List, approve and reject the writes that wait for a second person
///
/// See docs/reference/approvals.md.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger approvals --data ledger")]
pub(crate) struct Args {
    /// Also list the writes that were approved or rejected
    #[arg(long, conflicts_with = "decision")]
    all: bool,
    /// Approve the write with this id, which carries it out
    #[arg(long, value_name = "ID", group = "decision")]
    approve: Option<i64>,
    /// Reject the write with this id
    #[arg(long, value_name = "ID", group = "decision")]
    reject: Option<i64>,
    /// A note to keep with the decision
    #[arg(long, value_name = "TEXT", requires = "decision")]
    note: Option<String>,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let approved = self.approve.map(|id| (id, ApprovalState::Approved));
        let rejected = self.reject.map(|id| (id, ApprovalState::Rejected));
        let work = async |mut client: Client| {
            let Some((id, state)) = approved.or(rejected) else {
                let request = v1::ListApprovalsRequest { show_decided: self.all, ..Default::default() };
                let answer = all_pages!(client.list_approvals(request).approvals);
                return self.output.show(&answer, |answer| gpuledger_render::approvals(&answer.approvals));
            };
            let note = self.note.unwrap_or_default();
            let actor = self.actor.name();
            let request = v1::DecideApprovalRequest { id, state: state.into(), note, actor };
            let answer = client.decide_approval(request).await?.into_inner();
            self.output.show(&answer, |answer| gpuledger_render::approvals(answer.approval.as_slice()))
        };
        self.place.with(IfAbsent::Refuse, work).await
    }
}
