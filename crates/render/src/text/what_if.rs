//! Own, rent or pay per token: the comparison in words and as JSON.

use gpuledger_core::exact::{self, Exact};
use gpuledger_report::what_if::{Assumptions, Case, Choice, Comparison};
use serde_json::{Map, Value, json};

use crate::page::grouped;

pub fn what_if(comparison: &Comparison) -> Vec<String> {
    let Assumptions { quarter_count, cost_of_capital, api_fall, .. } = comparison.assumptions;
    let mut lines = vec![
        verdict(comparison),
        format!(
            "For each GPU, over {quarter_count} quarters, with capital at {cost_of_capital}% and an API \
             price that falls {api_fall}% each quarter."
        ),
    ];
    lines.extend(describe("Pessimistic", &comparison.pessimistic));
    lines.extend(describe("Realistic", &comparison.realistic));
    lines.push(String::new());
    for (choice, level) in ["Owning", "Renting"].into_iter().zip(comparison.assumptions.break_even()) {
        lines.push(match level.filter(|level| *level < exact::whole(1)) {
            Some(level) => format!(
                "{choice} beats the API above {}% utilization.",
                exact::print(&(level * exact::whole(100)), 1)
            ),
            None => format!("{choice} does not beat the API at any utilization."),
        });
    }
    lines
}

fn words(choice: Choice) -> &'static str {
    match choice {
        Choice::Own => "own",
        Choice::Rent => "rent",
        Choice::Api => "pay per token",
    }
}

fn verdict(comparison: &Comparison) -> String {
    let Comparison { pessimistic, realistic, .. } = comparison;
    let best = words(realistic.scenario.cheapest);
    let low = pessimistic.utilization;
    let expected = realistic.utilization;
    if comparison.flips() {
        let best_if_low = words(pessimistic.scenario.cheapest);
        format!("The decision flips: {best} at {expected}% utilization, but {best_if_low} at {low}%.")
    } else {
        format!("The decision does not flip: {best}, at {low}% utilization as at {expected}%.")
    }
}

fn describe(name: &str, Case { utilization, scenario }: &Case) -> Vec<String> {
    let title = format!("{name}, {utilization}% busy");
    let mut lines = vec![String::new(), format!("{title:<24}{:>16}{:>20}", "Total", "Per million tokens")];
    for (index, choice) in Choice::ALL.into_iter().enumerate() {
        let total = grouped(&exact::print(&scenario.totals[index], 2));
        let per_million = grouped(&exact::print(&scenario.per_million_tokens[index], 4));
        let mark = if choice == scenario.cheapest { "  cheapest" } else { "" };
        lines.push(format!("  {:<22}{total:>16}{per_million:>20}{mark}", words(choice)));
    }
    lines.push(match scenario.api_cheaper_from_quarter {
        Some(quarter) => format!("  The API is the cheapest from quarter {quarter} on."),
        None => "  The API is never the cheapest within a quarter.".to_owned(),
    });
    if scenario.cheapest != scenario.cheapest_at_todays_price {
        let otherwise = words(scenario.cheapest_at_todays_price);
        lines.push(format!("  The falling price decides it: at today's, you would {otherwise}."));
    }
    lines
}

pub fn what_if_json(comparison: &Comparison) -> Value {
    let [own, rent] =
        comparison.assumptions.break_even().map(|level| level.map(|level| exact::print(&level, 6)));
    json!({
        "flips": comparison.flips(),
        "flips_with_price_fall": comparison.flips_with_price_fall(),
        "pessimistic": case_json(&comparison.pessimistic),
        "realistic": case_json(&comparison.realistic),
        "break_even_utilization": { "own": own, "rent": rent },
    })
}

fn case_json(Case { utilization, scenario }: &Case) -> Value {
    json!({
        "utilization": exact::print(&exact::percent(*utilization), 6),
        "million_tokens": exact::print(&scenario.million_tokens, 6),
        "total": by_choice(&scenario.totals, 2),
        "per_million_tokens": by_choice(&scenario.per_million_tokens, 6),
        "cheapest": scenario.cheapest.as_str(),
        "cheapest_at_todays_price": scenario.cheapest_at_todays_price.as_str(),
        "api_cheaper_from_quarter": scenario.api_cheaper_from_quarter,
    })
}

fn by_choice(amounts: &[Exact; 3], decimals: u32) -> Map<String, Value> {
    Choice::ALL
        .iter()
        .zip(amounts)
        .map(|(choice, amount)| (choice.as_str().to_owned(), exact::print(amount, decimals).into()))
        .collect()
}
