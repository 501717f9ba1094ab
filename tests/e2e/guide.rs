//! Runs the guides: each `sh` block, with the `text` block after it as parts of its output.

use std::path::Path;
use std::process::Command;

use crate::support::{Sandbox, assert_says, in_project, succeed};

#[test]
fn the_month_end_guide_works_as_written() {
    follow(&Sandbox::new(), "docs/guides/month-end.md");
}

#[test]
fn the_runbook_for_a_restore_works_as_written() {
    follow(&Sandbox::new(), "docs/guides/restore.md");
}

fn follow(sandbox: &Sandbox, page: &str) {
    let guide = std::fs::read_to_string(in_project(page)).unwrap();
    let binaries = Path::new(env!("CARGO_BIN_EXE_gpuledger")).parent().unwrap();
    let path = format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap());
    let (mut output, mut checked_count) = (String::new(), 0);
    for block in guide.split("```").skip(1).step_by(2) {
        match block.split_once('\n').unwrap() {
            ("sh", script) => {
                output = succeed(
                    Command::new("sh").args(["-ec", script]).env("PATH", &path).current_dir(sandbox.path("")),
                );
            }
            (_, shown) => {
                let lines: Vec<String> =
                    shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
                assert_says(&output, &lines.iter().map(String::as_str).collect::<Vec<_>>());
                checked_count += 1;
            }
        }
    }
    assert!(checked_count > 5);
}
