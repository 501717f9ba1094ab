//! A ledger's keys. Each vouches for the one before it and, unless it was lost, for the next.

use crate::{Checkpoint, Error, Note, Result, Signer, VerifierKey};

const TITLE: &str = "gpuledger key v1";

#[derive(Debug, Clone)]
struct Link {
    key: VerifierKey,
    /// Whether the previous key also signed the note that brought this one in.
    is_handed_over: bool,
}

/// Every key that a ledger has had, oldest first.
#[derive(Debug, Clone, Default)]
pub struct KeyChain(Vec<Link>);

impl KeyChain {
    pub fn read<'a>(notes: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let mut chain = Self::default();
        for note in notes {
            chain.push(note)?;
        }
        Ok(chain)
    }

    pub fn latest(&self) -> Option<&VerifierKey> {
        self.0.last().map(|link| &link.key)
    }

    pub fn all(&self) -> impl Iterator<Item = &VerifierKey> {
        self.0.iter().map(|link| &link.key)
    }

    /// A chain that opens only what the key in use signed.
    #[must_use]
    pub fn latest_alone(&self) -> Self {
        Self(self.0.last().cloned().into_iter().collect())
    }

    fn text_for(&self, next: &VerifierKey) -> String {
        let before = self.latest().map_or("none".to_owned(), ToString::to_string);
        format!("{TITLE}\nkey {next}\nreplaces {before}\n")
    }

    /// The note that makes `next` the key in use.
    pub fn handover(&self, current: Option<&Signer>, next: &Signer) -> String {
        let text = self.text_for(next.public());
        let mut note = next.sign(&text);
        if let Some(current) = current {
            note += &current.signature_line(&text);
        }
        note
    }

    /// Checks a note that [`Self::handover`] made, and adds its key.
    pub fn push(&mut self, note: &str) -> Result<()> {
        let note = Note::parse(note)?;
        let named = note.text.lines().nth(1).and_then(|line| line.strip_prefix("key "));
        let key: VerifierKey = named.unwrap_or_default().parse()?;
        let is_renamed = self.latest().is_some_and(|latest| latest.name() != key.name());
        if note.open(&key)? != self.text_for(&key) || is_renamed {
            return Err(Error::BrokenChain);
        }
        let is_handed_over = match self.latest().map(|before| note.open(before)) {
            None | Some(Err(Error::Unsigned)) => false,
            Some(Ok(_)) => true,
            Some(Err(error)) => return Err(error),
        };
        self.0.push(Link { key, is_handed_over });
        Ok(())
    }

    /// Whether someone who trusts any of `keys` may believe the latest, and through it all the others.
    pub fn check_trust(&self, keys: &[VerifierKey]) -> Result<()> {
        let latest = || self.latest().map(ToString::to_string).ok_or(Error::Malformed("a list of keys"));
        let Some(trusted) = self.0.iter().rposition(|link| keys.contains(&link.key)) else {
            return Err(Error::Stranger(latest()?));
        };
        if self.0[trusted + 1..].iter().all(|link| link.is_handed_over) {
            Ok(())
        } else {
            Err(Error::Unvouched(latest()?))
        }
    }

    /// The text of a note that any of the keys signed.
    pub fn open<'a>(&self, note: &'a str) -> Result<&'a str> {
        let note = Note::parse(note)?;
        let mut outcomes = self.0.iter().rev().map(|link| note.open(&link.key));
        outcomes.find(|outcome| *outcome != Err(Error::Unsigned)).unwrap_or(Err(Error::Unsigned))
    }

    pub fn open_checkpoint(&self, note: &str) -> Result<Checkpoint> {
        let checkpoint: Checkpoint = self.open(note)?.parse()?;
        let is_own = self.latest().is_some_and(|key| key.name() == checkpoint.origin);
        is_own.then_some(checkpoint).ok_or(Error::Malformed("a checkpoint of this ledger"))
    }
}
