//! Makes, rotates and uses the signing key. A note in the journal brings each key in.

use std::path::Path;

use gpuledger_api::v1;
use gpuledger_core::Instant;
use gpuledger_proof::{Checkpoint, KeyChain, Signer, VerifierKey};

use super::open::Ledger;
use crate::error::{Error, Result};
use crate::journal::{OWN_ACTOR, Record};
use crate::storage::Turn;

impl Ledger {
    /// The ledger's keys, oldest first, each with the index of the entry that brought it in.
    pub fn keys(&self) -> Vec<(u64, v1::Key)> {
        self.storage.history.key_notes()
    }

    pub fn key_chain(&self) -> KeyChain {
        self.storage.history.key_chain()
    }

    /// The key in use, which is made now if there has never been one.
    pub fn signing_key(&self, now: Instant) -> Result<Signer> {
        self.check_not_held()?;
        match self.key_chain().latest().map(|key| self.read_key(key)) {
            Some(Ok(signer)) => Ok(signer),
            Some(Err(error)) if !self.takes_writes() => Err(error),
            // A rotation may just have replaced it.
            _ => self.signer(&mut self.storage.turn()?, now),
        }
    }

    /// A checkpoint of the whole log, and its signed note.
    pub fn sign_checkpoint(&self, now: Instant) -> Result<(Checkpoint, String)> {
        let signer = self.signing_key(now)?;
        let checkpoint = self
            .checkpoint_at(self.tree_size())
            .ok_or_else(|| Error::Index("the log has no root".to_owned()))?;
        let note = signer.sign(&checkpoint.to_string());
        Ok((checkpoint, note))
    }

    /// Brings in a new key. If the key in use `is_lost`, it does not vouch for the new one.
    pub fn rotate_key(&self, is_lost: bool, author: (&str, Instant)) -> Result<()> {
        self.check_not_held()?;
        self.replace_key(&mut self.storage.turn()?, is_lost, None, author)
    }

    /// Brings in a new key, and records `reason` in the same write.
    pub(super) fn replace_key(
        &self,
        turn: &mut Turn,
        is_lost: bool,
        reason: Option<Record>,
        author: (&str, Instant),
    ) -> Result<()> {
        let current = match self.key_chain().latest() {
            Some(key) if !is_lost => Some(self.read_key(key)?),
            _ => None,
        };
        self.make_key(turn, current.as_ref(), reason, author)?;
        Ok(())
    }

    /// Takes the key in use from a copy of the folder `keys`. Returns whether the ledger has a key at all.
    pub fn adopt_key(&self, copy: &Path) -> Result<bool> {
        let Some(key) = self.key_chain().latest().cloned() else { return Ok(false) };
        self.keys.adopt(&key, copy)?;
        Ok(true)
    }

    /// Reads the key in use, or makes the first. The turn keeps a rotation from replacing it meanwhile.
    pub(super) fn signer(&self, turn: &mut Turn, now: Instant) -> Result<Signer> {
        match self.key_chain().latest() {
            Some(key) => self.read_key(key),
            None => self.make_key(turn, None, None, (OWN_ACTOR, now)),
        }
    }

    pub(super) fn read_key(&self, key: &VerifierKey) -> Result<Signer> {
        let command = if self.is_held() { "resume --key-lost" } else { "key --rotate --lost" };
        let remedy = match self.storage.sharing {
            None => format!("restore it from where you keep it, or make a new one with gpuledger {command}"),
            Some(_) => format!(
                "check that --keys is the same folder on every server, or restore the key from where you keep it; only \
                 if it is lost everywhere, make a new one with gpuledger {command}"
            ),
        };
        self.keys.read(key, &remedy)
    }

    /// The new key's file is on disk before the journal names it, and the old key's is deleted only after that.
    fn make_key(
        &self,
        turn: &mut Turn,
        current: Option<&Signer>,
        reason: Option<Record>,
        author: (&str, Instant),
    ) -> Result<Signer> {
        let chain = self.key_chain();
        let name = match chain.latest() {
            Some(key) => key.name().to_owned(),
            None => format!("gpuledger/{}", hex::encode(rand::random::<[u8; 8]>())),
        };
        let next = Signer::new(&name, rand::random());

        self.keys.save(&next)?;
        let records = reason.into_iter().chain([Record::KeyNote(chain.handover(current, &next))]);
        turn.commit(records.collect(), author)?;
        if let Some(old) = chain.latest() {
            self.keys.remove(old)?;
        }
        Ok(next)
    }
}
