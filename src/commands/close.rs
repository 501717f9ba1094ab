//! `gpuledger close`

use anyhow::Result;
use gpuledger_api::v1;

use crate::connection::{Client, IfAbsent, Place};
use crate::flags::{Actor, Months};
use crate::output::{self, Format, Output, flag};

/// Freeze and number a period's statements
///
/// Prints each contract's outcome, statement number and amount due, with its blockers and warnings; of more
/// than 20 contracts, only those that need attention. Then it prints the totals, and what moved against last month.
/// Exits with 3 if any contract is blocked. See docs/reference/close.md.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger close --data ledger --period 2026-06 --strict")]
pub(crate) struct Args {
    /// A month such as 2026-06, or a range such as 2026-04..2026-06, which is closed a month at a time
    #[arg(long, value_name = "MONTH", value_parser = flag::<Months>, required_unless_present = "corrections")]
    period: Option<Months>,
    /// Close no period, and issue the corrections that wait for `--contract` now, as a statement of their own
    #[arg(long, requires = "contract", conflicts_with_all = ["period", "waive"])]
    corrections: bool,
    /// Only this contract
    #[arg(long, value_name = "ID")]
    contract: Option<String>,
    /// Close in spite of blocking findings, and print this reason on the statement
    ///
    /// It needs `--contract`, and applies to every month of a range.
    #[arg(long, value_name = "REASON", requires = "contract", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    waive: Option<String>,
    /// Let loose ends block the close until they are fixed, acknowledged or waived
    ///
    /// A loose end is a sign of money that is on no statement, or is there only by a guess, such as use under
    /// an unknown account or a feed's caveat. One that belongs to no contract blocks every contract. Without
    /// this flag, loose ends are warnings.
    #[arg(long)]
    strict: bool,
    /// Issue no statement that would be empty, and go past earlier months that were left out so
    #[arg(long, conflicts_with = "corrections")]
    skip_empty: bool,
    /// List every contract, even if there are more than 20
    #[arg(long)]
    all: bool,
    /// Say that the server's clock is right, after a close was refused because it may not be
    #[arg(long)]
    trust_clock: bool,
    /// Show what would close, and close nothing; for one month only
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    actor: Actor,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    output: Output,
}

/// How many statements could not close. This error has an exit code of its own, since the other contracts
/// did close.
#[derive(Debug, thiserror::Error)]
#[error("statements that are blocked and still open: {0}")]
pub(crate) struct Blocked(usize);

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let periods: Vec<String> = match self.period {
            Some(Months { first, last }) => first.through(last).map(|period| period.to_string()).collect(),
            None => vec![String::new()],
        };
        anyhow::ensure!(
            periods.len() == 1 || !self.dry_run,
            "a dry run is of one period, since each needs the one before it closed"
        );
        let close = async |mut client: Client| {
            let mut all = v1::ClosePeriodResponse::default();
            for (index, period) in periods.iter().enumerate() {
                let request = v1::ClosePeriodRequest {
                    period: period.clone(),
                    corrections: self.corrections,
                    contract: self.contract.clone().unwrap_or_default(),
                    waiver_reason: self.waive.clone().unwrap_or_default(),
                    validate_only: self.dry_run,
                    actor: self.actor.name(),
                    strict: self.strict,
                    trust_clock: self.trust_clock,
                    skip_empty: self.skip_empty,
                };
                let answer = client.close_period(request).await?.into_inner();
                if self.output.format == Format::Text {
                    let gap = if index == 0 { "" } else { "\n" };
                    let render =
                        if self.all { gpuledger_render::whole_close } else { gpuledger_render::brief_close };
                    let text = render(period, &answer, self.dry_run);
                    output::print(&format!("{gap}{text}"))?;
                }
                all.results.extend(answer.results);
                all.loose_ends.extend(answer.loose_ends);
                all.totals.extend(answer.totals);
            }
            Ok(all)
        };
        let all = self.place.with(IfAbsent::Refuse, close).await?;
        // The text was printed month by month, so only JSON is left to print.
        self.output.show(&all, |_| String::new())?;
        match all.results.iter().filter(|result| result.outcome() == v1::CloseOutcome::Blocked).count() {
            0 => Ok(()),
            count => Err(Blocked(count).into()),
        }
    }
}
