//! How device plugins and DRA drivers name a GPU.

use std::fmt;

use gpuledger_core::GpuId;

const DRA_DRIVER: &str = "gpu.nvidia.com";
const CDI_VENDOR: &str = "k8s.gpu.nvidia.com/";

/// A device as the kubelet names it. A minor number is the N of `/dev/nvidiaN`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Name {
    Uuid(GpuId),
    Board {
        minor: u32,
    },
    /// A MIG instance, by the id of its GPU instance.
    Numbered {
        minor: u32,
        gpu_instance: u32,
    },
    /// A MIG instance, by its first memory slice.
    Placed {
        minor: u32,
        start: u32,
    },
    Unknown(String),
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Uuid(id) => write!(f, "{id}"),
            Self::Board { minor } => write!(f, "nvidia{minor}"),
            Self::Numbered { minor, gpu_instance } => write!(f, "nvidia{minor}/gi{gpu_instance}"),
            Self::Placed { minor, start } => write!(f, "the instance at slice {start} of nvidia{minor}"),
            Self::Unknown(name) => write!(f, "{}", gpuledger_core::quote(name)),
        }
    }
}

/// Splits an id into the device's id and the number of its replica, if it has one.
/// Time-slicing offers a device as `ID::0`, `ID::1` and so on, or on GKE as `ID/vgpu0`.
pub(super) fn split_replica(id: &str) -> (&str, Option<usize>) {
    let numbered = |mark: &str| {
        let (device, number) = id.rsplit_once(mark)?;
        Some((device, Some(number.parse::<u16>().ok()?.into())))
    };
    numbered("::").or_else(|| numbered("/vgpu")).unwrap_or((id, None))
}

/// Whether a device plugin's resource is a GPU. Network cards are offered under `nvidia.com` too, and
/// GPUs for VMs go by their product, in capitals.
pub(super) fn is_gpu_resource(resource: &str, device: &Name) -> bool {
    match resource.split_once('/') {
        Some(("nvidia.com", kind)) => {
            !matches!(device, Name::Unknown(_))
                || kind.contains("gpu")
                || kind.starts_with("mig-")
                || kind.starts_with(char::is_uppercase)
        }
        Some((_, kind)) => kind == "gpu",
        None => false,
    }
}

pub(super) fn is_gpu_driver(driver: &str) -> bool {
    driver.starts_with("gpu.")
}

impl Name {
    /// NVIDIA's plugin gives UUIDs, and GKE's `nvidia0` or `nvidia0/gi1`.
    pub(super) fn of_plugin_device(id: &str) -> Self {
        let known = || {
            let Some(rest) = id.strip_prefix("nvidia") else {
                let is_uuid = id.starts_with("GPU-") || id.starts_with("MIG-");
                return if is_uuid { id.parse().ok().map(Self::Uuid) } else { None };
            };
            Some(match rest.split_once("/gi") {
                Some((minor, number)) => {
                    Self::Numbered { minor: minor.parse().ok()?, gpu_instance: number.parse().ok()? }
                }
                None => Self::Board { minor: rest.parse().ok()? },
            })
        };
        known().unwrap_or_else(|| Self::Unknown(id.to_owned()))
    }

    /// The driver for Dynamic Resource Allocation (DRA) gives `gpu-0`. For MIG it gives
    /// `gpu-0-mig-PROFILE_ID-START-SIZE`, and in later releases `gpu-0-mig-1g5gb-PROFILE_ID-START`.
    pub(super) fn of_dra_device(driver: &str, name: &str) -> Self {
        let known = || {
            if driver != DRA_DRIVER {
                return None;
            }
            let parts: Vec<&str> = name.strip_prefix("gpu-")?.split('-').collect();
            let (minor, start) = match parts[..] {
                [minor] => return Some(Self::Board { minor: minor.parse().ok()? }),
                [minor, "mig", profile, start, _] if profile.parse::<u32>().is_ok() => (minor, start),
                [minor, "mig", _, .., _, start] => (minor, start),
                _ => return None,
            };
            Some(Self::Placed { minor: minor.parse().ok()?, start: start.parse().ok()? })
        };
        known().unwrap_or_else(|| Self::Unknown(format!("{driver}/{name}")))
    }

    /// A Container Device Interface (CDI) name is `VENDOR/device=NAME` or `VENDOR/claim=UID-NAME`. Returns
    /// `None` if it is another driver's.
    pub(super) fn of_cdi_device(name: &str) -> Option<Self> {
        let own = name.strip_prefix(CDI_VENDOR)?;
        let device = own.find("gpu-").and_then(|start| own.get(start..));
        Some(Self::of_dra_device(DRA_DRIVER, device.unwrap_or(own)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_source_s_names_are_read() {
        let dra = |name| Name::of_dra_device(DRA_DRIVER, name);
        let placed = Name::Placed { minor: 2, start: 4 };
        assert_eq!(
            [dra("gpu-2-mig-19-4-1"), dra("gpu-2-mig-1g5gb-19-4"), dra("gpu-2-mig-1g5gb-me-20-4")],
            [(); 3].map(|()| placed.clone())
        );
        assert_eq!(
            Name::of_cdi_device("k8s.gpu.nvidia.com/claim=0f-1e-gpu-3"),
            Some(Name::Board { minor: 3 })
        );
        assert_eq!(Name::of_cdi_device("k8s.compute-domain.nvidia.com/claim=0f-channel-0"), None);
        assert!(matches!(dra("gpu-vfio-0"), Name::Unknown(_)));
        assert!(matches!(Name::of_dra_device("gpu.amd.com", "gpu-0"), Name::Unknown(_)));
        assert_eq!(split_replica("nvidia0/gi3/vgpu2"), ("nvidia0/gi3", Some(2)));
        assert_eq!(Name::of_plugin_device("nvidia0/gi3"), Name::Numbered { minor: 0, gpu_instance: 3 });
        let address = Name::of_plugin_device("0000:17:00.0");
        let resources = [
            "nvidia.com/GH100_H100_SXM5_80GB",
            "nvidia.com/pgpu",
            "amd.com/gpu",
            "nvidia.com/hostdev",
            "rdma/hca",
        ];
        assert_eq!(
            resources.map(|resource| is_gpu_resource(resource, &address)),
            [true, true, true, false, false]
        );
    }
}
