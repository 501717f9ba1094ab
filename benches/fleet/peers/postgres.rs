//! PostgreSQL: samples by binary COPY in order of key, with one durable commit for each client, and single-row
//! upserts.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use gpuledger_api::v1;
use rustix::process::{Pid, Signal, geteuid, kill_process};

use super::{CLIENT_COUNT, Loaded, free_port, in_parallel, installed, wait_until};
use crate::running::Running;
use crate::server::output_of;

const SCHEMA: &str = "create table samples (start timestamptz, gpu int, length_ms int, energy_joules int, \
    memory_mib int, utilization smallint, primary key (gpu, start))";
const USE_SCHEMA: &str =
    "create table uses (id text primary key, contract text, gpu text, start timestamptz, stop timestamptz)";
const UPSERT: &str = "\\set n random(1, 1000000)\n\
    insert into uses values ('vm-' || :n, 'contract-' || :n % 100000, 'gpu-' || :n % 10000, now(), null) \
    on conflict (id) do update set stop = excluded.start;\n";
const SETTINGS: [&str; 6] = [
    "listen_addresses=127.0.0.1",
    "unix_socket_directories=",
    "shared_buffers=2GB",
    "max_wal_size=16GB",
    "wal_buffers=64MB",
    "autovacuum=off",
];
const MILLIS_TO_2000: i64 = 946_684_800_000;
/// It refuses to run as root.
const NOBODY: u32 = 65534;

/// Makes the command that runs one of PostgreSQL's programs.
type Programs<'a> = dyn Fn(&str) -> Command + Sync + 'a;

fn sql(program: &Programs, text: &str) -> Result<String> {
    output_of(program("psql").args(["-XAtc", text]))
}

fn copy_file(gpus: &[Vec<v1::Sample>], first: usize) -> Vec<u8> {
    let mut bytes = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0".to_vec();
    for (gpu, it) in
        (first as i32..).zip(gpus).flat_map(|(gpu, samples)| samples.iter().map(move |it| (gpu, it)))
    {
        let start = ((it.start_time_ms - MILLIS_TO_2000) * 1000).to_be_bytes();
        let numbers = [gpu, it.duration_ms as i32, it.energy_joules() as i32, it.memory_used_mib()]
            .map(i32::to_be_bytes);
        let utilization = (it.utilization_basis_points() as i16).to_be_bytes();
        bytes.extend(6_i16.to_be_bytes());
        for field in
            [&start[..]].into_iter().chain(numbers.iter().map(|it| &it[..])).chain([&utilization[..]])
        {
            bytes.extend((field.len() as i32).to_be_bytes().iter().chain(field));
        }
    }
    bytes.extend((-1_i16).to_be_bytes());
    bytes
}

/// Runs `work` beside a new server. It is given the server's folder, and a way to run PostgreSQL's programs on it.
fn with_server<T>(folder: &Path, work: impl FnOnce(&Path, &Programs) -> Result<T>) -> Result<T> {
    let (programs, home, port) =
        (installed("POSTGRES_BIN")?, folder.join("postgres"), free_port()?.to_string());
    std::fs::create_dir(&home)?;
    if geteuid().is_root() {
        std::fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        std::os::unix::fs::chown(&home, Some(NOBODY), Some(NOBODY))?;
    }
    let program = |name: &str| {
        let mut command = Command::new(programs.join(name));
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
            .current_dir(&home)
            .env("PGDATA", "data")
            .env("PGHOST", "127.0.0.1")
            .env("PGPORT", &port)
            .env("PGUSER", "postgres");
        command
    };
    output_of(program("initdb").args(["--username", "postgres", "--auth", "trust"]))?;
    let mut server = Running(
        program("postgres")
            .args(SETTINGS.map(|it| ["-c", it]).as_flattened())
            .stderr(Stdio::null())
            .spawn()?,
    );
    let measured = wait_until("PostgreSQL answers", || sql(&program, "select 1").is_ok()).and_then(|()| {
        print!("PostgreSQL {}", sql(&program, "show server_version")?);
        work(&home, &program)
    });
    // SIGKILL would leave its other processes running.
    kill_process(Pid::from_child(&server.0), Signal::QUIT)?;
    server.0.wait()?;
    measured
}

pub(crate) fn load(folder: &Path, gpus: &[Vec<v1::Sample>]) -> Result<Loaded> {
    with_server(folder, |home, program| {
        let sql = |text: &str| sql(program, text);
        sql(SCHEMA)?;
        let (share, mut names) = (gpus.len().div_ceil(CLIENT_COUNT), Vec::new());
        for (index, own) in gpus.chunks(share).enumerate() {
            names.push(format!("copy-{index}"));
            std::fs::write(home.join(&names[index]), copy_file(own, index * share))?;
        }
        output_of(Command::new("sync").arg("-f").arg(home))?;
        let time = in_parallel(&names, |name| sql(&format!("\\copy samples from {name} binary")).map(drop))?;
        let count: usize = sql("select count(*) from samples")?.trim().parse()?;
        ensure!(count == gpus.iter().map(Vec::len).sum::<usize>(), "PostgreSQL holds {count} samples");
        Ok(Loaded { time, bytes: sql("select pg_total_relation_size('samples')")?.trim().parse()? })
    })
}

/// How many starts or stops it commits a second, each by itself, from `caller_count` callers.
pub(crate) fn upserts_per_second(folder: &Path, caller_count: usize, length: Duration) -> Result<f64> {
    with_server(folder, |home, program| {
        sql(program, USE_SCHEMA)?;
        std::fs::write(home.join("upsert.sql"), UPSERT)?;
        let flags = format!("-n -M prepared -f upsert.sql -c {caller_count} -j 1 -T {}", length.as_secs());
        let report = output_of(program("pgbench").args(flags.split(' ')))?;
        let rate = report.split("tps = ").nth(1).and_then(|rest| rest.split(' ').next());
        Ok(rate.context("pgbench gave no rate")?.parse()?)
    })
}
