//! The operator's definitions of a Slurm site's own generic resources (GRES), given with `--gres`.

use std::str::FromStr;

use gpuledger_core::facts::CountDetails;
use gpuledger_core::mig::Profile;
use gpuledger_core::{Invalid, Model, Share};

/// The resources that are GPUs, or shares of them.
pub(crate) const FAMILIES: [&str; 3] = ["gpu", "shard", "mps"];

/// What one of a site's own resources is, written `TYPE=[MODEL:]SHARE`, `TYPE=[MODEL:]PROFILE` or `TYPE=MODEL`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gres {
    /// The resource's name, such as `gpu:a100_10g`, `shard` or `shard:h100`.
    pub(crate) name: String,
    pub(crate) each: Each,
}

/// What one unit of a counted resource is: a share of a GPU, with its model and MIG size if known.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Each {
    pub(crate) share: Share,
    pub(crate) details: CountDetails,
}

impl Each {
    /// An empty `model` leaves the model unknown.
    pub(crate) fn of_model(model: &str, share: Share) -> Result<Self, Invalid> {
        let gpu_type: Option<Model> = if model.is_empty() { None } else { Some(model.parse()?) };
        Ok(Self { share, details: CountDetails { gpu_type, ..CountDetails::default() } })
    }

    /// A type may be a model, any part of a MIG profile's name, or both.
    pub(crate) fn of_type(gpu_type: &str) -> Result<Self, Invalid> {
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
            .filter(|(name, meaning)| !name.is_empty() && !meaning.is_empty())
            .ok_or_else(malformed)?;

        let name = name.trim().trim_start_matches("gres/").to_lowercase();
        let has_family = FAMILIES.contains(&name.split(':').next().unwrap_or_default());

        let (model, size) = meaning.rsplit_once(':').unwrap_or(("", meaning));
        let is_share = size.bytes().all(|byte| byte.is_ascii_digit() || b"./".contains(&byte));
        let each = if is_share { Each::of_model(model, size.parse()?)? } else { Each::of_type(meaning)? };
        Ok(Self { name: if has_family { name } else { format!("gpu:{name}") }, each })
    }
}
