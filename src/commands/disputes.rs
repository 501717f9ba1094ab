//! `gpuledger disputes`

use std::path::{Path, PathBuf};

use anyhow::Result;
use gpuledger_api::fields::text_of;
use gpuledger_api::v1::{self, DisputeState};
use gpuledger_core::{ContractId, Period};

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::credentials::read_at_most;
use crate::flags::Actor;
use crate::output::{Output, flag};

const COMPARISON_BYTES_MAX: u64 = 256 << 20;

/// Open, answer and decide disputes and SLA claims
///
/// See docs/reference/disputes.md.
#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the disputes that are not decided
    #[command(after_long_help = "Examples:\n  gpuledger disputes list --all --data ledger")]
    List(List),
    /// Show one dispute with its history
    Show(Show),
    /// Query a statement or one of its lines, or claim a downtime credit
    #[command(after_long_help = "Examples:
  gpuledger disputes open --contract acme --period 2026-06 --amount 100 --reason Overcharged --data ledger")]
    Open(Open),
    /// Add a message to a dispute, or withdraw it
    Reply(Reply),
    /// Uphold a dispute in whole or in part, which credits the customer
    Uphold(Uphold),
    /// Reject a dispute
    Reject(Decision),
}

#[derive(clap::Args)]
struct Common {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
}

#[derive(clap::Args)]
struct Writing {
    /// An id for this step, so that repeating the command adds nothing
    #[arg(long, value_name = "ID")]
    request_id: Option<String>,
    /// Check it and show what it would do, and store nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    actor: Actor,
}

