//! An import: facts and files of samples, streamed in and stored as one write.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use gpuledger_api::fields::missing;
use gpuledger_api::v1::import_request::Part;
use gpuledger_api::v1::{self, Role};
use gpuledger_core::accounts::unmapped;
use gpuledger_core::facts::{Change, Fact, FactName, Kind, Outcome};
use gpuledger_core::pods::Sighting;
use gpuledger_core::{Book, ContractId, Invalid};
use gpuledger_ledger::{Ledger, StagedFile, Staging, Write};
use tokio::runtime::Handle;
use tonic::{Status, Streaming};

use crate::access::{Caller, OPERATORS, WRITERS, require_role, set_actor};
use crate::approvals::{Approvals, Preview, write_or_preview};
use crate::failure::Answer;
use crate::lookup::{read_changes, result_message, snapshot};
use crate::rpc::call::Rpc;

const FACTS_MAX: usize = 2_000_000;
const FILES_MAX: usize = 100_000;
const FILE_NAME_BYTES_MAX: usize = 4000;
/// The most unexpected outcomes, and the most unknown contracts, that an answer names.
const SURPRISES_MAX: usize = 100;
/// An import holds a thread, so one that stalls is ended.
const SILENCE_MAX: Duration = Duration::from_secs(600);

impl Rpc for v1::ImportRequest {
    const ROLES: &[Role] = WRITERS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()> {
        // This runs for each message of the stream, and a token may be revoked meanwhile.
        caller.check_current(ledger)?;
        match &mut self.part {
            Some(Part::SampleFile(_) | Part::Series(_)) => require_role(caller, OPERATORS, "import samples"),
            Some(Part::Commit(commit)) => set_actor(&mut commit.actor, caller),
            Some(Part::Facts(_) | Part::Sightings(_)) | None => Ok(()),
        }
    }
}

/// All that a stream sent before its commit.
#[derive(Default)]
struct Gathered {
    changes: Vec<Change>,
    sightings: Vec<Sighting>,
    /// Each file of samples, with the name that the sender gave it.
    files: Vec<(String, StagedFile)>,
}

/// Blocks until the stream's next message, and checks that the caller may send it.
fn next_part(ledger: &Ledger, caller: &Caller, requests: &mut Streaming<v1::ImportRequest>) -> Answer<Part> {
    let next =
        Handle::current().block_on(async { tokio::time::timeout(SILENCE_MAX, requests.message()).await });
    let next = next.map_err(|_| {
        Status::deadline_exceeded("the import stalled and nothing was stored; run it again")
    })??;
    let unfinished =
        || Invalid::new("the stream ended without it, so nothing was stored", "send it last").at("commit");
    let mut next = next.ok_or_else(unfinished)?;
    next.admit(ledger, caller)?;
    Ok(next.part.ok_or_else(|| missing("part"))?)
}

/// Reads the stream up to its commit. Samples are staged, and nothing is stored yet.
fn gather(
    ledger: &Ledger,
    caller: &Caller,
    mut requests: Streaming<v1::ImportRequest>,
) -> Answer<(Gathered, v1::ImportCommit)> {
    let mut gathered = Gathered::default();
    let mut open_file: Option<(String, Staging)> = None;
    loop {
        let part = next_part(ledger, caller, &mut requests)?;
        let ends_file = matches!(part, Part::SampleFile(_) | Part::Commit(_));
        if ends_file
            && let Some((name, staging)) = open_file.take()
            && let Some(file) = staging.finish()?
        {
            gathered.files.push((name, file));
        }

        match part {
            Part::Facts(facts) => read_changes(facts.changes, &mut gathered.changes)?,
            Part::Sightings(part) => {
                for sighting in part.sightings {
                    let sighting = sighting.try_into().map_err(|invalid: Invalid| invalid.at("sightings"))?;
                    gathered.sightings.push(sighting);
                }
            }
            Part::SampleFile(name) if name.len() > FILE_NAME_BYTES_MAX => {
                return Err(Invalid::new("the name is too long", "shorten it").at("sample_file").into());
            }
            Part::SampleFile(name) => open_file = Some((name, Staging::new(ledger))),
            Part::Series(series) => {
                let (_, staging) = open_file.as_mut().ok_or_else(|| missing("sample_file"))?;
                staging.push(series.try_into().map_err(|invalid: Invalid| invalid.at("series"))?)?;
            }
            Part::Commit(commit) => return Ok((gathered, commit)),
        }

        if gathered.changes.len() + gathered.sightings.len() > FACTS_MAX || gathered.files.len() >= FILES_MAX
        {
            let problem = format!("an import holds at most {FACTS_MAX} facts and {FILES_MAX} files");
            return Err(Invalid::new(problem, "split it").at("part").into());
        }
    }
}

