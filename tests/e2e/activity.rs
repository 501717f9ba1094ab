//! What the collector reads of each kind of device.

use gpuledger_api::v1::{self, SampleMethod};
use rust_decimal::Decimal;
use serde_json::json;

use crate::node::{FOR_GPM, H100, Node, QUICK, at, double};
use crate::support::{assert_says, eventually, succeed};
use gpuledger_testkit::worlds::name;

/// An H100, an A100 with a sample buffer, an old GPU with none, and a GB10 with unified memory and
/// a buffer that stays empty.
fn mixed() -> String {
    format!(
        "gpu; uuid=GPU-h; {H100}; utilization=100; buffer=100; gpm=80/40/10; memory=1024; watts=700; xids=; recovery=0
         gpu; uuid=GPU-a; name=NVIDIA A100-SXM4-80GB; mig=0; utilization=100; buffer=60; memory=2048; watts=300
         gpu; uuid=GPU-t; name=Tesla T4; utilization=30; memory=10
         gpu; uuid=GPU-u; name=NVIDIA GB10; utilization=20; buffer=!6; watts=50"
    )
}

fn by(method: SampleMethod) -> impl Fn(&v1::Sample) -> bool {
    move |sample| sample.method() == method
}

fn points(sample: &v1::Sample) -> [Option<i32>; 3] {
    [sample.utilization_basis_points, sample.sm_activity_basis_points, sample.tensor_activity_basis_points]
}

#[test]
fn each_gpu_is_read_from_its_best_source_and_a_call_that_is_not_supported_costs_its_field() {
    let node = Node::new(&mixed());
    let _collector = node.collect(FOR_GPM);
    assert_eq!(points(&node.sample("GPU-h", by(SampleMethod::Gpm))), [Some(8000), Some(4000), Some(1000)]);
    assert_eq!(points(&node.sample("GPU-a", by(SampleMethod::DriverBuffer))), [Some(6000), None, None]);
    let [old, unified] = ["GPU-t", "GPU-u"].map(|gpu| node.sample(gpu, by(SampleMethod::Polling)));
    assert_eq!(
        (old.utilization_basis_points, old.memory_used_mib, old.energy_joules),
        (Some(3000), Some(10), None)
    );
    assert_eq!((unified.utilization_basis_points, unified.memory_used_mib), (Some(2000), None));
    assert!(unified.energy_joules.is_some());
    node.await_status("4 driver_buffer, gpm, polling 0.1.0");

    node.edit("buffer=60", "buffer=!6");
    assert_eq!(
        points(&node.sample("GPU-a", |it| it.method() == SampleMethod::Polling
            && it.utilization_basis_points == Some(10_000)))[1],
        None
    );
    node.edit("utilization=100; buffer=!6", "utilization=100; buffer=50");
    node.sample("GPU-a", |it| {
        it.method() == SampleMethod::DriverBuffer && it.utilization_basis_points == Some(5000)
    });
    assert_eq!(node.facts("incident"), [""; 0]);
}

#[test]
fn a_statement_shows_sm_and_tensor_activity_memory_and_energy() {
    let node = Node::new("");
    node.tell("[[contract]]\nid = 'a'\nstart = 2026-06-01\n");
    node.tell("contract,gpu,start,share\na,g,2026-06-01,0.5\n");
    let header = "gpu,start,end,utilization,sm_activity,tensor_activity,memory_used_mib,energy_joules";
    node.tell(&format!("{header}\ng,2026-06-01T00:00Z,2026-06-01T01:00Z,100,2,0,1000,1800000\ng,2026-06-01T01:00Z,2026-06-01T04:00Z,100,,,5000,5400000\n"));
    let shown = [
        "= active 2.000000",
        "SM active, GPU-hours 0.010000 0.500000",
        "Tensor active, GPU-hours 0.000000 0.500000",
        "Energy, kWh 1.000000 2.000000",
        "mean MiB 4,000",
        "peak MiB 5,000",
    ];
    assert_says(&node.text("statement --contract a"), &shown);
    assert_eq!(node.ask("statement")["fleet"]["readings"]["energy_kwh"], "2.000000");
}

