//! Faults open incidents by themselves; a collector that cannot see opens none.

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::node::{H100, Node, QUICK, at};
use crate::support::{assert_says, eventually};

fn gpu(index: usize) -> String {
    format!("gpu; uuid=GPU-{index}; {H100}; utilization=50; recovery=0; xids=;\n")
}

fn node_of(gpu_count: usize) -> Node {
    Node::new(&(0..gpu_count).map(gpu).collect::<String>())
}

impl Node {
    /// Adds fields to a GPU's line in place of those added before.
    fn set(&self, index: usize, fields: &str) {
        let script = self.sandbox.read("script");
        let line = script.lines().find(|line| line.contains(&format!("uuid=GPU-{index};"))).unwrap();
        self.edit(line, &format!("{}{fields}", gpu(index).trim_end()));
    }

    /// Waits until there are so many, of which `open_count` have no end.
    #[track_caller]
    fn incidents(&self, count: usize, open_count: usize) -> Vec<Value> {
        let are_there = |all: &Vec<Value>| {
            (all.len(), all.iter().filter(|it| it["end_time"].is_null()).count()) == (count, open_count)
        };
        eventually("the incidents are there", || Some(self.facts("incident")).filter(are_there))
    }

    fn await_gpus(&self, count: usize) {
        (0..count).for_each(|index| _ = self.sample(&format!("GPU-{index}"), |_| true));
        self.let_pass(2);
    }
}

#[test]
fn a_lost_gpu_or_a_required_reset_opens_an_incident_that_healthy_polls_close() {
    let node = node_of(4);
    let _collector = node.collect(QUICK);
    node.await_gpus(4);
    node.allocate("acme", &["GPU-0"]);
    [(0, "all=!15"), (1, "utilization=!16"), (2, "recovery=1")]
        .iter()
        .for_each(|(index, fields)| node.set(*index, fields));
    let opened = node.incidents(3, 3);
    for (incident, evidence) in
        opened.iter().zip(["the GPU is lost", "requires a reset", "requires a reset of the GPU"])
    {
        assert_eq!(incident["cause"], "CAUSE_PROVIDER");
        assert_says(&at(incident, "/note"), &[evidence]);
    }
    node.await_status("GPU-2: faulty");
    node.let_pass(5);
    (0..3).for_each(|index| node.set(index, ""));
    assert_eq!(
        node.incidents(3, 0).iter().map(|it| at(it, "/gpu")).collect::<Vec<_>>(),
        ["GPU-0", "GPU-1", "GPU-2"]
    );
    assert_ne!(node.ask("statement")["statements"][0]["hours"]["down"], "0.000000");
}

#[test]
fn a_hardware_xid_is_one_short_incident_and_an_applications_is_none() {
    let node = node_of(4);
    // A GPU that offers no events must not cost the others theirs.
    node.set(3, "xids=!3");
    let _collector = node.collect(&format!("{QUICK} --hardware-xids 62,74"));
    node.await_gpus(4);
    node.set(1, "xids=13,31,45x10000,79");
    node.await_status("GPU-1: to review: Xids in neither list, [79]");
    node.set(0, "xids=62,45x10000");
    let incident = node.incidents(1, 0).remove(0);
    assert_eq!([at(&incident, "/gpu"), at(&incident, "/note")], ["GPU-0", "The driver reported Xid 62."]);
    node.let_pass(10);
    assert_eq!(node.facts("incident"), [incident]);
    node.set(2, "xids=74");
    node.incidents(2, 0);
}

#[test]
fn after_a_restart_with_seven_of_eight_gpus_only_the_missing_one_is_down() {
    for absence in ["", "gpu; uuid=GPU-2; all=!15\n"] {
        let node = node_of(8);
        let mut collector = node.collect(QUICK);
        node.await_gpus(8);
        assert!(collector.terminate().success());
        node.edit(&gpu(2), absence);
        let collector = node.collect(QUICK);
        let incident = node.incidents(1, 1).remove(0);
        assert_eq!(incident["gpu"], "GPU-2");
        assert_says(&at(&incident, "/note"), &["missing", "7 others"]);
        node.let_pass(5);
        drop(collector);
        node.sandbox.write("script", (0..8).rev().map(gpu).collect::<String>());
        let _collector = node.collect(QUICK);
        node.incidents(1, 0);
    }
}

#[test]
fn the_inventory_says_what_is_missing_only_where_it_uses_the_drivers_names() {
    let node = node_of(2);
    node.tell("gpu,node,model,start,end\nslot-0,n1,H100,2026-01-01,\nGPU-8,n1,H100,2026-01-01,2026-02-01\n");
    let _collector = node.collect(QUICK);
    node.await_gpus(2);
    assert_eq!(node.facts("incident"), [""; 0]);
    node.text("withdraw gpus/slot-0/2026-01-01T00:00:00Z");
    node.tell("gpu,node,model,start\nGPU-0,n1,H100,2026-01-01\nGPU-1,n1,H100,2026-01-01\nGPU-9,n1,H100,2026-01-01\n");
    assert_eq!(node.incidents(1, 1)[0]["gpu"], "GPU-9");
}

