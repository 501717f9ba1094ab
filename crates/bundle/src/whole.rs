//! Checks a whole ledger: every file, every signature, and every closed statement from its facts.

use std::collections::HashMap;

use gpuledger_api::store::Inputs;
use gpuledger_api::v1;
use gpuledger_core::Closed;
use gpuledger_ledger::{
    AsOf, EvidenceBuilder, Ledger, SampleCounts, Snapshot, StatementLocation, catching, read_spans,
};
use gpuledger_proof::{KeyChain, VerifierKey};

use crate::export::present;
use crate::statement::{Scope, check_attestation, figures_of, recompute};
use crate::{Error, Result, about, ensure, entries, unreadable};

pub struct VerifiedLedger {
    pub statement_count: i64,
    pub samples: SampleCounts,
    /// How many of the log's first entries the last close's checkpoint covers.
    pub signed_entry_count: u64,
    /// Statements that are whole and signed, but that this release cannot work out again: each one's
    /// number, and why. `statement_count` leaves them out.
    pub not_recomputed: Vec<(i64, String)>,
}

/// With no `trusted` keys, the ledger's own are taken on trust.
pub fn verify_ledger(ledger: &Ledger, trusted: &[VerifierKey]) -> Result<VerifiedLedger> {
    let verified = check_ledger(ledger, trusted)?;
    match verified.not_recomputed.first() {
        Some((_, why)) => Err(Error::Failed(why.clone())),
        None => Ok(verified),
    }
}

/// Like [`verify_ledger`], but it fails only on a hash or a signature, which no change of rules can upset.
pub fn check_ledger(ledger: &Ledger, trusted: &[VerifierKey]) -> Result<VerifiedLedger> {
    catching(|| check_all(ledger, trusted))
}

fn check_all(ledger: &Ledger, trusted: &[VerifierKey]) -> Result<VerifiedLedger> {
    if !trusted.is_empty() {
        ensure(!ledger.keys().is_empty(), || {
            "the ledger has never had a key, so it is not the one that the given key signed".to_owned()
        })?;
        ledger.key_chain().check_trust(trusted).map_err(about("the ledger"))?;
    }
    let mut verified = VerifiedLedger {
        statement_count: 0,
        samples: ledger.check_samples()?,
        signed_entry_count: 0,
        not_recomputed: Vec::new(),
    };
    let latest = ledger.snapshot(AsOf::default(), Default::default())?;
    // The hash of each contract's latest statement so far.
    let mut previous: HashMap<String, String> = HashMap::new();
    let mut last_number = 0;
    for number in latest.numbers_after(0) {
        let statement = present(latest.closed_statement(number)?)?;
        let location = present(ledger.locate_statement(number))?;
        let due = ledger.last_number_at(location.position - 1).max(last_number) + 1;
        ensure(statement.number == Some(due), || {
            format!("statement {} stands where number {due} should", statement.number())
        })?;

        let keys = keys_before(ledger, location.entry)?;
        let hash = statement.attestation.clone().unwrap_or_default().sha256;
        let before = previous.insert(statement.contract.clone(), hash).unwrap_or_default();
        let carried = check_attestation(&statement, &before, &keys.latest_alone())?;
        ensure(Some(&carried) == ledger.checkpoint_at(location.close.start).as_ref(), || {
            format!(
                "the journal before statement {number} is not what was signed then: one of its first {} entries was changed, added or removed",
                carried.size
            )
        })?;

        let (snapshot, listed) = check_inputs(ledger, &statement, &location)?;
        match check_figures(&snapshot, &statement, &listed) {
            Ok(()) => verified.statement_count += 1,
            Err(Error::Failed(why)) => verified.not_recomputed.push((number, why)),
            Err(unreadable) => return Err(unreadable),
        }
        last_number = number;
        verified.signed_entry_count = carried.size;
    }
    Ok(verified)
}

/// The keys that the ledger had recorded before the entry at `index`.
fn keys_before(ledger: &Ledger, index: u64) -> Result<KeyChain> {
    let earlier = ledger.keys().into_iter().take_while(|(entry, _)| *entry < index);
    let notes: Vec<String> = earlier.map(|(_, key)| key.note).collect();
    KeyChain::read(notes.iter().map(String::as_str)).map_err(about("the ledger"))
}

/// Checks the hashes of the samples that the statement was closed on. Returns the ledger as it then
/// was, under the statement's rules, and the list of its inputs.
fn check_inputs<'a>(
    ledger: &'a Ledger,
    statement: &v1::Statement,
    location: &StatementLocation,
) -> Result<(Snapshot<'a>, Inputs)> {
    let Closed { number, position, time, rules, .. } = figures_of(statement)?;
    let mut snapshot = ledger.snapshot(AsOf { position: Some(position), time: Some(time) }, time)?;
    snapshot.book = snapshot.book.under(rules);
    ensure(snapshot.last_number() == ledger.last_number_at(location.position - 1), || {
        format!("statement {number} was worked out from before an earlier close")
    })?;
    let listed = entries::inputs(&present(ledger.entry(location.inputs_entry())?)?, statement)?;
    for inputs in &listed.gpus {
        let gpu = inputs.gpu.parse().map_err(unreadable("the list of inputs"))?;
        let spans = read_spans(&inputs.span_steps).unwrap_or_default();
        ensure(snapshot.samples_sha256(&gpu, &spans)?[..] == inputs.samples_sha256, || {
            format!("the samples of {gpu} are not those that statement {number} was closed on")
        })?;
    }
    Ok((snapshot, listed))
}

fn check_figures(snapshot: &Snapshot, statement: &v1::Statement, listed: &Inputs) -> Result<()> {
    let evidence = EvidenceBuilder::new(snapshot);
    let reconciler = evidence.reconciler();
    let contract = recompute(&snapshot.book, &reconciler, statement, Scope::WholeLedger)?;
    let facts = reconciler.basis_for(contract, figures_of(statement)?.period)?;
    let gathered = evidence.finish(&contract.id, facts)?;
    ensure(*listed == gathered, || {
        let number = statement.number();
        format!("the list of inputs of statement {number} is not what the ledger held for its contract")
    })
}
