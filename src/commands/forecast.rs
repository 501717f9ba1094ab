//! `gpuledger forecast`

use anyhow::{Result, ensure};
use gpuledger_api::v1;
use gpuledger_core::{ContractId, Zone};

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::flags::{AsOfFlag, Months};
use crate::output::flag;
use crate::selection::{Form, Format, Report};

/// Print statements of future periods from what is already promised, to bill in advance
///
/// A forecast has the reservations, minimums, one-off charges, credits and prepayments, and no use that is still to
/// come. Invoice its amount due, and record the invoice as a prepayment. See docs/reference/rules.md#forecasts.
#[derive(clap::Args)]
#[command(
    after_long_help = "Examples:\n  gpuledger forecast --data ledger --contract acme --period 2026-07..2026-09"
)]
pub(crate) struct Args {
    /// The contract's id
    #[arg(long, value_name = "ID", value_parser = flag::<ContractId>)]
    contract: ContractId,
    /// A month such as 2026-07, or a range such as 2026-07..2026-09; none may be closed
    #[arg(long, value_name = "MONTH", value_parser = flag::<Months>)]
    period: Months,
    #[command(flatten)]
    form: Form,
    #[command(flatten)]
    as_of: AsOfFlag,
    #[command(flatten)]
    place: Place,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        ensure!(
            self.form.format != Format::Focus,
            "FOCUS has no place for a forecast; choose another --format"
        );
        let request = v1::ListStatementsRequest {
            contract: self.contract.to_string(),
            first_period: self.period.first.to_string(),
            last_period: self.period.last.to_string(),
            as_of: self.as_of.read(&Zone::default())?,
            forecast: true,
            ..Default::default()
        };
        let print = async |mut client: Client| {
            let v1::ListStatementsResponse { statements, as_of, .. } =
                all_pages!(client.list_statements(request).statements);
            ensure!(
                statements.iter().all(|statement| statement.state() == v1::StatementState::Forecast),
                "the server is of a release that makes no forecasts; upgrade it"
            );
            if statements.is_empty() {
                crate::output::note(&format!("{} bills none of those periods", self.contract));
            }
            self.form.deliver(&mut client, Report { statements, fleet: None, as_of }).await
        };
        self.place.with(IfAbsent::Refuse, print).await
    }
}
