//! Runs the README and each page of `docs/guides` as a reader would, in a folder of its own.
//!
//! | Code block | What the test does |
//! |---|---|
//! | `sh` | Runs it, and requires success. Its `export` lines also apply to later blocks |
//! | `sh` that ends with `&` | Starts that one command, waits until it is ready, and kills it at the end |
//! | `sh` that is `kill $! && wait $!` | Stops the process that was started last, and requires success |
//! | `sh` that is `kill %1 && wait %1` | The same, for the one that was started first |
//! | `sh` that begins with `curl`, `grpcurl` or `openssl` | Skips it. `.ci/integration` runs those pages |
//! | `sh` that begins with `cargo` | Skips it, because it would build the project or run these tests |
//! | `text` | Looks for each of its lines in the output of the block before it, ignoring spacing |
//! | `console` | Skips it. This marks commands that need another system, such as Slurm or Prometheus |
//!
//! A server gets a free loopback port, which replaces `127.0.0.1:7420` in later blocks.
//! `collect` and `doctor` load the NVML test double, never a real driver.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use gpuledger_testkit::engines::{PASSWORD, Postgres, Replica, reserved_port};

use crate::node::{H100, double};
use crate::support::{Process, Sandbox, Server, assert_says, eventually, in_project, succeed};
use crate::tls::certify;

const ADDRESS_IN_DOCS: &str = "127.0.0.1:7420";
const STOP_SCRIPT: &str = "kill $! && wait $!";
const STOP_FIRST_SCRIPT: &str = "kill %1 && wait %1";
const SKIPPED_PROGRAMS: [&str; 4] = ["cargo", "curl", "grpcurl", "openssl"];

#[test]
fn the_readme_works_as_written() {
    let sandbox = Sandbox::new();
    sandbox.copy(in_project("examples"), "examples");
    follow(&sandbox, "README.md");
}

#[test]
fn the_guide_to_trying_it_works_as_written() {
    follow(&Sandbox::new(), "docs/guides/try-it.md");
}

#[test]
fn the_guide_to_billing_last_month_works_as_written() {
    follow(&Sandbox::new(), "docs/guides/bill-last-month.md");
}

#[test]
fn the_guide_to_metering_live_gpus_works_as_written() {
    let sandbox = Sandbox::new();
    let readings = "utilization=80; gpm=80/40/10; memory=1024; watts=700; xids=; recovery=0";
    sandbox.write("nvml-script", format!("gpu; uuid=GPU-1f0c; {H100}; {readings}"));
    follow(&sandbox, "docs/guides/meter-live-gpus.md");
}

#[test]
fn the_guide_to_connecting_a_billing_system_works_as_written() {
    follow(&Sandbox::new(), "docs/guides/connect-a-billing-system.md");
}

#[test]
fn the_month_end_guide_works_as_written() {
    let checked_count = follow(&Sandbox::new(), "docs/guides/month-end.md");
    assert!(checked_count > 5);
}

#[test]
fn the_guide_to_common_deals_works_as_written() {
    let checked_count = follow(&Sandbox::new(), "docs/guides/common-deals.md");
    assert!(checked_count > 5);
}

#[test]
fn the_guide_to_checking_a_bill_works_as_written() {
    follow(&Sandbox::new(), "docs/guides/check-a-bill.md");
}

#[test]
fn the_audit_guide_works_as_written() {
    follow(&Sandbox::new(), "docs/guides/audit.md");
}

#[test]
fn the_guide_to_operating_a_server_works_as_written() {
    // These three files stand in for the guide's `openssl` block, which is skipped here.
    let sandbox = Sandbox::new();
    certify(&sandbox, "server");
    sandbox.copy("server.ca", "ca.pem");
    follow(&sandbox, "docs/guides/operate.md");
}