#[test]
fn a_missing_symbol_costs_only_what_needs_it() {
    let node = Node::new(&mixed());
    let library = std::fs::read(double()).unwrap();
    let without = |symbols: &[&str]| {
        let mut bytes = library.clone();
        for symbol in symbols {
            let places: Vec<usize> = (0..bytes.len())
                .filter(|at| library[*at] == b'n' && library[*at..].starts_with(symbol.as_bytes()))
                .collect();
            assert!(!places.is_empty());
            places.into_iter().for_each(|at| bytes[at] = b'X');
        }
        node.sandbox.write("old.so", bytes);
    };
    without(&["nvmlShutdown"]);
    assert_says(
        &node.sandbox.refusal("collect --server 127.0.0.1:1 --spool s --nvml-lib ./absent.so"),
        &["./absent.so cannot be loaded"],
    );
    let refusal = node.with_nvml("collect --spool s --nvml-lib ./old.so").output().unwrap();
    assert_eq!(refusal.status.code(), Some(1));
    assert_says(&String::from_utf8_lossy(&refusal.stderr), &["not the NVML library"]);

    without(&[
        "nvmlGpmSampleFree",
        "nvmlEventSetFree",
        "nvmlDeviceGetMemoryInfo_v2",
        "nvmlDeviceGetFieldValues",
    ]);
    let mut collector = node.collect(&format!("{FOR_GPM} --nvml-lib ./old.so"));
    let sample = node.sample("GPU-h", by(SampleMethod::DriverBuffer));
    assert_eq!(
        (points(&sample), sample.memory_used_mib, sample.energy_joules.is_some()),
        ([Some(10_000), None, None], None, true)
    );
    assert!(collector.terminate().success());
}

#[test]
fn sources_that_contradict_each_other_are_flagged_and_the_gpu_is_not_called_idle() {
    let node = Node::new(&format!("gpu; uuid=GPU-h; {H100}; utilization=100; gpm=0/0/0"));
    let _collector = node.collect(FOR_GPM);
    assert_eq!(points(&node.sample("GPU-h", by(SampleMethod::GpmContradicted))), [Some(10_000), None, None]);
    node.await_status("GPU-h: contradictory");
    assert!(node.samples("GPU-h").iter().all(|sample| sample.utilization_basis_points == Some(10_000)));
}

#[test]
fn a_frozen_energy_counter_is_flagged_as_stale_and_one_that_resets_adds_nothing() {
    let node = Node::new(&format!("gpu; uuid=GPU-h; {H100}; utilization=50; energy=900000000"));
    let _collector = node.collect(QUICK);
    node.let_pass(3);
    node.edit("energy=900000000", "watts=1000");
    node.sample("GPU-h", |sample| sample.energy_joules > Some(0));
    node.edit("watts=1000", "energy=5");
    node.await_status("GPU-h: stale");
    node.let_pass(2);
    let samples = node.samples("GPU-h");
    node.let_pass(5);
    assert_eq!(node.samples("GPU-h"), samples);
    assert!(samples.iter().all(|sample| sample.energy_joules < Some(100_000)));
}

/// As in a capture of a real H200: two compute instances share the first GPU instance.
fn divided(gpu: &str, has_gpm: bool) -> String {
    let script = format!(
        "gpu; uuid=GPU-p; {gpu}; mig=1; utilization=0; gpm=0/0/0; watts=700
         mig; uuid=MIG-0; slot=0; instance=2; slices=3; compute=1; memory=100; gpm=70/35/7
         mig; uuid=MIG-1; slot=1; instance=2; slices=3; compute=2; memory=100; gpm=70/35/7
         mig; uuid=MIG-2; slot=4; instance=3; slices=2; memory=200; gpm=0/0/0
         mig; uuid=MIG-3; slot=6; instance=9; slices=1; memory=300; gpm=14/7/0"
    );
    if has_gpm { script } else { script.replace("gpm=", "none=") }
}

