//! A ledger whose history is on disk, against a replay of its whole journal in memory.

use gpuledger_api::{statement_message, v1};
use gpuledger_bundle::verify_ledger;
use gpuledger_core::facts::{Change, Fact, Kind};
use gpuledger_core::reconcile::{Readiness, Reconciler};
use gpuledger_core::{Batch, DAY, Instant, Millis, Period, Span, Zone};
use gpuledger_ledger::{AsOf, Closing, EvidenceBuilder, Ledger, Options, Snapshot, Write};
use gpuledger_testkit::worlds::{CONTRACTS, Dice, GPU_COUNT, beginning, name};
use prost::Message;

use crate::support::{Sandbox, files_under};

const SEEDS: u64 = 24;
const FIRST_MONTH: &str = "2026-01";
const LAST_MONTH: &str = "2026-09";

/// All that a caller can be told at one position, as bytes.
#[derive(Debug, PartialEq)]
struct Answers {
    statements: Vec<Vec<u8>>,
    /// Each contract's next statement, with the list of inputs that a close would commit to.
    closings: Vec<(Vec<u8>, Vec<u8>)>,
    allocations: Vec<String>,
}

pub(crate) fn open(sandbox: &Sandbox) -> Ledger {
    Ledger::open(&sandbox.path("ledger"), Options::default()).unwrap()
}

fn periods() -> impl Iterator<Item = Period> {
    name::<Period>(FIRST_MONTH).through(name(LAST_MONTH))
}

/// The contract's next statement, if its period is over, and whether the work on it skipped earlier periods.
fn next_closing(snapshot: &Snapshot, contract: &str) -> Option<(Closing, bool)> {
    let contract = snapshot.book.billed_contract(&name(contract))?;
    periods().find_map(|period| {
        let snapshot = snapshot.for_evidence();
        let evidence = EvidenceBuilder::new(&snapshot);
        let Readiness::Ready(draft, _, facts) = evidence.reconciler().readiness(contract, period).unwrap()
        else {
            return None;
        };
        let statement = statement_message(&draft, snapshot.position);
        let inputs = evidence.finish(&contract.id, facts).unwrap();
        Some((Closing { statement, inputs: inputs.encode_to_vec() }, inputs.resumption.is_some()))
    })
}

fn drafts(snapshot: &Snapshot, reconciler: &Reconciler) -> Vec<v1::Statement> {
    let mut drafts = Vec::new();
    for contract in CONTRACTS.iter().filter_map(|id| snapshot.book.billed_contract(&name(id))) {
        let last_closed = snapshot.book.closed_periods(&contract.id).last();
        let first = last_closed.map_or(name(FIRST_MONTH), |closed| closed.period.next());
        let statements = reconciler.statements(contract, first, first.next()).unwrap();
        drafts.extend(statements.iter().map(|statement| statement_message(statement, snapshot.position)));
    }
    drafts
}

fn answers(ledger: &Ledger, position: i64, time: Instant) -> Answers {
    let snapshot = ledger.snapshot(AsOf { position: Some(position), time: Some(time) }, time).unwrap();
    let closed = snapshot.numbers_after(0).map(|number| snapshot.closed_statement(number).unwrap().unwrap());
    let statements = closed.chain(drafts(&snapshot, &snapshot.reconciler()));
    let closings = CONTRACTS.iter().filter_map(|contract| next_closing(&snapshot, contract));
    let allocations = snapshot.list(Kind::Allocation, None).map(|last| snapshot.versions(&last?.change.name));
    Answers {
        statements: statements.map(|statement| statement.encode_to_vec()).collect(),
        closings: closings.map(|(closing, _)| (closing.statement.encode_to_vec(), closing.inputs)).collect(),
        allocations: allocations.map(|versions| format!("{:?}", versions.unwrap())).collect(),
    }
}

/// Closes the contract's next period. Returns the statement, and whether the work on it skipped earlier periods.
pub(crate) fn close_next(
    ledger: &Ledger,
    contract: &str,
    now: Instant,
) -> gpuledger_ledger::Result<Option<(v1::Statement, bool)>> {
    let prepare = |snapshot: &Snapshot, number: i64| {
        let Some((draft, is_resumed)) = next_closing(snapshot, contract) else {
            return Ok((Vec::new(), None));
        };
        let statement = v1::Statement {
            state: v1::StatementState::Closed.into(),
            number: Some(number),
            close_time: gpuledger_api::fields::stamp(snapshot.time),
            ..draft.statement
        };
        Ok((
            vec![Closing { statement: statement.clone(), inputs: draft.inputs }],
            Some((statement, is_resumed)),
        ))
    };
    ledger.close(("tester", None), || now, prepare)
}

/// Tells a ledger of its months as they pass, and of earlier ones late.
struct Story {
    dice: Dice,
    told: Vec<Change>,
    now: Instant,
    /// A contract that rounds sessions is always worked out from its start, so most stories have none.
    has_sessions: bool,
}

impl Story {
    fn write(&mut self, ledger: &Ledger, mut changes: Vec<Change>) {
        let revision = ledger.position() + 1;
        for change in &mut changes {
            change.revision = revision;
            if let Some(Fact::Allocation(allocation)) = &mut change.fact {
                allocation.session.take_if(|_| !self.has_sessions);
            }
        }
        match ledger.write(Write { changes: changes.clone(), ..Write::default() }, self.now) {
            Ok(_) => self.told.extend(changes),
            Err(error) => assert!(error.to_string().contains("billing_start: 2026-"), "{error}"),
        }
    }

