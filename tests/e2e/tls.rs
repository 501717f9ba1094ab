//! TLS, and the care of secrets.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use crate::guarded::ledger_with_tokens;
use crate::support::{Sandbox, Server, assert_says};

fn set_mode(sandbox: &Sandbox, name: &str, mode: u32) {
    std::fs::set_permissions(sandbox.path(name), Permissions::from_mode(mode)).unwrap();
}

/// Writes `NAME.pem` and `NAME.key`, and their own authority as `NAME.ca`.
pub(crate) fn certify(sandbox: &Sandbox, name: &str) {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let certificate =
        CertificateParams::new(["127.0.0.1".to_owned()]).unwrap().signed_by(&key, &authority).unwrap();
    sandbox.write(&format!("{name}.ca"), authority.pem());
    sandbox.write(&format!("{name}.pem"), certificate.pem());
    sandbox.write(&format!("{name}.key"), key.serialize_pem());
    set_mode(sandbox, &format!("{name}.key"), 0o600);
}

/// None of these gets as far as listening.
#[test]
fn beyond_loopback_it_will_not_start_without_tokens_and_tls() {
    let sandbox = Sandbox::new();
    certify(&sandbox, "server");
    let refusal = |flags: &str| sandbox.refusal(&format!("serve --data ledger {flags}"));
    assert_says(&refusal("--listen 192.0.2.1:1"), &["needs TLS"]);
    assert_says(
        &refusal("--listen 192.0.2.1:1 --tls-cert server.pem --tls-key server.key"),
        &["needs tokens"],
    );
    assert_says(&refusal("--listen 127.0.0.1:0 --tls-by-proxy"), &["needs tokens"]);
    assert_says(&refusal("--tls-cert server.key --tls-key server.key"), &["not a certificate"]);
    set_mode(&sandbox, "server.key", 0o644);
    assert_says(&refusal("--tls-cert server.pem --tls-key server.key"), &["chmod 600 server.key"]);
}

#[test]
fn both_ends_check_certificates_and_no_secret_reaches_a_log_or_the_journal() {
    let sandbox = ledger_with_tokens();
    ["server", "client", "stranger"].into_iter().for_each(|name| certify(&sandbox, name));
    let serve = "serve --data ledger --listen 127.0.0.1:0 --tls-cert server.pem --tls-key server.key --tls-client-ca client.ca";
    let server = Server::start(
        sandbox.command(serve).env("RUST_LOG", "trace"),
        File::create(sandbox.path("log")).unwrap(),
    );
    let _silent = std::net::TcpStream::connect(server.url.trim_start_matches("https://")).unwrap();
    let flags = |role: &str, ca: &str, own: &str| {
        format!("{} --tls-ca {ca}.ca --tls-cert {own}.pem --tls-key {own}.key", server.flags(role))
    };
    assert_says(&sandbox.refusal(&format!("key {}", flags("admin", "stranger", "client"))), &["certificate"]);
    sandbox.refusal(&format!("key {}", flags("admin", "server", "stranger")));
    sandbox.refusal(&format!("key {} --tls-ca server.ca", server.flags("admin")));
    sandbox.refusal(&format!("key {}", server.flags("admin").replace("https", "http")));
    sandbox.write(
        "samples.csv",
        "gpu,start,end,utilization\nnode-1-gpu-0,2026-06-01T00:00Z,2026-06-01T00:01Z,50\n",
    );
    let mut logs = String::new();
    for command in [
        format!("key --rotate {}", flags("admin", "server", "client")),
        format!("token create --name new --role auditor --out new {}", flags("admin", "server", "client")),
        format!("collect --spool spool --replay samples.csv {}", flags("collector", "server", "client")),
    ] {
        let output = sandbox.command(&command).env("RUST_LOG", "trace").output().unwrap();
        assert!(output.status.success(), "{command}");
        logs += &String::from_utf8_lossy(&output.stderr);
    }
    logs += &sandbox.read("log");
    assert!(logs.contains("TRACE"));
    let mut secrets =
        ["admin", "collector", "new"].map(|name| sandbox.read(name).trim()[30..].to_owned()).to_vec();
    secrets.push(sandbox.read("server.key").lines().nth(2).unwrap().to_owned());
    assert_eq!(sandbox.path("ledger").metadata().unwrap().permissions().mode() & 0o077, 0);
    for key in sandbox.path("ledger/keys").read_dir().unwrap().map(|it| it.unwrap().path()) {
        assert_eq!(key.metadata().unwrap().permissions().mode() & 0o077, 0);
        let text = std::fs::read_to_string(key).unwrap();
        secrets.push(text.trim()[text.len() - 30..].to_owned());
    }
    logs += &String::from_utf8_lossy(&std::fs::read(sandbox.path("ledger/journal")).unwrap());
    assert!(secrets.len() > 4 && secrets.iter().all(|secret| !logs.contains(secret)));
    set_mode(&sandbox, "admin", 0o604);
    assert_says(
        &sandbox.refusal(&format!("key {}", flags("admin", "server", "client"))),
        &["chmod 600 admin"],
    );
}