#[test]
fn an_allocation_of_an_instance_gets_its_share_and_its_own_activity() {
    let node = Node::new(&divided(H100, true));
    let mut collector = node.collect(FOR_GPM);
    node.sample("MIG-3", by(SampleMethod::Gpm));
    node.let_pass(1);
    node.allocate("pair", &["MIG-0", "MIG-1"]);
    node.allocate("quiet", &["MIG-2"]);
    node.let_pass(8);
    assert!(collector.terminate().success());
    let shares: Vec<String> = node
        .facts("instance")
        .iter()
        .map(|it| format!("{} {}", at(it, "/profile"), at(it, "/share")))
        .collect();
    assert_eq!(shares, ["1c.3g 1/7", "2c.3g 2/7", "2g 2/7", "1g 1/7"]);

    let report = node.ask("statement");
    let technical = ["/statements/0", "/statements/1", "/fleet"]
        .map(|it| at(&report, &format!("{it}/utilization/technical/value")));
    // The whole GPU is (3 × 70 + 2 × 0 + 1 × 14) ÷ 7.
    assert_eq!(technical, ["0.700000", "0.000000", "0.320000"]);
    assert_eq!(
        (&report["statements"][0]["findings"], at(&report, "/statements/1/readings/memory_peak_mib")),
        (&json!([]), "200".to_owned())
    );
    let energy = |part: &str| name::<Decimal>(at(&report, &format!("{part}/readings/energy_kwh")));
    let joules: i64 = node.samples("GPU-p").iter().filter_map(|sample| sample.energy_joules).sum();
    assert_eq!(
        energy("/fleet"),
        name(gpuledger_core::exact::print(&gpuledger_core::exact::fraction(joules.into(), 3_600_000), 6))
    );
    assert!(
        energy("/statements/0") > Decimal::ZERO
            && energy("/statements/0") + energy("/statements/1") < energy("/fleet")
    );

    // Seven hours in the past, which the first sighting stands for, to see the shares in whole hours.
    node.tell("gpu,node,model,start\nGPU-p,n1,H100,2026-01-01\n");
    node.tell("[[contract]]\nid = 'x'\nstart = 2026-06-01\n[[contract]]\nid = 'y'\nstart = 2026-06-01\n");
    let rows = [("x", "MIG-0", ""), ("x", "MIG-1", ""), ("x", "MIG-1", "again"), ("y", "MIG-1", "")];
    let rows = rows
        .map(|(contract, id, own)| format!("{contract},{id},2026-06-01T00:00Z,2026-06-01T07:00Z,{own}\n"));
    node.tell(&format!("contract,gpu,start,end,id\n{}", rows.concat()));
    let june = node.ask("statement --period 2026-06 --contract x");
    assert_eq!(
        ["/hours/allocated", "/money/due", "/findings/0/kind"].map(|it| at(&june["statements"][0], it)),
        ["3.000000", "21.00", "oversubscribed_gpu"]
    );
}

#[test]
fn an_instance_with_no_reading_is_billed_and_unobserved() {
    let node = Node::new(&divided("name=NVIDIA A100-SXM4-80GB", false));
    let _collector = node.collect(QUICK);
    node.sample("MIG-2", by(SampleMethod::Unavailable));
    node.let_pass(2);
    node.allocate("acme", &["MIG-2"]);
    node.let_pass(10);
    let report = node.ask("statement");
    let statement = &report["statements"][0];
    assert_ne!(statement["hours"]["billable"], "0.000000");
    assert_eq!(statement["hours"]["unobserved"], statement["hours"]["billable"]);
    assert_eq!([&statement["findings"], &report["fleet"]["findings"]], [&json!([]); 2]);
    assert_eq!(report["fleet"]["utilization"]["technical"]["value"], json!(null));
}

