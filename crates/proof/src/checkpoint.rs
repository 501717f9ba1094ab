//! The text of a C2SP checkpoint.

use std::fmt;
use std::str::FromStr;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{Error, Hash, Result};

/// A log's size and root hash at one moment.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Checkpoint {
    /// The name of the log, and of its keys.
    pub origin: String,
    pub size: u64,
    pub root: Hash,
}

impl fmt::Display for Checkpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}\n{}\n{}", self.origin, self.size, BASE64_STANDARD.encode(self.root))
    }
}

impl FromStr for Checkpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut lines = text.lines();
        let mut read = || {
            Some(Self {
                origin: lines.next()?.to_owned(),
                size: lines.next()?.parse().ok()?,
                root: BASE64_STANDARD.decode(lines.next()?).ok()?.try_into().ok()?,
            })
        };
        // Only the canonical spelling is accepted.
        read().filter(|checkpoint| checkpoint.to_string() == text).ok_or(Error::Malformed("a checkpoint"))
    }
}
