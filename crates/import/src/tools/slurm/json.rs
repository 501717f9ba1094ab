//! `sacct --json`, as the rows that `--parsable2` would give.

use gpuledger_core::quote;
use serde_json::Value;

use super::header::{SACCT_FORMAT, SlurmHeader};
use super::reader::Reader;
use crate::options::Options;
use crate::outcome::{Diagnostic, Diagnostics};

const COLUMNS: [&str; 11] = [
    "jobid",
    "account",
    "user",
    "eligible",
    "state",
    "submit",
    "start",
    "end",
    "elapsedraw",
    "nodelist",
    "alloctres",
];

pub(crate) fn is_sacct(value: &Value) -> bool {
    let is_job = |job: &Value| job["tres"].is_object() && job["time"].is_object();
    let has_meta = ["slurm", "Slurm"].iter().any(|key| value["meta"][key].is_object());
    value["jobs"].as_array().is_some_and(|jobs| jobs.first().map_or(has_meta, is_job))
}

/// Reads a whole number. Later releases of Slurm wrap a number that may be unset in an object.
fn whole(value: &Value) -> Option<u64> {
    let number = if value.is_object() && value["set"] != false { &value["number"] } else { value };
    // A tool that rewrites the file may give a number a point, or quotes.
    let text = number.to_string();
    text.trim_matches('"').trim_end_matches(".0").parse().ok()
}

/// The job's id as sacct's text gives it, so that a job exported in both forms is one run.
fn job_id(job: &Value) -> Option<String> {
    let part_of = |key: &str, part: &str, mark: char| {
        let whole_id = whole(&job[key]["job_id"]).filter(|id| *id > 0)?;
        Some(format!("{whole_id}{mark}{}", whole(&job[key][part])?))
    };
    part_of("array", "task_id", '_')
        .or_else(|| part_of("het", "job_offset", '+'))
        .or_else(|| Some(whole(&job["job_id"])?.to_string()))
}

fn cells(job: &Value) -> [String; COLUMNS.len()] {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    // Slurm writes 0 for a time that has not come.
    let time = |key: &str| {
        whole(&job["time"][key])
            .filter(|seconds| *seconds > 0)
            .map(|seconds| seconds.to_string())
            .unwrap_or_default()
    };
    let resource = |entry: &Value| {
        let count = whole(&entry["count"]).map_or(entry["count"].to_string(), |count| count.to_string());
        format!("{}/{}={count}", text(&entry["type"]), text(&entry["name"]))
    };
    let resources: Vec<String> =
        job["tres"]["allocated"].as_array().into_iter().flatten().map(resource).collect();
    let state = &job["state"]["current"];
    [
        job_id(job).unwrap_or_default(),
        text(&job["account"]),
        text(&job["user"]),
        time("eligible"),
        text(state.get(0).unwrap_or(state)),
        time("submission"),
        time("start"),
        time("end"),
        whole(&job["time"]["elapsed"]).map(|seconds| seconds.to_string()).unwrap_or_default(),
        text(&job["nodes"]),
        resources.join(","),
    ]
}

pub(crate) fn read_sacct_json(
    export: &Value,
    options: &Options,
    diagnostics: &mut Diagnostics,
) -> Result<(), Diagnostic> {
    let release = export["meta"]["Slurm"]["release"].as_str().unwrap_or_default();
    let numbers: Vec<u32> = release.split('.').map_while(|part| part.parse().ok()).collect();
    if numbers.len() == 3 && numbers[..] < [22, 5, 8][..] {
        return Err(Diagnostic::new(
            0,
            format!("the JSON of Slurm {release} gives the time a job was eligible as its start"),
            SACCT_FORMAT,
        ));
    }
    if let Some(error) = export["errors"].get(0) {
        let problem =
            format!("sacct reported an error, so jobs may be missing: {}", quote(&error.to_string()));
        return Err(Diagnostic::new(0, problem, "export them again"));
    }

    let header = SlurmHeader { delimiter: String::new(), names: COLUMNS.map(str::to_owned).into(), line: 0 };
    let mut reader = Reader::new(&header, options, diagnostics)?;
    for (number, job) in (1..).zip(export["jobs"].as_array().into_iter().flatten()) {
        reader.add(&cells(job).each_ref().map(String::as_str), number, diagnostics);
    }
    reader.finish(diagnostics);
    Ok(())
}
