//! `gpuledger what-if`

use anyhow::{Result, ensure};
use gpuledger_report::what_if::{Assumptions, Comparison};
use rust_decimal::Decimal;

use crate::flags::rate;
use crate::output::Output;

/// Compare the cost of owning a GPU, renting one and paying per token
///
/// Says whether the cheapest choice changes between a pessimistic and a realistic utilization. It needs no
/// ledger. See docs/reference/report.md.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:
  gpuledger what-if --tokens-per-second 2500 --purchase 30000 --running-cost 0.40 --rent 2.50 --api-price 0.60")]
pub(crate) struct Args {
    /// The tokens per second that one GPU serves while it is fully busy
    #[arg(long, value_name = "COUNT", value_parser = throughput)]
    tokens_per_second: Decimal,
    /// What one GPU costs to buy and install
    #[arg(long, value_name = "AMOUNT", value_parser = rate)]
    purchase: Decimal,
    /// What an owned GPU costs each hour, busy or not: power, space and people
    #[arg(long, value_name = "RATE", value_parser = rate)]
    running_cost: Decimal,
    /// What a rented GPU costs each hour, busy or not
    #[arg(long, value_name = "RATE", value_parser = rate)]
    rent: Decimal,
    /// What a million tokens cost from an API today
    #[arg(long, value_name = "AMOUNT", value_parser = rate)]
    api_price: Decimal,
    /// How much the API price falls each quarter
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = percent)]
    api_fall: Decimal,
    /// The utilization if things go badly
    #[arg(long, value_name = "PERCENT", default_value = "30", value_parser = percent)]
    pessimistic: Decimal,
    /// The utilization that you expect
    #[arg(long, value_name = "PERCENT", default_value = "60", value_parser = percent)]
    realistic: Decimal,
    /// The yearly interest on the purchase
    #[arg(long, value_name = "PERCENT", default_value = "10", value_parser = percent)]
    cost_of_capital: Decimal,
    /// How many quarters to compare, after which an owned GPU is worth nothing
    #[arg(long, value_name = "COUNT", default_value_t = 12, value_parser = clap::value_parser!(u32).range(1..=40))]
    quarters: u32,
    #[command(flatten)]
    output: Output,
}

fn throughput(text: &str) -> Result<Decimal, &'static str> {
    rate(text).ok().filter(|count| !count.is_zero()).ok_or("write a number above 0, such as 1500")
}

fn percent(text: &str) -> Result<Decimal, &'static str> {
    rate(text.trim_end_matches('%'))
        .ok()
        .filter(|percent| *percent <= Decimal::ONE_HUNDRED)
        .ok_or("write a percentage from 0 to 100, such as 30")
}

impl Args {
    pub(crate) fn run(self) -> Result<()> {
        let Self {
            tokens_per_second,
            purchase,
            running_cost,
            rent,
            api_price,
            api_fall,
            pessimistic,
            realistic,
            cost_of_capital,
            quarters,
            output,
        } = self;
        ensure!(pessimistic >= Decimal::ONE, "--pessimistic is in percent; write 30 for 30%");
        for (flag, value) in [("--api-fall", api_fall), ("--cost-of-capital", cost_of_capital)] {
            ensure!(value.is_zero() || value >= Decimal::new(5, 1), "{flag} is in percent; write 10 for 10%");
        }
        ensure!(pessimistic <= realistic, "--pessimistic is above --realistic; lower it");
        let assumptions = Assumptions {
            tokens_per_second,
            purchase,
            running_cost,
            cost_of_capital,
            quarter_count: quarters,
            rent,
            api_price,
            api_fall,
        };
        let comparison = Comparison::new(assumptions, pessimistic, realistic);
        output
            .show_lines(&gpuledger_render::what_if(&comparison), &gpuledger_render::what_if_json(&comparison))
    }
}
