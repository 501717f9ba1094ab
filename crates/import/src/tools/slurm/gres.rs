//! What a job's generic resources come to in GPUs.

use std::collections::BTreeMap;

use gpuledger_core::Invalid;
use gpuledger_core::facts::CountDetails;

use crate::options::{Each, FAMILIES, Gres};
use crate::values::parse_whole;

/// One kind of resource that a job holds.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Held {
    /// The family and any type, such as `gpu:h100`.
    pub(super) name: String,
    pub(super) count: u32,
    /// `None` for shards or MPS whose worth nobody has given.
    pub(super) each: Option<Each>,
    /// Whether the operator defined the resource with `--gres`.
    pub(super) is_mapped: bool,
}

/// The count of each family, given by its index in [`FAMILIES`], and type. The type may be empty.
fn parse_counts(resources: &str) -> Result<BTreeMap<(usize, String), u32>, Invalid> {
    let mut counts = BTreeMap::new();
    for resource in resources.split(',') {
        let Some((name, count)) = resource.rsplit_once('=').or(resource.rsplit_once(':')) else { continue };
        let name = name.trim().trim_start_matches("gres/").to_lowercase();
        let (family, gpu_type) = name.split_once(':').unwrap_or((&name, ""));
        let Some(family) = FAMILIES.iter().position(|known| *known == family) else { continue };
        // Slurm writes a multiple of 1,024 with a K.
        let (digits, times) =
            count.trim().strip_suffix('K').map_or((count.trim(), 1), |digits| (digits, 1024));
        counts.insert((family, gpu_type.to_owned()), parse_whole::<u32>(digits)?.saturating_mul(times));
    }
    Ok(counts)
}

/// Reads a list such as `cpu=8,gres/gpu:h100=2,gres/gpu=2`, in which an untyped count includes the typed
/// ones.
pub(super) fn held(resources: &str, mapped: &[Gres]) -> Result<Vec<Held>, Invalid> {
    let counts = parse_counts(resources)?;
    let mut all = Vec::new();
    for ((family, gpu_type), count) in &counts {
        let typed = counts.iter().filter(|((same, other), _)| same == family && !other.is_empty());
        let included =
            if gpu_type.is_empty() { typed.fold(0, |sum, (_, count)| count.saturating_add(sum)) } else { 0 };

        let family = FAMILIES[*family];
        let name = if gpu_type.is_empty() { family.to_owned() } else { format!("{family}:{gpu_type}") };
        let defined =
            |name: &str| mapped.iter().rfind(|gres| gres.name == name).map(|gres| gres.each.clone());
        let given = defined(&name).or_else(|| defined(family).filter(|_| family != "gpu"));
        let is_mapped = given.is_some();
        let each = match given {
            // A shard's type is that of its GPU.
            Some(each) if family != "gpu" && each.details == CountDetails::default() => {
                Some(Each::of_model(gpu_type, each.share)?)
            }
            None if family == "gpu" => Some(Each::of_type(gpu_type)?),
            given => given,
        };
        if *count > included {
            all.push(Held { name, count: count - included, each, is_mapped });
        }
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use gpuledger_core::Share;

    use super::*;

    #[test]
    fn typed_and_untyped_gres_are_the_same_gpus() {
        let mapped: Vec<Gres> =
            ["a100_10g=A100:1/7", "shard=1/8", "half=3g"].map(|text| text.parse().unwrap()).into();
        let cases = [
            ("gres/gpu:a100=1,gres/gpu:h100=2,gres/gpu=3", 84),
            ("gres/gpu:h100=2,gres/gpu=4", 112),
            ("gres/gpu=2,gres/gpumem=80G", 56),
            ("gpu:a100:4", 112),
            ("gres/gpu:a100_3g.40gb=1,gres/gpu=1", 12),
            ("gres/gpu:1g.6gb=1", 7),
            ("gres/gpu:a100_10g=2,gres/gpu:half=1,gres/gpu=3", 20),
            ("gres/shard:h100=4,gres/shard=4,gres/mps=50", 14),
            ("cpu=4", 0),
        ];
        for (resources, twenty_eighths) in cases {
            let units =
                |held: &Held| i64::from(held.count) * held.each.as_ref().map_or(0, |each| each.share.units());
            let total: i64 = held(resources, &mapped).unwrap().iter().map(units).sum();
            assert_eq!(total * 28 / Share::WHOLE.units(), twenty_eighths, "{resources}");
        }
    }
}
