//! Real Prometheus servers, whose program is at the path in PROMETHEUS.

use std::net::{SocketAddr, TcpListener};
use std::process::{Command, Stdio};

use gpuledger_api::clock;
use rust_decimal::Decimal;

use crate::mocks::serve_http;
use crate::support::{Process, Sandbox, Server, assert_says, eventually, fleet_hours};

/// It scrapes each second, and writes to each of `servers`. Gives its address too.
fn start(
    sandbox: &Sandbox,
    name: &str,
    targets: &[SocketAddr],
    servers: &[&Server],
) -> (Process, SocketAddr) {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let targets = Vec::from_iter(targets.iter().map(ToString::to_string));
    let writes = servers.iter().map(|it| {
        format!("{{url: '{}/api/v1/write', queue_config: {{batch_send_deadline: 200ms}}}}", it.url)
    });
    let config = format!(
        "global: {{external_labels: {{prometheus_replica: {name}}}}}
scrape_configs: [{{job_name: dcgm, scrape_interval: 1s, static_configs: [{{targets: {targets:?}}}]}}]
remote_write: [{}]",
        Vec::from_iter(writes).join(", ")
    );
    sandbox.write(&format!("{name}.yml"), config);
    // By default it listens on every address.
    let flags = [
        format!("--config.file={name}.yml"),
        format!("--storage.tsdb.path={name}"),
        format!("--web.listen-address={address}"),
    ];
    let mut command = Command::new(std::env::var("PROMETHEUS").unwrap());
    (Process::start(command.args(flags).current_dir(sandbox.path(""))), address)
}

fn exporter(gpu: &str, pods: &[&str]) -> SocketAddr {
    let line = |pod| {
        format!(
            "DCGM_FI_DEV_GPU_UTIL{{UUID=\"{gpu}\",Hostname=\"n-{gpu}\",namespace=\"lab\",pod=\"{pod}\"}} 75\n"
        )
    };
    let body: String = pods.iter().map(line).collect();
    serve_http(move |_| (200, body.clone()))
}

/// Active, idle and unobserved.
fn seconds(sandbox: &Sandbox, place: &str) -> Option<[Decimal; 3]> {
    let report = sandbox.json(&format!("statement {place}"));
    report["fleet"]
        .is_object()
        .then(|| fleet_hours(&report).map(|it| it.parse::<Decimal>().unwrap() * Decimal::from(3600)))
}

fn await_active(sandbox: &Sandbox, server: &Server, wanted: i64) -> [Decimal; 3] {
    eventually("samples arrive", || {
        seconds(sandbox, &format!("--server {}", server.url)).filter(|it| it[0] >= wanted.into())
    })
}

#[test]
#[ignore = "needs a Prometheus"]
fn a_real_prometheus_writes_through_an_outage_of_the_server_and_backfills_the_same() {
    let (sandbox, began) = (Sandbox::new(), clock::now());
    let mut server = sandbox.serve();
    let (_prometheus, address) = start(&sandbox, "only", &[exporter("GPU-a", &["a", "b"])], &[&server]);
    await_active(&sandbox, &server, 2);
    let url = server.kill();
    std::thread::sleep(std::time::Duration::from_secs(5));
    server = sandbox.serve_at(url.trim_start_matches("http://"));
    let written = await_active(&sandbox, &server, 8);
    let backfill = format!("import --data other --prometheus {address} --from {began} --to {}", clock::now());
    sandbox.ok(&backfill);
    for ([active, idle, unobserved], lost_max) in
        [(written, 2), (seconds(&sandbox, "--data other").unwrap(), 0)]
    {
        assert!(
            (active - idle * Decimal::from(3)).abs() < Decimal::new(2, 2) && active >= 7.into(),
            "{active} {idle}"
        );
        assert!(unobserved <= lost_max.into(), "{unobserved}");
    }
    assert_says(&sandbox.refusal(&format!("{backfill} --match job=\"none\"")), &["no series"]);
    assert_says(&sandbox.refusal(&format!("{backfill} --match job")), &["parse error"]);
}

#[test]
#[ignore = "needs a Prometheus"]
fn a_real_prometheus_pair_gives_the_hours_that_one_does() {
    const GPU_COUNT: i64 = 8;
    let sandbox = Sandbox::new();
    let serve = |data: &str| {
        Server::start(
            &mut sandbox.command(&format!("serve --data {data} --listen 127.0.0.1:0 --pods")),
            Stdio::null(),
        )
    };
    let (of_one, of_both) = (serve("one"), serve("both"));
    let targets = Vec::from_iter((0..GPU_COUNT).map(|index| exporter(&format!("GPU-{index}"), &["train"])));
    let (mut first, _) = start(&sandbox, "first", &targets, &[&of_one, &of_both]);
    await_active(&sandbox, &of_one, 2 * GPU_COUNT);
    let (mut second, _) = start(&sandbox, "second", &targets, &[&of_both]);
    await_active(&sandbox, &of_one, 25 * GPU_COUNT);
    [&second, &first].iter().for_each(|it| it.signal(rustix::process::Signal::TERM));
    assert!(second.wait().success() && first.wait().success());
    let [one, both] = [&of_one, &of_both].map(|server| await_active(&sandbox, server, 0));
    // The second may have had the last scrape of each GPU.
    assert!((one[0] + one[1] - both[0] - both[1]).abs() <= GPU_COUNT.into(), "{one:?} {both:?}");
    assert_eq!([one[2], both[2]], [Decimal::ZERO; 2]);
    for server in [of_one, of_both] {
        let pods = sandbox.json(&format!("facts allocations --server {}", server.url));
        assert_eq!(pods["versions"].as_array().unwrap().len(), GPU_COUNT as usize);
    }
}
