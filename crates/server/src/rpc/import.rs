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

use super::call::Rpc;
use crate::access::{Caller, OPERATORS, WRITERS, require_role, set_actor};
use crate::approvals::{Approvals, Preview, write_or_preview};
use crate::failure::Answer;
use crate::lookup::{read_changes, result_message, snapshot};

const FACTS_MAX: usize = 2_000_000;
const FILES_MAX: usize = 100_000;
const FILE_NAME_BYTES_MAX: usize = 4000;
const SURPRISES_MAX: usize = 100;
/// An import holds a thread, so one that stalls is ended.
const SILENCE_MAX: Duration = Duration::from_secs(600);

impl Rpc for v1::ImportRequest {
    const ROLES: &[Role] = WRITERS;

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

#[derive(Default)]
struct Gathered {
    changes: Vec<Change>,
    sightings: Vec<Sighting>,
    files: Vec<(String, StagedFile)>,
}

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

fn gather(
    ledger: &Ledger,
    caller: &Caller,
    mut requests: Streaming<v1::ImportRequest>,
) -> Answer<(Gathered, v1::ImportCommit)> {
    let mut gathered = Gathered::default();
    let mut current: Option<(String, Staging)> = None;
    loop {
        let part = next_part(ledger, caller, &mut requests)?;
        if let Some((name, staging)) =
            current.take_if(|_| matches!(part, Part::SampleFile(_) | Part::Commit(_)))
        {
            gathered.files.extend(staging.finish()?.map(|file| (name, file)));
        }
        match part {
            Part::Facts(facts) => read_changes(facts.changes, &mut gathered.changes)?,
            Part::Sightings(part) => {
                for sighting in part.sightings {
                    gathered
                        .sightings
                        .push(sighting.try_into().map_err(|fault: Invalid| fault.at("sightings"))?);
                }
            }
            Part::SampleFile(name) if name.len() > FILE_NAME_BYTES_MAX => {
                return Err(Invalid::new("the name is too long", "shorten it").at("sample_file").into());
            }
            Part::SampleFile(name) => current = Some((name, Staging::new(ledger))),
            Part::Series(series) => {
                let (_, staging) = current.as_mut().ok_or_else(|| missing("sample_file"))?;
                staging.push(series.try_into().map_err(|fault: Invalid| fault.at("series"))?)?;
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

pub(crate) fn import(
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
    let outcomes: Vec<(&FactName, Outcome)> = names.iter().zip(written.outcomes).collect();
    let (of_facts, of_files) = outcomes.split_at(fact_count.min(outcomes.len()));
    for (file, (name, outcome)) in sample_files.iter_mut().zip(of_files) {
        file.result = Some(result_message(name, *outcome));
    }
    let surprises = (of_facts.iter())
        .filter(|(_, outcome)| matches!(outcome, Outcome::Superseded | Outcome::WithdrawnUnknown))
        .take(SURPRISES_MAX)
        .map(|(name, outcome)| result_message(name, *outcome))
        .collect();
    let of_pods = FactName::before_all(Kind::Allocation);
    Ok(v1::ImportResponse {
        counts: counts(
            of_facts.iter().copied().chain(written.pod_outcomes.iter().map(|outcome| (&of_pods, *outcome))),
        ),
        sample_files,
        surprises,
        position: written.position,
        due_changes,
        unknown_contracts,
        approval_reasons,
    })
}

fn unknown_contracts(book: &Book, write: &Write) -> Vec<String> {
    let facts = write.changes.iter().filter_map(Change::standing);
    let new = facts.clone().filter_map(|fact| if let Fact::Contract(it) = fact { Some(&**it) } else { None });
    let listed: BTreeSet<&String> = book.contracts().chain(new).flat_map(|it| &it.accounts).collect();
    let is_mapped = |fact: &&Fact| matches!(fact, Fact::Allocation(row) if listed.contains(&row.account));
    let mut named: BTreeSet<ContractId> =
        facts.clone().filter(|fact| !is_mapped(fact)).filter_map(Fact::contract).cloned().collect();
    let namespaces = write.sightings.iter().map(|sighting| &sighting.namespace);
    named.extend(namespaces.filter(|it| !listed.contains(it)).filter_map(|it| unmapped(it).ok()));
    for fact in facts {
        if let Fact::Contract(contract) = fact {
            named.remove(&contract.id);
        }
    }
    named
        .into_iter()
        .filter(|id| book.contract(id).is_none())
        .take(SURPRISES_MAX)
        .map(|id| id.to_string())
        .collect()
}

fn counts<'a>(outcomes: impl Iterator<Item = (&'a FactName, Outcome)>) -> Vec<v1::ImportCounts> {
    let mut by_kind: BTreeMap<Kind, v1::ImportCounts> = BTreeMap::new();
    for (name, outcome) in outcomes {
        let Some(kind) = Kind::ALL.iter().find(|kind| name.is(**kind)) else { continue };
        let counts = by_kind
            .entry(*kind)
            .or_insert_with(|| v1::ImportCounts { kind: kind.to_string(), ..Default::default() });
        *match outcome {
            Outcome::Added => &mut counts.added_count,
            Outcome::Amended => &mut counts.amended_count,
            Outcome::Withdrawn | Outcome::WithdrawnUnknown => &mut counts.withdrawn_count,
            Outcome::Unchanged | Outcome::Superseded => &mut counts.already_had_count,
        } += 1;
    }
    by_kind.into_values().collect()
}
