//! The index of request ids, in sled. It holds nothing that the journal does not, and is rebuilt whenever it is in
//! doubt. If sled fails, a copy in memory serves until the next start.
//!
//! Only a save of the history adds to it, so no write waits for its sync. It is not opened until it is needed.

use std::collections::HashMap;
use std::fs::{self, File};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;

use gpuledger_frames::{AtPath, FIRST_OFFSET};
use parking_lot::{Mutex, MutexGuard};
use prost::Message;

use super::file::JournalFile;
use super::records::{Location, Record};
use crate::error::{Error, Result};

const CACHE_BYTES: u64 = 16 << 20;
/// The key of the last request that is indexed. No request id holds a zero byte.
const LAST_KEY: &[u8] = b"\0last";

/// A request's id, and where its record is.
type Request = (String, Location);

enum Store {
    Unopened,
    OnDisk(sled::Db),
    InMemory(HashMap<String, Location>),
}

/// In its methods, `last` is the last request that the saved history has.
pub(crate) struct RequestIndex {
    store: Mutex<Store>,
    newest_added: Mutex<Option<Location>>,
    folder: PathBuf,
    journal: Arc<JournalFile>,
}

/// Turns a panic into an error, since sled is known to panic on files that a power cut has damaged.
fn guarded<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|_| Err(Error::Index("sled panicked".to_owned())))
}

fn location_under(db: &sled::Db, key: &[u8]) -> Result<Option<Location>> {
    let read = |bytes: sled::IVec| Location::decode(&*bytes).map_err(|error| Error::Index(error.to_string()));
    db.get(key)?.map(read).transpose()
}

impl RequestIndex {
    /// Call only under the ledger's lock.
    pub(crate) fn new(folder: PathBuf, journal: Arc<JournalFile>) -> Self {
        Self { store: Mutex::new(Store::Unopened), newest_added: Mutex::default(), folder, journal }
    }

    /// Deletes the files of an index that has not been opened.
    pub(crate) fn delete(&self) {
        let _ = fs::remove_dir_all(&self.folder);
    }

    pub(crate) fn find(&self, id: &str, last: Option<Location>) -> Result<Option<Location>> {
        if last.is_none() {
            return Ok(None);
        }
        let mut store = self.store.lock();
        loop {
            match &*store {
                Store::Unopened => *store = self.open(self.newest(last))?,
                Store::InMemory(all) => return Ok(all.get(id).copied()),
                Store::OnDisk(db) => match guarded(|| location_under(db, id.as_bytes())) {
                    Ok(found) => return Ok(found),
                    Err(error) => self.fall_back(&mut store, &error, self.newest(last))?,
                },
            }
        }
    }

    /// Adds the requests that follow `last`, in order. Adding one twice is harmless.
    pub(crate) fn add(&self, last: Option<Location>, requests: Vec<Request>) -> Result<()> {
        let Some((_, newest)) = requests.last() else { return Ok(()) };
        let mut store = self.store.lock();
        if matches!(*store, Store::Unopened) {
            *store = self.open(last)?;
        }
        *self.newest_added.lock() = Some(*newest);

        if let Store::OnDisk(db) = &*store {
            let db = db.clone();
            let inserted = MutexGuard::unlocked(&mut store, || guarded(|| self.insert(&{ db }, &requests)));
            if let Err(error) = inserted {
                self.fall_back(&mut store, &error, Some(*newest))?;
            }
        }
        if let Store::InMemory(all) = &mut *store {
            all.extend(requests);
        }
        Ok(())
    }

    /// The later of `last` and the last request that was added. A reader's saved history may be an earlier one.
    fn newest(&self, last: Option<Location>) -> Option<Location> {
        self.newest_added.lock().iter().copied().chain(last).max_by_key(|request| request.offset)
    }

    /// sled recovers a prefix of its writes, so if the last key survives a crash, so does all that came before it.
    fn insert(&self, db: &sled::Db, requests: &[Request]) -> Result<()> {
        for (id, location) in requests {
            db.insert(id, location.encode_to_vec())?;
        }
        if let Some((_, last)) = requests.last() {
            db.insert(LAST_KEY, last.encode_to_vec())?;
        }
        db.flush()?;
        // sled's own flush does not reach the disk on Linux.
        let file = self.folder.join("db");
        Ok(File::open(&file).and_then(|file| file.sync_data()).at_path(&file)?)
    }

    fn open(&self, last: Option<Location>) -> Result<Store> {
        if let Some(last) = last {
            match guarded(|| self.open_through(last)) {
                Ok(db) => return Ok(Store::OnDisk(db)),
                Err(error) => tracing::warn!(cause = ?error, "the index cannot be used; rebuilding it"),
            }
        }
        self.delete();
        let requests = self.read_journal(last)?;
        let rebuilt = guarded(|| self.open_sled().and_then(|db| self.insert(&db, &requests).map(|()| db)));
        let mut store = Store::Unopened;
        match rebuilt {
            Ok(db) => store = Store::OnDisk(db),
            Err(error) => self.fall_back(&mut store, &error, last)?,
        }
        Ok(store)
    }

    /// Opens the index on disk, if it is of this journal and reaches `last`.
    fn open_through(&self, last: Location) -> Result<sled::Db> {
        // sled would take a snapshot that a kill left unfinished for a whole one.
        for path in fs::read_dir(&self.folder).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == "generating") {
                let _ = fs::remove_file(path);
            }
        }
        let db = self.open_sled()?;
        let indexed = location_under(&db, LAST_KEY)?.filter(|indexed| indexed.offset >= last.offset);
        self.journal.record(indexed.ok_or_else(|| Error::Index("it is behind the journal".to_owned()))?)?;
        Ok(db)
    }

    fn open_sled(&self) -> Result<sled::Db> {
        Ok(sled::Config::new().path(&self.folder).cache_capacity(CACHE_BYTES).flush_every_ms(None).open()?)
    }

    /// Gives up the index on disk after a `failure`, and makes the copy in memory.
    fn fall_back(&self, store: &mut Store, failure: &Error, last: Option<Location>) -> Result<()> {
        tracing::warn!(cause = ?failure, "the index failed; it is kept in memory until the next start rebuilds it");
        let old = std::mem::replace(store, Store::Unopened);
        let _ = catch_unwind(AssertUnwindSafe(|| drop(old)));
        self.delete();
        *store = Store::InMemory(self.read_journal(last)?.into_iter().collect());
        Ok(())
    }

    /// The requests up to the end of the frame that holds `last`. A later frame may still be being written.
    fn read_journal(&self, last: Option<Location>) -> Result<Vec<Request>> {
        let mut requests = Vec::new();
        let mut frames = self.journal.frames(FIRST_OFFSET..u64::MAX)?;
        while last.is_some_and(|last| frames.offset() < last.offset) {
            let frame = frames
                .next_frame()?
                .ok_or_else(|| self.journal.damaged(frames.offset(), "a frame is cut short"))?;
            for stored in self.journal.records(&frame) {
                let stored = stored?;
                if let Record::Request(request) = stored.record {
                    requests.push((request.request_id, stored.location));
                }
            }
        }
        Ok(requests)
    }
}
