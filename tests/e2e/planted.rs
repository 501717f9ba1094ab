//! A seeded fleet that is clean but for the discrepancies planted in it.

use std::collections::BTreeMap;
use std::ops::Range;

use gpuledger_core::{HOUR, Period, Zone};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rust_decimal::Decimal;

use crate::support::Sandbox;

const MONTH: Range<i64> = 0..720;
pub(crate) const PLANTS: [&str; 15] = [
    "reserved_unallocated",
    "allocated_idle",
    "unobserved",
    "down_uncredited",
    "active_in_outage",
    "active_unallocated",
    "shares_above_one",
    "over_capacity",
    "outside_term",
    "unpriced_use",
    "unknown_gpu",
    "invalid_samples",
    "conflicting_samples",
    "backdated",
    "large_concession",
];
/// These look like discrepancies, and are none.
const DECOYS: [&str; 4] = ["plain", "credited_outage", "overage", "small_concession"];

/// Hours and money, by the finding's id.
pub(crate) type Findings = BTreeMap<String, (Decimal, Option<Decimal>)>;

fn time(hour: i64) -> String {
    ("2026-06".parse::<Period>().unwrap().span(&Zone::default()).start + hour * HOUR).to_string()
}

fn times(hours: &Range<i64>) -> String {
    format!("{},{}", time(hours.start), time(hours.end))
}

struct Fleet {
    dice: ChaCha8Rng,
    files: BTreeMap<&'static str, String>,
    expected: Findings,
}

/// Imports it as `ledger`. Each plant has a contract and a node of its own, with its name.
pub(crate) fn grow(sandbox: &Sandbox, seed: u64, plants: &[&str]) -> Findings {
    let samples = "gpu,start,end,utilization\n";
    let heads = [
        ("contracts.toml", "[[price]]\nmodel='H100'\nrate='3'\n[[price]]\nmodel='A100'\nrate='1'\n"),
        ("gpus.csv", "gpu,node,model,start\n"),
        ("allocations.csv", "contract,node,gpu,start,end\n"),
        ("incidents.csv", "gpu,start,end,cause\n"),
        ("samples.csv", samples),
        ("second.csv", samples),
    ];
    let files = heads.map(|(name, head)| (name, head.to_owned())).into();
    let mut fleet = Fleet { dice: ChaCha8Rng::seed_from_u64(seed), files, expected: Findings::new() };
    DECOYS.iter().chain(plants).for_each(|plant| fleet.add_site(plant));
    fleet.files.iter().for_each(|(name, text)| sandbox.write(name, text));
    sandbox.ok(&format!("import --data ledger {}", heads.map(|it| it.0).join(" ")));
    if plants.contains(&"backdated") {
        sandbox.ok("close --data ledger --period 2026-06 --contract backdated");
        sandbox.write(
            "late.csv",
            format!("contract,gpu,start,end\nbackdated,backdated-extra,{}\n", times(&(5..9))),
        );
        sandbox.ok("import --data ledger late.csv");
    }
    fleet.expected
}

impl Fleet {
    fn add(&mut self, file: &'static str, line: String) {
        *self.files.get_mut(file).unwrap() += &format!("{line}\n");
    }

    fn sample(&mut self, file: &'static str, gpu: &str, hours: Range<i64>, percent: i64) {
        for start in hours.clone().step_by(12) {
            self.add(file, format!("{gpu},{},{percent}", times(&(start..hours.end.min(start + 12)))));
        }
    }