#[test]
fn mig_can_be_turned_on_reconfigured_and_turned_off() {
    let whole = format!("gpu; uuid=GPU-p; {H100}; mig=0; utilization=90; gpm=91/1/1");
    let node = Node::new(&whole);
    let _collector = node.collect(FOR_GPM);
    let reads = |gpu: &str, basis_points: i32| {
        node.sample(gpu, |it| it.utilization_basis_points == Some(basis_points))
    };
    reads("GPU-p", 9100);
    node.sandbox.write("script", divided(H100, true));
    reads("GPU-p", 3200);
    // The instance id and a UUID both come back in another shape.
    node.sandbox.write("script", format!("gpu; uuid=GPU-p; {H100}; mig=1; gpm=0/0/0\nmig; uuid=MIG-2; slot=0; instance=2; slices=7; gpm=55/5/5"));
    reads("GPU-p", 5500);
    reads("MIG-2", 5500);
    let gone = node.samples("MIG-0");
    node.sandbox.write("script", whole.replace("91/", "92/"));
    reads("GPU-p", 9200);
    assert_eq!(node.samples("MIG-0"), gone);
    let shares = || {
        node.facts("instance")
            .iter()
            .filter(|it| it["id"] == "MIG-2")
            .map(|it| at(it, "/share"))
            .collect::<Vec<_>>()
    };
    eventually("both shapes are known", || (shares() == ["2/7", "1"]).then_some(()));
    assert_eq!((node.facts("incident").len(), node.facts("registration").len()), (0, 1));
}

#[test]
fn doctor_shows_what_is_supported_and_whether_the_server_answers() {
    let mut node = Node::new(&format!("{}\n{}", mixed(), divided(H100, true)));
    let shown = [
        "GPU 0: GPU-h, NVIDIA H100 80GB HBM3 activity: gpm supports: sm_activity, tensor_activity, memory, energy, xid_events, recovery_action GPU 1",
        "activity: driver_buffer",
        "GPU-u, NVIDIA GB10 activity: polling supports: energy lacks:",
        "instance MIG-1: 2c.3g, 2/7 of the GPU, with its own activity",
        "answers",
    ];
    assert_says(&succeed(&mut node.with_nvml("doctor")), &shown);
    node.kill_server();
    for (script, problem) in
        [("gpu; uuid=GPU-x; all=!15", "/gpus/0/problem"), ("driver; init=!9", "/driver/problem")]
    {
        node.sandbox.write("script", script);
        let output = node.with_nvml("doctor --format json").output().unwrap();
        let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!((output.status.code(), &report["server"]["reachable"]), (Some(1), &json!(false)));
        assert!(report.pointer(problem).unwrap().is_string());
    }
}

#[test]
fn the_instances_of_a_stale_gpu_are_not_metered_either() {
    let node = Node::new(&divided(H100, true));
    let _collector = node.collect(FOR_GPM);
    node.sample("MIG-3", by(SampleMethod::Gpm));
    node.edit("watts=700", "energy=5");
    node.await_status("GPU-p: stale");
    node.let_pass(2);
    let samples = node.samples("MIG-3");
    node.let_pass(4);
    assert_eq!(node.samples("MIG-3"), samples);
}

#[test]
fn an_audit_finds_a_busy_instance_that_nobody_holds_and_a_file_does_not_make_it_a_gpu() {
    let node = Node::new(&divided(H100, true));
    node.allocate("quiet", &["MIG-2"]);
    let _collector = node.collect(FOR_GPM);
    node.sample("MIG-3", by(SampleMethod::Gpm));
    node.let_pass(3);
    let period = gpuledger_core::Period::containing(gpuledger_api::clock::now(), &Default::default());
    let audit = node.ask(&format!("audit --period {period} --min-hours 0"));
    let leak =
        audit["findings"].as_array().unwrap().iter().find(|it| it["kind"] == "active_unallocated").unwrap();
    let gpus = leak["gpus"].to_string();
    assert!(gpus.contains("MIG-3") && !gpus.contains("MIG-2"), "{gpus}");
    node.tell("gpu,start,end,utilization\nMIG-3,2026-06-01,2026-06-02,50\n");
    assert_eq!(node.facts("registration").len(), 1);
}
