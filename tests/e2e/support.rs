//! Real processes in a folder of their own.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use gpuledger_api::v1::ledger_service_client::LedgerServiceClient;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tonic::transport::Channel;
use tonic_types::StatusExt;

/// Only a hang takes this long.
const PATIENCE: Duration = Duration::from_secs(90);

pub(crate) type Client = LedgerServiceClient<Channel>;

pub(crate) fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub(crate) struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Holds a copy of the files of a folder of the project.
    pub(crate) fn with_copy(folder: &str) -> Self {
        let sandbox = Self::new();
        for entry in in_project(folder).read_dir().unwrap().map(Result::unwrap) {
            sandbox
                .write(&format!("in/{}", entry.file_name().display()), std::fs::read(entry.path()).unwrap());
        }
        sandbox
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn copy(&self, from: impl AsRef<Path>, to: &str) {
        succeed(Command::new("cp").arg("-a").arg(self.0.path().join(from)).arg(self.path(to)));
    }

    pub(crate) fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// At once, so that another process never reads half of it.
    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(".draft"), content).unwrap();
        std::fs::rename(self.path(".draft"), self.path(name)).unwrap();
    }

    /// `line` is split at spaces.
    pub(crate) fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gpuledger"));
        command.args(line.split_whitespace()).current_dir(self.0.path()).env_remove("RUST_LOG");
        let is_setting =
            |name: &String| ["GPULEDGER_", "OTEL_", "AWS_"].iter().any(|it| name.starts_with(it));
        std::env::vars().map(|it| it.0).filter(is_setting).for_each(|name| _ = command.env_remove(name));
        command
    }

    /// What a command that must succeed prints.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        succeed(&mut self.command(line))
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("{line} --format json"))).unwrap()
    }

    /// What a command that must fail, without a panic, says.
    #[track_caller]
    pub(crate) fn refusal(&self, line: &str) -> String {
        refuse(&mut self.command(line))
    }

    pub(crate) fn serve(&self) -> Server {
        self.serve_at("127.0.0.1:0")
    }

    pub(crate) fn serve_at(&self, address: &str) -> Server {
        Server::start(&mut self.command(&format!("serve --data ledger --listen {address}")), Stdio::null())
    }
}

impl Server {
    pub(crate) fn start(command: &mut Command, log: impl Into<Stdio>) -> Self {
        Self::try_start(command, log).expect("the server starts")
    }

    /// `None` if it ends before it listens.
    pub(crate) fn try_start(command: &mut Command, log: impl Into<Stdio>) -> Option<Self> {
        let mut process = Process::with_log(command.stdout(Stdio::piped()), log);
        let mut line = String::new();
        BufReader::new(process.0.stdout.take().unwrap()).read_line(&mut line).unwrap();
        Some(Self { url: line.trim().strip_prefix("Listening on ")?.to_owned(), process })
    }
}

#[track_caller]
pub(crate) fn succeed(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
pub(crate) fn refuse(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let complaint = String::from_utf8(output.stderr).unwrap();
    assert!(matches!(output.status.code(), Some(1 | 2)), "{command:?}: {}: {complaint}", output.status);
    complaint
}

/// Those that are not empty, in order.
pub(crate) fn files_under(path: &Path) -> Vec<PathBuf> {
    let mut files: Vec<PathBuf> =
        path.read_dir().into_iter().flatten().flat_map(|it| files_under(&it.unwrap().path())).collect();
    files.extend(path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0).then(|| path.to_owned()));
    files.sort();
    files
}

/// Killed with SIGKILL when dropped.
pub(crate) struct Process(Child);

impl Process {
    pub(crate) fn start(command: &mut Command) -> Self {
        Self::with_log(command, Stdio::null())
    }

    pub(crate) fn with_log(command: &mut Command, log: impl Into<Stdio>) -> Self {
        Self(command.stderr(log).spawn().unwrap())
    }

    pub(crate) fn wait(&mut self) -> ExitStatus {
        eventually("the process ends", || self.exit())
    }

    pub(crate) fn exit(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().unwrap()
    }

    pub(crate) fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        self.wait()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }

    pub(crate) fn thread_count(&self) -> usize {
        std::fs::read_dir(format!("/proc/{}/task", self.0.id())).unwrap().count()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub(crate) struct Server {
    pub(crate) url: String,
    pub(crate) process: Process,
}

impl Server {
    pub(crate) async fn channel(&self) -> Channel {
        Channel::from_shared(self.url.clone()).unwrap().connect().await.unwrap()
    }

    pub(crate) async fn client(&self) -> Client {
        Client::new(self.channel().await)
    }

    /// With SIGKILL. Returns its address, for the next one.
    pub(crate) fn kill(self) -> String {
        self.url.trim_start_matches("http://").to_owned()
    }
}

#[track_caller]
pub(crate) fn eventually<T>(what: &str, mut look: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = look() {
            return found;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub(crate) fn assert_says(text: &str, parts: &[&str]) {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

/// The `ErrorInfo` reason of a call that must fail.
#[track_caller]
pub(crate) fn reason<T: std::fmt::Debug>(answer: Result<T, tonic::Status>) -> String {
    answer.unwrap_err().get_details_error_info().unwrap().reason
}

/// A report without the positions and times, which differ between ledgers with the same content.
pub(crate) fn figures(mut report: Value) -> Value {
    report["fleet"]["method"].take();
    report["statements"].as_array_mut().unwrap().iter_mut().for_each(|it| drop(it["method"].take()));
    report
}

/// The path of a public file that a real tool wrote. They are not part of the project, so the tests that
/// read them are ignored unless asked for.
pub(crate) fn corpus(name: &str) -> String {
    let folder =
        std::env::var("GPULEDGER_CORPUS").expect("GPULEDGER_CORPUS names the folder of public files");
    format!("{folder}/{name}")
}

/// What a command that must succeed says beside its result.
pub(crate) fn notes(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

/// Active, idle and unobserved, with no trailing zeros.
pub(crate) fn fleet_hours(report: &Value) -> [String; 3] {
    ["active", "idle", "unobserved"].map(|it| {
        report["fleet"]["hours"][it]
            .as_str()
            .unwrap()
            .parse::<rust_decimal::Decimal>()
            .unwrap()
            .normalize()
            .to_string()
    })
}

/// Compiles a C file of the project, for `LD_PRELOAD`.
pub(crate) fn preloaded_library(source: &str) -> PathBuf {
    let source = in_project(source);
    let library =
        Path::new(env!("CARGO_TARGET_TMPDIR")).join(source.file_name().unwrap()).with_extension("so");
    let draft = library.with_extension(std::process::id().to_string());
    let flags = ["-shared", "-fPIC", "-O1", "-Wall", "-Wextra", "-o"];
    succeed(Command::new("cc").args(flags).arg(&draft).arg(source));
    std::fs::rename(draft, &library).unwrap();
    library
}
