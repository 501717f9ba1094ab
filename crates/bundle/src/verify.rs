//! Checks a bundle with nothing but a public key.

use std::collections::BTreeMap;
use std::path::Path;

use gpuledger_api::fields::parsed;
use gpuledger_api::store::Inputs;
use gpuledger_api::v1;
use gpuledger_core::facts::Change;
use gpuledger_core::reconcile::compare::{Comparison, Logs, Tolerances};
use gpuledger_core::reconcile::{Reconciler, Resumption};
use gpuledger_core::{Book, Closed, GpuId, Instant, Rules, Sample};
use gpuledger_ledger::read_resumption;
use gpuledger_proof::{Checkpoint, KeyChain, Note, VerifierKey, is_included, is_prefix, leaf_hash};

use crate::entries::{self, InputEntry, Listed};
use crate::manifest::{CHECKPOINT, CONSISTENCY, ENTRIES, FACTS, Folder, KEYS, MANIFEST, STATEMENT};
use crate::samples::Samples;
use crate::statement::{Scope, check_attestation, differences, figures_of, recompute};
use crate::{Error, Result, about, ensure, unreadable};

pub struct VerifiedBundle {
    pub statement: v1::Statement,
    /// The checkpoint of the log as the close left it.
    pub checkpoint: Checkpoint,
    pub keys: KeyChain,
    pub fact_count: usize,
    /// How many of the facts are copies, for which only the statement's signature vouches.
    pub copy_count: usize,
    /// The hashes of the contract's earlier statements that it rests on.
    pub earlier_statements: Vec<String>,
    /// Statements with a lower number are not in the bundle. Only the log shows that they still stand.
    first_listed_number: i64,
    samples: Samples,
    history: History,
    /// The facts that the statement was closed on.
    book: Book,
    resumption: Option<Resumption>,
}

/// Proofs that the log at each of some sizes is the beginning of the bundle's.
struct History(BTreeMap<u64, Vec<Vec<u8>>>);

impl History {
    /// Whether `log` begins with `earlier`. `None` if there is no proof for that size.
    fn proves(&self, earlier: &Checkpoint, log: &Checkpoint) -> Option<bool> {
        self.0.get(&earlier.size).map(|proof| is_prefix(earlier, log, proof))
    }
}

/// Reads a signed checkpoint from a file that holds one, or from the folder of a bundle.
pub fn read_checkpoint(path: &Path, keys: &KeyChain) -> Result<Checkpoint> {
    let path = if path.is_dir() { path.join(CHECKPOINT) } else { path.to_owned() };
    let note = Folder(Path::new("")).text(&path.to_string_lossy())?;
    // A mail program or an editor may have added a byte order mark, or changed the line ends.
    let note = format!("{}\n", note.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim());
    keys.open_checkpoint(&note).map_err(about(path.display()))
}

/// Checks the bundle in the folder `path` against the `trusted` keys, and recomputes its statement.
pub fn verify_bundle(path: &Path, trusted: &[VerifierKey]) -> Result<VerifiedBundle> {
    let folder = Folder(path);
    ensure(path.is_dir(), || {
        format!("{} is not a folder; give the one that gpuledger bundle wrote", path.display())
    })?;
    let v1::GetKeysResponse { keys } = folder.json(KEYS)?;
    let keys = KeyChain::read(keys.iter().map(|key| key.note.as_str())).map_err(about(KEYS))?;
    keys.check_trust(trusted).map_err(about(KEYS))?;

    let manifest = folder.text(MANIFEST)?;
    let note = Note::parse(&manifest).map_err(about(MANIFEST))?;
    // Only the latest key will do, so that one that was given up cannot vouch for anything new.
    let signed = keys.latest().filter(|_| note.signature_count() == 1).map(|key| note.open(key));
    let text = signed.unwrap_or(Err(gpuledger_proof::Error::Unsigned)).map_err(about(MANIFEST))?;

    // The contents are checked even if a file was changed, so that the error can say how.
    match (folder.changed_file(text)?, check_contents(folder, keys)) {
        (None, outcome) => outcome,
        (Some(file), Ok(_)) => Err(Error::Failed(format!("{file} was changed after the bundle was made"))),
        (Some(file), Err(how)) => {
            Err(Error::Failed(format!("{file} was changed after the bundle was made: {how}")))
        }
    }
}

