//! gpuledger at the size of a large fleet, beside its peers. `benches/run` installs those and runs
//! this, and `docs/reference/performance.md` gives the method.

#![allow(clippy::float_arithmetic, reason = "these are no hours and no money")]

mod backlog;
mod books;
mod close;
mod customers;
mod history;
mod live;
mod month;
mod peers;
mod portal;
mod report;
mod reports;
#[path = "../running.rs"]
mod running;
mod samples;
mod server;
mod shapes;
mod shared;
mod streams;

use anyhow::{Result, ensure};

const PARTS: [&str; 12] = [
    "backlog",
    "month",
    "history",
    "close",
    "dense",
    "customers",
    "reports",
    "portal",
    "shapes",
    "live",
    "shared-backlog",
    "shared",
];

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let asked: Vec<String> = std::env::args().skip(1).filter(|it| it != "--bench").collect();
    ensure!(asked.iter().all(|it| PARTS.contains(&it.as_str())), "name some of {PARTS:?}, or none for all");
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: limit.maximum, ..limit },
    )?;
    for part in PARTS.into_iter().filter(|part| asked.is_empty() || asked.iter().any(|it| it == part)) {
        println!("\n== {part}");
        let mut folder = tempfile::Builder::new().prefix("gpuledger-bench-").tempdir()?;
        if std::env::var_os("GPULEDGER_BENCH_KEEP").is_some() {
            println!("kept in {}", folder.path().display());
            folder.disable_cleanup(true);
        }
        match part {
            "backlog" => backlog::run(folder.path()).await?,
            "month" => month::run(folder.path()).await?,
            "history" => history::run(folder.path()).await?,
            "close" => close::run(folder.path()).await?,
            "dense" => close::dense(folder.path()).await?,
            "customers" => customers::run(folder.path()).await?,
            "reports" => reports::run(folder.path()).await?,
            "portal" => portal::run(folder.path()).await?,
            "shapes" => shapes::run(folder.path()).await?,
            "shared-backlog" => shared::backlog(folder.path()).await?,
            "shared" => shared::run(folder.path()).await?,
            _ => live::run(folder.path()).await?,
        }
    }
    Ok(())
}