#[test]
fn a_blind_collector_leaves_a_gap_and_no_incident() {
    let node = node_of(2);
    let healthy = node.sandbox.read("script");
    node.sandbox.write("script", "driver; init=!9");
    let _collector = node.collect(QUICK);
    node.await_status("blind: the NVIDIA driver is installed but not running");
    for (percent, (code, words)) in
        (51..).zip([(999, "internal driver error"), (4, "permission"), (9, "not running"), (18, "mismatch")])
    {
        node.sandbox.write("script", healthy.replace("=50", &format!("={percent}")));
        node.sample("GPU-1", |it| it.utilization_basis_points == Some(percent * 100));
        node.sandbox.write("script", format!("driver; all=!{code}\n{healthy}"));
        node.await_status(words);
    }
    node.sandbox.write("script", &healthy);
    node.sample("GPU-1", |it| it.utilization_basis_points == Some(5000));
    node.let_pass(5);
    let samples = node.samples("GPU-1");
    assert!(
        samples
            .windows(2)
            .filter(|pair| pair[0].start_time_ms + pair[0].duration_ms < pair[1].start_time_ms)
            .count()
            >= 4
    );
    assert_eq!(node.facts("incident"), [""; 0]);
}

#[test]
fn an_operators_amendment_is_never_overwritten() {
    let node = node_of(3);
    let collector = node.collect(QUICK);
    node.await_gpus(3);
    (0..3).for_each(|index| node.set(index, "recovery=1"));
    let opened = node.incidents(3, 3);
    let [id, start] =
        ["/id", "/start_time"].map(|field| opened.iter().map(|it| at(it, field)).collect::<Vec<_>>());
    let rows = format!(
        "{},GPU-0,{},,customer,Ours\n{},GPU-1,{},2999-01-01,provider,Ours\n",
        id[0], start[0], id[1], start[1]
    );
    node.tell(&format!("id,gpu,start,end,cause,note\n{rows}"));
    node.text(&format!("withdraw incidents/{}", id[2]));
    // The next run knows nothing of the first, and finds the same faults.
    drop(collector);
    let _collector = node.collect(QUICK);
    node.let_pass(10);
    node.incidents(2, 1);
    (0..3).for_each(|index| node.set(index, ""));
    eventually("all are healthy", || {
        node.facts("fault").iter().all(|it| it["end_time"].is_string()).then_some(())
    });
    let ended = node.incidents(2, 0);
    assert_eq!(
        [at(&ended[0], "/cause"), at(&ended[0], "/note"), at(&ended[1], "/end_time")],
        ["CAUSE_CUSTOMER", "Ours", "2999-01-01T00:00:00Z"]
    );
    node.set(2, "recovery=2");
    node.incidents(3, 1);
}

#[test]
fn a_call_that_never_returns_stops_neither_the_others_nor_heartbeats_nor_shutdown() {
    let node = node_of(3);
    node.set(0, "handle=hang");
    let mut collector = node.collect(&format!("{QUICK} --release-for 20ms"));
    node.sample("GPU-1", |_| true);
    node.set(1, "utilization=hang");
    node.await_status("GPU-1: blind: a call to the driver has not returned");
    let (stuck, thread_count) = (node.samples("GPU-1"), collector.thread_count());
    for percent in 60..63 {
        collector.signal(Signal::HUP);
        node.set(2, &format!("utilization={percent}"));
        node.sample("GPU-2", |it| it.utilization_basis_points == Some(percent * 100));
    }
    assert!(collector.thread_count() <= thread_count);
    assert_eq!((node.samples("GPU-1"), node.facts("incident")), (stuck.clone(), vec![]));
    node.set(1, "utilization=70");
    let resumed = node.sample("GPU-1", |sample| !stuck.contains(sample));
    assert!(
        resumed.utilization_basis_points == Some(7000)
            && stuck.iter().all(|it| it.start_time_ms + it.duration_ms + 500 < resumed.start_time_ms)
    );

    node.edit("gpu; uuid=GPU-0", "driver; all=hang\ngpu; uuid=GPU-0");
    node.await_status("GPU-2: blind: a call");
    let contact = || node.ask("nodes")["collectors"][0]["last_contact_time"].take();
    let before = contact();
    eventually("another heartbeat comes", || (contact() != before).then_some(()));
    assert!(collector.terminate().success());
}

