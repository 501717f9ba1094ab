//! The configuration file, the variables and the flags.

use std::process::Stdio;

use serde_json::{Value, json};

use crate::mocks::{serve_http, serve_https};
use crate::support::{Sandbox, Server, assert_says, refuse, succeed};

#[test]
fn a_flag_wins_over_its_variable_and_that_over_the_file() {
    let sandbox = Sandbox::new();
    sandbox.write("own.toml", "\u{feff}[serve]\r\ndata = 'ledger'\r\nlisten = '127.0.0.1:0'\r\nprovider = 'File'\r\nseal_samples = 1_000_000\r\napproval_above = [5000.50, 'EUR=1']\r\n");
    for (variable, flag, expected) in
        [("", "", "File"), ("Variable", "", "Variable"), ("Variable", "--provider=Flag", "Flag")]
    {
        let mut command = sandbox.command(&format!("--config own.toml serve {flag}"));
        let server = Server::start(command.env("GPULEDGER_PROVIDER", variable), Stdio::null());
        assert_eq!(server.post("GetCaller", "", &json!({})).1["provider"], expected);
        sandbox.write("client.toml", format!("[client]\nserver = '{}'", server.url));
        succeed(sandbox.command("token list").env("GPULEDGER_CONFIG", "client.toml"));
        assert_says(&sandbox.refusal("token list --config client.toml --data ledger"), &["in use"]);
    }
}

#[test]
fn a_wrong_setting_is_reported_where_it_was_written_before_anything_starts() {
    let sandbox = Sandbox::new();
    for (text, parts) in [
        ("[serve]\n\nlisen = 'x'", ["own.toml:3: serve.lisen", "no such key", "listen"]),
        ("[serve]\nseal_samples = 5", ["own.toml:2", "will not do", "1000"]),
        ("[serve]\nlog_format = 'xml'", ["own.toml:2", "one of", "json"]),
        ("[serve]\ntls_by_proxy = 'yes'", ["own.toml:2", "true", "false"]),
        ("[serve]\nlisten = ['a', 'b']", ["own.toml:2", "one value", "brackets"]),
        ("[collect]\npoll_every = 'often'", ["own.toml:2", "collect.poll_every", "often"]),
        ("listen = 'x'", ["own.toml:1", "no table", "[serve]"]),
        ("[serve]\nprovider = “x”", ["own.toml:2", "straight", "quotes"]),
        ("[serve]\narchive_after = '90d'", ["required", "--backup-to", "serve"]),
        ("[serve]\nlisten = '0.0.0.0:0'", ["other machines", "TLS", "--tls-cert"]),
        ("[serve]\nbackup_to = 's3://some-bucket'", ["s3://some-bucket", "credentials", "AWS_ACCESS_KEY_ID"]),
        ("[serve]\nbackup_to = 'ledger/backups'", ["--backup-to", "own folder", "another"]),
        ("[serve]\nbackup_to = false", ["own.toml:2", "no switch", "leave it out"]),
        ("[serve]\nbackup_to = '~/backups'", ["own.toml:2", "not a folder", "no ~"]),
        ("[serve]\nbackup_to = 's3:/bucket'", ["own.toml:2", "not a folder", "s3://BUCKET"]),
        ("[serve]\nbackup_to = 'own.toml'", ["own.toml", "a file is in the way", "another"]),
        ("[serve]\nbackup_to = 'a'\nbackup-to = 'b'", ["own.toml:3", "also written", "remove one"]),
    ] {
        sandbox.write("own.toml", text);
        assert_says(&sandbox.refusal("serve --data ledger --config own.toml --check"), &parts);
    }
    for (name, value) in [("GPULEDGER_BACKUP_EVERY", "0s"), ("GPULEDGER_APPROVAL_ABOVE", "USD=1,000")] {
        assert_says(&refuse(sandbox.command("serve --data ledger --check").env(name, value)), &[name]);
    }
    let mut exporting = sandbox.command("serve --data ledger --check");
    let checked = exporting
        .envs([("OTEL_METRICS_EXPORTER", "prometheus"), ("OTEL_TRACES_EXPORTER", "NONE")])
        .output()
        .unwrap();
    let log = String::from_utf8(checked.stderr).unwrap();
    assert!(checked.status.success() && !log.contains("TRACES"), "{log}");
    assert_says(&log, &["OTEL_METRICS_EXPORTER", "prometheus", "ignored"]);
    let mut in_bucket = sandbox.command("serve --data ledger --check --backup-to s3://bucket");
    in_bucket.envs([("AWS_ACCESS_KEY_ID", "one\ntwo"), ("AWS_SECRET_ACCESS_KEY", "secret")]);
    assert_says(&refuse(&mut in_bucket), &["AWS_ACCESS_KEY_ID has a space"]);
    assert_says(&sandbox.refusal("serve --data own.toml --check"), &["is a file"]);
    let logged: Value =
        serde_json::from_str(&sandbox.refusal("serve --data ledger --listen nowhere --log-format json"))
            .unwrap();
    assert_eq!(logged["level"], "ERROR");
    assert_says(&sandbox.ok("serve --data ledger --check"), &["sound"]);
    assert!(!sandbox.path("ledger").exists());
}

