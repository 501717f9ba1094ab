//! Turns the titles in a header into the names under which the columns are read.

use gpuledger_core::facts::Labels;

use super::kind::is_known_anywhere;

/// Each column's name, then what else it is commonly called.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("gpu", &["gpu_id", "gpu_uuid", "uuid"]),
    ("node", &["node_id", "node_name", "host", "hostname"]),
    ("contract", &["contract_id"]),
    ("gpus", &["gpu_count", "num_gpus", "ngpus", "count"]),
    ("account", &["namespace"]),
    ("model", &["gpu_model", "gpu_type"]),
    ("start", &["start_time", "start_date", "started", "started_at", "begin", "from"]),
    ("end", &["end_time", "end_date", "ended", "ended_at", "stop", "until", "to"]),
    ("requested", &["request_time", "requested_at"]),
    (
        "utilization",
        &["utilisation", "util", "gpu_util", "gpu_utilization", "utilization.gpu", "utilization_gpu"],
    ),
    ("note", &["notes", "comment", "description"]),
    ("timestamp", &["time"]),
    ("name", &["gpu_name"]),
    ("serial", &["gpu_serial"]),
    ("pci.bus_id", &["gpu_bus_id"]),
    ("memory_used_mib", &["memory.used"]),
];

/// The name for each title. `renames` are the pairs given with `--map`.
pub(super) fn column_names(titles: &[String], renames: &[(String, String)]) -> Vec<String> {
    let mut names: Vec<String> = titles.iter().map(|title| normalise(title)).collect();
    let lower_titles: Vec<String> = titles.iter().map(|title| title.trim().to_lowercase()).collect();

    // Beside a column that has the proper name, a synonym is just another column.
    for (name, title) in names.iter_mut().zip(&lower_titles) {
        if name != title && lower_titles.contains(name) {
            name.clone_from(title);
        }
    }

    let resolve = |title: &str, field: &str| {
        let index = lower_titles.iter().position(|own| *own == title.trim().to_lowercase())?;
        let field = normalise(field);
        (is_known_anywhere(&field) || field.starts_with(Labels::COLUMN_PREFIX)).then_some((index, field))
    };
    for (left, right) in renames {
        let Some((index, field)) = resolve(left, right).or_else(|| resolve(right, left)) else { continue };
        // A column that had the name is marked, so that it is no longer found under it.
        for name in names.iter_mut().filter(|name| **name == field) {
            name.push('*');
        }
        names[index] = field;
    }
    names
}

/// A title in lower case, without its unit, with `_` between its words, and with a synonym resolved.
pub(super) fn normalise(title: &str) -> String {
    let lower = title.trim().trim_matches(['"', '\'', '#', '*', ' ']).to_lowercase();
    if let Some(key) = lower.strip_prefix(Labels::COLUMN_PREFIX) {
        return format!("{}{}", Labels::COLUMN_PREFIX, Labels::key(key));
    }
    let units = ["[%]", "(%)", "%", "[mib]", "(mib)"];
    let bare = units.iter().find_map(|unit| lower.strip_suffix(unit)).unwrap_or(&lower);
    let words =
        bare.split(|c: char| c.is_whitespace() || c == '-' || c == '_').filter(|word| !word.is_empty());
    let name = words.collect::<Vec<_>>().join("_");
    let synonym = SYNONYMS.iter().find(|(_, others)| others.contains(&name.as_str()));
    synonym.map_or(name, |(known, _)| (*known).to_owned())
}
