//! What must hold of every breakdown and forecast, checked exactly on seeded fleets.

use std::collections::BTreeMap;

use gpuledger_core::reconcile::{Breakdown, Money, PartName, Statement};
use gpuledger_core::{Amount, Currency};
use gpuledger_testkit::worlds::{World, months, name};

const SEEDS: u64 = 120;

fn assert_adds_up(breakdown: &Breakdown, statement: &Statement, seed: u64) {
    let mut money = Money::default();
    let mut lines: BTreeMap<&str, [Amount; 2]> = BTreeMap::new();
    for part in breakdown.0.values() {
        money += part.money;
        assert_eq!(
            part.lines.values().map(|line| line.amount).sum::<Amount>(),
            part.money.due(),
            "seed {seed}"
        );
        assert!(part.hours.into_iter().all(|hours| hours >= Amount::ZERO), "seed {seed}");
        for (id, line) in &part.lines {
            let [hours, amount] = lines.entry(id).or_default();
            *hours += line.hours;
            *amount += line.amount;
        }
    }
    let whole = Money { spare_list_value: Amount::ZERO, support_cost: Amount::ZERO, ..statement.total.money };
    assert_eq!(money, whole, "seed {seed}");

    for (index, total) in statement.total.hours.printed().into_iter().enumerate() {
        let parts = breakdown.0.values().filter_map(|part| part.hours.into_iter().nth(index));
        assert_eq!(parts.sum::<Amount>(), total, "seed {seed}, figure {index}");
    }
    for line in &statement.lines {
        let quantity =
            line.quantity().map(|quantity| Currency::GPU_HOURS.round(quantity)).unwrap_or_default();
        let found = lines.remove(line.id.as_str()).unwrap_or_default();
        assert_eq!(found, [quantity, line.amount], "seed {seed}, {}", line.id);
    }
    assert!(lines.is_empty(), "seed {seed}");
}

#[test]
fn the_parts_add_up_to_the_statement_in_every_figure_and_line() {
    let mut seen: BTreeMap<PartName, usize> = BTreeMap::new();
    for world in (0..SEEDS).map(World::new) {
        world.with(&world.series, |reconciler| {
            for contract in world.book.contracts() {
                for statement in reconciler.statements(contract, months().0, months().1).unwrap() {
                    for by in ["team", "site"] {
                        let breakdown = reconciler.breakdown(contract, statement.period, &name(by)).unwrap();
                        assert_adds_up(&breakdown, &statement, world.seed);
                        breakdown.0.into_keys().for_each(|part| *seen.entry(part).or_default() += 1);
                    }
                }
            }
        });
    }
    // Three teams, two sites, the unlabelled and the unused.
    assert!(seen.len() == 7 && seen.values().all(|count| *count > 50), "{seen:?}");
}

#[test]
fn the_forecast_of_a_period_that_is_over_is_its_draft() {
    let mut count = 0;
    for world in (0..SEEDS / 3).map(World::new) {
        world.with(&world.series, |reconciler| {
            let first = months().0;
            for contract in world.book.contracts() {
                let forecasts = reconciler.forecast(contract, first, name("2026-08")).unwrap();
                for draft in reconciler.statements(contract, first, first).unwrap() {
                    assert_eq!(forecasts[0].total.money, draft.total.money, "seed {}", world.seed);
                    count += 1;
                }
            }
        });
    }
    assert!(count > 20);
}
