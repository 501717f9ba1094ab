//! Random late facts between closes: what was issued always adds up to a fresh calculation.

use std::collections::BTreeMap;

use gpuledger_api::v1::{self, import_request::Part};
use gpuledger_core::facts::{Change, Fact};
use gpuledger_core::{Batch, DAY, Instant, Period, Span};
use prost::Message;
use rust_decimal::Decimal;
use serde_json::Value;
use tokio_stream::StreamExt;

use crate::audit::assert_gaps_are_accounted_for;
use crate::exports::assert_exports_add_up;
use crate::postings::assert_postings_tie_to_the_statements;
use crate::support::{Client, Sandbox, Server};
use gpuledger_testkit::worlds::{CONTRACTS, Dice, GPU_COUNT, months, name};

const SEEDS: u64 = 24;

/// Two ledgers that are told the same things, of which only the first ever closes.
struct Twins {
    dice: Dice,
    clients: [Client; 2],
    told: Vec<Change>,
    revision: i64,
}

impl Twins {
    async fn write(&mut self, changes: Vec<Change>) {
        self.revision += 1;
        let messages = changes.iter().map(|it| v1::FactChange { revision: self.revision, ..it.into() });
        let request = v1::WriteFactsRequest { changes: messages.collect(), ..Default::default() };
        if let Err(status) = self.clients[0].write_facts(request.clone()).await {
            return assert!(status.message().contains("billing_start: 2026-"), "{status}");
        }
        self.clients[1].write_facts(request).await.unwrap();
        self.told.extend(changes);
    }

    async fn send_samples(&mut self) {
        self.revision += 1;
        let (mut series, is_import) = (self.dice.series(), self.dice.one_in(2));
        series.device.found = (!is_import && self.dice.one_in(2)).then(|| self.dice.instant());
        let batch = Batch {
            stream: name("s"),
            sequence: self.revision,
            series: vec![series],
            census: None,
            actor: None,
            caveats: Vec::new(),
        };
        let batch = v1::SampleBatch::new(&batch, |series| series.into());
        for client in &mut self.clients {
            if is_import {
                let parts = [
                    Part::SampleFile("f".into()),
                    Part::Series(batch.series[0].clone()),
                    Part::Commit(Default::default()),
                ];
                let answer = client
                    .import(tokio_stream::iter(parts.map(|it| v1::ImportRequest { part: Some(it) })))
                    .await;
                let names =
                    answer.unwrap().into_inner().sample_files.into_iter().map(|it| it.result.unwrap().name);
                self.told.extend(names.map(|it| Change::withdrawal(name(it))));
            } else {
                let request = tokio_stream::once(v1::StreamSamplesRequest {
                    batch: Some(batch.clone()),
                    ..Default::default()
                });
                client.stream_samples(request).await.unwrap().into_inner().next().await.unwrap().unwrap();
            }
        }
    }

    /// The latest version of something told before, with another end or a dated term.
    fn amended(&mut self, earlier: &Change) -> Option<Fact> {
        let mut fact = self.told.iter().rfind(|it| it.name == earlier.name)?.fact.clone()?;
        let span: &mut Span = match &mut fact {
            Fact::Contract(contract) if self.dice.one_in(2) => {
                contract.amendments = vec![self.dice.amendment()];
                return Some(fact);
            }
            Fact::Contract(contract) => &mut contract.term,
            Fact::Allocation(row) if self.dice.one_in(3) => {
                row.labels = self.dice.labels();
                return Some(fact);
            }
            Fact::Allocation(it) => &mut it.span,
            Fact::Incident(it) => &mut it.span,
            Fact::Undelivered(it) => &mut it.span,
            Fact::Gpu(it) => &mut it.service,
            _ => return None,
        };
        span.end = if self.dice.one_in(5) { Instant::NEVER } else { span.start + self.dice.below(70) * DAY };
        Some(fact)
    }

    async fn tell_something(&mut self) {
        let earlier = self.dice.pick(&self.told);
        let contract =
            self.told.iter().rfind(|it| matches!(it.fact, Some(Fact::Contract(_)))).cloned().unwrap();
        let (id, gpu) = (self.dice.pick(&CONTRACTS), self.dice.below(GPU_COUNT as i64) as usize);
        let change = match self.dice.below(16) {
            0..=2 => return self.send_samples().await,
            3..=5 => Some(Change::withdrawal(earlier.name)),
            6..=8 => self.amended(&earlier).map(Change::from),
            9 => self.amended(&contract).map(Change::from),
            10 => Some(Fact::Contract(Box::new(self.dice.contract(id))).into()),
            11 => Some(self.dice.stay(gpu, None).into()),
            _ => Some(self.dice.fact().into()),
        };
        self.write(change.into_iter().collect()).await;
    }

    async fn statements(&mut self, ledger: usize, last: Period, by: &str) -> Vec<v1::Statement> {
        let (first_period, last_period) = ("2025-12".to_owned(), last.to_string());
        let request = v1::ListStatementsRequest {
            first_period,
            last_period,
            page_size: 1000,
            by: by.to_owned(),
            with_incidents: !by.is_empty(),
            ..Default::default()
        };
        self.clients[ledger].list_statements(request).await.unwrap().into_inner().statements
    }

