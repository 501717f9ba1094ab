//! What `demo --serve` does: it lives a simulated cloud's last months through the API, and then keeps its
//! collectors running.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, ensure};
use gpuledger_api::client::{Bearer, Remote};
use gpuledger_api::clock;
use gpuledger_api::fields::stamp;
use gpuledger_api::v1::{self, Role, fact::Kind};
use gpuledger_collector::Collector;
use gpuledger_core::{GpuId, HOUR, Instant, Millis, Period, SECOND, Span};
use gpuledger_portal::Guest;
use gpuledger_replay::cloud::Cloud;
use gpuledger_replay::simulation::{self, Node, batch_spans};
use gpuledger_server::{Policy, new_secret};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::Code;

use crate::connection::{self, Client};
use crate::output;
use crate::upload::Upload;

const APPROVAL_LIMIT: &str = "2000";
const SPOOL_BYTES_MAX: u64 = 64 << 20;
/// The length of a sample from the last full hour on. Those before it are of an hour.
const LIVE_SAMPLE: Millis = 10 * SECOND;

/// Each token's name and role, and what the first page says of it. The admin's is made first.
const PEOPLE: [(&str, Role, &str, &str); 5] = [
    ("admin", Role::Admin, "Admin", "All that an operator may do, and also tokens and keys."),
    ("billing", Role::Billing, "Billing staff", "Mend what blocks last month, answer a dispute, and close."),
    (
        "operator",
        Role::Operator,
        "Operator",
        "Be the second person: approve a concession, and acknowledge findings.",
    ),
    (
        "auditor",
        Role::Auditor,
        "Auditor",
        "See why reserved and active hours differ, and draw a sample of lines.",
    ),
    (
        "customer",
        Role::Customer,
        "Customer",
        "See what Acme AI has spent, check a bill, and claim an SLA credit.",
    ),
];

pub(crate) struct LivingDemo {
    server: Remote,
    /// In the order of [`PEOPLE`].
    secrets: [String; 5],
}

/// The clients of the people who act in the story.
struct Cast {
    billing: Client,
    operator: Client,
    customer: Client,
}

impl LivingDemo {
    /// Sets up `policy` for the demo, whose server will be at `server`.
    pub(crate) fn new(policy: &mut Policy, server: &Remote) -> Result<Self> {
        let secrets = PEOPLE.map(|_| new_secret());
        let guest = |((.., title, description), secret): (&(&str, Role, &str, &str), &String)| Guest {
            title: (*title).to_owned(),
            description: (*description).to_owned(),
            secret: secret.clone(),
        };
        policy.portal.guests = [4, 1, 2, 3, 0].map(|index| guest((&PEOPLE[index], &secrets[index]))).into();
        policy.portal.public_url = server.endpoint.uri().to_string().trim_end_matches('/').to_owned();
        policy.approval_limits = vec![APPROVAL_LIMIT.parse()?];
        Ok(Self { server: server.clone(), secrets })
    }

    fn remote_of(&self, role: Role) -> Remote {
        let secret = PEOPLE.iter().zip(&self.secrets).find(|((_, own, ..), _)| *own == role);
        Remote {
            bearer: secret.and_then(|(_, secret)| Bearer::new(secret)).unwrap_or_default(),
            ..self.server.clone()
        }
    }

    /// Returns only if something fails.
    pub(crate) async fn run(self, scratch: &Path, stop: CancellationToken) -> Result<()> {
        let mut cast = self.create_tokens().await?;
        let now = clock::now();
        let cloud = Cloud::up_to(now);
        let write = |(name, content): (&str, String)| {
            std::fs::write(scratch.join(name), content).map(|()| scratch.join(name))
        };
        let first_files: Vec<PathBuf> = cloud.files().into_iter().map(write).collect::<Result<_, _>>()?;
        let late_file = [write(cloud.late_file())?];
        import(&mut cast.billing, &first_files).await?;

        let last_full_hour = now + -(now.millis() % HOUR);
        let nodes = simulation::nodes(&[first_files.as_slice(), &late_file].concat())?;
        let nodes = self.send_history(nodes, &cloud, last_full_hour, scratch).await?;
        let mut running = JoinSet::new();
        for node in nodes {
            running.spawn(send_heartbeats(cast.operator.clone(), &node));
            running.spawn(meter(self.collector(scratch, &node)?, node, last_full_hour, stop.clone()));
        }
        cast.live_through(&cloud, &late_file).await?;

        let mut text = format!(
            "Portal: {}portal/\nChoose a role there, or use one of these tokens. Press Ctrl-C to stop.\n",
            self.server.endpoint.uri()
        );
        for ((name, ..), secret) in PEOPLE.iter().zip(&self.secrets) {
            text += &format!("  {name:<9} {secret}\n");
        }
        output::print(&text)?;
        while let Some(ended) = running.join_next().await {
            ended??;
        }
        Ok(())
    }

