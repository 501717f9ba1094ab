//! Moves an embedded ledger into a database and a store.
//!
//! The order is: copy, verify the copy, make the folder a cache, and mark the shared ledger as ready. So at no
//! moment can both issue statements, and a move that was cut short can be run again.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use gpuledger_api::{clock, v1};
use gpuledger_bundle::{VerifiedLedger, check_ledger};
use gpuledger_frames::{AtPath, Frame, HEADER_BYTES, Reader};
use gpuledger_ledger::{FrameFile, FrameHeading, Ledger, OWN_ACTOR, Options, SEGMENTS};

use crate::cache::Label;
use crate::database::{Connection, NewFrame, State};
use crate::error::{Error, Result};
use crate::member::{Member, Settings, open_cache};
use crate::random_id;
use crate::store::{Store, store_failure};

/// Frames are sent together until there are this many, or this many bytes of them.
const BATCH_FRAMES: usize = 5000;
const BATCH_BYTES: usize = 8 << 20;

/// What a move did.
pub struct MovedIn {
    pub position: i64,
    pub verified: VerifiedLedger,
    /// Whether the ledger was restored, and has not been resumed.
    pub is_held: bool,
}

/// Moves the ledger in `settings.cache`, which is a cache from then on. `None` if it had been moved before.
pub fn move_in(settings: &Settings) -> Result<Option<MovedIn>> {
    let root = &settings.cache;
    let mut database = Connection::new(&settings.database, "moving");
    database.lock_for_set_up()?;
    let head = database.find_head()?;
    let label = Label::read(root)?;
    if head.as_ref().zip(label).is_some_and(|(head, label)| head.ledger_id == label.ledger_id) {
        return database.mark_ready().map(|()| None);
    }
    if head.as_ref().is_some_and(|head| head.state == State::Ready) {
        return Err(Error::Refused("the database already holds a ledger; give a new database".to_owned()));
    }

    let ledger = Ledger::open(root, Options { create: false, ..Options::default() })?;
    let store = Store::new(&settings.store);
    let unfinished = head.map(|head| head.ledger_id);
    store.check_is_free(unfinished.as_deref())?;
    // A restored ledger may have lost its key, and then gets a new one as it is resumed.
    if !ledger.is_held() || ledger.check_key().is_ok() {
        ledger.copy_key_to(&settings.keys)?;
    }
    // Asking to write brings a ledger of an earlier format up to date.
    ledger.write_admin((OWN_ACTOR, clock::now()), |_| Result::Ok(None))?;

    let ledger_id = unfinished.unwrap_or_else(random_id);
    database.begin_ledger(&ledger_id, State::Moving, ledger.last_sealed_log())?;
    store.dedicate_to(&ledger_id)?;
    copy(&ledger, &mut database, &store)?;
    let verified = verify_copy(&ledger, settings, &ledger_id)?;

    Label { ledger_id, loss_count: 0 }.write(root)?;
    database.mark_ready()?;
    Ok(Some(MovedIn { position: ledger.position(), verified, is_held: ledger.is_held() }))
}

fn copy(ledger: &Ledger, database: &mut Connection, store: &Store) -> Result<()> {
    // A backup's content is checked as it is read, and has the segments that were archived too.
    let (outline, mut content) = ledger.export_backup(&v1::ExportBackupRequest::default(), clock::now())?;
    for file in outline.files {
        let length = file.length.cast_unsigned();
        if file.name.starts_with(SEGMENTS) {
            store.bucket.copy(&file.name, &mut content, length).map_err(store_failure)?;
        } else {
            std::io::copy(&mut content.by_ref().take(length), &mut std::io::sink()).at_path(ledger.root())?;
        }
    }

    copy_frames(ledger.root(), FrameFile::Journal, database)?;
    for number in FrameFile::log_numbers(ledger.root())? {
        let file = FrameFile::SampleLog(number);
        database.load(&[NewFrame::new(FrameHeading { file, start: 0, reserves: None }, &[])])?;
        copy_frames(ledger.root(), file, database)?;
    }

    ledger.save_history()?;
    // Nobody leads yet, which the head shows as an empty id.
    store.take_snapshot(ledger, (database, ""), 1)
}

fn copy_frames(root: &Path, file: FrameFile, database: &mut Connection) -> Result<()> {
    let mut reader = Reader::open(&file.path(root), file.magic())?;
    loop {
        let mut batch: Vec<Frame> = Vec::new();
        let mut size = 0;
        while batch.len() < BATCH_FRAMES
            && size < BATCH_BYTES
            && let Some(frame) = reader.next_frame()?
        {
            size += frame.payload.len();
            batch.push(frame);
        }
        if batch.is_empty() {
            return Ok(reader.expect_end()?);
        }
        let heading =
            |frame: &Frame| FrameHeading { file, start: frame.offset - HEADER_BYTES as u64, reserves: None };
        database
            .load(&Vec::from_iter(batch.iter().map(|frame| NewFrame::new(heading(frame), &frame.payload))))?;
    }
}

/// Fills a new cache from the database and the store, as a server would, and verifies that.
fn verify_copy(original: &Ledger, settings: &Settings, ledger_id: &str) -> Result<VerifiedLedger> {
    let root = original.root();
    let scratch = tempfile::Builder::new().prefix("verifying-").tempdir_in(root).at_path(root)?;
    let member =
        Arc::new(Member::new(&Settings { cache: scratch.path().to_owned(), ..settings.clone() }, ledger_id));
    let copy = open_cache(&member, Options::default())?;

    let unsound = |problem: &dyn std::fmt::Display| {
        Error::Refused(format!(
            "the copy does not verify: {problem}; the ledger in {} still serves",
            root.display()
        ))
    };
    let ending = |ledger: &Ledger| (ledger.position(), ledger.tree_size());
    if ending(&copy) != ending(original) {
        return Err(unsound(&"it ends elsewhere than the ledger"));
    }
    check_ledger(&copy, &[]).map_err(|error| unsound(&error))
}