#[test]
fn the_runbook_for_a_restore_works_as_written() {
    let checked_count = follow(&Sandbox::new(), "docs/guides/restore.md");
    assert!(checked_count > 5);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_guide_to_several_servers_works_as_written() {
    let postgres = Postgres::start(Replica::Synchronous, "");
    let page = "docs/guides/run-several-servers.md";
    let markdown = std::fs::read_to_string(in_project(page))
        .unwrap()
        .replace("127.0.0.1:5432", &format!("127.0.0.1:{}", postgres.ports[0]))
        .replace("127.0.0.1:7421", &format!("127.0.0.1:{}", reserved_port()))
        .replace("127.0.0.1:7422", &format!("127.0.0.1:{}", reserved_port()))
        .replace("YOUR_PASSWORD", PASSWORD);
    assert!(follow_text(&Sandbox::new(), page, &markdown) > 3);
}

#[test]
fn every_guide_has_a_test() {
    let this_file = include_str!("guide.rs");
    for entry in in_project("docs/guides").read_dir().unwrap() {
        let name = entry.unwrap().file_name();
        let quoted_path = format!("\"docs/guides/{}\"", name.display());
        assert!(this_file.contains(&quoted_path), "add a test that follows {quoted_path}");
    }
}

/// Runs a page from top to bottom, and returns how many blocks of output it checked.
fn follow(sandbox: &Sandbox, page: &str) -> usize {
    follow_text(sandbox, page, &std::fs::read_to_string(in_project(page)).unwrap())
}

fn follow_text(sandbox: &Sandbox, page: &str, markdown: &str) -> usize {
    let mut terminal = Terminal::new(sandbox);
    let mut output = String::new();
    let mut checked_count = 0;
    for (language, content) in code_blocks(markdown) {
        match language {
            "sh" => output = terminal.enter(content),
            "console" => output.clear(),
            "text" => {
                assert_has_lines(&output, content);
                checked_count += 1;
            }
            _ => panic!("{page} has a block marked {language:?}; use sh, text or console"),
        }
    }
    assert!(checked_count > 0, "{page} shows no output to check");
    checked_count
}

/// The language and the content of each fenced block.
fn code_blocks(markdown: &str) -> impl Iterator<Item = (&str, &str)> {
    // Splitting at the fences gives prose and code in turn, beginning with prose.
    let blocks = markdown.split("```").skip(1).step_by(2);
    blocks.map(|block| block.split_once('\n').unwrap())
}

fn assert_has_lines(output: &str, expected: &str) {
    for line in expected.lines() {
        let words: Vec<&str> = line.split_whitespace().collect();
        assert_says(output, &[&words.join(" ")]);
    }
}

/// What a reader's terminal remembers from one block to the next. Each block runs in a new shell.
struct Terminal<'a> {
    sandbox: &'a Sandbox,
    /// The `export` lines so far, which every new shell runs first.
    exports: String,
    /// The host and port of the page's server, once one has started.
    address: Option<String>,
    /// The processes in the background, oldest first. Dropping one kills it.
    background: Vec<Process>,
}

impl<'a> Terminal<'a> {
    fn new(sandbox: &'a Sandbox) -> Self {
        Self { sandbox, exports: String::new(), address: None, background: Vec::new() }
    }

    /// Carries out one `sh` block. Only a block that runs in the foreground has output.
    fn enter(&mut self, block: &str) -> String {
        let script = block.trim();
        let program = script.split_whitespace().next().unwrap();
        if SKIPPED_PROGRAMS.contains(&program) {
            return String::new();
        }
        if script == STOP_SCRIPT {
            self.stop_latest();
        } else if script == STOP_FIRST_SCRIPT {
            assert!(self.background.remove(0).terminate().success());
        } else if let Some(command) = script.strip_suffix('&') {
            self.start(command);
        } else {
            return self.run(script);
        }
        String::new()
    }

