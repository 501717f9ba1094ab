//! A collector with a kubelet beside it, played on a real socket.

use std::sync::{Arc, Mutex};

use http_body_util::BodyExt;
use prost::encoding::{bytes, string};
use serde_json::Value;

use crate::node::{H100, Node, QUICK, at};
use crate::support::{Process, eventually};

const GPU: &str = "nvidia.com/gpu";

fn field(tag: u32, content: Vec<u8>) -> Vec<u8> {
    let mut encoded = Vec::new();
    bytes::encode(tag, &content, &mut encoded);
    encoded
}

fn devices(tag: u32, resource: &str, ids: &[&str]) -> Vec<u8> {
    let mut encoded = field(1, resource.into());
    ids.iter().for_each(|id| string::encode(2, &(*id).to_owned(), &mut encoded));
    field(tag, encoded)
}

fn pod_with(namespace: &str, name: &str, resources: Vec<u8>) -> Vec<u8> {
    let container =
        [field(1, "main".into()), resources, devices(2, "nvidia.com/hostdev", &["0000:01:00.0"])].concat();
    field(1, [field(1, name.into()), field(2, namespace.into()), field(3, container)].concat())
}

fn pod(namespace: &str, name: &str, ids: &[&str]) -> Vec<u8> {
    pod_with(namespace, name, devices(2, GPU, ids))
}

fn claiming(name: &str, device: &str) -> Vec<u8> {
    let claimed =
        |driver: &str, device: &str| field(4, [field(2, driver.into()), field(4, device.into())].concat());
    let claim =
        [claimed("gpu.nvidia.com", device), claimed("compute-domain.nvidia.com", "channel-0")].concat();
    pod_with("lab", name, field(5, claim))
}

/// What `List` and `GetAllocatableResources` answer. `None` is a failure.
type Answers = Arc<Mutex<[Option<Vec<u8>>; 2]>>;

struct Cluster {
    collector: Option<Process>,
    answers: Answers,
    _runtime: tokio::runtime::Runtime,
    node: Node,
}

impl Cluster {
    /// `extra` is added to the script's line for each of two GPUs.
    fn new(extra: [&str; 2]) -> Self {
        let line = |index: usize| {
            format!("gpu; uuid=GPU-{index}; {H100}; utilization=50; minor={}; {}\n", 1 - index, extra[index])
        };
        let node = Node::new(&(line(0) + &line(1)));
        node.tell("[[contract]]\nid='c'\nstart=2026-01-01\naccounts=['lab']");
        let (answers, runtime) =
            (Answers::new(Mutex::new([Some(vec![]), Some(vec![])])), tokio::runtime::Runtime::new().unwrap());
        let served = answers.clone();
        let answer = move |request: axum::extract::Request| {
            let message =
                served.lock().unwrap()[usize::from(!request.uri().path().ends_with("/List"))].clone();
            let frame = message.map(|it| [&[0][..], &(it.len() as u32).to_be_bytes(), &it].concat());
            let code = if frame.is_some() { 0 } else { 14 };
            let status = axum::http::HeaderMap::from_iter([("grpc-status".parse().unwrap(), code.into())]);
            let body =
                axum::body::Body::from(frame.unwrap_or_default()).with_trailers(async { Some(Ok(status)) });
            async move { ([("content-type", "application/grpc")], axum::body::Body::new(body)) }
        };
        let socket = runtime
            .block_on(async { tokio::net::UnixListener::bind(node.sandbox.path("kubelet.sock")).unwrap() });
        let routes = tonic::service::Routes::from(axum::Router::new().fallback(answer));
        let incoming = tokio_stream::wrappers::UnixListenerStream::new(socket);
        runtime.spawn(tonic::transport::Server::builder().add_routes(routes).serve_with_incoming(incoming));
        Self { collector: None, answers, _runtime: runtime, node }
    }

    fn offer(&self, ids: &[&str]) {
        self.answers.lock().unwrap()[1] = Some(devices(1, GPU, ids));
    }

    /// Starts the collector too, if it is not running.
    fn run(&mut self, pods: &[Vec<u8>]) {
        self.answers.lock().unwrap()[0] = Some(pods.concat());
        self.collector.get_or_insert_with(|| self.node.collect(&format!("{QUICK} --kubelet kubelet.sock")));
    }

    fn rows(&self) -> Vec<String> {
        let brief = |it: &Value| {
            let state = if it["end_time"].is_null() { "open" } else { "ended" };
            format!(
                "{} {state}",
                ["/gpu", "/contract", "/workload", "/share"].map(|name| at(it, name)).join(" ")
            )
        };
        self.node.facts("allocation").iter().map(brief).collect()
    }

    #[track_caller]
    fn await_rows(&self, wanted: &[&str]) {
        let open_count = |rows: &[&str]| rows.iter().filter(|row| row.ends_with("open")).count();
        let have_come = |rows: &Vec<String>| {
            let ended_count = rows.iter().filter(|row| row.ends_with("ended")).count();
            rows.len() >= wanted.len() && ended_count >= wanted.len() - open_count(wanted)
        };
        assert_eq!(eventually("the pods are there", || Some(self.rows()).filter(have_come)), wanted);
    }
}

