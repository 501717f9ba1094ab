//! `gpuledger what-if`

use anyhow::{Result, ensure};
use gpuledger_core::exact::{self, Exact};
use gpuledger_render::sheet::grouped;
use gpuledger_report::what_if::{Assumptions, Choice, Scenario};
use rust_decimal::Decimal;
use serde_json::{Map, Value, json};

use crate::output::Output;
use crate::rental::rate;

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
    rate(text).ok().filter(|it| !it.is_zero()).ok_or("write a number above 0, such as 1500")
}

fn percent(text: &str) -> Result<Decimal, &'static str> {
    rate(text.trim_end_matches('%'))
        .ok()
        .filter(|it| *it <= Decimal::ONE_HUNDRED)
        .ok_or("write a percentage from 0 to 100, such as 30")
}

fn by_choice(amounts: &[Exact; 3], decimals: u32) -> Map<String, Value> {
    Choice::ALL
        .iter()
        .zip(amounts)
        .map(|(choice, it)| (choice.as_str().to_owned(), exact::print(it, decimals).into()))
        .collect()
}

fn words(choice: Choice) -> &'static str {
    ["own", "rent", "pay per token"][choice as usize]
}

fn describe(name: &str, utilization: Decimal, scenario: &Scenario) -> (Vec<String>, Value) {
    let Scenario {
        million_tokens,
        totals,
        per_million_tokens,
        cheapest,
        cheapest_at_todays_price,
        api_cheaper_from_quarter,
    } = scenario;
    let mut lines = vec![
        String::new(),
        format!("{:<24}{:>16}{:>20}", format!("{name}, {utilization}% busy"), "Total", "Per million tokens"),
    ];
    for (choice, (total, each)) in Choice::ALL.into_iter().zip(totals.iter().zip(per_million_tokens)) {
        let mark = if choice == *cheapest { "  cheapest" } else { "" };
        lines.push(format!(
            "  {:<22}{:>16}{:>20}{mark}",
            words(choice),
            grouped(&exact::print(total, 2)),
            grouped(&exact::print(each, 4))
        ));
    }
    lines.push(
        api_cheaper_from_quarter
            .map_or("  The API is never the cheapest within a quarter.".to_owned(), |it| {
                format!("  The API is the cheapest from quarter {it} on.")
            }),
    );
    lines.extend((cheapest != cheapest_at_todays_price).then(|| {
        format!("  The falling price decides it: at today's, you would {}.", words(*cheapest_at_todays_price))
    }));
    let value = json!({
        "utilization": exact::print(&exact::percent(utilization), 6),
        "million_tokens": exact::print(million_tokens, 6),
        "total": by_choice(totals, 2),
        "per_million_tokens": by_choice(per_million_tokens, 6),
        "cheapest": cheapest.as_str(),
        "cheapest_at_todays_price": cheapest_at_todays_price.as_str(),
        "api_cheaper_from_quarter": api_cheaper_from_quarter,
    });
    (lines, value)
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
        let [low, high] = [pessimistic, realistic].map(|utilization| assumptions.at(utilization));
        let (flips, flips_with_price) = (
            low.cheapest != high.cheapest,
            [&low, &high].iter().any(|it| it.cheapest != it.cheapest_at_todays_price),
        );
        let [low_words, high_words] = [&low, &high].map(|it| words(it.cheapest));
        let mut lines = vec![
            if flips {
                format!(
                    "The decision flips: {high_words} at {realistic}% utilization, but {low_words} at \
                     {pessimistic}%."
                )
            } else {
                format!(
                    "The decision does not flip: {high_words}, at {pessimistic}% utilization as at \
                     {realistic}%."
                )
            },
            format!(
                "For each GPU, over {quarters} quarters, with capital at {cost_of_capital}% and an API \
                 price that falls {api_fall}% each quarter."
            ),
        ];
        let [(low_lines, low), (high_lines, high)] =
            [describe("Pessimistic", pessimistic, &low), describe("Realistic", realistic, &high)];
        lines.extend(low_lines.into_iter().chain(high_lines).chain([String::new()]));
        let break_even = assumptions.break_even();
        for (what, level) in ["Owning", "Renting"].into_iter().zip(&break_even) {
            lines.push(match level.as_ref().filter(|level| **level < exact::whole(1)) {
                Some(level) => format!(
                    "{what} beats the API above {}% utilization.",
                    exact::print(&(level * exact::whole(100)), 1)
                ),
                None => format!("{what} does not beat the API at any utilization."),
            });
        }
        let [own, rent] = break_even.map(|level| level.map(|it| exact::print(&it, 6)));
        let value = json!({
            "flips": flips,
            "flips_with_price_fall": flips_with_price,
            "pessimistic": low,
            "realistic": high,
            "break_even_utilization": { "own": own, "rent": rent },
        });
        output.show_lines(&lines, &value)
    }
}
