//! Writes the bundle of a closed statement.

use std::collections::BTreeSet;

use gpuledger_api::fields::{instant, parsed};
use gpuledger_api::json::to_json;
use gpuledger_api::store::Piece;
use gpuledger_api::v1;
use gpuledger_core::{GpuId, Instant};
use gpuledger_ledger::{AsOf, Ledger, read_spans};
use prost::Message;
use sha2::{Digest, Sha256};

use crate::entries::{self, Shown};
use crate::manifest::{
    CHECKPOINT, CONSISTENCY, ENTRIES, FACTS, KEYS, MANIFEST, SAMPLES, STATEMENT, TITLE, listing,
};
use crate::{Error, Result, unreadable};

const CHUNK_BYTES: usize = 1 << 20;
/// A bundle proves that it follows each of its own contract's closes, and this many others.
const OTHER_CLOSES_MAX: usize = 1000;

/// Takes a file's name and its next bytes.
type Sink<'a> = &'a mut dyn FnMut(&'static str, Vec<u8>) -> Result<()>;

struct Output<'a> {
    sink: Sink<'a>,
    manifest: String,
}

struct Pending<'a> {
    name: &'static str,
    sink: Sink<'a>,
    hasher: Sha256,
    bytes: Vec<u8>,
}

impl Pending<'_> {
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
    fn file(&mut self, name: &'static str, fill: impl FnOnce(&mut Pending) -> Result<()>) -> Result<()> {
        let mut file = Pending { name, sink: self.sink, hasher: Sha256::new(), bytes: Vec::new() };
        fill(&mut file)?;
        self.manifest += &listing(name, file.hasher);
        (file.sink)(name, file.bytes)
    }
}

pub(crate) fn present<T>(found: Option<T>) -> Result<T> {
    found.ok_or_else(|| Error::Failed("a statement names an entry that the journal does not have".to_owned()))
}

/// Everything is proved against the log as the close left it, so a later bundle can prove that it follows.
pub fn export(ledger: &Ledger, number: i64, now: Instant, sink: Sink) -> Result<()> {
    let (signer, location) = (ledger.signing_key(now)?, present(ledger.locate_statement(number))?);
    let (size, stored) = (location.close.end, |index: u64| present(ledger.entry(index)?));
    let statement = entries::statement(&stored(location.entry)?)?;
    let inputs = entries::inputs(&stored(location.inputs_entry())?, &statement)?;
    let indexes = entries::indexes(&inputs)?;
    let time = instant("close_time", statement.close_time).map_err(unreadable("the statement"))?;
    let snapshot = ledger.snapshot(
        AsOf { position: statement.method.as_ref().map(|it| it.position), time: Some(time) },
        time,
    )?;

    let mut output = Output { sink, manifest: TITLE.to_owned() };
    let mut keys: Vec<v1::Key> = ledger.keys().into_iter().map(|(_, key)| key).collect();
    // A rotation may have come in between.
    keys.truncate(
        keys.iter().position(|key| key.verifier_key == signer.public().to_string()).map_or(0, |at| at + 1),
    );
    output.file(KEYS, |file| file.put_json(&v1::GetKeysResponse { keys }))?;
    output.file(CHECKPOINT, |file| {
        file.put(signer.sign(&present(ledger.checkpoint_at(size))?.to_string()).as_bytes())
    })?;
    output.file(CONSISTENCY, |file| {
        let contract = parsed("contract", &statement.contract).map_err(unreadable("the statement"))?;
        let own = snapshot.book.closed(&contract).filter_map(|it| ledger.locate_statement(it.number));
        let before =
            |later: &gpuledger_ledger::StatementLocation| ledger.locate_statement(later.number_before);
        let others = std::iter::successors(Some(location.clone()), before).take(OTHER_CLOSES_MAX + 1);
        for earlier in
            own.chain(others).flat_map(|it| [it.close.start, it.close.end]).collect::<BTreeSet<_>>()
        {
            let hashes =
                present(ledger.consistency_proof(earlier, size))?.into_iter().map(Vec::from).collect();
            file.put_line(&v1::ConsistencyProof {
                earlier_tree_size: earlier.cast_signed(),
                tree_size: size.cast_signed(),
                hashes,
            })?;
        }
        Ok(())
    })?;
    output.file(STATEMENT, |file| file.put_json(&statement))?;
    output.file(ENTRIES, |file| {
        [location.entry, location.inputs_entry()].iter().chain(&indexes).try_for_each(|index| {
            let hashes = present(ledger.inclusion_proof(*index, size))?.into_iter().map(Vec::from).collect();
            file.put_line(&v1::ProvenEntry { index: index.cast_signed(), entry: stored(*index)?, hashes })
        })
    })?;
    output.file(FACTS, |file| {
        indexes.iter().try_for_each(|index| match entries::shown(*index, &stored(*index)?)? {
            Shown::Fact(version) => file.put_line(&*version),
            Shown::Statement(_) => Ok(()),
        })
    })?;
    output.file(SAMPLES, |file| {
        inputs.gpus.iter().try_for_each(|of| {
            let gpu: GpuId = parsed("gpu", &of.gpu).map_err(unreadable("the list of inputs"))?;
            snapshot.pieces(&gpu, &present(read_spans(&of.span_steps))?, |content| {
                file.put(
                    &Piece { gpu: of.gpu.clone(), content: Some(content) }.encode_length_delimited_to_vec(),
                )
            })
        })
    })?;
    (output.sink)(MANIFEST, signer.sign(&output.manifest).into_bytes())
}
