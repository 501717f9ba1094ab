//! Telemetry as other tools save it.

use serde_json::json;

use crate::support::{Sandbox, assert_says, corpus, fleet_hours, notes};

const HOURLY: &str = "--start 2026-06-01T00:00Z --interval 1h";

fn line(metric: &str, labels: &str, value: &str) -> String {
    format!("DCGM_FI_{metric}{{UUID=\"GPU-a\",Hostname=\"n\",modelName=\"NVIDIA A100\",{labels}}} {value}\n")
}

fn hours_of(text: &str, flags: &str) -> [String; 3] {
    let sandbox = Sandbox::new();
    sandbox.write("input", text);
    fleet_hours(&sandbox.json(&format!("reconcile input {flags}")))
}

#[test]
fn every_form_of_the_same_two_hours_gives_the_same_figures() {
    let labels = json!({ "__name__": "DCGM_FI_DEV_GPU_UTIL", "UUID": "GPU-a" });
    let matrix = json!({ "status": "success", "data": { "result": [{ "metric": labels, "values": [[1780275600, "80"], [1780279200.0, "20"]] }] } });
    let dmon = "# gpu    pwr     sm    mem\n# Idx      W      %      %\n    0    300     80      5\n# gpu    pwr     sm    mem\n    0     90     20      -\n    0   9";
    let forms = [
        (line("DEV_GPU_UTIL", "", "80") + &line("DEV_GPU_UTIL", "", "2e1"), HOURLY),
        (line("DEV_GPU_UTIL", "", "80 1780275600000") + &line("DEV_GPU_UTIL", "", "20 1780279200000"), ""),
        (matrix.to_string(), ""),
        ("sep=,\n\"Time\",\"n GPU 0\"\n2026-06-01 01:00:00,80%\n2026-06-01 02:00:00,20%\n".to_owned(), ""),
        ("Time;\"DCGM_FI_DEV_GPU_UTIL{UUID=\"\"GPU-a\"\", gpu=\"\"0\"\"}\"\n1780275600000;80\n1780279200000;20,0\n".to_owned(), ""),
        (dmon.to_owned(), HOURLY),
        ("#Date      Time      gpu  sm\n#YYYYMMDD  HH:MM:SS  Idx   %\n 20260601  01:00:00    0  80\n 20260601  02:00:00    0  20\n".to_owned(), ""),
    ];
    for (text, flags) in forms {
        assert_eq!(hours_of(&text, flags), ["1", "1", "0"], "{text}");
    }
}

#[test]
fn the_known_faults_of_exporters_add_no_active_time() {
    let absurd = ["0", "4294967295", "9223372036854776000", "140737488355328", "0"]
        .map(|it| line("DEV_GPU_UTIL", "", it));
    assert_eq!(hours_of(&absurd.concat(), HOURLY), ["0", "2", "3"]);
    let sliced = ["a", "b", "c"].map(|pod| line("PROF_GR_ENGINE_ACTIVE", &format!("pod=\"{pod}\""), "0.714"));
    assert_eq!(hours_of(&sliced.concat(), HOURLY), ["0.714", "0.286", "0"]);
    let slice = |id: u8, profile: &str| format!("GPU_I_ID=\"{id}\",GPU_I_PROFILE=\"{profile}\"");
    assert_eq!(hours_of(&line("DEV_GPU_UTIL", &slice(1, "3g.20gb"), "0"), HOURLY), ["0", "0", "1"]);
    let scrape = |millijoules: &str| {
        let rows = [(slice(1, "3g.20gb"), "0.7"), (slice(2, "2g.10gb"), "0.35")];
        rows.map(|(labels, busy)| {
            line("PROF_GR_ENGINE_ACTIVE", &labels, busy)
                + &line("DEV_TOTAL_ENERGY_CONSUMPTION", &labels, millijoules)
        })
        .concat()
    };
    let sandbox = Sandbox::new();
    sandbox.write("mig", scrape("0") + &scrape("360000000"));
    let report = sandbox.json(&format!("reconcile mig {HOURLY}"));
    assert_eq!(
        (fleet_hours(&report), &report["fleet"]["readings"]["energy_kwh"]),
        (["0.8", "1.2", "0"].map(String::from), &json!("0.100000"))
    );
    let frozen = line("DEV_GPU_UTIL", "", "100")
        + &line("PROF_GR_ENGINE_ACTIVE", "", "0")
        + &line("DEV_TOTAL_ENERGY_CONSUMPTION", "", "5");
    sandbox.write("frozen", frozen.repeat(60));
    let command = "reconcile frozen --start 2026-06-01 --interval 1m";
    assert_says(&notes(&mut sandbox.command(command)), &["stale", "profiling says idle"]);
    assert_eq!(fleet_hours(&sandbox.json(command))[0], "0.1");
    sandbox.write(
        "xid",
        ["0", "79", "79", "79", "45"]
            .map(|xid| line("DEV_GPU_UTIL", "", "50") + &line("DEV_XID_ERRORS", "", xid))
            .concat(),
    );
    assert_eq!(sandbox.json(&format!("reconcile xid {HOURLY}"))["fleet"]["hours"]["down"], "1.000000");
}

