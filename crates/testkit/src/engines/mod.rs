//! A real PostgreSQL and a real bucket, each on loopback and in a folder of its own.

mod postgres;
mod seaweed;

use std::net::TcpListener;
use std::process::Command;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

pub use postgres::{PASSWORD, Postgres, Replica};
pub use seaweed::Seaweed;

/// A port that stays free while its server is restarted, since it is below those that the kernel gives out.
pub fn reserved_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| AtomicU32::new(rand::random_range(0..20_000)));
    loop {
        let port = (10_000 + NEXT.fetch_add(1, Ordering::Relaxed) % 20_000) as u16;
        if TcpListener::bind(("127.0.0.1", port)).is_ok() {
            return port;
        }
    }
}

#[track_caller]
fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