#[test]
fn pods_open_and_end_allocations_and_a_silent_kubelet_ends_none() {
    let mut cluster = Cluster::new(["", ""]);
    cluster.offer(&["GPU-0", "GPU-1::0", "GPU-1::1", "GPU-1::2", "GPU-1::3"]);
    cluster.run(&[pod("lab", "train", &["GPU-0"]), pod("guest", "small", &["GPU-1::2"])]);
    let first = ["GPU-0 c train 1 open", "GPU-1 unmapped.guest small 1/4 open"];
    cluster.await_rows(&first);
    cluster.answers.lock().unwrap()[0] = None;
    cluster.node.await_status("the kubelet at kubelet.sock cannot be read");
    cluster.node.await_caveat("silent_kubelet", "are not billed");
    assert_eq!(cluster.rows(), first);
    cluster.run(&[pod("lab", "serve", &["GPU-0"])]);
    cluster.await_rows(&[
        "GPU-0 c train 1 ended",
        "GPU-0 c serve 1 open",
        "GPU-1 unmapped.guest small 1/4 ended",
    ]);
    assert_eq!(cluster.node.facts("caveat").len(), 1);
}

#[test]
fn a_time_sliced_share_does_not_follow_the_health_of_replicas_or_of_the_plugin() {
    let mut cluster = Cluster::new(["", ""]);
    let (one, two, three) = (
        pod("lab", "one", &["GPU-0::0"]),
        pod("lab", "two", &["GPU-0::1"]),
        pod("lab", "three", &["GPU-0::2"]),
    );
    cluster.offer(&["GPU-0::0", "GPU-0::1", "GPU-0::2", "GPU-0::3"]);
    cluster.run(std::slice::from_ref(&one));
    cluster.await_rows(&["GPU-0 c one 1/4 open"]);
    cluster.offer(&["GPU-0::0", "GPU-0::1", "GPU-0::2"]);
    cluster.run(&[one.clone(), two.clone()]);
    cluster.node.await_caveat("pod_share", "offers 3 replicas");
    cluster.offer(&[]);
    cluster.run(&[one, two, three]);
    let all = ["GPU-0 c one 1/4 open", "GPU-0 c two 1/4 open", "GPU-0 c three 1/4 open"];
    cluster.await_rows(&all);
    cluster.collector = None;
    cluster.collector = Some(cluster.node.collect(&format!("{QUICK} --kubelet kubelet.sock")));
    cluster.node.await_status("it offers no nvidia.com/gpu");
    assert_eq!(cluster.rows(), all);
}

const DIVIDED: &str = "mig=1
mig; uuid=MIG-a; slot=0; instance=1; start=0; slices=3; memory=1
mig; uuid=MIG-b; slot=1; instance=2; start=4; slices=2; memory=1";

#[test]
fn replicas_of_a_mig_instance_share_it() {
    let mut cluster = Cluster::new(["", DIVIDED]);
    cluster.offer(&["MIG-a::0", "MIG-a::1", "MIG-a::2"]);
    cluster.run(&[pod("lab", "one", &["MIG-a::0"]), pod("lab", "two", &["MIG-a::1", "MIG-a::2"])]);
    cluster.await_rows(&["MIG-a c one 1/7 open", "MIG-a c two 2/7 open"]);
}

#[test]
fn gke_s_names_and_dra_s_claims_are_placed_by_minor_number() {
    let mut cluster = Cluster::new(["", DIVIDED]);
    cluster.offer(&["nvidia1/vgpu0", "nvidia1/vgpu1"]);
    cluster.run(&[pod("lab", "half", &["nvidia1/vgpu0"]), pod("lab", "slice", &["nvidia0/gi1"])]);
    cluster.await_rows(&["GPU-0 c half 1/2 open", "MIG-a c slice 1 open"]);
    cluster.run(&[
        claiming("left", "gpu-1"),
        claiming("right", "gpu-1"),
        claiming("part", "gpu-0-mig-2g20gb-14-4"),
    ]);
    cluster.await_rows(&[
        "GPU-0 c half 1/2 ended",
        "GPU-0 c left 1/2 open",
        "GPU-0 c right 1/2 open",
        "MIG-a c slice 1 ended",
        "MIG-b c part 1 open",
    ]);
    assert_eq!(cluster.node.facts("caveat"), [Value::Null; 0]);
}

#[test]
fn a_pod_that_cannot_be_placed_is_reported_and_holds_up_no_other() {
    let mut cluster = Cluster::new(["", "mig=1; memory=1"]);
    let vm = pod_with("lab", "vm", devices(2, "nvidia.com/GH100_H100_SXM5_80GB", &["0000:17:00.0"]));
    cluster.run(&[
        pod("lab", "whole", &["GPU-0"]),
        pod("lab", "unseen", &["MIG-z"]),
        claiming("passed", "gpu-vfio-0"),
        vm,
    ]);
    cluster.await_rows(&["GPU-0 c whole 1 open"]);
    ["lab/unseen", "lab/passed", "lab/vm"]
        .iter()
        .for_each(|pod| cluster.node.await_caveat("unplaced_pod", pod));
}

#[test]
fn pods_are_billed_in_a_vm_and_beside_a_gpu_that_is_off_the_bus() {
    for (extra, incident_count) in [(["virtualization=1"; 2], 0), (["", "handle=!999"], 1)] {
        let mut cluster = Cluster::new(extra);
        cluster.node.tell("gpu,node,model,start\nGPU-0,n1,H100,2026-01-01\nGPU-1,n1,H100,2026-01-01\nGPU-2,n2,H100,2026-01-01\n");
        cluster.run(&[pod("lab", "train", &["GPU-0"])]);
        cluster.await_rows(&["GPU-0 c train 1 open"]);
        cluster.run(&[pod("lab", "serve", &["GPU-0"])]);
        cluster.await_rows(&["GPU-0 c train 1 ended", "GPU-0 c serve 1 open"]);
        eventually("the incident opens", || {
            (cluster.node.facts("incident").len() == incident_count).then_some(())
        });
    }
}