    /// Issues one contract's corrections by themselves. Returns whether any waited.
    async fn issue_corrections(&mut self) -> bool {
        let contract = self.dice.pick(&CONTRACTS).to_owned();
        let request = v1::ClosePeriodRequest { contract, corrections: true, ..Default::default() };
        let mut outcomes = Vec::new();
        for _ in 0..2 {
            match self.clients[0].close_period(request.clone()).await {
                Ok(answer) => outcomes.push(answer.into_inner().results[0].outcome()),
                Err(status) => assert_eq!(status.code(), tonic::Code::NotFound, "withdrawn before any close"),
            }
        }
        assert!(outcomes.iter().skip(1).all(|retry| *retry == v1::CloseOutcome::NoStatement));
        outcomes.first() == Some(&v1::CloseOutcome::Closed)
    }

    /// Each team has been billed what it would be afresh, if its contract's last statement is of this `period`.
    async fn assert_parts_add_up(&mut self, period: Period, seed: u64) {
        let closed = self.statements(0, period, "team").await;
        let fresh = self.statements(1, period, "team").await;
        for last in closed.iter().filter(|statement| statement.period == period.to_string()) {
            let dues = |statements: &[v1::Statement]| {
                let own = statements.iter().filter(|statement| statement.contract == last.contract);
                let mut dues: BTreeMap<String, Decimal> = BTreeMap::new();
                for part in own.flat_map(|statement| &statement.breakdown) {
                    *dues.entry(part.value.clone()).or_default() +=
                        name::<Decimal>(&part.money.as_ref().unwrap().due);
                }
                dues.retain(|_, due| !due.is_zero());
                dues
            };
            assert_eq!(dues(&closed), dues(&fresh), "seed {seed}, {period}, {}", last.contract);
        }
    }

    /// Every period that is open up to `last`, waiving whatever blocks it. Returns how many were left out as empty.
    async fn close_through(&mut self, last: Period, skip_empty: bool) -> usize {
        let mut skipped_count = 0;
        for (contract, period) in
            CONTRACTS.iter().flat_map(|id| name::<Period>("2026-01").through(last).map(move |it| (id, it)))
        {
            let (contract, period) = (contract.to_string(), period.to_string());
            let (waiver_reason, actor) = ("a test".to_owned(), "tester".to_owned());
            let request = v1::ClosePeriodRequest {
                contract,
                period,
                waiver_reason,
                actor,
                skip_empty,
                ..Default::default()
            };
            match self.clients[0].close_period(request).await {
                Ok(answer) => {
                    let outcome = answer.into_inner().results[0].outcome();
                    assert_ne!(outcome, v1::CloseOutcome::Blocked);
                    skipped_count += usize::from(outcome == v1::CloseOutcome::Skipped);
                }
                Err(status) => assert_eq!(status.code(), tonic::Code::NotFound, "withdrawn before any close"),
            }
        }
        skipped_count
    }
}

type Sums = BTreeMap<(String, String, String), Decimal>;

/// Every figure, by contract and period, with each correction counted in the period that it corrects.
fn sums(statements: &[&v1::Statement]) -> Sums {
    let mut sums = Sums::new();
    for statement in statements {
        let json = gpuledger_api::json::to_json(*statement).unwrap();
        for part in json["corrections"].as_array().unwrap().iter().chain([&json]) {
            let figures = ["hours", "money"].into_iter().flat_map(|group| part[group].as_object().unwrap());
            let figures = figures
                .filter(|(key, value)| !["corrections", "due"].contains(&key.as_str()) && !value.is_null());
            let lines = part["lines"].as_array().unwrap().iter().filter(|line| line["kind"] != "correction");
            let total: Decimal = lines.map(|line| number(&line["amount"])).sum();
            for (key, value) in
                figures.map(|(key, value)| (key.clone(), number(value))).chain([("lines".to_owned(), total)])
            {
                let period = part["period"].as_str().unwrap().to_owned();
                *sums.entry((statement.contract.clone(), period, key)).or_default() += value;
            }
        }
    }
    sums.retain(|_, sum| !sum.is_zero());
    sums
}

fn number(value: &Value) -> Decimal {
    name(value.as_str().unwrap())
}

fn due(statements: &[&v1::Statement]) -> Decimal {
    statements.iter().map(|it| name::<Decimal>(&it.money.as_ref().unwrap().due)).sum()
}

fn assert_balances_follow_on(statements: &[&v1::Statement], seed: u64) {
    let ends = |statement: &v1::Statement, end: fn(&v1::Balance) -> &String| -> BTreeMap<_, Decimal> {
        let all = statement
            .balances
            .iter()
            .map(|it| ((it.kind.clone(), it.id.clone(), it.unit.clone()), name(end(it))));
        all.filter(|(_, amount): &(_, Decimal)| !amount.is_zero()).collect()
    };
    for pair in statements.windows(2).filter(|pair| pair[0].contract == pair[1].contract) {
        assert_eq!(ends(pair[0], |it| &it.closing), ends(pair[1], |it| &it.opening), "seed {seed}");
    }
}

