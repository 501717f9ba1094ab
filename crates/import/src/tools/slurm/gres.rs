//! What a job's generic resources come to in GPUs.

use std::collections::BTreeMap;
use std::str::FromStr;

use gpuledger_core::facts::CountDetails;
use gpuledger_core::mig::Profile;
use gpuledger_core::{Invalid, Model, Share};

use crate::native::parse_whole;

/// The resources that are GPUs, or shares of them.
const FAMILIES: [&str; 3] = ["gpu", "shard", "mps"];

/// What one of a site's own resources is, written `TYPE=[MODEL:]SHARE`, `TYPE=[MODEL:]PROFILE` or `TYPE=MODEL`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gres {
    /// Such as `gpu:a100_10g`, `shard` or `shard:h100`.
    name: String,
    each: Each,
}

/// What one of a count is.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Each {
    pub(super) share: Share,
    pub(super) details: CountDetails,
}

impl Each {
    fn of_model(model: &str, share: Share) -> Result<Self, Invalid> {
        let gpu_type: Option<Model> = (!model.is_empty()).then(|| model.parse()).transpose()?;
        Ok(Self { share, details: CountDetails { gpu_type, ..CountDetails::default() } })
    }

    /// A type may be a model, any part of a MIG profile's name, or both.
    fn of_type(gpu_type: &str) -> Result<Self, Invalid> {
        let Some((profile, rest)) = Profile::find(gpu_type) else {
            return Self::of_model(gpu_type, Share::WHOLE);
        };
        let mut each = Self::of_model(&rest.join("_"), profile.share(gpu_type))?;
        each.details.mig_slices = Some(profile.slices);
        Ok(each)
    }
}

impl FromStr for Gres {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let malformed = || {
            Invalid::expected(
                "a type and what it is",
                text,
                "write it as a100_10g=1/7, shard=1/8 or fast=H100",
            )
        };
        let (name, meaning) = text
            .split_once('=')
            .filter(|(name, it)| !name.is_empty() && !it.is_empty())
            .ok_or_else(malformed)?;
        let name = name.trim().trim_start_matches("gres/").to_lowercase();
        let has_family = FAMILIES.contains(&name.split(':').next().unwrap_or_default());
        let (model, size) = meaning.rsplit_once(':').unwrap_or(("", meaning));
        let is_share = size.bytes().all(|byte| byte.is_ascii_digit() || b"./".contains(&byte));
        let each = if is_share { Each::of_model(model, size.parse()?)? } else { Each::of_type(meaning)? };
        Ok(Self { name: if has_family { name } else { format!("gpu:{name}") }, each })
    }
}

/// One kind of resource that a job holds.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Held {
    /// Such as `gpu:h100`.
    pub(super) name: String,
    pub(super) count: u32,
    /// `None` for shards or MPS whose worth nobody has given.
    pub(super) each: Option<Each>,
    /// The operator said what it is.
    pub(super) is_mapped: bool,
}

/// From a list such as `cpu=8,gres/gpu:h100=2,gres/gpu=2`, in which an untyped count includes the typed ones.
pub(super) fn held(resources: &str, mapped: &[Gres]) -> Result<Vec<Held>, Invalid> {
    let mut counts: BTreeMap<(usize, String), u32> = BTreeMap::new();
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
    let mut all = Vec::new();
    for ((family, gpu_type), count) in &counts {
        let typed = counts.iter().filter(|((same, other), _)| same == family && !other.is_empty());
        let included =
            if gpu_type.is_empty() { typed.fold(0, |sum, (_, count)| count.saturating_add(sum)) } else { 0 };
        let family = FAMILIES[*family];
        let name = if gpu_type.is_empty() { family.to_owned() } else { format!("{family}:{gpu_type}") };
        let given = |name: &str| mapped.iter().rfind(|gres| gres.name == name).map(|gres| gres.each.clone());
        let given = given(&name).or_else(|| given(family).filter(|_| family != "gpu"));
        let is_mapped = given.is_some();
        let each = match given {
            // A shard's type is that of its GPU.
            Some(each) if family != "gpu" && each.details == CountDetails::default() => {
                Some(Each::of_model(gpu_type, each.share)?)
            }
            None if family == "gpu" => Some(Each::of_type(gpu_type)?),
            given => given,
        };
        all.extend((*count > included).then(|| Held { name, count: count - included, each, is_mapped }));
    }
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_and_untyped_gres_are_the_same_gpus() {
        let mapped: Vec<Gres> =
            ["a100_10g=A100:1/7", "shard=1/8", "half=3g"].map(|it| it.parse().unwrap()).into();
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
