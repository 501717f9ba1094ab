//! A primary and its replica, from the programs in `POSTGRES_BIN`.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{output_of, reserved_port};

/// The password of the role `ledger`, which owns the database `ledger` and is no superuser.
pub const PASSWORD: &str = "not-for-any-log";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
const ACCESS: &str = "host all admin 127.0.0.1/32 trust
host replication admin 127.0.0.1/32 trust
host all ledger 127.0.0.1/32 scram-sha-256
";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Replica {
    None,
    Synchronous,
    Asynchronous,
}

/// Both are stopped when this is dropped.
pub struct Postgres {
    folder: TempDir,
    pub ports: [u16; 2],
    /// The index of the one that takes writes.
    primary: usize,
}

fn owner() -> Option<u32> {
    rustix::process::geteuid().is_root().then_some(NOBODY)
}

impl Postgres {
    /// `settings` are lines of postgresql.conf.
    pub fn start(replica: Replica, settings: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("postgres-").tempdir().unwrap();
        chown(folder.path(), owner(), owner()).unwrap();
        let postgres = Self { folder, ports: [reserved_port(), reserved_port()], primary: 0 };
        output_of(postgres.program("initdb").args(["-D", "0", "-U", "admin", "--no-sync", "--no-locale"]));
        postgres.write("pg_hba.conf", ACCESS.as_bytes());
        postgres
            .configure(&format!("listen_addresses = '127.0.0.1'\nunix_socket_directories = ''\n{settings}"));
        postgres.start_one(0);
        postgres.sql_in("postgres", &format!("CREATE ROLE ledger LOGIN PASSWORD '{PASSWORD}'"));
        postgres.create_database("ledger");

        if replica == Replica::Synchronous {
            postgres.configure("synchronous_standby_names = '*'");
            postgres.control(0, &["reload"]);
        }
        if replica != Replica::None {
            postgres.make_replica();
        }
        postgres
    }

    fn program(&self, name: &str) -> Command {
        let programs =
            std::env::var_os("POSTGRES_BIN").expect("POSTGRES_BIN is the folder of PostgreSQL's programs");
        let mut command = Command::new(Path::new(&programs).join(name));
        command.env_clear().current_dir(self.folder.path());
        if let Some(id) = owner() {
            command.uid(id).gid(id);
        }
        command
    }

    fn in_primary(&self, name: &str) -> PathBuf {
        self.folder.path().join(self.primary.to_string()).join(name)
    }

    /// Writes a private file in the primary's folder.
    pub fn write(&self, name: &str, content: &[u8]) {
        let path = self.in_primary(name);
        fs::write(&path, content).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o600)).unwrap();
        chown(&path, owner(), owner()).unwrap();
    }

    /// Adds lines to the primary's postgresql.conf, for its next start.
    pub fn configure(&self, lines: &str) {
        let mut file = fs::File::options().append(true).open(self.in_primary("postgresql.conf")).unwrap();
        writeln!(file, "{lines}").unwrap();
    }

    fn control(&self, index: usize, arguments: &[&str]) {
        output_of(self.program("pg_ctl").args(["-w", "-D", &index.to_string()]).args(arguments));
    }

    fn start_one(&self, index: usize) {
        self.control(
            index,
            &["start", "-l", &format!("{index}.log"), "-o", &format!("-p {}", self.ports[index])],
        );
    }

    fn connection(&self) -> [String; 6] {
        ["-h", "127.0.0.1", "-p", &self.ports[self.primary].to_string(), "-U", "admin"].map(str::to_owned)
    }

    fn make_replica(&self) {
        let replica = 1 - self.primary;
        let _ = fs::remove_dir_all(self.folder.path().join(replica.to_string()));
        let flags = ["-R", "--checkpoint=fast", "--no-sync", "-D", &replica.to_string()];
        output_of(self.program("pg_basebackup").args(self.connection()).args(flags));
        self.start_one(replica);
    }

    fn sql_in(&self, database: &str, text: &str) -> String {
        output_of(self.program("psql").args(self.connection()).args(["-d", database, "-XAtc", text]))
    }

    /// Runs `text` in the database `ledger`, and returns what it prints.
    pub fn sql(&self, text: &str) -> String {
        self.sql_in("ledger", text)
    }

    /// Runs a script, such as one from pg_dump, as the owner of the database `ledger`.
    pub fn load(&self, script: &Path) {
        let flags = ["-d", "ledger", "-Xq", "-v", "ON_ERROR_STOP=1", "-c", "SET ROLE ledger", "-f", "-"];
        output_of(
            self.program("psql").args(self.connection()).args(flags).stdin(fs::File::open(script).unwrap()),
        );
    }

    pub fn create_database(&self, name: &str) {
        self.sql_in("postgres", &format!("CREATE DATABASE {name} OWNER ledger"));
    }

    /// A URL of the database `name` that lists `ports`: its own, or those of proxies.
    pub fn url(ports: &[u16], name: &str) -> String {
        let hosts = Vec::from_iter(ports.iter().map(|port| format!("127.0.0.1:{port}")));
        format!("postgres://ledger:{PASSWORD}@{}/{name}", hosts.join(","))
    }

    /// The ids of the processes of both.
    pub fn process_ids(&self) -> Vec<u32> {
        let is_own = |id: &u32| {
            fs::read_link(format!("/proc/{id}/cwd")).is_ok_and(|cwd| cwd.starts_with(self.folder.path()))
        };
        let names = fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.file_name());
        names.filter_map(|name| name.to_str()?.parse().ok()).filter(is_own).collect()
    }

    /// Stops the primary as a crash would.
    pub fn crash(&self) {
        self.control(self.primary, &["stop", "-m", "immediate"]);
    }

    /// Starts the primary again.
    pub fn recover(&self) {
        self.start_one(self.primary);
    }

    /// Stops the replica, once it has all that the primary has.
    pub fn stop_replica(&self) {
        let has_all = "SELECT flush_lsn = pg_current_wal_flush_lsn() FROM pg_stat_replication";
        while self.sql(has_all) != "t" {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
        self.control(1 - self.primary, &["stop", "-m", "fast"]);
    }

    pub fn start_replica(&self) {
        self.start_one(1 - self.primary);
    }

    /// Promotes the replica while the primary goes on, as a failover does that has not fenced that.
    pub fn promote_beside_primary(&self) {
        self.control(1 - self.primary, &["promote"]);
    }

    /// Promotes the replica of a primary that has crashed, and gives it a new replica.
    pub fn promote(&mut self) {
        self.primary = 1 - self.primary;
        self.control(self.primary, &["promote"]);
        self.make_replica();
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        for index in ["0", "1"] {
            let _ = self.program("pg_ctl").args(["stop", "-w", "-m", "immediate", "-D", index]).output();
        }
    }
}