#[derive(clap::Args)]
pub(crate) struct List {
    /// Only this contract's
    #[arg(long, value_name = "ID", value_parser = flag::<ContractId>)]
    contract: Option<ContractId>,
    /// Also list those that were decided or withdrawn
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct Show {
    /// The dispute's id
    id: i64,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct Open {
    /// The contract's id
    #[arg(long, value_name = "ID", value_parser = flag::<ContractId>)]
    contract: ContractId,
    /// The statement's month, such as 2026-06
    #[arg(long, value_name = "MONTH", value_parser = flag::<Period>, required_unless_present = "number")]
    period: Option<Period>,
    /// The statement's number, in place of `--period`
    #[arg(long, conflicts_with = "period", value_parser = clap::value_parser!(i64).range(1..))]
    number: Option<i64>,
    /// Claim the month's downtime credit, under an SLA that pays on claim
    #[arg(long, conflicts_with_all = ["line", "amount"])]
    claim: bool,
    /// The id of the line to query [default: the statement as a whole]
    #[arg(long, value_name = "ID")]
    line: Option<String>,
    /// What to ask for, which the statement as a whole needs [default: the line's amount]
    #[arg(long)]
    amount: Option<String>,
    /// What is wrong
    #[arg(long, value_name = "TEXT")]
    reason: String,
    /// A comparison that `verify --against` wrote
    #[arg(long, value_name = "FILE")]
    attach: Option<PathBuf>,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct Reply {
    /// The dispute's id
    id: i64,
    /// The message, which both sides see
    #[arg(long)]
    text: String,
    /// A comparison that `verify --against` wrote
    #[arg(long, value_name = "FILE")]
    attach: Option<PathBuf>,
    /// Withdraw the dispute with this message
    #[arg(long)]
    withdraw: bool,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct Decision {
    /// The dispute's id
    id: i64,
    /// The answer, which the customer sees
    #[arg(long)]
    text: String,
    #[command(flatten)]
    writing: Writing,
    #[command(flatten)]
    common: Common,
}

#[derive(clap::Args)]
pub(crate) struct Uphold {
    /// How much to uphold [default: all that was asked for]
    #[arg(long)]
    amount: Option<String>,
    /// Corrected facts or a concession credit it already, so add nothing
    #[arg(long)]
    by_correction: bool,
    /// Uphold it in spite of its cautions, such as an earlier credit that may be for the same thing
    #[arg(long)]
    accept_cautions: bool,
    #[command(flatten)]
    decision: Decision,
}

fn attachment(path: Option<&Path>) -> Result<Option<v1::Comparison>> {
    let Some(path) = path else { return Ok(None) };
    let read = v1::Comparison::from_report(&read_at_most(path, COMPARISON_BYTES_MAX)?);
    read.map(Some).map_err(|invalid| invalid.at(&path.display().to_string()).into())
}

/// The dispute as text. After a dry run, it is as it stands or would be opened.
fn shown(dispute: Option<&v1::Dispute>, is_dry_run: bool) -> String {
    let note = if is_dry_run { "\nThis was a dry run, and nothing was stored.\n" } else { "" };
    dispute.map(gpuledger_render::dispute).unwrap_or_default() + note
}

impl Command {
    pub(crate) async fn run(self) -> Result<()> {
        match self {
            Self::List(list) => list.run().await,
            Self::Show(Show { id, common: Common { output, place } }) => {
                let work = async |mut client: Client| {
                    let answer = client.get_dispute(v1::GetDisputeRequest { id }).await?.into_inner();
                    output.show(&answer, |answer| shown(answer.dispute.as_ref(), false))
                };
                place.with(IfAbsent::Refuse, work).await
            }
            Self::Open(open) => open.run().await,
            Self::Reply(reply) => reply.run().await,
            Self::Uphold(Uphold { amount, by_correction, accept_cautions, decision }) => {
                let terms =
                    v1::DecideDisputeRequest { amount, by_correction, accept_cautions, ..Default::default() };
                decision.run(DisputeState::Upheld, terms).await
            }
            Self::Reject(decision) => decision.run(DisputeState::Rejected, Default::default()).await,
        }
    }
}

impl List {
    async fn run(self) -> Result<()> {
        let request = v1::ListDisputesRequest {
            contract: text_of(self.contract.as_ref()),
            show_decided: self.all,
            ..Default::default()
        };
        let work = async |mut client: Client| {
            let answer = all_pages!(client.list_disputes(request).disputes);
            self.common.output.show(&answer, |answer| gpuledger_render::disputes(&answer.disputes))
        };
        self.common.place.with(IfAbsent::Refuse, work).await
    }
}

impl Open {
    async fn run(self) -> Result<()> {
        let request = v1::OpenDisputeRequest {
            contract: self.contract.to_string(),
            period: text_of(self.period.as_ref()),
            statement_number: self.number.unwrap_or_default(),
            sla_claim: self.claim,
            line_id: self.line.unwrap_or_default(),
            amount: self.amount,
            reason: self.reason,
            evidence: attachment(self.attach.as_deref())?,
            request_id: self.writing.request_id.unwrap_or_default(),
            validate_only: self.writing.dry_run,
            actor: self.writing.actor.name(),
        };
        let work = async |mut client: Client| {
            let answer = client.open_dispute(request).await?.into_inner();
            self.common.output.show(&answer, |answer| shown(answer.dispute.as_ref(), self.writing.dry_run))
        };
        self.common.place.with(IfAbsent::Refuse, work).await
    }
}

impl Reply {
    async fn run(self) -> Result<()> {
        let request = v1::ReplyToDisputeRequest {
            id: self.id,
            text: self.text,
            evidence: attachment(self.attach.as_deref())?,
            withdraw: self.withdraw,
            request_id: self.writing.request_id.unwrap_or_default(),
            validate_only: self.writing.dry_run,
            actor: self.writing.actor.name(),
        };
        let work = async |mut client: Client| {
            let answer = client.reply_to_dispute(request).await?.into_inner();
            self.common.output.show(&answer, |answer| shown(answer.dispute.as_ref(), self.writing.dry_run))
        };
        self.common.place.with(IfAbsent::Refuse, work).await
    }
}

impl Decision {
    async fn run(self, state: DisputeState, terms: v1::DecideDisputeRequest) -> Result<()> {
        let request = v1::DecideDisputeRequest {
            id: self.id,
            state: state.into(),
            text: self.text,
            request_id: self.writing.request_id.unwrap_or_default(),
            validate_only: self.writing.dry_run,
            actor: self.writing.actor.name(),
            ..terms
        };
        let as_text = |answer: &v1::DecideDisputeResponse| {
            let cautions = answer.cautions.iter().map(|caution| format!("Caution: {caution}"));
            let waits = answer
                .approval_reasons
                .iter()
                .map(|reason| format!("It would wait for a second person, because {reason}."));
            let lines = answer
                .effects
                .iter()
                .cloned()
                .chain(cautions)
                .chain(waits)
                .map(|line| gpuledger_render::plain(&line) + "\n");
            shown(answer.dispute.as_ref(), self.writing.dry_run) + &String::from_iter(lines)
        };
        let work = async |mut client: Client| {
            self.common.output.show(&client.decide_dispute(request).await?.into_inner(), as_text)
        };
        self.common.place.with(IfAbsent::Refuse, work).await
    }
}