fn check_contents(folder: Folder, keys: KeyChain) -> Result<VerifiedBundle> {
    let checkpoint = keys.open_checkpoint(&folder.text(CHECKPOINT)?).map_err(about(CHECKPOINT))?;
    let by_size = |proof: v1::ConsistencyProof| (proof.earlier_tree_size.cast_unsigned(), proof.hashes);
    let history =
        History(folder.json_lines(CONSISTENCY)?.map(|proof| proof.map(by_size)).collect::<Result<_>>()?);
    let mut proven = folder.json_lines(ENTRIES)?.map(|line| {
        let v1::ProvenEntry { index, entry, hashes } = line?;
        let is_logged = is_included(leaf_hash(&entry), index.cast_unsigned(), &checkpoint, &hashes);
        ensure(is_logged, || format!("entry {index} is not the one in the signed log"))
            .map(|()| (index.cast_unsigned(), entry))
    });
    // The statement's entry comes first, and then its list of inputs.
    let mut next_bytes = || -> Result<Vec<u8>> {
        let (_, bytes) = proven.next().transpose()?.unwrap_or_default();
        Ok(bytes)
    };
    let statement = entries::statement(&next_bytes()?)?;
    let inputs = entries::inputs(&next_bytes()?, &statement)?;
    let Grounds { book, fact_count, mut statements } = Grounds::read(folder, &inputs, proven)?;

    statements.push(statement.clone());
    let Closed { time, rules, .. } = figures_of(&statement)?;
    let resumption = resumption_of(&inputs, rules)?;

    // Each statement carries the hash of the one before it, and a contract's first carries an empty one.
    // Work that was resumed rests only on the later statements.
    let chain_start = match statements.as_slice() {
        [first, _, ..] if resumption.is_some() => Some(first),
        _ => None,
    };
    let first_listed_number = chain_start.map_or(0, v1::Statement::number);
    let before_first = chain_start.and_then(|first| first.attestation.clone()).unwrap_or_default();
    let mut hashes = vec![before_first.previous_sha256];
    for each in &statements {
        let carried = check_attestation(each, &hashes[hashes.len() - 1], &keys)?;
        ensure(history.proves(&carried, &checkpoint) == Some(true), || {
            format!(
                "the log does not go on from the checkpoint of statement {}, so its history was changed",
                each.number()
            )
        })?;
        hashes.extend(each.attestation.as_ref().map(|attestation| attestation.sha256.clone()));
    }

    let shown: v1::Statement = folder.json(STATEMENT)?;
    ensure(shown == statement, || {
        format!(
            "{STATEMENT} is not the statement that was signed: {}",
            differences(&shown, &statement, "what was signed says")
        )
    })?;

    let samples = Samples::open(folder, &inputs.gpus)?;
    let book = book.under(rules);
    recompute(&book, &reconciler_of(&book, &samples, time, resumption), &statement, Scope::OneContract)?;

    let earlier_statements = hashes.drain(1..statements.len()).collect();
    Ok(VerifiedBundle {
        statement,
        checkpoint,
        keys,
        fact_count,
        copy_count: inputs.copies.len(),
        earlier_statements,
        first_listed_number,
        samples,
        history,
        book,
        resumption,
    })
}

/// The reconciler that gives the statement which was closed at `time`.
fn reconciler_of<'a>(
    book: &'a Book,
    samples: &'a Samples,
    time: Instant,
    resumption: Option<Resumption>,
) -> Reconciler<'a> {
    let reconciler = Reconciler::new(book, samples, time);
    if book.rules() >= Rules::V3 { reconciler.resuming(resumption) } else { reconciler }
}

/// Where the work on the statement began, if not at its contract's first period.
fn resumption_of(inputs: &Inputs, rules: Rules) -> Result<Option<Resumption>> {
    let Some(given) = inputs.resumption.as_ref().filter(|_| rules >= Rules::V3) else { return Ok(None) };
    let resumption = read_resumption(given).ok_or("where its work began is malformed");
    resumption.map(Some).map_err(unreadable("the list of inputs"))
}

/// What a statement rests on: the facts, and the contract's earlier statements.
#[derive(Default)]
struct Grounds {
    book: Book,
    fact_count: usize,
    statements: Vec<v1::Statement>,
}

