//! The shared store: which ledger it is of, the leaders' marks, and snapshots. The ledger keeps its segments there.

mod marks;
mod snapshots;

use std::io::ErrorKind;
use std::time::Duration;

use gpuledger_bucket::Bucket;

use crate::error::{Error, Result};

pub(crate) use marks::Mark;

/// The object that names the ledger.
const ID: &str = "LEDGER";
/// How long a call for a few bytes may take.
const QUICK: Duration = Duration::from_secs(3);
/// How long a call for a part of a file may take.
const SLOW: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(crate) struct Store {
    quick: Bucket,
    pub(crate) bucket: Bucket,
}

pub(crate) fn store_failure(error: std::io::Error) -> Error {
    match error.kind() {
        ErrorKind::PermissionDenied => Error::Refused(error.to_string()),
        _ => Error::Away(format!("the shared store is away ({error})")),
    }
}

impl Store {
    pub(crate) fn new(bucket: &Bucket) -> Self {
        Self { quick: bucket.within(QUICK), bucket: bucket.within(SLOW) }
    }

    fn ledger_id(&self) -> Result<Option<String>> {
        match self.quick.read_whole(ID) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            read => Ok(Some(String::from_utf8_lossy(&read.map_err(store_failure)?).trim().to_owned())),
        }
    }

    /// A segment that went to another store would be lost to the other servers.
    pub(crate) fn check_is_of(&self, ledger_id: &str) -> Result<()> {
        if self.ledger_id()?.as_deref() == Some(ledger_id) {
            return Ok(());
        }
        Err(Error::Refused(format!(
            "{} is not the store of the ledger in this database; give every server the same --shared-store",
            self.bucket.target()
        )))
    }

    /// Fails if the store is that of a ledger other than `unfinished`, or holds backups.
    pub(crate) fn check_is_free(&self, unfinished: Option<&str>) -> Result<()> {
        let target = self.bucket.target();
        if self.ledger_id()?.is_some_and(|id| Some(id.as_str()) != unfinished) {
            return Err(Error::Refused(format!(
                "{target} is the store of a ledger that this database does not hold; check --shared-log, or if \
                 the database is lost, restore a backup and `gpuledger share` it with a new store"
            )));
        }
        if !gpuledger_backup::list(&self.quick).unwrap_or_default().is_empty() {
            return Err(Error::Refused(format!(
                "{target} holds backups; give the shared store a place of its own"
            )));
        }
        Ok(())
    }

    pub(crate) fn dedicate_to(&self, ledger_id: &str) -> Result<()> {
        self.quick.write(ID, format!("{ledger_id}\n").into()).map_err(store_failure)
    }
}
