//! `verify --against`: a customer's own logs beside a bundle.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{Sandbox, assert_says};

const SAMPLES: &str = "gpu,start,end,utilization\n";
const JOBS: &str = "contract,gpu,start,end\n";
const GPUS: [&str; 2] = ["g0", "g1"];

/// A minute of 1 June, or of the days after it.
fn at(minute: usize) -> String {
    format!("2026-06-{:02}T{:02}:{:02}:00Z", 1 + minute / 1440, minute / 60 % 24, minute % 60)
}

/// Two days of samples of `step` minutes. `load` gives each one's percent from its GPU and its first minute.
fn samples(step: usize, mut load: impl FnMut(usize, usize) -> Option<usize>) -> String {
    let mut rows = SAMPLES.to_owned();
    for (index, gpu) in GPUS.iter().enumerate() {
        for minute in (0..2880).step_by(step) {
            if let Some(percent) = load(index, minute) {
                rows += &format!("{gpu},{},{},{percent}\n", at(minute), at(minute + step));
            }
        }
    }
    rows
}

/// acme has both GPUs of a node for two days at 3.00, and the first is down from 10:00 to 12:00 on the first.
fn bundle_of(provider_samples: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in/contracts.toml",
        "[[price]]\nmodel='H100'\nrate='3'\n[[contract]]\nid='acme'\nstart=2026-06-01\n",
    );
    sandbox.write("in/gpus.csv", "gpu,node,model,start\ng0,n1,H100,2026-06-01\ng1,n1,H100,2026-06-01\n");
    sandbox.write("in/allocations.csv", format!("contract,node,start,end\nacme,n1,{},{}\n", at(0), at(2880)));
    sandbox.write("in/incidents.csv", format!("gpu,start,end\ng0,{},{}\n", at(600), at(720)));
    sandbox.write("in/samples.csv", provider_samples);
    sandbox.ok("import --data ledger in");
    sandbox.ok("close --data ledger --period 2026-06");
    sandbox.ok("bundle --data ledger --contract acme --period 2026-06 --out bundle");
    sandbox.write("key", sandbox.ok("key --data ledger"));
    sandbox
}

fn compared(sandbox: &Sandbox, logs: &str, flags: &str) -> Value {
    sandbox.write("logs.csv", logs);
    sandbox.json(&format!("verify bundle --key key --against logs.csv {flags}"))
}

fn brief(report: &Value) -> Vec<String> {
    let row = |found: &Value| {
        ["kind", "gpu", "start_time", "end_time", "hours", "amount"]
            .map(|it| found[it].as_str().unwrap())
            .join(" ")
    };
    report["differences"].as_array().unwrap().iter().map(row).collect()
}

#[test]
fn logs_that_agree_give_no_differences_and_planted_ones_are_found_whole() {
    for seed in 0..4 {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        let truth: Vec<usize> = (0..96).map(|_| random.random_range(45..90)).collect();
        let true_load = |gpu: usize, minute: usize| truth[48 * gpu + minute / 60];
        let is_down = |gpu: usize, minute: usize| gpu == 0 && (600..720).contains(&minute);
        let sandbox =
            bundle_of(&samples(10, |gpu, minute| (!is_down(gpu, minute)).then(|| true_load(gpu, minute))));

        let noisy = samples(2, |gpu, minute| {
            (!is_down(gpu, minute)).then(|| true_load(gpu, minute) + random.random_range(0..=16) - 8)
        });
        let agreeing = compared(&sandbox, &noisy, "");
        assert_eq!(
            (&agreeing["differences"], &agreeing["totals"][2]["compared_hours"]),
            (&json!([]), &json!("94.000000")),
            "seed {seed}"
        );

        let (lull, gap) = (random.random_range(13..20) * 60, random.random_range(1500..2700) / 2 * 2);
        let planted = samples(2, |gpu, minute| match gpu {
            0 if (lull..lull + 180).contains(&minute) => Some(true_load(gpu, minute) - 40),
            1 if (gap..gap + 90).contains(&minute) => None,
            _ => (!is_down(gpu, minute)).then(|| true_load(gpu, minute)),
        });
        let expected = [
            format!("gap_shown_up g1 {} {} 1.500000 4.50", at(gap), at(gap + 90)),
            format!("activity g0 {} {} 1.200000 3.60", at(lull), at(lull + 180)),
        ];
        assert_eq!(brief(&compared(&sandbox, &planted, "")), expected, "seed {seed}");
        assert_eq!(
            compared(&sandbox, &planted, "--tolerate-points 40 --tolerate-time 90m")["differences"],
            json!([])
        );
    }
}

#[test]
fn billed_time_that_no_job_held_is_found_by_gpu_or_by_node() {
    let sandbox = bundle_of(SAMPLES);
    let jobs = format!("{JOBS}me,g0,{},{}\nme,g1,{},{}\n", at(3), at(2880), at(0), at(2520));
    let report = compared(&sandbox, &jobs, "");
    assert_eq!(brief(&report), [format!("not_held g1 {} {} 6.000000 18.00", at(2520), at(2880))]);
    assert_eq!(report["totals"][0]["tolerated_hours"], "0.050000");

    let sacct = "JobID|Account|NodeList|AllocTRES|Start|End|State\n\
                 1|me|n1|gres/gpu=2|2026-06-01T00:00:00|2026-06-02T00:00:00|COMPLETED\n\
                 2|me|n1|gres/gpu=1|2026-06-02T00:00:00|2026-06-03T00:00:00|COMPLETED\n";
    let report = compared(&sandbox, sacct, "");
    assert_eq!(brief(&report), [format!("not_held  {} {} 24.000000 72.00", at(1440), at(2880))]);
    assert_eq!(report["differences"][0]["node"], "n1");
    assert_says(
        &sandbox.ok("verify bundle --key key --against logs.csv"),
        &["1 difference", "15 points", "5m", "Not compared"],
    );
}

