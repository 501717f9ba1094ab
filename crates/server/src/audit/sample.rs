//! Draws a seeded sample of a period's lines. Anyone with the statements and the seed can draw it again.

use gpuledger_api::v1;
use gpuledger_core::Period;
use gpuledger_core::facts::Contract;
use gpuledger_ledger::{Ledger, Snapshot};
use prost::Message;
use rayon::prelude::*;
use sha2::{Digest, Sha256};

use crate::failure::Answer;
use crate::lookup::{Detail, as_of, closed_statement, open_statements, whole_explanation, without_lists};

// These keep 100 lines within what a gRPC client takes.
const STEPS_MAX: usize = 50;
const FACTS_MAX: usize = 50;
const FACT_BYTES_MAX: usize = 250;
const INTERVALS_MAX: usize = 100;

/// A line, and as much of its statement as finds it again.
struct Candidate {
    line: v1::SampledLine,
    period: String,
}

/// The SHA-256 of the seed, the contract, the statement's number or "draft", and the line's id, each on a line.
fn draw(seed: &str, statement: &v1::Statement, line: &v1::Line) -> String {
    let number = statement.number.map_or("draft".to_owned(), |number| number.to_string());
    hex::encode(Sha256::digest(format!("{seed}\n{}\n{number}\n{}\n", statement.contract, line.id)))
}

/// The contract's statements that are filed under `period`, or else its draft.
fn statements_of(snapshot: &Snapshot, contract: &Contract, period: Period) -> Answer<Vec<v1::Statement>> {
    let closed = snapshot.book.closed_periods(&contract.id).iter().filter(|closed| closed.period == period);
    let closed: Vec<_> =
        closed.map(|closed| closed_statement(snapshot, closed.number)).collect::<Answer<_>>()?;
    if closed.is_empty() { open_statements(snapshot, contract, (period, period), false) } else { Ok(closed) }
}

#[derive(Default)]
struct Population {
    line_count: i64,
    statement_count: i64,
    draft_count: i64,
    /// The lines with the lowest draws.
    drawn: Vec<Candidate>,
}

impl Population {
    fn of(statements: &[v1::Statement], seed: &str) -> Self {
        let mut population = Self::default();
        for statement in statements {
            population.statement_count += 1;
            population.draft_count += i64::from(statement.number.is_none());
            population.line_count += statement.lines.len() as i64;
            population.drawn.extend(statement.lines.iter().map(|line| Candidate {
                period: statement.period.clone(),
                line: v1::SampledLine {
                    draw: draw(seed, statement, line),
                    contract: statement.contract.clone(),
                    customer: statement.customer.clone(),
                    statement_number: statement.number,
                    statement_sha256: statement.attestation.as_ref().map(|signed| signed.sha256.clone()),
                    currency_code: statement.currency_code.clone(),
                    line: Some(without_lists(line.clone())),
                    ..Default::default()
                },
            }));
        }
        population
    }

    fn join(mut self, other: Self, size: usize) -> Self {
        self.line_count += other.line_count;
        self.statement_count += other.statement_count;
        self.draft_count += other.draft_count;
        self.drawn.extend(other.drawn);
        self.drawn.sort_by(|one, other| one.line.draw.cmp(&other.line.draw));
        self.drawn.truncate(size);
        self
    }
}

pub(crate) fn draw_sample(
    ledger: &Ledger,
    snapshot: &Snapshot,
    contracts: Vec<&Contract>,
    (period, seed, size): (Period, &str, usize),
) -> Answer<v1::SampleLinesResponse> {
    let of_contract =
        |contract| Ok(Population::of(&statements_of(&snapshot.clone(), contract, period)?, seed));
    let join = |one: Population, other| Answer::Ok(one.join(other, size));
    let population = contracts.into_par_iter().map(of_contract).try_reduce(Population::default, join)?;

    let drawn = Population::default().join(population, size);
    let lines = drawn.drawn.into_par_iter().map(|candidate| with_evidence(ledger, snapshot, candidate));
    Ok(v1::SampleLinesResponse {
        period: period.to_string(),
        seed: seed.to_owned(),
        population_count: drawn.line_count,
        statement_count: drawn.statement_count,
        draft_count: drawn.draft_count,
        lines: lines.collect::<Answer<_>>()?,
        as_of: as_of(snapshot),
    })
}

fn with_evidence(ledger: &Ledger, snapshot: &Snapshot, candidate: Candidate) -> Answer<v1::SampledLine> {
    let Candidate { mut line, period } = candidate;
    let asked = match line.statement_number {
        Some(number) => v1::GetStatementRequest { number, ..Default::default() },
        None => v1::GetStatementRequest { contract: line.contract.clone(), period, ..Default::default() },
    };
    let id = line.line.as_ref().map_or("", |line| &line.id);
    let whole = whole_explanation(ledger, &snapshot.clone(), &asked, id)?;

    let interval = |detail| if let Detail::Interval(interval) = detail { Some(interval) } else { None };
    line.intervals = whole.details.into_iter().filter_map(interval).collect();
    line.steps = whole.heading.steps;
    line.facts = whole.facts;
    line.abridged =
        line.intervals.len() > INTERVALS_MAX || line.steps.len() > STEPS_MAX || line.facts.len() > FACTS_MAX;
    line.intervals.truncate(INTERVALS_MAX);
    line.steps.truncate(STEPS_MAX);
    line.facts.truncate(FACTS_MAX);
    for change in line.facts.iter_mut().filter_map(|version| version.change.as_mut()) {
        change.fact.take_if(|fact| fact.encoded_len() > FACT_BYTES_MAX);
    }
    Ok(line)
}
