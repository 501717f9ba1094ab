//! A server with a token for each role, and raw calls to it.

use std::io::{Read, Write};
use std::net::TcpStream;

use gpuledger_api::client::{Bearer, Link};
use gpuledger_api::v1::ledger_service_client::LedgerServiceClient;
use serde_json::Value;

use crate::support::{Sandbox, Server};

pub(crate) const ROLES: [&str; 9] =
    ["collector", "billing", "operator", "auditor", "customer", "admin", "monitor", "reporter", "signup"];

/// The demo's files, as `ledger`. Each token is named for its role, and so is the file that holds it.
pub(crate) fn ledger_with_tokens() -> Sandbox {
    let sandbox = Sandbox::with_copy("examples/demo");
    sandbox.ok("import --data ledger .");
    with_tokens(sandbox)
}

/// Gives the sandbox's `ledger` those tokens. The customer's is for `acme`.
pub(crate) fn with_tokens(sandbox: Sandbox) -> Sandbox {
    for role in ROLES {
        let scope = match role {
            "collector" => "--node node-1",
            "customer" => "--contract acme",
            _ => "",
        };
        sandbox.ok(&format!("token create --data ledger --name {role} --role {role} {scope} --out {role}"));
    }
    sandbox
}

impl Server {
    pub(crate) fn flags(&self, role: &str) -> String {
        format!("--server {} --token-file {role}", self.url)
    }

    pub(crate) async fn link(&self, secret: &str) -> Link {
        Bearer::new(secret.trim()).unwrap_or_default().over(self.channel().await)
    }

    pub(crate) async fn client_with(&self, secret: &str) -> LedgerServiceClient<Link> {
        LedgerServiceClient::new(self.link(secret).await)
    }

    /// `head` is the request line and the headers. Gives the status and the whole answer.
    pub(crate) fn http_text(&self, head: &str, body: &str) -> (u16, String) {
        let (mut socket, mut answer) =
            (TcpStream::connect(self.url.trim_start_matches("http://")).unwrap(), String::new());
        let request = format!("{head}\nConnection: close\nContent-Length: {}\n\n", body.len())
            .replace('\n', "\r\n")
            + body;
        socket.write_all(request.as_bytes()).unwrap();
        socket.read_to_string(&mut answer).unwrap();
        (answer[9..12].parse().unwrap(), answer)
    }

    pub(crate) fn http(&self, head: &str, body: &str) -> (u16, Value) {
        let (status, answer) = self.http_text(head, body);
        let body = answer.find('{').zip(answer.rfind('}')).map(|(start, end)| &answer[start..=end]);
        (status, body.map_or(Value::Null, |it| serde_json::from_str(it).unwrap()))
    }

    pub(crate) fn post(&self, method: &str, secret: &str, body: &Value) -> (u16, Value) {
        let token = if secret.is_empty() {
            String::new()
        } else {
            format!("\nAuthorization: Bearer {}", secret.trim())
        };
        self.http(
            &format!("POST /v1/{method} HTTP/1.1\nHost: localhost\nContent-Type: application/json{token}"),
            &body.to_string(),
        )
    }
}
