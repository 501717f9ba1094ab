//! A file of samples, made into the batches that `collect --replay` sends.

use std::io::{BufReader, BufWriter, Read, Seek, Write};
use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Context, Result, bail};
use gpuledger_api::v1;
use gpuledger_core::StreamId;
use gpuledger_import::{Item, Options, expand};
use prost::Message;
use sha2::{Digest, Sha256};

/// A batch is closed once it holds this many samples and series.
const BATCH_WEIGHT: usize = 4096;

/// Reads the whole recording into a scratch file first, so that an error in it sends nothing and its
/// content can name its stream: the same recording always makes the same batches.
pub fn prepare(
    path: &Path,
    options: &Options,
    scratch_folder: &Path,
    show_note: fn(&str),
) -> Result<(StreamId, impl Iterator<Item = std::io::Result<Vec<v1::Series>>> + use<>)> {
    let failed = || format!("a scratch file in {} failed", scratch_folder.display());
    let mut scratch = BufWriter::new(tempfile::tempfile_in(scratch_folder).with_context(failed)?);
    let mut hasher = Sha256::new();
    let mut lengths = Vec::new();
    read_batches(path, options, show_note, |batch| {
        let bytes = batch.encode_length_delimited_to_vec();
        hasher.update(&bytes);
        lengths.push(bytes.len());
        scratch.write_all(&bytes).with_context(failed)
    })?;
    let mut scratch =
        BufReader::new(scratch.into_inner().map_err(|error| error.into_error()).with_context(failed)?);
    scratch.rewind().with_context(failed)?;
    let batches = lengths.into_iter().map(move |length| {
        let mut bytes = vec![0; length];
        scratch.read_exact(&mut bytes)?;
        Ok(v1::SampleBatch::decode_length_delimited(bytes.as_slice())?.series)
    });
    let stream = format!("replay-{}", hex::encode(&hasher.finalize()[..16])).parse()?;
    Ok((stream, batches))
}

/// Reads the recording at `path`, and hands each batch to `put`.
fn read_batches(
    path: &Path,
    options: &Options,
    show_note: fn(&str),
    mut put: impl FnMut(v1::SampleBatch) -> Result<()>,
) -> Result<()> {
    let mut batch = v1::SampleBatch::default();
    let mut weight = 0;
    for input in expand(&[path.to_owned()])? {
        let mut take = |item: Item| {
            let series = match item {
                Item::Series(series) => series,
                Item::Tally(tally) if tally.left_out.is_empty() => return Ok(()),
                Item::Tally(tally) => {
                    show_note(&format!("{}: {tally}", input.path.display()));
                    return Ok(());
                }
                Item::Change { .. } | Item::Sighting(_) => {
                    bail!("{} holds facts, not samples; load it with gpuledger import", input.path.display())
                }
            };
            weight += series.samples.len() + 1;
            batch.series.push((&series).into());
            if weight >= BATCH_WEIGHT {
                weight = 0;
                put(std::mem::take(&mut batch))?;
            }
            Ok(())
        };
        let mut taken = Ok(());
        let notes = gpuledger_import::read(&input, options, &mut |item| {
            taken = take(item);
            if taken.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
        });
        taken?;
        for note in notes? {
            show_note(&note);
        }
    }
    if weight > 0 {
        put(batch)?;
    }
    Ok(())
}
