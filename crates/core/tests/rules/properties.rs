//! What must hold of every statement, checked exactly on seeded fleets.

use std::collections::BTreeSet;

use gpuledger_core::facts::{Change, Unobserved};
use gpuledger_core::reconcile::{
    BalanceKind, Figures, Fleet, Granularity, Hours, LineKind, Statement, UsageScope,
};
use gpuledger_core::{Amount, Currency, Sample, Series, Span, Zone, exact};

use gpuledger_testkit::worlds::{Dice, World, months};

const SEEDS: u64 = 160;
const CHARGED: [LineKind; 3] = [LineKind::Reservation, LineKind::OnDemand, LineKind::Spot];

fn worlds() -> impl Iterator<Item = World> {
    (0..SEEDS).map(World::new)
}

fn fleet(world: &World, series: &[Series]) -> Fleet {
    world.with(series, |reconciler| reconciler.fleet(months().0, months().1, &Zone::default()).unwrap())
}

fn figures(world: &World, series: &[Series]) -> (Vec<Figures>, impl PartialEq + std::fmt::Debug + use<>) {
    let mut all = Vec::new();
    world.each_statement(series, |statement| all.push(statement.total.clone()));
    (all, fleet(world, series).total)
}

#[test]
fn the_bridge_is_exact() {
    let mut seen = [false; 6];
    for world in worlds() {
        world.each_statement(&world.series, |statement| {
            for Figures { hours, .. } in statement.models.iter().map(|(_, it)| it).chain([&statement.total]) {
                let Hours { active, idle, down, unobserved, rounding, .. } = hours.clone();
                let parts = [active, idle, down, unobserved, hours.reserved_unused(), rounding];
                assert_eq!(parts.iter().sum::<exact::Exact>(), hours.billable(), "seed {}", world.seed);
                for (part, seen) in parts.iter().zip(&mut seen) {
                    assert!(*part >= exact::zero(), "seed {}", world.seed);
                    *seen |= *part > exact::zero();
                }
            }
        });
        let fleet = fleet(&world, &world.series).total.hours;
        assert_eq!(
            fleet.active + fleet.idle + fleet.down + fleet.unobserved,
            fleet.available,
            "seed {}",
            world.seed
        );
    }
    assert_eq!(seen, [true; 6]);
}

#[test]
fn lines_and_models_add_up_to_the_totals() {
    let mut kinds = BTreeSet::new();
    for world in worlds() {
        world.each_statement(&world.series, |Statement { lines, total, models, balances, .. }| {
            let sum = |wanted: &[LineKind]| -> Amount {
                lines.iter().filter(|line| wanted.contains(&line.kind)).map(|line| line.amount).sum()
            };
            let (money, seed) = (total.money, world.seed);
            assert_eq!(sum(LineKind::ALL), money.due(), "seed {seed}");
            assert_eq!(sum(&[LineKind::Item]), money.items, "seed {seed}");
            assert_eq!(sum(&CHARGED) + money.items, money.gross, "seed {seed}");
            assert_eq!(
                -sum(&[LineKind::DowntimeCredit, LineKind::DelayCredit]),
                money.downtime_credits,
                "seed {seed}"
            );
            assert_eq!(-sum(&[LineKind::Concession]), money.concessions, "seed {seed}");
            assert_eq!(-sum(&[LineKind::FreeCredit]), money.free_credits, "seed {seed}");
            assert_eq!(-sum(&[LineKind::Prepayment]), money.prepaid, "seed {seed}");
            assert_eq!(sum(&[LineKind::MonthlyMinimum, LineKind::TrueUp]), money.shortfall, "seed {seed}");
            assert_eq!(sum(&[LineKind::Charge]), money.one_off, "seed {seed}");
            for balance in balances
                .iter()
                .filter(|it| it.kind != BalanceKind::Commitment && it.unit != Currency::GPU_HOURS)
            {
                let prefix = if balance.kind == BalanceKind::Credit { "free_credit" } else { "prepayment" };
                let line = lines.iter().find(|line| line.id == format!("{prefix}/{}", balance.id));
                assert_eq!(line.map_or(Amount::ZERO, |line| -line.amount), balance.used, "seed {seed}");
            }
            assert!(
                balances.iter().all(|it| it.closing() >= Amount::ZERO || it.kind == BalanceKind::Wallet),
                "seed {seed}"
            );
            let charged =
                lines.iter().filter(|line| CHARGED.contains(&line.kind)).flat_map(|line| &line.hours);
            assert_eq!(charged.sum::<exact::Exact>(), total.hours.billable(), "seed {seed}");
            assert_eq!(lines.iter().map(|line| &line.id).collect::<BTreeSet<_>>().len(), lines.len());
            if !models.is_empty() {
                let of_models: Amount = models.iter().map(|(_, it)| it.money.net()).sum();
                assert_eq!(
                    of_models + money.items_net + money.shortfall + money.one_off,
                    money.net(),
                    "seed {seed}"
                );
            }
            kinds.extend(
                lines.iter().filter(|it| it.amount != Amount::ZERO || it.hours.is_some()).map(|it| it.kind),
            );
        });
    }
    // Nothing is closed in these worlds.
    kinds.insert(LineKind::Correction);
    assert_eq!(Vec::from_iter(kinds), LineKind::ALL);
}

