//! From the product names that NVML reports to the models that contracts price.

use super::names::Model;
use super::rules::Rules;

/// A model, and its product names.
type Product = (&'static str, &'static [&'static str]);

/// The built-in table. Only whole names match, because a pattern could price a new product as an old one
/// without anyone noticing.
const PRODUCTS: &[Product] = &[
    ("A10", &["NVIDIA A10"]),
    ("A10G", &["NVIDIA A10G"]),
    (
        "A100",
        &[
            "A100-PCIE-40GB",
            "A100-SXM4-40GB",
            "A100-SXM4-80GB",
            "NVIDIA A100 80GB PCIe",
            "NVIDIA A100-PCIE-40GB",
            "NVIDIA A100-SXM4-40GB",
            "NVIDIA A100-SXM4-80GB",
        ],
    ),
    ("A30", &["NVIDIA A30"]),
    ("A40", &["NVIDIA A40"]),
    ("B200", &["NVIDIA B200"]),
    ("B300", &["NVIDIA B300 SXM6 AC"]),
    ("GB10", &["NVIDIA GB10"]),
    ("GB200", &["NVIDIA GB200"]),
    ("GB300", &["NVIDIA GB300"]),
    ("GH200", &["NVIDIA GH200 120GB", "NVIDIA GH200 144G HBM3e", "NVIDIA GH200 480GB"]),
    ("H100", &["NVIDIA H100", "NVIDIA H100 80GB HBM3", "NVIDIA H100 NVL", "NVIDIA H100 PCIe"]),
    ("H20", &["NVIDIA H20"]),
    ("H200", &["NVIDIA H200", "NVIDIA H200 NVL"]),
    ("H800", &["NVIDIA H800", "NVIDIA H800 PCIe"]),
    ("L4", &["NVIDIA L4"]),
    ("L40", &["NVIDIA L40"]),
    ("L40S", &["NVIDIA L40S"]),
    ("T4", &["Tesla T4"]),
    (
        "V100",
        &["Tesla V100-PCIE-16GB", "Tesla V100-PCIE-32GB", "Tesla V100-SXM2-16GB", "Tesla V100-SXM2-32GB"],
    ),
    ("V100S", &["Tesla V100S-PCIE-32GB"]),
];

/// A new name changes what its GPUs are billed as, so it belongs to a version of the rules.
const PRODUCTS_SINCE_V2: &[Product] = &[
    ("GB300", &["NVIDIA GB300 NVL"]),
    ("MI210", &["AMD Instinct MI210"]),
    ("MI250X", &["AMD Instinct MI250X"]),
    ("MI300A", &["AMD Instinct MI300A"]),
    (
        "MI300X",
        &[
            "AMD Instinct MI300X",
            "AMD Instinct MI300X HF",
            "AMD Instinct MI300X OAM",
            "AMD Instinct MI300X VF",
        ],
    ),
    ("MI308X", &["AMD Instinct MI308X"]),
    ("MI325X", &["AMD Instinct MI325X", "AMD Instinct MI325X VF"]),
    ("MI350X", &["AMD Instinct MI350X"]),
    ("MI355X", &["AMD Instinct MI355X"]),
    ("RTX PRO 4500", &["NVIDIA RTX PRO 4500 Blackwell", "NVIDIA RTX PRO 4500 Blackwell Server Edition"]),
    ("RTX PRO 5000", &["NVIDIA RTX PRO 5000 72GB Blackwell", "NVIDIA RTX PRO 5000 Blackwell"]),
    (
        "RTX PRO 6000",
        &[
            "NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition",
            "NVIDIA RTX PRO 6000 Blackwell Server Edition",
            "NVIDIA RTX PRO 6000 Blackwell Workstation Edition",
        ],
    ),
    ("T4", &["NVIDIA T4"]),
];

/// The entries of the built-in table under `rules`.
fn products(rules: Rules) -> impl Iterator<Item = &'static Product> + Clone {
    PRODUCTS.iter().chain(if rules >= Rules::V2 { PRODUCTS_SINCE_V2 } else { &[] })
}

pub(crate) fn built_in_model(product_name: &Model, rules: Rules) -> Option<Model> {
    products(rules)
        .find(|(_, names)| names.iter().any(|name| name.eq_ignore_ascii_case(product_name.as_str())))
        .map(|(model, _)| Model::built_in(model))
}

/// The model of a GPU that nothing describes.
pub fn unknown_model() -> Model {
    Model::built_in("unknown")
}

/// Splits `name` into lower-case words at every character that is not a letter or a digit.
pub(super) fn words(name: &str) -> Vec<String> {
    name.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

/// How well a scheduler's name for a type of GPU describes a GPU, worst first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    /// The type names something else.
    Other,
    /// The type names the model and says more, so it may stand for a part of the GPU.
    SaysMore,
    Same,
}

impl Fit {
    /// How well `gpu_type` describes a GPU that is called `name` and billed as `model`.
    pub(crate) fn of(gpu_type: &Model, name: &Model, model: &Model) -> Self {
        const GENERIC_WORDS: [&str; 4] = ["nvidia", "tesla", "amd", "gpu"];
        let type_words = words(gpu_type.as_str());
        let name_words = words(name.as_str());
        let model_words = words(model.as_str());

        let mut product_names = products(Rules::CURRENT)
            .filter(|(known, _)| *known == model.as_str())
            .flat_map(|(_, names)| *names);
        // A size of memory may be a MIG profile's, so it counts only if the GPU's own name has it.
        let product_words: Vec<String> =
            product_names.clone().flat_map(|name| words(name)).filter(|word| !word.ends_with("gb")).collect();
        let is_known = |word: &String| {
            GENERIC_WORDS.contains(&word.as_str())
                || [&name_words, &model_words, &product_words].iter().any(|known| known.contains(word))
        };

        let is_same = product_names.any(|name| words(name) == type_words)
            || type_words.iter().all(is_known)
            || [name_words.concat(), model_words.concat()].contains(&type_words.concat());
        if is_same {
            Self::Same
        } else if model_words.iter().all(|word| type_words.contains(word)) {
            Self::SaysMore
        } else {
            Self::Other
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_fits_its_own_model_and_not_one_that_is_spelled_alike() {
        let fit = |gpu_type: &str, model: &str| {
            let model: Model = model.parse().unwrap();
            Fit::of(&gpu_type.parse().unwrap(), &model, &model)
        };
        assert_eq!(
            [fit("h100", "H100"), fit("a100-sxm4", "A100"), fit("rtx3090", "RTX 3090")],
            [Fit::Same; 3]
        );
        assert_eq!(
            [fit("nvidia_h100_80gb_hbm3", "H100"), fit("nvidia_a100-sxm4-80gb", "A100")],
            [Fit::Same; 2]
        );
        assert_eq!([fit("a100_10g", "A100"), fit("a100_40gb", "A100")], [Fit::SaysMore; 2]);
        assert_eq!([fit("a10", "A100"), fit("l40", "L40S"), fit("small", "H100")], [Fit::Other; 3]);
    }
}
