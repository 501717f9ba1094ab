//! A GPU node for tests: a real collector and a real server, with NVML played by the test double.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpuledger_api::v1;
use gpuledger_frames::{Reader, numbered_files, numbered_path};
use prost::Message;
use serde_json::Value;

use crate::support::{Process, Sandbox, Server, eventually};
use gpuledger_testkit::worlds::name;

pub(crate) const H100: &str = "name=NVIDIA H100 80GB HBM3";
pub(crate) const QUICK: &str = "--poll-every 10ms --report-every 30ms";
/// GPM needs more than 100 ms between polls.
pub(crate) const FOR_GPM: &str = "--poll-every 130ms --report-every 130ms";

pub(crate) type Batches = BTreeMap<(String, i64), v1::SampleBatch>;

pub(crate) fn double() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("libnvml_double.so")
}

/// Adds all that is in a spool, answered or not, to `batches`, and counts them.
pub(crate) fn read_spool(folder: &Path, batches: &mut Batches) -> usize {
    for number in numbered_files(folder, "spool").unwrap_or_default() {
        let Ok(mut reader) = Reader::open(&numbered_path(folder, number, "spool"), *b"GLSPOOL1") else {
            continue;
        };
        while let Ok(Some(frame)) = reader.next_frame() {
            let batch = v1::StreamSamplesRequest::decode(frame.payload.as_slice()).unwrap().batch.unwrap();
            batches.insert((batch.stream_id.clone(), batch.sequence), batch);
        }
    }
    batches.len()
}

pub(crate) fn samples_in(batches: &Batches, gpu: &str) -> Vec<v1::Sample> {
    let series = batches.values().flat_map(|batch| &batch.series).filter(|series| series.gpu == gpu);
    let mut samples: Vec<v1::Sample> = series.flat_map(|series| series.samples.clone()).collect();
    samples.sort_by_key(|sample| sample.start_time_ms);
    samples
}

pub(crate) struct Node {
    pub(crate) server: Option<Server>,
    pub(crate) url: String,
    pub(crate) sandbox: Sandbox,
}

impl Node {
    pub(crate) fn new(script: &str) -> Self {
        let sandbox = Sandbox::new();
        let server = sandbox.serve();
        sandbox.write("script", script);
        Self { url: server.url.clone(), server: Some(server), sandbox }
    }

    /// Changes the script, as the hardware would change.
    pub(crate) fn edit(&self, from: &str, to: &str) {
        let script = self.sandbox.read("script");
        assert!(script.contains(from), "{from}");
        self.sandbox.write("script", script.replace(from, to));
    }

    pub(crate) fn with_nvml(&self, line: &str) -> Command {
        let mut command = self.sandbox.command(&format!("{line} --server {}", self.url));
        if !line.contains("--nvml-lib") {
            command.arg("--nvml-lib").arg(double());
        }
        command.env(nvml_double::SCRIPT_VARIABLE, self.sandbox.path("script"));
        command
    }

    pub(crate) fn collect(&self, flags: &str) -> Process {
        self.collect_as(&format!("--spool spool --node n1 {flags}"))
    }

    pub(crate) fn collect_as(&self, flags: &str) -> Process {
        Process::start(&mut self.with_nvml(&format!("collect --pci-devices pci {flags}")))
    }

    pub(crate) fn kill_server(&mut self) {
        self.server = None;
    }

    pub(crate) fn start_server(&mut self) {
        self.server = Some(self.sandbox.serve_at(self.url.trim_start_matches("http://")));
    }

    #[track_caller]
    pub(crate) fn ask(&self, line: &str) -> Value {
        self.sandbox.json(&format!("{line} --server {}", self.url))
    }

    pub(crate) fn text(&self, line: &str) -> String {
        self.sandbox.ok(&format!("{line} --server {}", self.url))
    }

    pub(crate) fn tell(&self, content: &str) {
        self.sandbox.write("told", content);
        self.text("import told");
    }

    /// From now on, at a list price of $7 for an H100 or an A100.
    pub(crate) fn allocate(&self, contract: &str, gpus: &[&str]) {
        let now = gpuledger_api::clock::now();
        let prices = "price = [{ model = 'H100', rate = 7 }, { model = 'A100', rate = 7 }]";
        self.tell(&format!("{prices}\n[[contract]]\nid = '{contract}'\nstart = {now}\n"));
        self.tell(&gpus.iter().fold("contract,gpu,start\n".to_owned(), |rows, gpu| {
            rows + &format!("{contract},{gpu},{now}\n")
        }));
    }

    pub(crate) fn position(&self) -> i64 {
        name(self.ask("statement --period 2020-01")["fleet"]["method"]["position"].as_str().unwrap())
    }

    /// Waits until the server has stored so many more batches.
    pub(crate) fn let_pass(&self, batch_count: i64) {
        let start = self.position();
        eventually("batches arrive", || (self.position() >= start + batch_count).then_some(()));
    }

    pub(crate) fn spooled(&self) -> Batches {
        let mut batches = Batches::new();
        read_spool(&self.sandbox.path("spool"), &mut batches);
        batches
    }

    pub(crate) fn samples(&self, gpu: &str) -> Vec<v1::Sample> {
        samples_in(&self.spooled(), gpu)
    }

    /// Waits for a sample that is `wanted`.
    #[track_caller]
    pub(crate) fn sample(&self, gpu: &str, wanted: impl Fn(&v1::Sample) -> bool) -> v1::Sample {
        eventually("the sample comes", || self.samples(gpu).into_iter().find(&wanted))
    }

    /// Waits until `gpuledger nodes` says `words`.
    #[track_caller]
    pub(crate) fn await_status(&self, words: &str) {
        eventually(words, || {
            self.text("nodes").split_whitespace().collect::<Vec<_>>().join(" ").contains(words).then_some(())
        });
    }

    #[track_caller]
    pub(crate) fn await_caveat(&self, topic: &str, words: &str) {
        let is_it = |caveat: &Value| caveat["topic"] == topic && at(caveat, "/message").contains(words);
        eventually(words, || self.facts("caveat").iter().any(is_it).then_some(()));
    }

    /// The standing facts of one kind, by its name in `Fact`.
    pub(crate) fn facts(&self, kind: &str) -> Vec<Value> {
        let versions = self.ask(&format!("facts {kind}s"))["versions"].take();
        versions.as_array().unwrap().iter().map(|version| version["change"]["fact"][kind].clone()).collect()
    }
}

pub(crate) fn at(value: &Value, pointer: &str) -> String {
    value
        .pointer(pointer)
        .unwrap_or_else(|| panic!("no {pointer} in {value}"))
        .to_string()
        .trim_matches('"')
        .to_owned()
}