#[test]
fn logs_of_something_else_do_not_pass_for_logs_that_agree() {
    let sandbox = bundle_of(&samples(60, |_, _| Some(50)));
    let own = samples(60, |_, _| Some(50));
    for logs in [
        own.replace("\ng", "\nother"),
        own.replace("2026-06", "2026-05"),
        format!("{JOBS}me,other,{},{}\n", at(0), at(60)),
    ] {
        sandbox.write("logs.csv", logs);
        assert_says(&sandbox.refusal("verify bundle --key key --against logs.csv"), &["nothing of its GPUs"]);
    }
}

#[test]
fn a_comparison_is_attached_to_a_dispute_of_its_own_statement_only() {
    let sandbox = bundle_of(SAMPLES);
    let printed = compared(&sandbox, &format!("{JOBS}me,g0,{},{}\n", at(0), at(2880)), "--out written.json");
    let text = printed.to_string();
    let utf_16 = [0xfeff].into_iter().chain(text.encode_utf16()).flat_map(u16::to_le_bytes);
    sandbox.write("printed.json", Vec::from_iter(utf_16));
    let open = "disputes open --data ledger --contract acme --amount 144 --reason never-held";
    for file in ["written.json", "printed.json"] {
        let opened = sandbox.json(&format!("{open} --period 2026-06 --attach {file} --dry-run"));
        assert_eq!(opened["dispute"]["history"][0]["evidence"]["differences"], printed["differences"]);
    }
    sandbox.ok(&format!("{open} --period 2026-06 --attach written.json"));
    assert_says(&sandbox.ok("disputes show 1 --data ledger"), &["Billed, and not held 1 48 144.00"]);
    assert_says(
        &sandbox.refusal(&format!("{open} --period 2026-07 --attach written.json")),
        &["another statement"],
    );
    assert_says(&sandbox.refusal(&format!("{open} --period 2026-06 --attach key")), &["not a comparison"]);
}

#[test]
fn readings_that_fail_to_the_end_are_a_gap_and_other_hardware_hides_nothing() {
    let sandbox = bundle_of(SAMPLES);
    let mut lost = "timestamp, uuid, name, utilization.gpu [%]\n".to_owned();
    for minute in 1440..=1560 {
        let time = at(minute).replace('-', "/").replace('T', " ").replace('Z', ".000");
        lost +=
            &format!("{time}, g1, NVIDIA H100, {}\n", if minute <= 1500 { "80 %" } else { "[GPU is lost]" });
    }
    let found = compared(&sandbox, &lost, "");
    assert_eq!([&found["differences"][0]["kind"], &found["differences"][0]["gpu"]], ["gap_shown_up", "g1"]);

    let counts = "id,account,gpus,node,model,start,end\n";
    let (start, end) = (at(0), at(2880));
    let anywhere = format!("id,account,gpus,start,end\n1,me,2,{start},{end}\n");
    assert_eq!(compared(&sandbox, &anywhere, "")["differences"], json!([]));
    let elsewhere =
        format!("{counts}1,me,8,zz,,{start},{end}\n2,me,2,,A100,{start},{end}\n3,me,1,,H100,{start},{end}\n");
    let found = compared(&sandbox, &elsewhere, "");
    assert_eq!(
        (&found["totals"][0]["hours"], found["unmatched"].as_array().unwrap().len()),
        (&json!("48.000000"), 2)
    );
}

#[test]
fn slices_of_a_gpu_count_by_its_models_geometry() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "in/contracts.toml",
        "[[price]]\nmodel='RTX PRO 6000'\nrate='2'\n[[contract]]\nid='lab'\nstart=2026-06-01\naccounts=['lab']\n",
    );
    sandbox.write("in/gpus.csv", "gpu,node,model,start\ng0,n1,RTX PRO 6000,2026-06-01\n");
    sandbox.write(
        "in/jobs.txt",
        "JobID|Account|State|Start|End|NodeList|AllocTRES\n\
         1|lab|COMPLETED|2026-06-01T00:00:00|2026-06-02T00:00:00|n1|gres/gpu:1g.24gb=2,gres/gpu=2\n",
    );
    sandbox.ok("import --data ledger in");
    sandbox.ok("close --data ledger --period 2026-06");
    sandbox.ok("bundle --data ledger --contract lab --period 2026-06 --out bundle");
    sandbox.write("key", sandbox.ok("key --data ledger"));
    let found = sandbox.json("verify bundle --key key --against in/jobs.txt");
    assert_eq!(
        (&found["differences"], &found["totals"][0]["compared_hours"]),
        (&json!([]), &json!("12.000000"))
    );
}
