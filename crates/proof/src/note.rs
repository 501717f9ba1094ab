//! C2SP signed notes, with Ed25519.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ed25519_dalek::{Signature, Signer as _, SigningKey, VerifyingKey};
use sha2::{Digest, Sha256};

use crate::{Error, Result};

const ED25519: u8 = 1;
const SIGNATURE_MARK: &str = "\u{2014} ";
const SECRET_MARK: &str = "PRIVATE+KEY+";
const SIGNATURES_MAX: usize = 100;

/// A public key, with its name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct VerifierKey {
    name: String,
    key: VerifyingKey,
}

/// A private key. It has no `Debug`, so that it cannot reach a log.
pub struct Signer {
    key: SigningKey,
    public: VerifierKey,
}

/// A text with signatures that have not been checked.
#[derive(Debug, Clone)]
pub struct Note<'a> {
    pub text: &'a str,
    /// Each key's name, then its id and the signature.
    signatures: Vec<(&'a str, Vec<u8>)>,
}

/// Spells the public or private `bytes` of `key` as `name+id+base64`.
fn write_key(key: &VerifierKey, bytes: &[u8; 32]) -> String {
    format!("{}+{}+{}", key.name, key.id(), BASE64_STANDARD.encode([&[ED25519], &bytes[..]].concat()))
}

/// The name, the id and the key. Base64 may itself hold a `+`.
fn read_key(text: &str) -> Option<(&str, &str, [u8; 32])> {
    let (name, rest) = text.split_once('+').filter(|(name, _)| !name.is_empty())?;
    let (id, key) = rest.split_once('+')?;
    let key = BASE64_STANDARD.decode(key).ok()?.strip_prefix(&[ED25519])?.try_into().ok()?;
    (!name.contains(|c: char| c.is_whitespace() || c.is_control())).then_some((name, id, key))
}

impl VerifierKey {
    pub fn name(&self) -> &str {
        &self.name
    }

    fn id_bytes(&self) -> Vec<u8> {
        Sha256::digest([self.name.as_bytes(), &[b'\n', ED25519], self.key.as_bytes()].concat())[..4].to_vec()
    }

    /// The key's id, which is eight hex digits.
    pub fn id(&self) -> String {
        hex::encode(self.id_bytes())
    }
}

impl fmt::Display for VerifierKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&write_key(self, self.key.as_bytes()))
    }
}

impl FromStr for VerifierKey {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let malformed = || Error::Malformed("a verifier key");
        let (name, id, bytes) = read_key(text).ok_or_else(malformed)?;
        let key = VerifyingKey::from_bytes(&bytes).map_err(|_| malformed())?;
        let parsed = Self { name: name.to_owned(), key };
        if parsed.id() == id { Ok(parsed) } else { Err(malformed()) }
    }
}

impl Signer {
    /// `name` holds no space and no `+`; `seed` is random.
    pub fn new(name: &str, seed: [u8; 32]) -> Self {
        let key = SigningKey::from_bytes(&seed);
        Self { public: VerifierKey { name: name.to_owned(), key: key.verifying_key() }, key }
    }

    /// The private key as text, in the form that Go's `note` package uses.
    pub fn to_secret(&self) -> String {
        format!("{SECRET_MARK}{}\n", write_key(&self.public, self.key.as_bytes()))
    }

    pub fn from_secret(text: &str) -> Option<Self> {
        let (name, _, seed) = read_key(text.trim().strip_prefix(SECRET_MARK)?)?;
        Some(Self::new(name, seed))
    }

    pub fn public(&self) -> &VerifierKey {
        &self.public
    }

    pub(crate) fn signature_line(&self, text: &str) -> String {
        let signature = [self.public.id_bytes(), self.key.sign(text.as_bytes()).to_bytes().to_vec()].concat();
        format!("{SIGNATURE_MARK}{} {}\n", self.public.name, BASE64_STANDARD.encode(signature))
    }

    /// `text` ends with a line break, and holds no other control character.
    pub fn sign(&self, text: &str) -> String {
        format!("{text}\n{}", self.signature_line(text))
    }
}

impl<'a> Note<'a> {
    pub fn parse(note: &'a str) -> Result<Self> {
        let signature = |line: &'a str| {
            let (name, encoded) = line.strip_prefix(SIGNATURE_MARK)?.split_once(' ')?;
            Some((name, BASE64_STANDARD.decode(encoded).ok()?))
        };
        let read = || {
            if note.bytes().any(|byte| byte < b' ' && byte != b'\n') {
                return None;
            }
            // The last blank line separates the text from the signatures.
            let text_end = note.rfind("\n\n")?;
            let lines = note[text_end + 2..].strip_suffix('\n')?.split('\n');
            let signatures = lines.map(signature).collect::<Option<_>>()?;
            Some(Self { text: &note[..=text_end], signatures })
        };
        read()
            .filter(|parsed| parsed.signatures.len() <= SIGNATURES_MAX)
            .ok_or(Error::Malformed("a signed note"))
    }

    pub fn signature_count(&self) -> usize {
        self.signatures.len()
    }

    /// The text, if `key` signed it. Other keys' signatures are passed over.
    pub fn open(&self, key: &VerifierKey) -> Result<&'a str> {
        let id = key.id_bytes();
        let mut outcome = Err(Error::Unsigned);
        let named = self.signatures.iter().filter(|(name, _)| *name == key.name);
        for signature in named.filter_map(|(_, bytes)| bytes.strip_prefix(id.as_slice())) {
            let signature = Signature::from_slice(signature).map_err(|_| Error::Forged)?;
            key.key.verify_strict(self.text.as_bytes(), &signature).map_err(|_| Error::Forged)?;
            outcome = Ok(self.text);
        }
        outcome
    }
}