    async fn create_tokens(&self) -> Result<Cast> {
        let mut client = connection::connect(&self.server).await?;
        for ((name, role, ..), secret) in PEOPLE.into_iter().zip(&self.secrets) {
            let contracts = if role == Role::Customer { vec!["acme".to_owned()] } else { Vec::new() };
            let token =
                Some(v1::Token { name: name.to_owned(), role: role.into(), contracts, ..Default::default() });
            client
                .create_token(v1::CreateTokenRequest {
                    token,
                    actor: "demo".to_owned(),
                    secret: secret.clone(),
                })
                .await?;
            // With its first token the server is no longer open.
            client = connection::connect(&self.remote_of(Role::Admin)).await?;
        }
        Ok(Cast {
            billing: connection::connect(&self.remote_of(Role::Billing)).await?,
            operator: connection::connect(&self.remote_of(Role::Operator)).await?,
            customer: connection::connect(&self.remote_of(Role::Customer)).await?,
        })
    }

    fn collector(&self, scratch: &Path, node: &Node) -> Result<Collector> {
        Ok(Collector::open(
            &scratch.join(node.name.as_str()),
            SPOOL_BYTES_MAX,
            self.remote_of(Role::Operator),
        )?)
    }

    /// Sends each node's samples up to `end` through a collector, with the one fault that a collector finds.
    async fn send_history(
        &self,
        mut nodes: Vec<Node>,
        cloud: &Cloud,
        end: Instant,
        scratch: &Path,
    ) -> Result<Vec<Node>> {
        let (faulty, outage) = cloud.fault();
        let reports = [(outage.start, "Xid 79: the GPU has fallen off the bus"), (outage.end, "")];
        let mut collectors = JoinSet::new();
        for node in &mut nodes {
            let mut batches = Vec::from_iter(
                batch_spans(Span::new(cloud.start(), end), HOUR).map(|span| node.batch(span, HOUR)),
            );
            for series in batches.iter_mut().flatten().filter(|series| series.gpu == faulty) {
                let has = |series: &v1::Series, time: Instant| {
                    series.samples.iter().any(|sample| sample.start_time_ms == time.millis())
                };
                let own = reports.iter().filter(|(time, _)| has(series, *time));
                series.health = own
                    .map(|(time, fault)| v1::HealthReport { time: stamp(*time), fault: (*fault).to_owned() })
                    .collect();
                series.samples.retain(|sample| !outage.contains(Instant::EPOCH + sample.start_time_ms));
            }
            let collector = self.collector(scratch, node)?;
            let stream = format!("history-{}", node.name).parse()?;
            collectors.spawn(async move {
                collector.replay(&stream, batches.into_iter().map(Ok), CancellationToken::new()).await
            });
        }
        for delivered in collectors.join_all().await {
            ensure!(delivered?.refused_count == 0, "the server did not take all samples");
        }
        Ok(nodes)
    }
}

async fn import(client: &mut Client, paths: &[PathBuf]) -> Result<()> {
    Upload::new(paths, Default::default())?.send(client, v1::ImportCommit::default()).await.map(drop)
}

/// Sends the node's samples from `start` on, each as its time has passed.
async fn meter(
    collector: Collector,
    mut node: Node,
    mut start: Instant,
    stop: CancellationToken,
) -> Result<()> {
    let stream = format!("live-{}", node.name).parse()?;
    let stopped = stop.clone();
    let next_batch = move || {
        while clock::now() - start < LIVE_SAMPLE && !stopped.is_cancelled() {
            std::thread::sleep(Duration::from_millis(250));
        }
        let span = batch_spans(
            Span::new(start, start + (clock::now() - start) / LIVE_SAMPLE * LIVE_SAMPLE),
            LIVE_SAMPLE,
        )
        .next()?;
        start = span.end;
        Some(Ok(node.batch(span, LIVE_SAMPLE)))
    };
    collector.replay(&stream, std::iter::from_fn(next_batch), stop).await?;
    Ok(())
}