impl Grounds {
    fn read(
        folder: Folder,
        inputs: &Inputs,
        mut proven: impl Iterator<Item = Result<(u64, Vec<u8>)>>,
    ) -> Result<Self> {
        let mut grounds = Self::default();
        let mut readable = folder.json_lines::<v1::FactVersion>(FACTS)?;
        // Removals and entries are applied together, in the order of the log.
        for (index, listed) in entries::in_order(inputs)? {
            let entry = match listed {
                Listed::Removal(removal) => {
                    let name = parsed("name", &removal.name).map_err(unreadable("the list of inputs"))?;
                    grounds.book.apply(&Change::withdrawal(name), removal.position, index);
                    continue;
                }
                Listed::Copy(version) => InputEntry::Fact(version.clone().into()),
                Listed::Entry => {
                    let left_out = || {
                        Error::Failed(format!(
                            "entry {index} is left out, though the statement was closed on it"
                        ))
                    };
                    let (_, bytes) = proven
                        .next()
                        .transpose()?
                        .filter(|(given, _)| *given == index)
                        .ok_or_else(left_out)?;
                    entries::input_entry(index, &bytes)?
                }
            };
            match entry {
                InputEntry::Fact(version) => {
                    let is_shown = readable.next().transpose()?.as_ref() == Some(&version);
                    let change = Change::try_from(version.change.unwrap_or_default())
                        .and_then(|change| change.check().map(|()| change));
                    let change = change.map_err(unreadable(format!("entry {index}")))?;
                    ensure(is_shown, || {
                        format!("{FACTS} leaves out {}, or does not give it as it was recorded", change.name)
                    })?;
                    grounds.book.apply(&change, version.position, index);
                    grounds.fact_count += 1;
                }
                InputEntry::Statement(earlier) => {
                    grounds.book.close(figures_of(&earlier)?);
                    grounds.statements.push(*earlier);
                }
            }
        }
        ensure(proven.next().is_none() && readable.next().is_none(), || {
            "the bundle holds a fact that the statement was not closed on".to_owned()
        })?;
        Ok(grounds)
    }
}

impl VerifiedBundle {
    pub fn sample_count(&self) -> u64 {
        self.samples.count
    }

    /// Each GPU's samples, in the order in which they stand.
    pub fn samples(&self) -> impl Iterator<Item = Result<(&GpuId, Vec<Sample>)>> {
        self.samples.gpus().map(|gpu| Ok((gpu, self.samples.of(gpu, std::iter::empty())?)))
    }

    /// How a customer's own `logs` differ from the facts and samples that the statement was closed on.
    pub fn compare(&self, logs: &Logs, tolerances: &Tolerances) -> Result<Comparison> {
        let Closed { contract, period, time, .. } = figures_of(&self.statement)?;
        let contract = self.book.billed_contract(&contract).filter(|_| !self.statement.corrections_only);
        let contract = contract.ok_or_else(|| {
            Error::Failed(
                "this statement has only corrections; compare the bundle of the period itself".to_owned(),
            )
        })?;
        let reconciler = reconciler_of(&self.book, &self.samples, time, self.resumption);
        Ok(reconciler.compare(contract, period, logs, tolerances)?)
    }

    /// Proves that the log was only appended to since `path`, a bundle or a checkpoint. Returns that checkpoint.
    pub fn check_follows(&self, path: &Path) -> Result<Checkpoint> {
        let earlier = read_checkpoint(path, &self.keys)?;
        let name = path.display();
        ensure(earlier.size <= self.checkpoint.size, || {
            format!(
                "{name} has a longer log than this bundle; swap the two if it is the later one, for otherwise history was cut off"
            )
        })?;
        let follows = self.history.proves(&earlier, &self.checkpoint).ok_or_else(|| {
            Error::Failed(format!(
                "this bundle's log had no close at the size of {name}: either history was rewritten, or that is a checkpoint from between closes, which gpuledger checkpoint --earlier checks against the server"
            ))
        })?;
        ensure(follows, || {
            format!("the log does not go on from that of {name}, so its history was rewritten")
        })?;
        if path.is_dir() {
            let keys: Vec<VerifierKey> = self.keys.all().cloned().collect();
            let issued = verify_bundle(path, &keys)
                .map_err(|error| Error::Failed(format!("{name}: {error}")))?
                .statement;
            let hash = |statement: &v1::Statement| statement.attestation.clone().unwrap_or_default().sha256;
            let is_kept = self.earlier_statements.contains(&hash(&issued))
                || hash(&issued) == hash(&self.statement)
                || issued.number() < self.first_listed_number;
            ensure(is_kept || issued.contract != self.statement.contract, || {
                format!("statement {} of {name} is not among those that this one follows", issued.number())
            })?;
        }
        Ok(earlier)
    }
}
