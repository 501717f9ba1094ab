//! The buyer's view: seeded workloads of each idle pattern, and ones that must draw no advice.

use std::fmt::Write;

use gpuledger_core::{DAY, HOUR, MINUTE, Millis, Period, Zone};
use rust_decimal::Decimal;
use serde_json::Value;

use super::assert_figures;
use crate::support::Sandbox;
use gpuledger_testkit::worlds::{Dice, name};

const STEP: Millis = 10 * MINUTE;
const TERMS: &str = "
price = [{ model = 'H100', rate = 8 }, { model = 'L4', rate = 2 }]
spec = [{ model = 'H100', memory_gib = 80, speed = 4, slices = 7 }, { model = 'L4', memory_gib = 24, speed = 1 }]
";

/// From the time since Monday 1 June, the percent and the MiB, or no sample.
type Workload = fn(Millis, &mut Dice) -> Option<(i64, i64)>;

fn is_working(time: Millis) -> bool {
    time / DAY % 7 < 5 && (8..18).contains(&(time % DAY / HOUR))
}

/// Each workload is a contract with one H100 for all of June, and these further terms.
fn buyers(seed: u64, workloads: &[(&str, &str, Workload)]) -> impl Fn(&str) -> Value + use<> {
    let (sandbox, mut dice, june) =
        (Sandbox::new(), Dice::new(seed), name::<Period>("2026-06").span(&Zone::default()));
    let mut files = [
        TERMS,
        "gpu,node,model,start\n",
        "contract,gpu,start,end\n",
        "gpu,start,end,utilization,memory_used_mib\n",
    ]
    .map(str::to_owned);
    for (id, terms, workload) in workloads {
        writeln!(files[0], "[[contract]]\nid = '{id}'\nstart = 2026-06-01\n{terms}").unwrap();
        writeln!(files[1], "{id},{id},H100,2026-01-01").unwrap();
        writeln!(files[2], "{id},{id},{},{}", june.start, june.end).unwrap();
        for time in (0..june.length()).step_by(STEP as usize) {
            if let Some((percent, memory)) = workload(time, &mut dice) {
                writeln!(
                    files[3],
                    "{id},{},{},{percent},{memory}",
                    june.start + time,
                    june.start + time + STEP
                )
                .unwrap();
            }
        }
    }
    files.iter().enumerate().for_each(|(index, file)| sandbox.write(&format!("in/{index}"), file));
    sandbox.ok("import in --data ledger");
    let all = sandbox.json("report --data ledger --period 2026-06 --buyer")["buyers"].take();
    move |id| all.as_array().unwrap().iter().find(|it| it["contract"] == id).unwrap().clone()
}

fn headings(buyer: &Value) -> Vec<&str> {
    buyer["advice"].as_array().unwrap().iter().map(|it| it["heading"].as_str().unwrap()).collect()
}

#[test]
fn each_seeded_pattern_is_recognised_and_steady_or_unobserved_time_draws_no_advice() {
    let workloads: [(&str, &[&str], Workload); 12] = [
        ("steady", &[], |_, dice| Some((75 + dice.below(25), 60_000))),
        ("checkpoints", &[], |time, dice| {
            Some((if time % (2 * HOUR) == 0 { 0 } else { 90 + dice.below(10) }, 9000))
        }),
        ("office", &["nights_and_weekends"], |time, dice| {
            Some((if is_working(time) { 40 + dice.below(60) } else { dice.below(2) }, 60_000))
        }),
        ("forgotten", &["forgotten_allocations"], |time, dice| {
            Some((if time < 9 * DAY { 90 } else { dice.below(2) }, 60_000))
        }),
        ("spiky", &["spiky_endpoints"], |_, dice| {
            Some((if dice.one_in(12) { 80 + dice.below(20) } else { 3 + dice.below(6) }, 4000))
        }),
        ("small", &["oversized_gpus"], |_, dice| Some((4 + dice.below(7), 6000 + dice.below(2000)))),
        ("large_model", &[], |_, dice| Some((4 + dice.below(7), 70_000))),
        ("silent_nights", &[], |time, dice| is_working(time).then(|| (80 + dice.below(20), 60_000))),
        ("silent", &[], |_, _| None),
        ("glimpsed", &[], |time, _| (time % HOUR == 0).then_some((0, 0))),
        ("recovered", &[], |time, _| Some((if time < 21 * DAY { 30 } else { 55 }, 70_000))),
        ("several", &["forgotten_allocations", "nights_and_weekends", "oversized_gpus"], |time, dice| {
            Some((if is_working(time) && time < 14 * DAY { 6 + dice.below(5) } else { 0 }, 5000))
        }),
    ];
    for seed in 0..3 {
        let buyer = buyers(seed, &workloads.map(|(id, _, workload)| (id, "", workload)));
        for (id, expected, _) in workloads {
            let buyer = buyer(id);
            assert_eq!(headings(&buyer), expected, "seed {seed}: {id}");
            // Every allocated hour is in exactly one place.
            let value = |figure: &Value| name::<Decimal>(figure["value"].as_str().unwrap());
            let weeks = buyer["weeks"].as_array().unwrap().iter().map(|it| &it["active"]);
            let weeks = weeks.filter(|it| it["not_measured"].is_null());
            let parts = buyer["advice"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| &it["hours"])
                .chain(weeks)
                .chain([&buyer["other_idle"], &buyer["unobserved"]]);
            assert!(value(&buyer["other_idle"]) >= Decimal::ZERO);
            assert!(
                (parts.map(value).sum::<Decimal>() - Decimal::from(720)).abs() < name("0.0001"),
                "seed {seed}: {id}"
            );
        }
        let verdicts = ["steady", "office", "silent_nights", "silent", "recovered"]
            .map(|id| buyer(id)["verdict"].take());
        assert_eq!(verdicts, ["tight", "structural_change", "", "", ""]);
        assert!(buyer("silent_nights")["peak_to_mean"]["not_measured"].is_string());
        assert_eq!(buyer("silent")["cost_per_active_hour"]["not_measured"], "utilization samples");
    }
}

