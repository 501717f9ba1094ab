//! A collector with a kubelet beside it, played on a real socket.

use std::sync::{Arc, Mutex};

use prost::encoding::{bytes, string};
use serde_json::Value;

use crate::node::{H100, Node, QUICK, at};
use crate::support::eventually;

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

fn pod(namespace: &str, name: &str, ids: &[&str]) -> Vec<u8> {
    let container =
        [field(1, "main".into()), devices(2, "nvidia.com/gpu", ids), devices(2, "rdma/hca", &["0"])].concat();
    field(1, [field(1, name.into()), field(2, namespace.into()), field(3, container)].concat())
}

#[test]
fn pods_open_and_end_allocations_and_a_silent_kubelet_ends_none() {
    let node = Node::new(
        &(0..2).map(|index| format!("gpu; uuid=GPU-{index}; {H100}; utilization=50\n")).collect::<String>(),
    );
    node.tell("[[contract]]\nid='c'\nstart=2026-01-01\naccounts=['lab']");
    let pods = Arc::new(Mutex::new(Some(
        [pod("lab", "train", &["GPU-0"]), pod("guest", "small", &["GPU-1::2"])].concat(),
    )));
    let (listed, runtime) = (pods.clone(), tokio::runtime::Runtime::new().unwrap());
    let answer = move |request: axum::extract::Request| {
        let offered =
            devices(1, "nvidia.com/gpu", &["GPU-0", "GPU-1::0", "GPU-1::1", "GPU-1::2", "GPU-1::3"]);
        let message = if request.uri().path().ends_with("/List") {
            listed.lock().unwrap().clone()
        } else {
            Some(offered)
        };
        let frame = message.map(|it| [&[0][..], &(it.len() as u32).to_be_bytes(), &it].concat());
        async move {
            use http_body_util::BodyExt;
            let status = axum::http::HeaderMap::from_iter([(
                "grpc-status".parse().unwrap(),
                if frame.is_some() { 0 } else { 14 }.into(),
            )]);
            let body =
                axum::body::Body::from(frame.unwrap_or_default()).with_trailers(async { Some(Ok(status)) });
            ([("content-type", "application/grpc")], axum::body::Body::new(body))
        }
    };
    let socket = runtime
        .block_on(async { tokio::net::UnixListener::bind(node.sandbox.path("kubelet.sock")).unwrap() });
    let routes = tonic::service::Routes::from(axum::Router::new().fallback(answer));
    runtime.spawn(
        tonic::transport::Server::builder()
            .add_routes(routes)
            .serve_with_incoming(tokio_stream::wrappers::UnixListenerStream::new(socket)),
    );
    let _collector = node.collect(&format!("{QUICK} --kubelet kubelet.sock"));
    let brief = |it: &Value| {
        format!(
            "{} {} {} {} {}",
            at(it, "/gpu"),
            at(it, "/contract"),
            at(it, "/workload"),
            at(it, "/share"),
            it["end_time"].is_null()
        )
    };
    let rows = || Vec::from_iter(node.facts("allocation").iter().map(brief));
    let first = eventually("both pods are there", || Some(rows()).filter(|all| all.len() == 2));
    assert_eq!(first, ["GPU-0 c train 1 true", "GPU-1 unmapped.guest small 1/4 true"]);
    *pods.lock().unwrap() = None;
    node.await_status("the kubelet at kubelet.sock cannot be read");
    node.let_pass(3);
    assert_eq!(rows(), first);
    *pods.lock().unwrap() = Some(pod("lab", "serve", &["GPU-0"]));
    let last = eventually("the new pod is there", || Some(rows()).filter(|all| all.len() == 3));
    assert_eq!(
        last,
        ["GPU-0 c train 1 false", "GPU-0 c serve 1 true", "GPU-1 unmapped.guest small 1/4 false"]
    );
}