fn send_heartbeats(mut client: Client, node: &Node) -> impl Future<Output = Result<()>> + use<> {
    let gpu = |gpu: &GpuId| v1::GpuStatus {
        gpu: gpu.to_string(),
        method: v1::SampleMethod::Polling.into(),
        problem: String::new(),
    };
    let about = v1::CollectorStatus {
        run_id: "demo".to_owned(),
        node: node.name.to_string(),
        version: "simulated".to_owned(),
        gpus: node.gpus().map(gpu).collect(),
        ..Default::default()
    };
    async move {
        loop {
            let status = Some(v1::CollectorStatus { send_time: stamp(clock::now()), ..about.clone() });
            client.report_status(v1::ReportStatusRequest { status }).await?;
            tokio::time::sleep(Duration::from_secs(10)).await;
        }
    }
}

impl Cast {
    /// Closes three months with a correction between them, and leaves disputes and approvals in each state.
    async fn live_through(&mut self, cloud: &Cloud, late_file: &[PathBuf]) -> Result<()> {
        let [first, second, third, last, _] = cloud.months;
        self.close(first).await?;
        self.close(second).await?;
        import(&mut self.billing, late_file).await?;
        self.close(third).await?;

        let upheld = open_dispute(
            &mut self.customer,
            "acme",
            second,
            "420.00",
            "Two evaluation runs could not start, and were billed all the same.",
        )
        .await?;
        let decision = v1::DecideDisputeRequest {
            id: upheld,
            state: v1::DisputeState::Upheld.into(),
            amount: Some("280.00".to_owned()),
            text: "The first run failed on our storage, and we credit it. The second ran for six hours."
                .to_owned(),
            ..Default::default()
        };
        self.billing.decide_dispute(decision).await?;
        open_dispute(
            &mut self.customer,
            "acme",
            third,
            "150.00",
            "We released a GPU on the 12th, and it seems to be billed for longer.",
        )
        .await?;

        self.concede("dunlin", last, "2400.00", "Slow interconnect in the first week").await?;
        let approval = v1::DecideApprovalRequest {
            id: 1,
            state: v1::ApprovalState::Approved.into(),
            note: "The switch logs bear it out.".to_owned(),
            actor: String::new(),
        };
        self.operator.decide_approval(approval).await?;
        self.concede("borealis", last, "8000.00", "Second node not used while the project was paused").await
    }

    async fn close(&mut self, period: Period) -> Result<()> {
        let request = v1::ClosePeriodRequest { period: period.to_string(), ..Default::default() };
        let results = self.billing.close_period(request).await?.into_inner().results;
        ensure!(results.iter().all(|result| result.number.is_some()), "the demo's {period} did not close");
        Ok(())
    }

    /// Proposes a concession, which is above the limit and so waits.
    async fn concede(&mut self, contract: &str, period: Period, amount: &str, reason: &str) -> Result<()> {
        let concession = v1::Concession {
            contract: contract.to_owned(),
            id: "goodwill".to_owned(),
            period: period.to_string(),
            value: Some(v1::concession::Value::Amount(amount.to_owned())),
            reason: reason.to_owned(),
            model: String::new(),
        };
        let fact = Some(v1::Fact { kind: Some(Kind::Concession(concession)) });
        let change =
            v1::FactChange { fact, reason: "Agreed with the account team".to_owned(), ..Default::default() };
        match self
            .billing
            .write_facts(v1::WriteFactsRequest { changes: vec![change], ..Default::default() })
            .await
        {
            Err(status) if status.code() != Code::FailedPrecondition => Err(status.into()),
            _ => Ok(()),
        }
    }
}

/// Queries the period's line for on-demand H100s, and returns the dispute's id.
async fn open_dispute(
    client: &mut Client,
    contract: &str,
    period: Period,
    amount: &str,
    reason: &str,
) -> Result<i64> {
    let request = v1::OpenDisputeRequest {
        contract: contract.to_owned(),
        period: period.to_string(),
        line_id: "on_demand/H100/2.80".to_owned(),
        amount: Some(amount.to_owned()),
        reason: reason.to_owned(),
        ..Default::default()
    };
    Ok(client.open_dispute(request).await?.into_inner().dispute.unwrap_or_default().id)
}