#[test]
fn sighup_lets_go_of_the_driver_and_takes_the_new_one_later() {
    let node = node_of(2);
    let collector = node.collect(&format!("{QUICK} --release-for 2s"));
    node.await_gpus(2);
    collector.signal(Signal::HUP);
    eventually("NVML is shut down", || {
        (node.sandbox.read("script.log").starts_with("init\nshutdown\n")).then_some(())
    });
    node.edit("gpu; uuid=GPU-0", "driver; version=600.1\ngpu; uuid=GPU-0");
    eventually("the new driver is in use", || {
        (node.ask("nodes")["collectors"][0]["status"]["driver_version"] == "600.1").then_some(())
    });
    let samples = eventually("sampling resumes", || {
        Some(node.samples("GPU-0"))
            .filter(|all| all.windows(2).any(|it| it[1].start_time_ms - it[0].start_time_ms >= 2000))
    });
    assert!(samples.iter().all(|sample| sample.duration_ms < 2000));
    assert_eq!(node.facts("incident"), [""; 0]);
}

#[test]
fn a_gpu_that_is_passed_through_is_metered_in_the_guest_and_missing_on_neither_side() {
    let node = node_of(3);
    let mut host = node.collect(QUICK);
    node.await_gpus(3);
    assert!(host.terminate().success());
    node.sandbox.write("pci/0000:17:00.0/vendor", "0x10de\n");
    std::os::unix::fs::symlink("../../drivers/vfio-pci", node.sandbox.path("pci/0000:17:00.0/driver"))
        .unwrap();
    node.edit(&gpu(2), "");
    let mut host = node.collect(QUICK);
    node.let_pass(10);
    assert!(host.terminate().success());

    std::fs::remove_dir_all(node.sandbox.path("pci")).unwrap();
    node.sandbox.write("script", gpu(2).replace("utilization=50", "virtualization=1; utilization=77"));
    for (spool, flags) in [("spool", ""), ("named", "--node n1")] {
        let _guest = node.collect_as(&format!("--spool {spool} {flags} {QUICK}"));
        node.sample("GPU-2", |it| it.utilization_basis_points == Some(7700));
        node.await_status("(guest)");
        node.let_pass(10);
    }
    assert_eq!(node.facts("incident"), [""; 0]);
    assert_eq!(
        json!(node.facts("registration").iter().map(|it| &it["node"]).collect::<Vec<_>>()),
        json!(["n1", "n1", "n1"])
    );
}

#[test]
fn a_hardware_xid_opens_an_incident_before_or_during_a_hang() {
    let node = node_of(2);
    let _collector = node.collect(QUICK);
    node.await_gpus(2);
    node.set(0, "xids=62; utilization=hang");
    node.set(1, "utilization=hang");
    node.await_status("GPU-1: blind: a call to the driver has not returned");
    node.set(1, "xids=119; utilization=hang");
    for (incident, xid) in node.incidents(2, 2).iter().zip(["Xid 62", "Xid 119"]) {
        assert_says(&at(incident, "/note"), &[xid]);
    }
}

#[test]
fn polls_that_cannot_see_do_not_close_an_incident() {
    let node = node_of(2);
    let _collector = node.collect(QUICK);
    node.set(1, "energy=!999");
    node.await_gpus(2);
    node.set(0, "utilization=0; recovery=4");
    node.set(1, "energy=!999; recovery=7");
    node.incidents(2, 2);
    node.set(0, "utilization=!999");
    node.set(1, "energy=!999; recovery=3");
    node.let_pass(10);
    assert!(node.incidents(2, 1).iter().any(|it| it["gpu"] == "GPU-0" && it["end_time"].is_null()));
    node.set(0, "recovery=3");
    node.incidents(2, 0);
    node.await_status("GPU-0: to review: the driver asks for recovery action 3");
}

#[test]
fn a_gpu_that_hangs_and_leaves_does_not_cost_its_neighbours_their_samples() {
    let node = node_of(3);
    let collector = node.collect(QUICK);
    node.await_gpus(3);
    node.set(1, "utilization=stuck");
    node.await_status("GPU-1: blind: a call to the driver has not returned");
    node.edit(&format!("{}utilization=stuck\n", gpu(1).trim_end()), "");
    assert_eq!(node.incidents(1, 1)[0]["gpu"], "GPU-1");
    node.set(2, "utilization=77");
    node.sample("GPU-2", |sample| sample.utilization_basis_points == Some(7700));
    collector.signal(Signal::HUP);
    node.await_status("not released yet");
}

#[test]
fn a_registration_for_xids_that_fails_is_pointed_out_and_tried_again() {
    let node = node_of(1);
    node.set(0, "xids=!999");
    let _collector = node.collect(QUICK);
    node.await_status("nvmlDeviceRegisterEvents failed");
    node.set(0, "");
    node.let_pass(3);
    node.set(0, "xids=79");
    node.incidents(1, 0);
}