/// Every statement is recomputed from its bundle alone, and the audit accounts for every hour.
fn assert_outsiders_agree([sandbox, fresh]: &[Sandbox; 2], servers: [Server; 2], count: usize, seed: u64) {
    let [server, _] = &servers;
    let (place, key) =
        (format!("--server {}", server.url), sandbox.ok(&format!("key --server {}", server.url)));
    let feed = sandbox.ok(&format!("feed {place} --format json"));
    let closed = serde_json::Deserializer::from_str(&feed).into_iter::<Value>().map(Result::unwrap);
    assert_eq!(feed.matches("\"signature\"").count(), count, "seed {seed}");
    for (index, statement) in closed.enumerate().filter(|(index, _)| (*index as u64 + seed).is_multiple_of(3))
    {
        let number = statement["number"].as_str().unwrap();
        sandbox.ok(&format!("bundle --number {number} --out {seed}-{index} {place}"));
        sandbox.ok(&format!("verify {seed}-{index} --key {key}"));
    }
    drop(servers.map(Server::kill));
    assert_eq!(
        sandbox.json(&format!("verify --data ledger --key {key}"))["statement_count"],
        count,
        "seed {seed}"
    );
    let month = format!("--data ledger --period {}", months().1);
    sandbox.ok(&format!("audit {month}"));
    let all = format!("statement --data ledger --period {}..2026-09", months().0);
    assert_exports_add_up(sandbox, &all);
    assert_postings_tie_to_the_statements(sandbox);
    assert_exports_add_up(sandbox, &format!("{all} --by team"));
    let statements = fresh.json(&format!("statement {month}"))["statements"].take();
    assert_gaps_are_accounted_for(&fresh.json(&format!("audit {month}")), statements.as_array().unwrap());
}

#[tokio::test]
async fn what_was_issued_adds_up_to_a_fresh_calculation_and_never_changes() {
    let seeds = std::env::var("GPULEDGER_SEEDS").map_or(SEEDS, name);
    let (mut up, mut down, mut after_the_term, mut credit_notes) = (0, 0, 0, 0);
    let mut skipped = 0;
    for seed in 0..seeds {
        let sandboxes = [Sandbox::new(), Sandbox::new()];
        let [mut server, fresh_server] = sandboxes.each_ref().map(Sandbox::serve);
        let clients = [server.client().await, fresh_server.client().await];
        let mut twins = Twins { dice: Dice::new(seed), clients, told: Vec::new(), revision: 0 };
        let facts = twins.dice.facts();
        twins.write(facts).await;
        let mut frozen: BTreeMap<i64, Vec<u8>> = BTreeMap::new();
        for period in months().0.through(name("2026-09")) {
            // Few at a time, so that one fact's reach cannot hide another's.
            for _ in 0..twins.dice.pick(&[1, 1, 2, 5]) {
                twins.tell_something().await;
                credit_notes += usize::from(twins.dice.one_in(4) && twins.issue_corrections().await);
            }
            if twins.dice.one_in(8) {
                server.kill();
                server = sandboxes[0].serve();
                twins.clients[0] = server.client().await;
            }
            let skips_empty = seed % 2 == 1;
            skipped += twins.close_through(period, skips_empty).await;
            let (mut all, fresh) =
                (twins.statements(0, period, "").await, twins.statements(1, period, "").await);
            all.retain(|statement| !skips_empty || statement.number.is_some() || !statement.lines.is_empty());
            let (closed, fresh): (Vec<_>, Vec<_>) = (all.iter().collect(), fresh.iter().collect());
            for statement in &closed {
                let bytes = statement.encode_to_vec();
                assert_eq!(
                    *frozen.entry(statement.number.unwrap()).or_insert(bytes.clone()),
                    bytes,
                    "seed {seed}"
                );
            }
            assert_eq!(
                Vec::from_iter(frozen.keys().copied()),
                Vec::from_iter(1..=closed.len() as i64),
                "seed {seed}"
            );
            assert_eq!(sums(&closed), sums(&fresh), "seed {seed}, {period}");
            assert_eq!(due(&closed), due(&fresh), "seed {seed}, {period}");
            assert_balances_follow_on(&closed, seed);
            twins.assert_parts_add_up(period, seed).await;
            for statement in closed.iter().filter(|it| it.period == period.to_string()) {
                for correction in &statement.corrections {
                    assert!(correction.late_samples || !correction.facts.is_empty(), "seed {seed}, {period}");
                    up += usize::from(name::<Decimal>(&correction.amount) > Decimal::ZERO);
                    down += usize::from(correction.amount.starts_with('-'));
                    after_the_term += usize::from(statement.start_time == statement.end_time);
                }
            }
        }
        assert_outsiders_agree(&sandboxes, [server, fresh_server], frozen.len(), seed);
    }
    assert!(
        up > 10 && down > 10 && after_the_term > 10 && credit_notes > 10 && skipped > 10,
        "{up} {down} {after_the_term} {credit_notes} {skipped}"
    );
}
