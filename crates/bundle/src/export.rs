//! Writes the bundle of a closed statement.

use std::collections::BTreeSet;

use gpuledger_api::fields::{instant, parsed};
use gpuledger_api::json::to_json;
use gpuledger_api::store::{Inputs, Piece};
use gpuledger_api::v1;
use gpuledger_core::{GpuId, Instant};
use gpuledger_ledger::{AsOf, Ledger, Snapshot, StatementLocation, catching, read_spans};
use prost::Message;
use sha2::{Digest, Sha256};

use crate::entries::{self, InputEntry, Listed};
use crate::manifest::{
    CHECKPOINT, CONSISTENCY, ENTRIES, FACTS, KEYS, MANIFEST, SAMPLES, STATEMENT, TITLE, listing,
};
use crate::{Error, Result, unreadable};

const CHUNK_BYTES: usize = 1 << 20;
/// A bundle proves that it follows each of its own contract's closes, and this many others.
const OTHER_CLOSES_MAX: usize = 1000;

/// Takes a file's name and its next bytes.
type Sink<'a> = &'a mut dyn FnMut(&'static str, Vec<u8>) -> Result<()>;

/// A bundle that is being written, and its manifest so far.
struct Output<'a> {
    sink: Sink<'a>,
    manifest: String,
}

/// A file that is being written. It goes to the sink in chunks.
struct OpenFile<'a> {
    name: &'static str,
    sink: Sink<'a>,
    hasher: Sha256,
    bytes: Vec<u8>,
}

impl OpenFile<'_> {
    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        self.hasher.update(bytes);
        for part in bytes.chunks(CHUNK_BYTES) {
            self.bytes.extend(part);
            if self.bytes.len() >= CHUNK_BYTES {
                (self.sink)(self.name, std::mem::take(&mut self.bytes))?;
            }
        }
        Ok(())
    }

    fn put_line(&mut self, message: &impl Message) -> Result<()> {
        self.put(format!("{}\n", to_json(message).map_err(unreadable(self.name))?).as_bytes())
    }

    fn put_json(&mut self, message: &impl Message) -> Result<()> {
        self.put(format!("{:#}\n", to_json(message).map_err(unreadable(self.name))?).as_bytes())
    }
}

impl Output<'_> {
    /// Has `fill` write a file, and adds the file to the manifest.
    fn file(&mut self, name: &'static str, fill: impl FnOnce(&mut OpenFile) -> Result<()>) -> Result<()> {
        let mut file = OpenFile { name, sink: self.sink, hasher: Sha256::new(), bytes: Vec::new() };
        fill(&mut file)?;
        self.manifest += &listing(name, file.hasher);
        (file.sink)(name, file.bytes)
    }
}

/// Fails if something that a closed statement refers to was not found in the ledger.
pub(crate) fn present<T>(found: Option<T>) -> Result<T> {
    found.ok_or_else(|| Error::Failed("a statement names an entry that the journal does not have".to_owned()))
}

/// Everything is proved against the log as the close left it, so a later bundle can prove that it follows.
pub fn export(ledger: &Ledger, number: i64, now: Instant, sink: Sink) -> Result<()> {
    catching(|| write_files(ledger, number, now, sink))
}

fn write_files(ledger: &Ledger, number: i64, now: Instant, sink: Sink) -> Result<()> {
    let signer = ledger.signing_key(now)?;
    let location = present(ledger.locate_statement(number))?;
    let size = location.close.end;
    let stored = |index: u64| present(ledger.entry(index)?);
    let statement = entries::statement(&stored(location.entry)?)?;
    let inputs = entries::inputs(&stored(location.inputs_entry())?, &statement)?;
    let indexes = entries::indexes(&inputs)?;
    let time = instant("close_time", statement.close_time).map_err(unreadable("the statement"))?;
    let position = statement.method.as_ref().map(|method| method.position);
    let snapshot = ledger.snapshot(AsOf { position, time: Some(time) }, time)?;

    let mut output = Output { sink, manifest: TITLE.to_owned() };
    let mut keys: Vec<v1::Key> = ledger.keys().into_iter().map(|(_, key)| key).collect();
    // The key may have been rotated since `signer` was read, and the list must end with the key that signs.
    let signer_index = keys.iter().position(|key| key.verifier_key == signer.public().to_string());
    keys.truncate(signer_index.map_or(0, |index| index + 1));
    output.file(KEYS, |file| file.put_json(&v1::GetKeysResponse { keys }))?;
    output.file(CHECKPOINT, |file| {
        file.put(signer.sign(&present(ledger.checkpoint_at(size))?.to_string()).as_bytes())
    })?;
    output
        .file(CONSISTENCY, |file| put_consistency_proofs(file, ledger, &snapshot, &statement, &location))?;
    output.file(STATEMENT, |file| file.put_json(&statement))?;
    output.file(ENTRIES, |file| {
        for &index in [location.entry, location.inputs_entry()].iter().chain(&indexes) {
            let hashes = present(ledger.inclusion_proof(index, size))?.into_iter().map(Vec::from).collect();
            file.put_line(&v1::ProvenEntry { index: index.cast_signed(), entry: stored(index)?, hashes })?;
        }
        Ok(())
    })?;
    output.file(FACTS, |file| {
        for (index, listed) in entries::in_order(&inputs)? {
            match listed {
                Listed::Entry => {
                    if let InputEntry::Fact(version) = entries::input_entry(index, &stored(index)?)? {
                        file.put_line(&*version)?;
                    }
                }
                Listed::Copy(version) => file.put_line(version)?,
                Listed::Removal(_) => {}
            }
        }
        Ok(())
    })?;
    output.file(SAMPLES, |file| put_samples(file, &snapshot, &inputs))?;
    (output.sink)(MANIFEST, signer.sign(&output.manifest).into_bytes())
}

/// Proves that the log after this close goes on from the log before and after each of the earlier closes.
fn put_consistency_proofs(
    file: &mut OpenFile,
    ledger: &Ledger,
    snapshot: &Snapshot,
    statement: &v1::Statement,
    location: &StatementLocation,
) -> Result<()> {
    let contract = parsed("contract", &statement.contract).map_err(unreadable("the statement"))?;
    let own = snapshot
        .book
        .closed_periods(&contract)
        .iter()
        .filter_map(|closed| ledger.locate_statement(closed.number));
    let before = |later: &StatementLocation| ledger.locate_statement(later.number_before);
    let others = std::iter::successors(Some(location.clone()), before).take(OTHER_CLOSES_MAX + 1);
    let earlier_sizes: BTreeSet<u64> =
        own.chain(others).flat_map(|earlier| [earlier.close.start, earlier.close.end]).collect();

    let size = location.close.end;
    for earlier_size in earlier_sizes {
        let hashes =
            present(ledger.consistency_proof(earlier_size, size))?.into_iter().map(Vec::from).collect();
        file.put_line(&v1::ConsistencyProof {
            earlier_tree_size: earlier_size.cast_signed(),
            tree_size: size.cast_signed(),
            hashes,
        })?;
    }
    Ok(())
}

fn put_samples(file: &mut OpenFile, snapshot: &Snapshot, inputs: &Inputs) -> Result<()> {
    for listed in &inputs.gpus {
        let gpu: GpuId = parsed("gpu", &listed.gpu).map_err(unreadable("the list of inputs"))?;
        let spans = present(read_spans(&listed.span_steps))?;
        snapshot.pieces(&gpu, &spans, |content| {
            let piece = Piece { gpu: listed.gpu.clone(), content: Some(content) };
            file.put(&piece.encode_length_delimited_to_vec())
        })?;
    }
    Ok(())
}
