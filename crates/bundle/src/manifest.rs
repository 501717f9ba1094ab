//! A bundle's files, and the signed list of their hashes.

use std::fs::File;
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::path::Path;

use gpuledger_api::json::from_json;
use prost::Message;
use sha2::{Digest, Sha256};

use crate::{Error, Result, ensure, unreadable};

pub(crate) const KEYS: &str = "keys.json";
pub(crate) const CHECKPOINT: &str = "checkpoint";
pub(crate) const CONSISTENCY: &str = "consistency.jsonl";
pub(crate) const STATEMENT: &str = "statement.json";
pub(crate) const ENTRIES: &str = "entries.jsonl";
pub(crate) const FACTS: &str = "facts.jsonl";
pub(crate) const SAMPLES: &str = "samples.bin";
pub const MANIFEST: &str = "manifest";
/// The files that the manifest lists, in its order.
pub const FILES: [&str; 7] = [KEYS, CHECKPOINT, CONSISTENCY, STATEMENT, ENTRIES, FACTS, SAMPLES];

/// The manifest's first line.
pub(crate) const TITLE: &str = "gpuledger bundle v1\n";
/// The most that is read of one line, or of a file that is read whole.
const TEXT_BYTES_MAX: u64 = 256 << 20;

/// A file's line in the manifest, as `sha256sum` writes it.
pub(crate) fn listing(file: &str, hasher: Sha256) -> String {
    format!("{}  {file}\n", hex::encode(hasher.finalize()))
}

/// The folder of a bundle that is being read.
#[derive(Clone, Copy)]
pub(crate) struct Folder<'a>(pub(crate) &'a Path);

impl Folder<'_> {
    pub(crate) fn open(self, name: &str) -> Result<BufReader<File>> {
        match self.0.join(name).metadata() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(Error::Failed(format!("{name} is missing")))
            }
            Ok(found) if !found.is_file() => Err(Error::Failed(format!("{name} is not a plain file"))),
            _ => File::open(self.0.join(name)).map(BufReader::new).map_err(unreadable(name)),
        }
    }

    pub(crate) fn text(self, name: &str) -> Result<String> {
        let mut text = String::new();
        self.open(name)?.take(TEXT_BYTES_MAX).read_to_string(&mut text).map_err(unreadable(name))?;
        Ok(text)
    }

    pub(crate) fn json<M: Message + Default>(self, name: &str) -> Result<M> {
        from_json(self.text(name)?.as_bytes()).map_err(unreadable(name))
    }

    pub(crate) fn json_lines<M: Message + Default>(
        self,
        name: &'static str,
    ) -> Result<impl Iterator<Item = Result<M>> + use<M>> {
        let mut file = self.open(name)?;
        Ok((1..).map_while(move |number: u64| {
            let mut line = Vec::new();
            let place = format_args!("{name}:{number}");
            match (&mut file).take(TEXT_BYTES_MAX).read_until(b'\n', &mut line) {
                Ok(0) => None,
                Ok(_) => Some(from_json(&line).map_err(unreadable(place))),
                Err(error) => Some(Err(unreadable(place)(error))),
            }
        }))
    }

    /// The first file that is not as the manifest's `text` says.
    pub(crate) fn changed_file(self, text: &str) -> Result<Option<&'static str>> {
        ensure(text.starts_with(TITLE), || {
            format!("{MANIFEST} is of another kind of bundle; use a newer gpuledger")
        })?;
        for name in FILES {
            let mut file = self.open(name)?;
            let mut hasher = Sha256::new();
            while let chunk @ [_, ..] = file.fill_buf().map_err(unreadable(name))? {
                let length = chunk.len();
                hasher.update(chunk);
                file.consume(length);
            }
            if !text.contains(&format!("\n{}", listing(name, hasher))) {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }
}