/// Reads a whole import and stores it as one write, or previews it.
pub(in crate::rpc) fn import(
    ledger: &Ledger,
    approvals: &Approvals,
    caller: &Caller,
    requests: Streaming<v1::ImportRequest>,
) -> Answer<v1::ImportResponse> {
    let (Gathered { changes, sightings, files }, commit) = gather(ledger, caller, requests)?;
    let mut write =
        Write { changes, sightings, request_id: commit.request_id, actor: commit.actor, ..Write::default() };
    let mut names: Vec<FactName> = write.changes.iter().map(|change| change.name.clone()).collect();
    let mut sample_files = Vec::new();
    for (name, file) in files {
        let fact = Fact::SampleImport(file.import.clone());
        let change = Change { revision: commit.sample_revision, reference: name.clone(), ..fact.into() };
        sample_files.push(v1::ImportedSamples {
            file: name,
            result: None,
            sample_count: file.import.sample_count.cast_signed(),
            invalid_count: file.invalid_count.cast_signed(),
            gpu_count: file.gpu_count() as i64,
        });
        names.push(change.name.clone());
        write.files.push((change, file));
    }

    let fact_count = write.changes.len();
    let unknown_contracts = unknown_contracts(&snapshot(ledger, None)?.book, &write);
    let (written, Preview { due_changes, approval_reasons }) =
        write_or_preview(ledger, approvals, write, commit.validate_only)?;

    // The outcomes are in the order of `names`: the facts, and then the files.
    let outcomes: Vec<(&FactName, Outcome)> = names.iter().zip(written.outcomes).collect();
    let (of_facts, of_files) = outcomes.split_at(fact_count.min(outcomes.len()));
    for (file, (name, outcome)) in sample_files.iter_mut().zip(of_files) {
        file.result = Some(result_message(name, *outcome));
    }
    let surprises = of_facts
        .iter()
        .filter(|(_, outcome)| matches!(outcome, Outcome::Superseded | Outcome::WithdrawnUnknown))
        .take(SURPRISES_MAX)
        .map(|(name, outcome)| result_message(name, *outcome))
        .collect();

    // Pods become allocations. Their outcomes come with no names, so a placeholder gives their kind.
    let any_allocation = FactName::before_all(Kind::Allocation);
    let of_pods = written.pod_outcomes.iter().map(|outcome| (&any_allocation, *outcome));
    Ok(v1::ImportResponse {
        counts: counts(of_facts.iter().copied().chain(of_pods)),
        sample_files,
        surprises,
        position: written.position,
        due_changes,
        unknown_contracts,
        approval_reasons,
    })
}

/// The contracts that `write` refers to, and that neither it nor the book has. An account or namespace that
/// no contract lists counts as one.
fn unknown_contracts(book: &Book, write: &Write) -> Vec<String> {
    let facts = write.changes.iter().filter_map(Change::standing);
    let new_contracts = facts.clone().filter_map(|fact| match fact {
        Fact::Contract(contract) => Some(&**contract),
        _ => None,
    });
    let listed_accounts: BTreeSet<&String> =
        book.contracts().chain(new_contracts.clone()).flat_map(|contract| &contract.accounts).collect();

    let is_mapped =
        |fact: &&Fact| matches!(fact, Fact::Allocation(row) if listed_accounts.contains(&row.account));
    let mut named: BTreeSet<ContractId> =
        facts.filter(|fact| !is_mapped(fact)).filter_map(Fact::contract).cloned().collect();
    for Sighting { namespace, .. } in &write.sightings {
        if !listed_accounts.contains(namespace)
            && let Ok(id) = unmapped(namespace)
        {
            named.insert(id);
        }
    }
    for contract in new_contracts {
        named.remove(&contract.id);
    }

    named
        .into_iter()
        .filter(|id| book.contract(id).is_none())
        .take(SURPRISES_MAX)
        .map(|id| id.to_string())
        .collect()
}

/// Counts the outcomes by kind of fact.
fn counts<'a>(outcomes: impl Iterator<Item = (&'a FactName, Outcome)>) -> Vec<v1::ImportCounts> {
    let mut by_kind: BTreeMap<Kind, v1::ImportCounts> = BTreeMap::new();
    for (name, outcome) in outcomes {
        let Some(kind) = Kind::ALL.iter().find(|kind| name.is(**kind)) else { continue };
        let counts = by_kind
            .entry(*kind)
            .or_insert_with(|| v1::ImportCounts { kind: kind.to_string(), ..Default::default() });
        match outcome {
            Outcome::Added => counts.added_count += 1,
            Outcome::Amended => counts.amended_count += 1,
            Outcome::Withdrawn | Outcome::WithdrawnUnknown => counts.withdrawn_count += 1,
            Outcome::Unchanged | Outcome::Superseded => counts.already_had_count += 1,
        }
    }
    by_kind.into_values().collect()
}