#[test]
fn days_add_up_to_the_statement() {
    for world in worlds().take(30) {
        world.with(&world.series, |reconciler| {
            for contract in world.book.contracts() {
                for statement in reconciler.statements(contract, months().0, months().1).unwrap() {
                    let days = Granularity::Day.buckets(statement.window, &contract.zone, 100);
                    let mut hours = Hours::default();
                    reconciler
                        .usage(UsageScope::Contract(contract), &days)
                        .unwrap()
                        .iter()
                        .for_each(|it| hours += &it.hours);
                    assert_eq!(hours, statement.total.hours, "seed {}", world.seed);
                }
            }
        });
    }
}

#[test]
fn splitting_a_sample_changes_nothing() {
    for world in worlds().take(50) {
        let mut dice = Dice::new(world.seed);
        let mut split = world.series.clone();
        for series in &mut split {
            let halves = |sample: &Sample| {
                let cut = sample.span.start + 1 + dice.below(sample.span.length() - 1);
                [Span::new(sample.span.start, cut), Span::new(cut, sample.span.end)]
                    .map(|span| Sample { span, ..*sample })
            };
            series.samples = series.samples.iter().flat_map(halves).collect();
        }
        assert_eq!(figures(&world, &split), figures(&world, &world.series), "seed {}", world.seed);
    }
}

#[test]
fn replaying_samples_changes_nothing_and_money_ignores_them() {
    for world in worlds().take(50) {
        let again: Vec<Series> = world.series.iter().chain(world.series.iter().rev()).cloned().collect();
        let once = figures(&world, &world.series);
        assert_eq!(figures(&world, &again), once, "seed {}", world.seed);
        let slas = world
            .book
            .contracts()
            .flat_map(|it| it.sla.iter().chain(it.amendments.iter().flat_map(|it| it.sla.iter().flatten())));
        if slas.into_iter().any(|sla| sla.unobserved == Unobserved::Down) {
            continue;
        }
        let money = |figures: &[Figures]| figures.iter().map(|it| it.money).collect::<Vec<_>>();
        assert_eq!(money(&figures(&world, &[]).0), money(&once.0), "seed {}", world.seed);
    }
}

#[test]
fn replaying_any_version_of_a_fact_changes_nothing() {
    for seed in 0..SEEDS {
        let mut dice = Dice::new(seed);
        let versions: Vec<Change> = (0..8)
            .map(|_| Change { void: dice.one_in(4), revision: dice.below(3), ..dice.fact().into() })
            .collect();
        let mut history: Vec<Change> = Vec::new();
        for version in &versions {
            if version.outcome(&history).is_recorded() {
                history.push(version.clone());
            }
        }
        assert!(history.is_sorted_by_key(|version| version.revision), "seed {seed}");
        assert!(versions.iter().all(|version| !version.outcome(&history).is_recorded()), "seed {seed}");
    }
}

#[test]
fn the_intervals_of_an_explanation_add_up_to_its_line() {
    for world in worlds().take(40) {
        world.with(&world.series, |reconciler| {
            for statement in world
                .book
                .contracts()
                .flat_map(|it| reconciler.statements(it, months().0, months().1).unwrap())
            {
                for line in &statement.lines {
                    let intervals = reconciler.explain(&statement, line).unwrap().intervals;
                    let counted = intervals.iter().filter(|it| !matches!(it.role.as_str(), "held" | "out"));
                    let hours: exact::Exact = counted.map(|interval| &interval.hours).sum();
                    assert!(
                        line.quantity().is_none_or(|own| *own == hours),
                        "seed {}: {}",
                        world.seed,
                        line.id
                    );
                    assert_eq!(
                        line.sla_units.is_empty(),
                        intervals.iter().all(|it| it.role.as_str() != "out")
                    );
                }
            }
        });
    }
}
