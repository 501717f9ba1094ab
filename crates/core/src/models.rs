//! From the product names that NVML reports to the models that contracts price.

use crate::Model;

/// Whole names only: a pattern could price a new product as an old one without anyone noticing.
const PRODUCTS: &[(&str, &[&str])] = &[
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

pub(crate) fn built_in_model(product_name: &Model) -> Option<Model> {
    PRODUCTS
        .iter()
        .find(|(_, names)| names.iter().any(|name| name.eq_ignore_ascii_case(product_name.as_str())))
        .map(|(model, _)| Model::built_in(model))
}

/// The model of a GPU that nothing describes.
pub(crate) fn unknown_model() -> Model {
    Model::built_in("unknown")
}
