//! `gpuledger explain`

use anyhow::Result;
use gpuledger_api::v1;
use gpuledger_core::Zone;

use crate::connection::{Client, IfAbsent, Place, all_pages};
use crate::flags::{AsOfFlag, Audience};
use crate::output::Output;

/// Print the clause, GPUs, intervals and arithmetic behind a statement's line
///
/// See docs/reference/close.md#explaining-a-line.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger explain acme/2026-06 downtime_credit --data ledger")]
pub(crate) struct Args {
    /// A closed statement's number, or CONTRACT/PERIOD such as acme/2026-06
    #[arg(value_parser = statement)]
    statement: v1::GetStatementRequest,
    /// The line's id, as the provider's copy prints it in brackets, or its description
    line: String,
    /// Who it is for; a customer's copy leaves out each version's reason and reference
    #[arg(long, value_enum, default_value_t)]
    audience: Audience,
    #[command(flatten)]
    as_of: AsOfFlag,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

fn statement(text: &str) -> Result<v1::GetStatementRequest, &'static str> {
    match (text.parse(), text.rsplit_once('/')) {
        (Ok(number @ 1..), _) => Ok(v1::GetStatementRequest { number, ..Default::default() }),
        (_, Some((contract, period))) => Ok(v1::GetStatementRequest {
            contract: contract.to_owned(),
            period: period.to_owned(),
            ..Default::default()
        }),
        _ => Err("write a number, or CONTRACT/PERIOD such as acme/2026-06"),
    }
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let statement =
            Some(v1::GetStatementRequest { as_of: self.as_of.read(&Zone::default())?, ..self.statement });
        let request = v1::ExplainLineRequest {
            statement,
            line_id: self.line,
            audience: self.audience.into(),
            ..Default::default()
        };
        let explain = async |mut client: Client| {
            Ok(all_pages!(client.explain_line(request).intervals, sla_units, fact_names))
        };
        let answer = self.place.with(IfAbsent::Refuse, explain).await?;
        self.output.show(&answer, gpuledger_render::explanation)
    }
}
