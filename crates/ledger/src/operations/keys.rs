//! The signing key: a file that only its owner can read, brought in by a note in the journal.

use std::fs::{self, DirBuilder, File};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use gpuledger_api::v1;
use gpuledger_core::Instant;
use gpuledger_frames::{AtPath, sync_folder};
use gpuledger_proof::{Checkpoint, KeyChain, Signer, VerifierKey};

use crate::journal::Record;
use crate::state::Writers;
use crate::{Error, Ledger, OWN_ACTOR, Result};

impl Ledger {
    /// Oldest first, each with the index of the entry that brought it in.
    pub fn keys(&self) -> Vec<(u64, v1::Key)> {
        self.state.read().key_notes.clone()
    }

    pub fn key_chain(&self) -> KeyChain {
        self.state.read().keys.clone()
    }

    /// The key in use, which is made now if there has never been one.
    pub fn signing_key(&self, now: Instant) -> Result<Signer> {
        self.check_not_held()?;
        match self.key_chain().latest().map(|key| self.read_key(key)) {
            Some(Ok(signer)) => Ok(signer),
            // A rotation may just have replaced it.
            _ => self.signer(&mut *self.writers()?, now),
        }
    }

    /// Of the whole log, with its note.
    pub fn sign_checkpoint(&self, now: Instant) -> Result<(Checkpoint, String)> {
        let signer = self.signing_key(now)?;
        let checkpoint = self
            .checkpoint_at(self.tree_size())
            .ok_or_else(|| Error::Index("the log has no root".to_owned()))?;
        let note = signer.sign(&checkpoint.to_string());
        Ok((checkpoint, note))
    }

    /// If the key in use `is_lost`, it does not vouch for the new one.
    pub fn rotate_key(&self, is_lost: bool, author: (&str, Instant)) -> Result<()> {
        self.check_not_held()?;
        self.replace_key(&mut *self.writers()?, is_lost, None, author)
    }

    /// `reason` is recorded in the same write.
    pub(crate) fn replace_key(
        &self,
        writers: &mut Writers,
        is_lost: bool,
        reason: Option<Record>,
        author: (&str, Instant),
    ) -> Result<()> {
        let current =
            self.key_chain().latest().filter(|_| !is_lost).map(|key| self.read_key(key)).transpose()?;
        self.make_key(writers, current.as_ref(), reason, author).map(drop)
    }

    /// Takes the key in use from a copy of the folder `keys`. Returns whether the ledger has a key at all.
    pub fn adopt_key(&self, copy: &Path) -> Result<bool> {
        let Some(key) = self.key_chain().latest().cloned() else { return Ok(false) };
        let path = copy.join(self.key_path(&key).file_name().unwrap_or_default());
        let secret = fs::read_to_string(&path)
            .ok()
            .and_then(|it| Signer::from_secret(&it))
            .filter(|it| *it.public() == key);
        let problem = "the backup's signing key is not there; give the copy of `keys` from its time, or restore without one".to_owned();
        self.save_key(&secret.ok_or(Error::Key { path, problem })?).map(|()| true)
    }

    fn save_key(&self, signer: &Signer) -> Result<()> {
        let (folder, path) = (self.folder.keys(), self.key_path(signer.public()));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).at_path(&folder)?;
        let mut file = File::options().write(true).create_new(true).mode(0o600).open(&path).at_path(&path)?;
        file.write_all(signer.to_secret().as_bytes()).and_then(|()| file.sync_all()).at_path(&path)?;
        Ok(folder.ancestors().take(2).try_for_each(sync_folder)?)
    }

    pub(crate) fn signer(&self, writers: &mut Writers, now: Instant) -> Result<Signer> {
        match self.key_chain().latest() {
            Some(key) => self.read_key(key),
            None => self.make_key(writers, None, None, (OWN_ACTOR, now)),
        }
    }

    fn key_path(&self, key: &VerifierKey) -> PathBuf {
        self.folder.keys().join(format!("{}.key", key.id()))
    }

    fn read_key(&self, key: &VerifierKey) -> Result<Signer> {
        let command = if self.is_held() { "resume --key-lost" } else { "key --rotate --lost" };
        let remedy = format!("restore it from where you keep it, or make a new one with gpuledger {command}");
        let path = self.key_path(key);
        let refusal = |problem: String| Error::Key { path: path.clone(), problem };
        let secret = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(refusal(format!("the signing key is missing; {remedy}")));
            }
            other => other.at_path(&path)?,
        };
        if fs::metadata(&path).at_path(&path)?.permissions().mode() & 0o077 != 0 {
            return Err(refusal("others than its owner have rights to the signing key; chmod 600 it, and rotate it if they may have read it".to_owned()));
        }
        let signer = Signer::from_secret(&String::from_utf8_lossy(&secret)).filter(|it| it.public() == key);
        signer.ok_or_else(|| refusal(format!("the signing key is damaged; {remedy}")))
    }

    /// The file is on disk before the journal names it, and the older ones go only after that.
    fn make_key(
        &self,
        writers: &mut Writers,
        current: Option<&Signer>,
        reason: Option<Record>,
        author: (&str, Instant),
    ) -> Result<Signer> {
        let chain = self.key_chain();
        let fresh_name = || format!("gpuledger/{}", hex::encode(rand::random::<[u8; 8]>()));
        let next =
            Signer::new(&chain.latest().map_or_else(fresh_name, |key| key.name().to_owned()), rand::random());
        self.save_key(&next)?;
        let records = reason.into_iter().chain([Record::KeyNote(chain.handover(current, &next))]);
        self.commit(writers, records.collect(), None, author)?;
        if let Some(old) = chain.latest().map(|key| self.key_path(key)).filter(|old| old.exists()) {
            fs::remove_file(&old).at_path(&old)?;
        }
        Ok(next)
    }
}
