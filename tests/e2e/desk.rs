//! A server with an approval limit of 1,000, and commands that each role sends to it.

use std::process::Stdio;

use serde_json::Value;

use crate::guarded::ledger_with_tokens;
use crate::support::{Sandbox, Server};

pub(crate) struct Desk {
    pub(crate) server: Server,
    pub(crate) sandbox: Sandbox,
}

impl Desk {
    pub(crate) fn new() -> Self {
        Self::of(ledger_with_tokens())
    }

    pub(crate) fn of(sandbox: Sandbox) -> Self {
        Self { server: Self::serve(&sandbox), sandbox }
    }

    pub(crate) fn serve(sandbox: &Sandbox) -> Server {
        Server::start(
            &mut sandbox.command("serve --data ledger --listen 127.0.0.1:0 --approval-above 1000"),
            Stdio::null(),
        )
    }

    pub(crate) fn line(&self, role: &str, command: &str) -> String {
        format!("{command} {}", self.server.flags(role))
    }

    #[track_caller]
    pub(crate) fn json(&self, role: &str, command: &str) -> Value {
        self.sandbox.json(&self.line(role, command))
    }

    /// Kills the server, and starts another.
    pub(crate) fn restarted(self) -> Self {
        drop(self.server);
        Self::of(self.sandbox)
    }

    #[track_caller]
    pub(crate) fn ok(&self, role: &str, command: &str) -> String {
        self.sandbox.ok(&self.line(role, command))
    }

    #[track_caller]
    pub(crate) fn refusal(&self, role: &str, command: &str) -> String {
        self.sandbox.refusal(&self.line(role, command))
    }

    #[track_caller]
    pub(crate) fn waits(&self, role: &str, command: &str) -> String {
        let output = self.sandbox.command(&self.line(role, command)).output().unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(4), "{command}: {complaint}");
        complaint
    }

    pub(crate) fn statement(&self, contract: &str) -> Value {
        self.sandbox.json(&self.line("auditor", &format!("statement --period 2026-06 --contract {contract}")))
            ["statements"][0]
            .take()
    }
}