    fn add_site(&mut self, id: &str) {
        let (count, start, length) =
            (self.dice.random_range(1..5), self.dice.random_range(1..600), self.dice.random_range(10..60));
        let (odd, busy, first) = (start..start + length, self.dice.random_range(75..100), format!("{id}-0"));
        let (before, after) = (0..odd.start, odd.end..MONTH.end);
        let model = match id {
            "over_capacity" => "A100",
            "unpriced_use" => "L4",
            _ => "H100",
        };
        self.add_contract(id, model, count, &odd);
        let held = match id {
            "reserved_unallocated" => vec![before.clone(), after.clone()],
            "outside_term" => vec![odd.start..MONTH.end; 1],
            _ => vec![MONTH; 1],
        };
        held.iter().for_each(|hours| self.add("allocations.csv", format!("{id},{id},,{}", times(hours))));
        for gpu in (0..count).map(|index| format!("{id}-{index}")) {
            self.add("gpus.csv", format!("{gpu},{id},{model},2026-01-01"));
            let rows = match id {
                "reserved_unallocated" => {
                    vec![(before.clone(), busy), (odd.clone(), 2), (after.clone(), busy)]
                }
                "outside_term" => vec![(odd.start..MONTH.end, busy)],
                _ if gpu != first => vec![(MONTH, busy)],
                "allocated_idle" => vec![(MONTH, 10)],
                "unobserved" | "down_uncredited" | "credited_outage" => {
                    vec![(before.clone(), busy), (after.clone(), busy)]
                }
                "invalid_samples" => vec![(0..1, 150), (1..MONTH.end, busy)],
                _ => vec![(MONTH, busy)],
            };
            rows.into_iter().for_each(|(hours, percent)| self.sample("samples.csv", &gpu, hours, percent));
        }
        let extra = format!("{id}-extra");
        if ["active_unallocated", "overage", "backdated"].contains(&id) {
            self.add("gpus.csv", format!("{extra},{extra},H100,2026-01-01"));
        }
        match id {
            "down_uncredited" | "active_in_outage" | "credited_outage" => {
                self.add("incidents.csv", format!("{first},{},provider", times(&odd)));
            }
            "active_unallocated" => self.sample("samples.csv", &extra, odd.clone(), busy),
            "unknown_gpu" => self.sample("samples.csv", &extra, odd.clone(), 0),
            "backdated" => self.sample("samples.csv", &extra, 5..9, busy),
            "conflicting_samples" => self.sample("second.csv", &first, odd.clone(), busy - 1),
            "overage" => {
                self.sample("samples.csv", &extra, odd.clone(), busy);
                self.add("allocations.csv", format!("{id},,{extra},{}", times(&odd)));
            }
            "shares_above_one" => {
                self.add("contracts.toml", "[[contract]]\nid='guest'\nstart=2026-06-01".to_owned());
                self.add("allocations.csv", format!("guest,,{first},{}", times(&odd)));
            }
            _ => {}
        }
        self.expect(id, count, length);
    }

    fn add_contract(&mut self, id: &str, model: &str, count: i64, odd: &Range<i64>) {
        let start = time(if id == "outside_term" { odd.end } else { 0 });
        let reserve =
            |count: i64| format!("[[contract.reservation]]\nmodel='{model}'\ngpus={count}\nrate='2'\n");
        let concede = |amount: i64| {
            format!("[[contract.concession]]\nid='c'\nperiod='2026-06'\namount='{amount}'\nreason='r'")
        };
        let terms = match id {
            "unpriced_use" => String::new(),
            "over_capacity" => format!("{}{}start={}\nend={}", reserve(count), reserve(1), time(3), time(8)),
            "active_in_outage" | "credited_outage" => {
                reserve(count) + "[contract.sla]\nunit='gpu'\ntiers=[{below='99.9',credit='10'}]"
            }
            "large_concession" => reserve(count) + &concede(144 * count),
            "small_concession" => reserve(count) + &concede(144 * count - 1),
            _ => reserve(count),
        };
        self.add("contracts.toml", format!("[[contract]]\nid='{id}'\nstart={start}\n{terms}"));
    }

    /// Reserved hours cost 2, and an H100 lists at 3.
    fn expect(&mut self, id: &str, count: i64, length: i64) {
        let own = |subject: &str| format!("{id}{subject}");
        let (about, hours, amount) = match id {
            "reserved_unallocated" => (own("/H100"), count * length, Some(2 * count * length)),
            "allocated_idle" => (own("/H100"), 648, Some(1296)),
            "unobserved" | "down_uncredited" | "active_in_outage" => (own("/H100"), length, Some(2 * length)),
            "active_unallocated" => ("H100".to_owned(), length, Some(3 * length)),
            "shares_above_one" => (format!("guest+{id}"), length, Some(3 * length)),
            "over_capacity" => ("A100".to_owned(), 5, Some(5)),
            "outside_term" => (own(""), count * length, Some(3 * count * length)),
            "unpriced_use" => (own("/L4"), 720 * count, None),
            "unknown_gpu" => (format!("gpu:{id}-extra"), length, None),
            "invalid_samples" => ("H100".to_owned(), 0, None),
            "conflicting_samples" => ("H100".to_owned(), length, None),
            "backdated" => (own("/2026-06"), 4, Some(12)),
            "large_concession" => (own(""), 0, Some(144 * count)),
            _ => return,
        };
        self.expected.insert(format!("2026-06/{id}/{about}"), (hours.into(), amount.map(Into::into)));
    }
}