#[test]
fn costs_and_savings_are_what_a_hand_works_out() {
    let outputs = "[[output]]\ncontract = 'half'\nperiod = '2026-06'\nunit = 'job'\ncount = 90\n\
        [[output]]\ncontract = 'half'\nperiod = '2026-06'\nunit = 'token'\ncount = 2_000_000_000";
    let office: Workload = |time, _| Some((if is_working(time) { 100 } else { 0 }, 60_000));
    let buyer = buyers(
        0,
        &[
            ("half", outputs, |_, _| Some((50, 70_000))),
            ("office", "", office),
            ("tokyo", "time_zone = 'Asia/Tokyo'", |time, _| {
                Some((if is_working(time + 9 * HOUR) { 100 } else { 0 }, 60_000))
            }),
            ("reserved", "reservation = [{ model = 'H100', gpus = 4, rate = 5 }]", office),
            ("slice", "", |_, _| Some((10, 8000))),
            ("model", "", |_, _| Some((10, 20_000))),
            ("spiky", "", |time, _| Some((if time % HOUR == 0 { 100 } else { 7 }, 60_000))),
        ],
    );
    assert_figures(
        &buyer("half"),
        "
        cost_per_billed_hour 8
        cost_per_active_hour 5760 360 16
        cost_per_job 5760 90 64
        cost_per_million_tokens 5760 2000 2.88
        peak_to_mean 1
    ",
    );
    // June has 22 working days.
    assert_figures(
        &buyer("office"),
        "
        weeks/0/active_of_billed 50 168 0.297619   # so 118 are idle
        advice/0/hours 500
        advice/0/cost 4000
        advice/0/saving 4000
        peak_to_mean 3.272727
    ",
    );
    assert_eq!(headings(&buyer("tokyo")), ["nights_and_weekends"]);
    assert_figures(
        &buyer("reserved"),
        "
        advice/0/hours 2160
        advice/0/saving 10800
        advice/1/cost 2500
        advice/1/saving 0                          # it is billed whether it is on or off
        advice/1/saving_if_unreserved 2500
    ",
    );
    assert_eq!(buyer("reserved")["advice"][0]["cheapest_gpu_count"], "1");
    assert_figures(&buyer("slice"), "advice/0/hours 648 \n advice/0/saving 4937.14 # six sevenths of 5,760");
    assert_figures(&buyer("model"), "advice/0/saving 4320 # an L4 costs a quarter");
    assert_figures(
        &buyer("spiky"),
        "advice/0/hours 558 \n advice/0/saving 4320 # 600 hours at 7% fit in 60 at 70%",
    );
}

#[test]
fn idle_spot_time_costs_the_spot_price_and_long_samples_show_no_peaks() {
    let sandbox = Sandbox::new();
    let terms = TERMS.replace("price = [", "price = [{ model = 'H100', rate = 1, kind = 'spot' }, ");
    sandbox.write("in/terms.toml", terms + "[[contract]]\nid = 'a'\nstart = 2026-06-01");
    sandbox.write("in/gpus.csv", "gpu,node,model,start\nidle,n,H100,2026-01-01\nlight,n,H100,2026-01-01\n");
    let june = "2026-06-01,2026-07-01";
    sandbox.write(
        "in/held.csv",
        format!("contract,gpu,kind,start,end\na,idle,spot,{june}\na,light,use,{june}\n"),
    );
    sandbox.write(
        "in/samples.csv",
        format!("gpu,start,end,utilization,memory_used_mib\nidle,{june},0,0\nlight,{june},10,1000\n"),
    );
    sandbox.ok("import in --data ledger");
    let buyer = sandbox.json("report --data ledger --period 2026-06 --buyer")["buyers"][0].take();
    assert_eq!(headings(&buyer), ["forgotten_allocations"]);
    assert_figures(&buyer, "advice/0/cost 720 \n advice/0/saving 720");
    assert_eq!(buyer["not_measured"][1], "oversized_gpus: samples of at most 15 minutes");
}
