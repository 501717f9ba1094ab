//! `gpuledger doctor`

use std::path::PathBuf;

use anyhow::{Result, ensure};
use gpuledger_api::fields::instant;
use gpuledger_api::{clock, v1};
use gpuledger_collector::{Offer, Probed, probe};
use gpuledger_core::Millis;
use gpuledger_render::method_name;
use serde_json::{Map, Value, json};
use tonic::transport::Endpoint;

use crate::connection::{connect, endpoint};
use crate::credentials::Credentials;
use crate::output::{self, Output};

/// Show what this node's NVML supports, and whether the server is reachable
///
/// See docs/reference/collector.md#doctor.
#[derive(clap::Args)]
#[command(after_long_help = "Examples:\n  gpuledger doctor --server http://127.0.0.1:7420")]
pub(crate) struct Args {
    /// The server to try, such as http://127.0.0.1:7420; may be repeated
    #[arg(long, value_name = "URL", value_parser = endpoint, value_delimiter = ',')]
    server: Vec<Endpoint>,
    /// The NVML library [default: libnvidia-ml.so.1 on the library path]
    #[arg(long, value_name = "PATH")]
    nvml_lib: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    credentials: Credentials,
}

/// The report as text. Each method that describes a part adds its lines, and returns the same as JSON.
#[derive(Default)]
struct Report {
    lines: Vec<String>,
    problem_count: usize,
}

impl Args {
    pub(crate) async fn run(self) -> Result<()> {
        let mut report = Report::default();
        let probed = tokio::task::spawn_blocking(move || probe(self.nvml_lib)).await?;
        let (driver, gpus) = report.driver(probed);
        let mut servers = Vec::new();
        for server in &self.server {
            let skew = skew(server, &self.credentials).await.map_err(|error| output::describe(&error));
            servers.push(report.server(server, skew));
        }
        if servers.is_empty() {
            report.lines.push("Server: not tried; give --server".to_owned());
        }
        let value = json!({ "driver": driver, "gpus": gpus, "server": servers.first(), "servers": servers });
        self.output.show_lines(&report.lines, &value)?;
        ensure!(report.problem_count == 0, "problems found: {}", report.problem_count);
        Ok(())
    }
}

/// This clock less the server's.
async fn skew(server: &Endpoint, credentials: &Credentials) -> Result<Millis> {
    let mut client = connect(&credentials.reach(server)?).await?;
    let asked = clock::now();
    let answer =
        client.list_collectors(v1::ListCollectorsRequest { page_size: 1, ..Default::default() }).await?;
    let halfway = asked + (clock::now() - asked) / 2;
    Ok(halfway - instant("server_time", answer.into_inner().server_time)?)
}

impl Report {
    fn problem(&mut self, problem: Option<&String>) {
        if let Some(problem) = problem {
            self.problem_count += 1;
            self.lines.push(format!("  PROBLEM: {problem}"));
        }
    }

    fn driver(&mut self, probed: Result<Probed, String>) -> (Value, Vec<Value>) {
        let (version, gpus, problem) = match probed {
            Ok(Probed { driver_version, gpus }) => {
                let problem =
                    gpus.is_empty().then(|| "the driver lists no GPU; check with nvidia-smi".to_owned());
                (Some(driver_version), gpus, problem)
            }
            Err(problem) => (None, Vec::new(), Some(problem)),
        };
        self.lines.push(format!("NVIDIA driver: {}", version.as_deref().unwrap_or("none")));
        self.problem(problem.as_ref());
        let gpu = |(index, offer): (usize, Result<Offer, String>)| match offer {
            Ok(offer) => self.gpu(index, offer),
            Err(problem) => {
                self.lines.push(format!("GPU {index}"));
                self.problem(Some(&problem));
                json!({ "index": index, "problem": problem })
            }
        };
        (json!({ "version": version, "problem": problem }), gpus.into_iter().enumerate().map(gpu).collect())
    }

    fn gpu(&mut self, index: usize, offer: Offer) -> Value {
        let Offer { gpu, product_name, is_in_guest, method, features, instances, problem } = offer;
        let product_name = product_name.map(|name| name.to_string());
        let guest = if is_in_guest { ", in a guest" } else { "" };
        let source = method_name(v1::SampleMethod::try_from(method as i32).unwrap_or_default());
        self.lines
            .push(format!("GPU {index}: {gpu}, {}{guest}", product_name.as_deref().unwrap_or("no name")));
        self.lines.push(format!("  activity: {source}"));
        for (label, wanted) in [("supports", true), ("lacks", false)] {
            let names: Vec<&str> =
                features.iter().filter(|(_, has)| *has == wanted).map(|(name, _)| *name).collect();
            if !names.is_empty() {
                self.lines.push(format!("  {label}: {}", names.join(", ")));
            }
        }
        let mut listed = Vec::new();
        for (id, partition, has_activity) in instances {
            let profile = partition.profile;
            let share = partition.share.to_string();
            let activity = if has_activity { "with its own activity" } else { "unobserved" };
            self.lines.push(format!("  instance {id}: {profile}, {share} of the GPU, {activity}"));
            listed.push(json!({ "id": id.as_str(), "profile": profile, "share": share, "has_activity": has_activity }));
        }
        self.problem(problem.as_ref());
        let supports: Map<String, Value> =
            features.iter().map(|(name, has)| ((*name).to_owned(), json!(has))).collect();
        json!({
            "index": index, "gpu": gpu.as_str(), "product_name": product_name, "guest": is_in_guest,
            "source": source, "supports": supports, "instances": listed, "problem": problem,
        })
    }

    fn server(&mut self, server: &Endpoint, skew: Result<Millis, String>) -> Value {
        let url = server.uri().to_string();
        self.lines.push(match &skew {
            Ok(skew) => format!("Server: {url} answers, and this clock is {skew:+} ms from its"),
            Err(_) => format!("Server: {url}"),
        });
        let problem = match &skew {
            Ok(skew) if skew.abs() > clock::SKEW_MAX => {
                Some("the clocks differ too much; synchronise them".to_owned())
            }
            Ok(_) => None,
            Err(problem) => Some(problem.clone()),
        };
        self.problem(problem.as_ref());
        json!({ "url": url, "reachable": skew.is_ok(), "skew_ms": skew.ok(), "problem": problem })
    }
}
