//! The parts of the kubelet's pod-resources API that name GPUs.

use std::collections::BTreeSet;
use std::path::Path;

use prost::Message;
use tonic::transport::Endpoint;

use super::Outcome;
use super::names::{Name, is_gpu_driver, is_gpu_resource, split_replica};

/// The answer to List.
#[derive(Message)]
pub(super) struct Pods {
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
    devices: Vec<PluginDevices>,
    #[prost(message, repeated, tag = "5")]
    dynamic_resources: Vec<DynamicResource>,
}

/// The answer to GetAllocatableResources.
#[derive(Message)]
pub(super) struct Allocatable {
    #[prost(message, repeated, tag = "1")]
    pub(super) devices: Vec<PluginDevices>,
}

#[derive(Message)]
pub(super) struct PluginDevices {
    #[prost(string, tag = "1")]
    pub(super) resource: String,
    #[prost(string, repeated, tag = "2")]
    pub(super) ids: Vec<String>,
}

#[derive(Message)]
struct DynamicResource {
    #[prost(message, repeated, tag = "4")]
    devices: Vec<ClaimedDevice>,
}

/// Before Kubernetes 1.31, only the CDI names are given.
#[derive(Message)]
struct ClaimedDevice {
    #[prost(message, repeated, tag = "1")]
    cdi_devices: Vec<CdiDevice>,
    #[prost(string, tag = "2")]
    driver: String,
    #[prost(string, tag = "4")]
    name: String,
}

#[derive(Message)]
struct CdiDevice {
    #[prost(string, tag = "1")]
    name: String,
}

/// One device, or one replica of it, that a pod holds.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Claim {
    pub(super) device: Name,
    pub(super) namespace: String,
    pub(super) pod: String,
    /// The resource that offers it, and its number among its device's replicas.
    pub(super) replica: Option<(String, usize)>,
}

impl ClaimedDevice {
    fn gpus(&self) -> Vec<Name> {
        if self.name.is_empty() {
            self.cdi_devices.iter().filter_map(|device| Name::of_cdi_device(&device.name)).collect()
        } else if is_gpu_driver(&self.driver) {
            vec![Name::of_dra_device(&self.driver, &self.name)]
        } else {
            Vec::new()
        }
    }
}

impl Pods {
    /// Each claim once, though a pod's containers may name one device several times.
    pub(super) fn claims(&self) -> BTreeSet<Claim> {
        let mut claims = BTreeSet::new();
        for pod in &self.pods {
            let claim = |device, replica| Claim {
                device,
                namespace: pod.namespace.clone(),
                pod: pod.name.clone(),
                replica,
            };
            for PluginDevices { resource, ids } in
                pod.containers.iter().flat_map(|container| &container.devices)
            {
                for (id, replica) in ids.iter().map(|id| split_replica(id)) {
                    let device = Name::of_plugin_device(id);
                    if is_gpu_resource(resource, &device) {
                        claims.insert(claim(device, replica.map(|number| (resource.clone(), number))));
                    }
                }
            }
            let resources = pod.containers.iter().flat_map(|container| &container.dynamic_resources);
            let claimed = resources.flat_map(|resource| &resource.devices);
            claims.extend(claimed.flat_map(ClaimedDevice::gpus).map(|device| claim(device, None)));
        }
        claims
    }
}

/// Calls a method that takes an empty request, over a new connection.
pub(super) async fn call<A: Message + Default + 'static>(socket: &Path, method: &str) -> Outcome<A> {
    let address = format!("unix://{}", std::path::absolute(socket)?.display());
    let channel = Endpoint::from_shared(address)?.connect().await?;
    let mut client = tonic::client::Grpc::new(channel);
    let path = format!("/v1.PodResourcesLister/{method}").parse()?;
    client.ready().await?;

    let codec = tonic_prost::ProstCodec::<(), A>::default();
    let answer = client.unary(tonic::Request::new(()), path, codec).await?;
    Ok(answer.into_inner())
}