#[test]
fn successive_pods_are_one_gpu_with_a_tenancy_each() {
    let sandbox = Sandbox::new();
    let pod = |name: &str, hour: i64| {
        let labels = format!(
            "pod=\"dcgm-exporter-x\",namespace=\"gpu-operator\",exported_namespace=\"lab\",exported_pod=\"{name}\""
        );
        line("DEV_GPU_UTIL", &labels, &format!("50 {}", 1_780_272_000_000 + hour * 3_600_000))
    };
    sandbox.write("pods", [pod("a", 1), pod("b", 2), pod("b", 3), pod("c", 4)].concat());
    sandbox.write("terms.toml", "[[contract]]\nid='c'\nstart=2026-06-01\naccounts=['lab']");
    sandbox.ok("import --data ledger pods terms.toml --pods");
    assert_eq!(sandbox.json("facts allocations --data ledger")["versions"].as_array().unwrap().len(), 3);
    let report = sandbox.json("statement --data ledger --period 2026-06");
    assert_eq!(
        [&report["statements"][0]["hours"]["allocated"], &report["statements"][0]["hours"]["active"]],
        ["4.000000", "2.000000"]
    );
}

#[test]
fn a_renter_gets_the_cost_of_an_active_hour_from_a_log_alone() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "gpu.log",
        "timestamp, utilization.gpu [%]\n2026/06/01 01:00:00.000, 50 %\n2026/06/01 02:00:00.000, 0 %\n",
    );
    assert_says(
        &sandbox.ok("reconcile gpu.log --rate 2.99"),
        &["Paid GPU-hours 2.000000", "idle 1.500000", "Cost 5.98", "per active hour 11.96"],
    );
    assert_eq!(sandbox.json("reconcile gpu.log --rate 2.99")["cost_per_active_hour"], "11.96");
}

#[test]
#[ignore = "needs the public files in GPULEDGER_CORPUS"]
fn real_scrapes_count_each_gpu_once() {
    let files = [
        ("dcgm-exporter/aicr-8xh100-pods.prom", "8"),
        ("dcgm-exporter/cncf-upcloud.prom", "1"),
        ("dcgm-exporter/runai-a100-no-mig.prom", "1"),
        ("dcgm-exporter/runai-mig-4-workloads.prom", "1"),
        ("dcgm-exporter/runai-mig-mixed.prom", "1"),
        ("prometheus/aicr-gpu-util-vector.json", "16"),
    ];
    for (path, gpu_count) in files.map(|(name, count)| (corpus(name), count)) {
        let sandbox = Sandbox::new();
        assert_says(&sandbox.refusal(&format!("reconcile {path}")), &["--interval"]);
        let hours = sandbox.json(&format!("reconcile {path} {HOURLY}"))["fleet"]["hours"].take();
        assert_eq!(
            [&hours["available"], &hours["unobserved"]],
            [&format!("{gpu_count}.000000"), "0.000000"],
            "{path}"
        );
    }
}