    fn run(&mut self, script: &str) -> String {
        let output = succeed(&mut self.shell(script));
        for export in script.lines().filter(|line| line.starts_with("export ")) {
            self.exports.push_str(export);
            self.exports.push('\n');
        }
        output
    }

    fn start(&mut self, command: &str) {
        // With `exec` the program replaces the shell, so the process id that we hold is the program's.
        let mut shell = self.shell(&format!("exec {command}"));
        if command.starts_with("gpuledger serve ") {
            self.start_server(&mut shell);
        } else if command.starts_with("gpuledger collect ") {
            self.start_collector(&mut shell);
        } else {
            panic!("only a server or a collector can run in the background, not: {command}");
        }
    }

    /// Returns once the server listens.
    fn start_server(&mut self, shell: &mut Command) {
        let log = File::create(self.sandbox.path("server.log")).unwrap();
        let Some(server) = Server::try_start(shell, log) else {
            panic!("the server did not start: {}", self.sandbox.read("server.log"));
        };
        let (_scheme, address) = server.url.split_once("://").unwrap();
        self.address = Some(address.to_owned());
        self.background.push(server.process);
    }

    /// Returns once the server has a heartbeat and a first batch from the collector.
    fn start_collector(&mut self, shell: &mut Command) {
        let log = File::create(self.sandbox.path("collector.log")).unwrap();
        let mut collector = Process::with_log(shell, log);
        eventually("the collector reports", || {
            assert!(collector.exit().is_none(), "{}", self.sandbox.read("collector.log"));
            let has_heartbeat = self.has_items("gpuledger nodes", "collectors");
            let has_batch = self.has_items("gpuledger facts registrations", "versions");
            (has_heartbeat && has_batch).then_some(())
        });
        self.background.push(collector);
    }

    /// Whether a command's JSON has anything in the list of that name.
    fn has_items(&self, command: &str, list: &str) -> bool {
        let output = succeed(&mut self.shell(&format!("{command} --format json")));
        let answer: serde_json::Value = serde_json::from_str(&output).unwrap();
        !answer[list].as_array().unwrap().is_empty()
    }

    fn stop_latest(&mut self) {
        let mut process = self.background.pop().expect("a process runs in the background");
        assert!(process.terminate().success());
    }

    /// A shell in the sandbox, which stops at the first command that fails.
    fn shell(&self, script: &str) -> Command {
        let mut script = format!("{}{script}\n", self.exports);
        if script.contains(ADDRESS_IN_DOCS) {
            // Whatever listens on the real port 7420 is not this test's, and must not be called.
            let address = self.address.as_ref().expect("the page starts a server before it calls one");
            script = script.replace(ADDRESS_IN_DOCS, address);
        }
        let mut shell = Command::new("sh");
        shell.args(["-ec", &script]).current_dir(self.sandbox.path(""));
        shell.env_clear().envs(self.variables());
        shell
    }

    /// The shell's whole environment, so that a developer's own settings cannot reach a test.
    fn variables(&self) -> BTreeMap<&str, OsString> {
        let binaries = Path::new(env!("CARGO_BIN_EXE_gpuledger")).parent().unwrap();
        let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
        // Port 0 asks for a free port. A server that is started again keeps the port that it had.
        let listen = self.address.as_deref().unwrap_or("127.0.0.1:0");
        BTreeMap::from([
            ("PATH", path.into()),
            ("GPULEDGER_LISTEN", listen.into()),
            // The collector sees the test double's GPUs, and none of this machine's devices.
            ("GPULEDGER_NVML_LIB", double().into()),
            (nvml_double::SCRIPT_VARIABLE, self.sandbox.path("nvml-script").into()),
            ("GPULEDGER_PCI_DEVICES", self.sandbox.path("no-pci-devices").into()),
            // By default the first report would take ten seconds.
            ("GPULEDGER_POLL_EVERY", "130ms".into()),
            ("GPULEDGER_REPORT_EVERY", "130ms".into()),
        ])
    }
}
