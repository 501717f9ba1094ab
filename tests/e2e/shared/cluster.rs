//! Real servers of one shared ledger, each behind a network of its own.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::Duration;

use gpuledger_testkit::engines::{PASSWORD, Postgres, Replica, reserved_port};
use serde_json::{Value, json};

use super::cable::Switch;
use crate::support::{Sandbox, Server, eventually};

pub(crate) struct Node {
    pub(crate) server: Option<Server>,
    /// It is between the server and both the database and the other servers, but not its callers.
    pub(crate) network: Switch,
    /// The port through which the other servers reach it.
    peer_port: u16,
    port: u16,
    database_ports: [u16; 2],
}

pub(crate) struct Cluster {
    /// These come first, so that the servers are killed before their database and their folders go.
    pub(crate) nodes: Vec<Node>,
    pub(crate) postgres: Postgres,
    pub(crate) sandbox: Sandbox,
    pub(crate) database: &'static str,
    pub(crate) store: String,
    /// More flags and variables, for the servers that are started from now on.
    pub(crate) flags: String,
    pub(crate) variables: Vec<(&'static str, String)>,
}

impl Cluster {
    /// No server is started yet. The store is a folder.
    pub(crate) fn new(sandbox: Sandbox, replica: Replica, node_count: usize) -> Self {
        let postgres = Postgres::start(replica, "shared_buffers = 16MB");
        let node = |_| {
            let (network, port) = (Switch::default(), reserved_port());
            let database_ports = postgres.ports.map(|port| network.lay(port));
            Node { server: None, peer_port: network.lay(port), network, port, database_ports }
        };
        let nodes = (0..node_count).map(node).collect();
        let (flags, variables) = Default::default();
        Self { nodes, postgres, sandbox, database: "ledger", store: "store".to_owned(), flags, variables }
    }

    /// The sandbox's `ledger` is moved in, and the first server leads.
    pub(crate) fn sharing(sandbox: Sandbox, replica: Replica, node_count: usize, flags: &str) -> Self {
        let mut cluster = Self::new(sandbox, replica, node_count);
        cluster.sandbox.ok(&format!("share --data ledger {}", cluster.parts()));
        flags.clone_into(&mut cluster.flags);
        cluster.start_all();
        cluster
    }

    fn parts_at(&self, ports: &[u16]) -> String {
        format!(
            "--shared-log {} --shared-store {} --keys keys",
            Postgres::url(ports, self.database),
            self.store
        )
    }

    /// The flags that name the database, the store and the keys.
    pub(crate) fn parts(&self) -> String {
        self.parts_at(&self.postgres.ports)
    }

    pub(crate) fn url(&self, index: usize) -> String {
        format!("http://127.0.0.1:{}", self.nodes[index].port)
    }

    /// Every server's URL, as `--server` takes them.
    pub(crate) fn urls(&self) -> String {
        Vec::from_iter((0..self.nodes.len()).map(|index| self.url(index))).join(",")
    }

    pub(crate) fn command(&self, index: usize) -> Command {
        let Node { port, peer_port, database_ports, .. } = &self.nodes[index];
        let mut command = self.sandbox.command(&format!(
            "serve --data cache-{index} --listen 127.0.0.1:{port} --advertise http://127.0.0.1:{peer_port} {} {}",
            self.parts_at(database_ports),
            self.flags
        ));
        command.envs(self.variables.clone());
        command
    }

    pub(crate) fn start(&mut self, index: usize) {
        let log = File::options().create(true).append(true).open(self.sandbox.path(&format!("log-{index}")));
        let server = Server::try_start(&mut self.command(index), log.unwrap());
        assert!(server.is_some(), "server {index} does not start: {}", self.log(index));
        self.nodes[index].server = server;
        // The port is open a moment before the server has had its first look at the log.
        eventually("it answers", || self.health(index, "/health").map(drop));
    }

    pub(crate) fn start_all(&mut self) {
        for index in 0..self.nodes.len() {
            if self.nodes[index].server.is_none() {
                self.start(index);
            }
        }
    }

    pub(crate) fn server(&self, index: usize) -> &Server {
        self.nodes[index].server.as_ref().unwrap()
    }

    pub(crate) fn kill(&mut self, index: usize) {
        self.nodes[index].server = None;
    }

    pub(crate) fn stop(&mut self, index: usize) {
        assert!(
            self.nodes[index].server.take().unwrap().process.terminate().success(),
            "{}",
            self.log(index)
        );
    }

    pub(crate) fn delete_cache(&self, index: usize) {
        std::fs::remove_dir_all(self.sandbox.path(&format!("cache-{index}"))).unwrap();
    }

    pub(crate) fn log(&self, index: usize) -> String {
        std::fs::read_to_string(self.sandbox.path(&format!("log-{index}"))).unwrap_or_default()
    }

    /// The status of a health check. `None` if the server does not answer.
    pub(crate) fn health(&self, index: usize, path: &str) -> Option<u16> {
        let mut socket = TcpStream::connect(("127.0.0.1", self.nodes[index].port)).ok()?;
        socket.set_read_timeout(Some(Duration::from_secs(1))).ok()?;
        socket.write_all(format!("GET {path} HTTP/1.0\r\nHost: localhost\r\n\r\n").as_bytes()).ok()?;
        let mut line = [0; 12];
        socket.read_exact(&mut line).ok()?;
        str::from_utf8(&line[9..]).ok()?.parse().ok()
    }

    #[track_caller]
    pub(crate) fn leader_among(&self, indexes: &[usize]) -> usize {
        let leads = |index: &usize| self.health(*index, "/health/leader") == Some(200);
        eventually("a server leads", || indexes.iter().copied().find(leads))
    }

    /// Waits until every running server is ready, and returns the one that leads.
    #[track_caller]
    pub(crate) fn settle(&self) -> usize {
        let running =
            Vec::from_iter((0..self.nodes.len()).filter(|index| self.nodes[*index].server.is_some()));
        eventually("all are ready, and one leads", || {
            let passes = |index: usize, path: &str| self.health(index, path) == Some(200);
            let leaders =
                Vec::from_iter(running.iter().copied().filter(|index| passes(*index, "/health/leader")));
            assert!(leaders.len() <= 1 || !passes(leaders[0], "/health/leader"), "{leaders:?} all lead");
            leaders.first().copied().filter(|_| running.iter().all(|index| passes(*index, "/health")))
        })
    }

    /// Records a prepayment of `acme`'s through one server.
    pub(crate) fn top_up(&self, index: usize, id: &str) -> (u16, Value) {
        let fact = json!({ "prepayment": { "contract": "acme", "id": id, "amount": "10" } });
        self.server(index).post("WriteFacts", "", &json!({ "changes": [{ "fact": fact }] }))
    }

    pub(crate) fn has_top_up(&self, index: usize, id: &str) -> bool {
        let (status, answer) =
            self.server(index).post("GetFact", "", &json!({ "name": format!("prepayments/acme/{id}") }));
        assert!(matches!(status, 200 | 404), "{answer}");
        status == 200
    }

    /// Runs a command against all the servers.
    #[track_caller]
    pub(crate) fn ok(&self, line: &str) -> String {
        self.sandbox.ok(&format!("{line} --server {}", self.urls()))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for index in 0..self.nodes.len() {
            self.nodes[index].network.mend();
            let log = self.log(index);
            if std::thread::panicking() {
                let last = Vec::from_iter(log.lines().skip(log.lines().count().saturating_sub(40)));
                println!("server {index}:\n{}", last.join("\n"));
            } else {
                assert!(!log.contains(PASSWORD) && !log.contains("panicked"), "{log}");
            }
        }
    }
}