#[test]
fn a_token_from_a_file_is_made_once_and_may_be_for_every_node() {
    let sandbox = Sandbox::new();
    sandbox.ok("token create --data other --name any --role admin --out secret");
    let create = "token create --data ledger --name fleet --secret-file secret --role";
    for _ in 0..2 {
        assert!(!sandbox.ok(&format!("{create} collector --node *")).contains("glt_"));
    }
    assert_says(&sandbox.refusal(&format!("{create} admin")), &["another token has its id"]);
    assert_eq!(sandbox.json("token list --data ledger")["tokens"].as_array().unwrap().len(), 1);
    let (server, secret) = (sandbox.serve(), sandbox.read("secret"));
    for node in ["n1", "n2"] {
        let status =
            json!({ "status": { "node": node, "run_id": "r", "send_time": "2026-06-01T00:00:00Z" } });
        assert_eq!(server.post("ReportStatus", &secret, &status).0, 200);
    }
    assert_eq!(server.post("ListStatements", &secret, &json!({})).0, 403);
}

#[test]
fn a_bucket_is_reached_by_its_own_host_name_with_a_web_identity() {
    let (sandbox, (heard, requests)) = (Sandbox::new(), std::sync::mpsc::sync_channel(100));
    let credentials = "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\
        <AccessKeyId>lent</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>\
        <Expiration>2099-01-01T00:00:00Z</Expiration></Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>";
    let issuer = serve_https(&sandbox, "issuer", |head| match head.contains("WebIdentityToken=of-the-pod") {
        true => (200, credentials.to_owned()),
        false => (403, String::new()),
    });
    // As a proxy, so that no name has to be looked up.
    let store = serve_http(move |head| {
        heard.send(head.to_owned()).unwrap();
        (403, String::new())
    });
    sandbox.write("token", "of-the-pod");
    let mut restore = sandbox.command("restore --from s3://ledgers/prefix --data ledger");
    restore.env_remove("no_proxy").envs([
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "token"),
        ("AWS_ROLE_ARN", "arn:aws:iam::1:role/backups"),
        ("AWS_ENDPOINT_URL_STS", &format!("https://{issuer}")),
        ("AWS_ENDPOINT_URL", "http://localhost:1"),
        ("AWS_VIRTUAL_HOSTED_STYLE_REQUEST", "true"),
        ("SSL_CERT_FILE", "issuer.ca"),
        ("HTTP_PROXY", &format!("http://{store}")),
        ("NO_PROXY", "127.0.0.1"),
    ]);
    assert_says(&refuse(&mut restore), &["403"]);
    assert_says(&requests.try_recv().unwrap(), &["http://ledgers.localhost:1/?", "Credential=lent/"]);
}
