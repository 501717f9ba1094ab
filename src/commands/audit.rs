//! `gpuledger audit`

use std::path::PathBuf;

use anyhow::Result;
use gpuledger_api::fields::text_of;
use gpuledger_api::v1;
use gpuledger_core::reconcile::audit::DiscrepancyKind;
use gpuledger_core::{ContractId, Period, Zone};
use gpuledger_import::{Invoice, read_invoices};

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::flags::{Actor, AsOfFlag};
use crate::output::{self, Output, flag};

/// List a period's discrepancies by kind, with the money at risk first
///
/// Of more than 30 findings, it prints the three largest of each kind. It also prints each contract's gap between reserved and active hours, and the thresholds that were applied.
/// See docs/reference/auditing.md.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger audit --period 2026-06 --data ledger")]
pub(crate) struct Args {
    /// The month, such as 2026-06
    #[arg(long, value_name = "MONTH", value_parser = flag::<Period>)]
    period: Period,
    /// Only what concerns this contract
    #[arg(long, value_name = "ID", value_parser = flag::<ContractId>)]
    contract: Option<ContractId>,
    /// Only findings of this kind, such as rate_cut, and all of those; may be repeated
    #[arg(long, value_name = "KIND", value_parser = flag::<DiscrepancyKind>)]
    kind: Vec<DiscrepancyKind>,
    /// Print every finding and every gap, however many there are
    #[arg(long)]
    all: bool,
    /// The time zone of printed times, and of the month for whatever belongs to no contract
    #[arg(long, value_name = "ZONE", default_value = "UTC", value_parser = flag::<Zone>)]
    time_zone: Zone,
    /// Also compare the statements with another system's invoices: a CSV file with contract, hours and amount
    #[arg(long, value_name = "FILE")]
    against: Option<PathBuf>,
    /// With `--format json`: also give each contract's bridge, and each finding's worst GPUs
    #[arg(long)]
    details: bool,
    /// Acknowledge the finding with this id, and print only that finding
    #[arg(long, value_name = "ID", requires = "note")]
    acknowledge: Option<String>,
    /// What to record with the acknowledgement
    #[arg(long, value_name = "TEXT", requires = "acknowledge")]
    note: Option<String>,
    #[command(flatten)]
    as_of: AsOfFlag,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    thresholds: Thresholds,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Thresholds")]
struct Thresholds {
    /// The fewest GPU-hours of activity or unused time to report [default: 0.1]
    #[arg(long, value_name = "HOURS")]
    min_hours: Option<String>,
    /// Report unallocated hours from this share of a model's reserved hours [default: 1]
    #[arg(long, value_name = "PERCENT")]
    unallocated_percent: Option<String>,
    /// Report idle hours from this share of a GPU's observed hours [default: 30]
    #[arg(long, value_name = "PERCENT")]
    idle_percent: Option<String>,
    /// Report unobserved hours from this share of a GPU's allocated hours [default: 1]
    #[arg(long, value_name = "PERCENT")]
    unobserved_percent: Option<String>,
    /// The mean utilization at which an unallocated or down hour counts as active [default: 5]
    #[arg(long, value_name = "PERCENT")]
    active_percent: Option<String>,
    /// Report a period's concessions when together they reach this share of gross [default: 10]
    #[arg(long, value_name = "PERCENT")]
    concession_percent: Option<String>,
    /// Report a free credit from this size, in money [default: 5000]
    #[arg(long, value_name = "AMOUNT")]
    grant_amount: Option<String>,
    /// Report a collector whose clock is off by this much [default: 5]
    #[arg(long, value_name = "SECONDS")]
    skew_seconds: Option<String>,
    /// Report an invoice that differs by this many hours [default: 0.01]
    #[arg(long, value_name = "HOURS")]
    invoice_hours: Option<String>,
    /// Report an invoice that differs by this amount [default: 0.01]
    #[arg(long, value_name = "AMOUNT")]
    invoice_amount: Option<String>,
}

fn invoice_line(Invoice { contract, model, currency, figures, reference }: Invoice) -> v1::InvoiceLine {
    let [hours, amount, net, gross] = figures.map(|figure| figure.map(|number| number.to_string()));
    let model = text_of(model.as_ref());
    let currency_code = text_of(currency.as_ref());
    v1::InvoiceLine {
        contract: contract.to_string(),
        model,
        currency_code,
        hours,
        amount,
        gross,
        net,
        reference,
    }
}

impl From<Thresholds> for v1::Thresholds {
    fn from(flags: Thresholds) -> Self {
        Self {
            min_hours: flags.min_hours,
            unallocated_percent: flags.unallocated_percent,
            idle_percent: flags.idle_percent,
            unobserved_percent: flags.unobserved_percent,
            active_percent: flags.active_percent,
            concession_percent: flags.concession_percent,
            grant_amount: flags.grant_amount,
            skew_seconds: flags.skew_seconds,
            invoice_hours: flags.invoice_hours,
            invoice_amount: flags.invoice_amount,
        }
    }
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let (invoices, notes) = match &self.against {
            Some(path) => read_invoices(path, self.period)?,
            None => Default::default(),
        };
        for note in &notes {
            output::note(note);
        }

        let request = v1::GetAuditRequest {
            period: self.period.to_string(),
            contract: text_of(self.contract.as_ref()),
            time_zone: self.time_zone.to_string(),
            thresholds: Some(self.thresholds.into()),
            kinds: self.kind.iter().map(ToString::to_string).collect(),
            compare_invoices: self.against.is_some(),
            invoices: invoices.into_iter().map(invoice_line).collect(),
            as_of: self.as_of.read(&self.time_zone)?,
            with_details: self.details,
            ..Default::default()
        };
        let work = async |mut client: Client| {
            let Some((finding_id, note)) = self.acknowledge.zip(self.note) else {
                let audit = all_pages!(client.get_audit(request).findings);
                let is_whole = self.all || !self.kind.is_empty();
                return self.output.show(
                    &audit,
                    if is_whole { gpuledger_render::audit } else { gpuledger_render::brief_audit },
                );
            };
            let request = v1::AcknowledgeFindingRequest {
                finding_id,
                note,
                audit: Some(request),
                actor: self.actor.name(),
            };
            let finding = client.acknowledge_finding(request).await?.into_inner().finding.unwrap_or_default();
            self.output.show(&finding, |finding| {
                gpuledger_render::audit_finding(finding, &self.time_zone.to_string())
            })
        };
        self.place.with(IfAbsent::Refuse, work).await
    }
}
