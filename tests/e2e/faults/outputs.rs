//! Commands that are killed, or meet a full disk, while they write their result.

use rustix::process::Signal;

use super::disk::Disk;
use crate::support::{Process, Sandbox, Server, eventually, files_under};

const COMMANDS: [&str; 3] = [
    "statement --contract acme --period 2026-06 --format csv",
    "bundle --contract acme --period 2026-06",
    "export --period 2026-06",
];

fn server_with_a_statement(sandbox: &Sandbox) -> Server {
    let terms = "price = [{ model = 'H100', rate = 3 }]\ncontract = [{ id = 'acme', start = 2026-06-01 }]";
    sandbox.write("in/contracts.toml", terms);
    sandbox.write("in/gpus.csv", "gpu,node,model,start\ng,n,H100,2026-01-01\n");
    sandbox.write("in/allocations.csv", "contract,gpu,start\nacme,g,2026-06-01\n");
    sandbox.write("in/samples.csv", "gpu,start,end,utilization\ng,2026-06-01,2026-06-02,50\n");
    sandbox.ok("import in --data ledger");
    sandbox.ok("close --data ledger --period 2026-06");
    sandbox.serve()
}

#[test]
fn a_result_is_whole_or_absent_whichever_write_fails() {
    let sandbox = Sandbox::new();
    let server = server_with_a_statement(&sandbox);
    for (index, line) in COMMANDS.iter().enumerate() {
        for fault in ["kill", "full"] {
            let disk = Disk::new(&sandbox.path(&format!("{fault}-{index}")));
            let out = disk.root.join("out");
            let line = format!("{line} --server {} --out {}", server.url, out.display());
            for count in 0.. {
                disk.arm(fault, count, "write /");
                let status = disk.under(&mut sandbox.command(&line)).output().unwrap().status;
                if status.success() {
                    assert!(count > 0 && disk.fired().is_none() && !files_under(&out).is_empty(), "{line}");
                    break;
                }
                assert!(disk.fired().is_some() && !out.exists(), "{line}: {fault} at write {count}");
                assert!(fault == "kill" || disk.root.read_dir().unwrap().next().is_none(), "{line}");
                disk.mend();
            }
        }
    }
}

#[test]
fn a_folder_that_is_interrupted_leaves_nothing_at_all() {
    let sandbox = Sandbox::new();
    let server = server_with_a_statement(&sandbox);
    server.process.signal(Signal::STOP);
    std::fs::create_dir(sandbox.path("results")).unwrap();
    let is_empty = || sandbox.path("results").read_dir().unwrap().next().is_none();
    for line in &COMMANDS[1..] {
        let mut command = Process::start(
            &mut sandbox.command(&format!("{line} --server {} --out results/out", server.url)),
        );
        eventually("it begins to write", || (!is_empty()).then_some(()));
        command.signal(Signal::INT);
        assert!(!command.wait().success());
        assert!(is_empty(), "{line}");
    }
}