    /// A fact of the last few weeks, or of the last closed month or two. The dice's own are all of the first three months.
    fn recent_fact(&mut self) -> Option<Fact> {
        let mut fact = self.dice.fact();
        let age = self.dice.pick(&[20, 50, 50]) * DAY;
        let shift: Millis = (self.now - beginning() - age).max(0);
        let span = match &mut fact {
            Fact::Allocation(allocation) => {
                allocation.id = Some(name(format!("job-{}", self.told.len())));
                &mut allocation.span
            }
            Fact::Incident(incident) => &mut incident.span,
            _ => return None,
        };
        let start = beginning() + shift + (span.start - beginning()) / 2;
        *span = Span::new(start, start + span.length().min(40 * DAY));
        Some(fact)
    }

    /// An earlier allocation with another end, or another customer.
    fn amended_allocation(&mut self) -> Option<Fact> {
        let Some(Fact::Allocation(mut allocation)) = self.dice.pick(&self.told).fact else { return None };
        if self.dice.one_in(3) {
            allocation.contract = name(self.dice.pick(&CONTRACTS));
        } else {
            allocation.span.end = allocation.span.start + self.dice.below(70) * DAY;
        }
        Some(Fact::Allocation(allocation))
    }

    fn tell_something(&mut self, ledger: &Ledger) {
        let change = match self.dice.below(24) {
            0 => return self.send_samples(ledger),
            1 => Some(Change::withdrawal(self.dice.pick(&self.told).name)),
            2 | 3 => self.amended_allocation().map(Change::from),
            4 => Some(self.dice.fact().into()),
            5 => {
                let gpu = self.dice.below(GPU_COUNT as i64) as usize;
                Some(self.dice.stay(gpu, None).into())
            }
            _ => self.recent_fact().map(Change::from),
        };
        self.write(ledger, change.into_iter().collect());
    }

    fn send_samples(&mut self, ledger: &Ledger) {
        let batch = Batch {
            stream: name("s"),
            sequence: ledger.position(),
            series: vec![self.dice.series()],
            census: None,
            actor: None,
            caveats: Vec::new(),
        };
        ledger.append(vec![batch.into()], self.now).unwrap();
        // A list of inputs would seal them, and so take a position that the replay lacks.
        ledger.seal(self.now).unwrap();
    }

    /// Saves the history, restarts with or without a file of it, or does neither.
    fn disturb(&mut self, ledger: Ledger, sandbox: &Sandbox) -> Ledger {
        if self.dice.one_in(2) {
            ledger.save_history().unwrap();
        }
        if !self.dice.one_in(6) {
            return ledger;
        }
        drop(ledger);
        let files = files_under(&sandbox.path("ledger/history"));
        if !files.is_empty() && self.dice.one_in(3) {
            let file = self.dice.pick(&files);
            let length = file.metadata().unwrap().len() as usize;
            std::fs::write(file, vec![0x5a; length]).unwrap();
        }
        open(sandbox)
    }
}

#[test]
fn history_on_disk_gives_the_statements_and_inputs_of_a_full_replay() {
    let mut resumed_count = 0;
    let mut resumed_correction_count = 0;
    let mut corrected_periods = std::collections::BTreeSet::new();
    for seed in 0..std::env::var("GPULEDGER_SEEDS").map_or(SEEDS, name) {
        let sandbox = Sandbox::new();
        let mut ledger = open(&sandbox);
        let mut story =
            Story { dice: Dice::new(seed), told: Vec::new(), now: beginning(), has_sessions: seed % 4 == 0 };
        let facts = story.dice.facts();
        story.write(&ledger, facts);

        let mut replayed = Vec::new();
        for period in periods().skip(1) {
            story.now = period.span(&Zone::default()).end + 2 * DAY;
            for _ in 0..story.dice.pick(&[1, 3, 8]) {
                story.tell_something(&ledger);
                ledger = story.disturb(ledger, &sandbox);
            }

            // A copy has no saved history, and a journal this short is replayed whole.
            drop(ledger);
            let replay = Ledger::open_copy(&sandbox.path("ledger")).unwrap();
            assert!(!replay.root().join("history").exists());
            let position = replay.position();
            let expected = answers(&replay, position, story.now);
            ledger = open(&sandbox);
            assert_eq!(answers(&ledger, position, story.now), expected, "seed {seed}, {period}");
            replayed.push((position, story.now, expected));

            let snapshot = ledger.snapshot(AsOf::default(), story.now).unwrap();
            let from_the_start = drafts(&snapshot, &snapshot.reconciler().resuming(None));
            assert_eq!(drafts(&snapshot, &snapshot.reconciler()), from_the_start, "seed {seed}, {period}");
            drop(snapshot);

            for contract in CONTRACTS {
                while let Some((statement, is_resumed)) = close_next(&ledger, contract, story.now).unwrap() {
                    resumed_count += usize::from(is_resumed);
                    resumed_correction_count += usize::from(is_resumed && !statement.corrections.is_empty());
                    corrected_periods
                        .extend(statement.corrections.into_iter().map(|correction| correction.period));
                    ledger = story.disturb(ledger, &sandbox);
                }
            }
        }

        for (position, time, expected) in replayed {
            assert_eq!(answers(&ledger, position, time), expected, "seed {seed}, position {position}");
        }
        verify_ledger(&ledger, &[]).unwrap();
    }
    assert!(resumed_count > 30 && resumed_correction_count > 5, "{resumed_count} {resumed_correction_count}");
    assert!(corrected_periods.len() >= 7, "{corrected_periods:?}");
}
