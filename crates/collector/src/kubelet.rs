//! Asks the kubelet which pod holds which GPU, over its pod-resources socket.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::error::Error;
use std::path::Path;
use std::time::Duration;

use gpuledger_core::accounts::Tenant;
use prost::Message;
use tonic::transport::Endpoint;

use crate::watch::Watch;

const PATIENCE: Duration = Duration::from_secs(10);

type Outcome<T> = Result<T, Box<dyn Error + Send + Sync>>;

#[derive(Message)]
struct Pods {
    #[prost(message, repeated, tag = "1")]
    pods: Vec<Pod>,
}

#[derive(Message)]
struct Pod {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    namespace: String,
    #[prost(message, repeated, tag = "3")]
    containers: Vec<Container>,
}

#[derive(Message)]
struct Container {
    #[prost(message, repeated, tag = "2")]
    devices: Vec<Devices>,
}

#[derive(Message)]
struct Allocatable {
    #[prost(message, repeated, tag = "1")]
    devices: Vec<Devices>,
}

#[derive(Message)]
struct Devices {
    #[prost(string, tag = "1")]
    resource: String,
    #[prost(string, repeated, tag = "2")]
    ids: Vec<String>,
}

/// How many replicas of each GPU there are. Time-slicing offers one as `UUID::0`, `UUID::1` and so on.
fn replicas<'a>(devices: impl Iterator<Item = &'a Devices>) -> BTreeMap<&'a str, usize> {
    let mut ids: Vec<&str> = devices
        .filter(|it| it.resource.starts_with("nvidia.com/"))
        .flat_map(|it| &it.ids)
        .map(String::as_str)
        .collect();
    ids.sort_unstable();
    ids.dedup();
    let mut counts = BTreeMap::new();
    ids.into_iter().for_each(|id| *counts.entry(id.split_once("::").map_or(id, |it| it.0)).or_default() += 1);
    counts
}

async fn call<A: Message + Default + 'static>(socket: &Path, method: &str) -> Outcome<A> {
    let channel = Endpoint::from_shared(format!("unix://{}", std::path::absolute(socket)?.display()))?
        .connect()
        .await?;
    let (mut client, path) =
        (tonic::client::Grpc::new(channel), format!("/v1.PodResourcesLister/{method}").parse()?);
    client.ready().await?;
    Ok(client
        .unary(tonic::Request::new(()), path, tonic_prost::ProstCodec::<(), A>::default())
        .await?
        .into_inner())
}

async fn tenants(socket: &Path) -> Outcome<Vec<Tenant>> {
    let (Pods { pods }, mut tenants) = (call(socket, "List").await?, Vec::new());
    let mut ids =
        pods.iter().flat_map(|pod| &pod.containers).flat_map(|it| &it.devices).flat_map(|it| &it.ids);
    let is_sliced = ids.any(|id| id.contains("::"));
    let offered =
        if is_sliced { call(socket, "GetAllocatableResources").await? } else { Allocatable::default() };
    let offered = replicas(offered.devices.iter());
    for pod in &pods {
        for (id, held) in replicas(pod.containers.iter().flat_map(|it| &it.devices)) {
            if !id.starts_with("GPU-") && !id.starts_with("MIG-") {
                return Err(format!(
                    "it names a GPU {id:?}; set the device plugin's deviceIDStrategy to uuid"
                )
                .into());
            }
            // An instance has a share of its own.
            let whole = offered.get(id).filter(|_| id.starts_with("GPU-")).map_or(held, |all| held.max(*all));
            let (gpu, share) = (id.parse()?, format!("{held}/{whole}").parse()?);
            tenants.push(Tenant { gpu, share, namespace: pod.namespace.clone(), pod: pod.name.clone() });
        }
    }
    Ok(tenants)
}

/// While the kubelet does not answer, nothing is said of pods, and their allocations stay as they are.
pub(crate) async fn follow(watch: &Watch) -> Infallible {
    let Some(socket) = &watch.sampling.kubelet else { return std::future::pending().await };
    loop {
        let outcome =
            tokio::time::timeout(PATIENCE, tenants(socket)).await.unwrap_or_else(|late| Err(late.into()));
        let problem = outcome
            .as_ref()
            .err()
            .map(|error| format!("the kubelet at {} cannot be read: {error}", socket.display()));
        {
            let mut tracks = watch.tracks.lock();
            problem
                .iter()
                .filter(|_| problem != tracks.kubelet_problem)
                .for_each(|problem| tracing::warn!("{problem}"));
            (tracks.tenants, tracks.kubelet_problem) = (outcome.ok(), problem);
        }
        tokio::time::sleep(Duration::from_millis(watch.gap_max().cast_unsigned())).await;
    }
}
