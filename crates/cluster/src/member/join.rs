//! Joins a shared ledger: makes it if the database has none, fills the cache, and opens that.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use gpuledger_api::clock;
use gpuledger_ledger::{FrameFile, FrameHeading, Ledger, Options, Sharing};

use super::state::{Member, Settings};
use crate::cache::{Cache, Label, check_cache, fill, has_lost_writes};
use crate::database::{Connection, Head, NewFrame, State, Witness};
use crate::error::{Error, Result};
use crate::random_id;
use crate::store::Store;

/// How long a start waits for a database or a store that is away.
const PATIENCE: Duration = Duration::from_secs(60);
const RETRY_TIME: Duration = Duration::from_millis(500);

impl Member {
    /// Returns a follower that is not started yet, and its ledger. With `refusal`, a database that holds no ledger
    /// is an error that says so.
    pub fn join(settings: &Settings, options: Options, refusal: Option<&str>) -> Result<(Arc<Self>, Ledger)> {
        let mut first_failure: Option<Instant> = None;
        loop {
            match Self::try_join(settings, options, refusal) {
                Err(Error::Away(problem)) if first_failure.is_none_or(|first| first.elapsed() < PATIENCE) => {
                    if first_failure.is_none() {
                        tracing::warn!("waiting for the shared ledger: {problem}");
                    }
                    first_failure.get_or_insert_with(Instant::now);
                    std::thread::sleep(RETRY_TIME);
                }
                outcome => return outcome,
            }
        }
    }

    fn try_join(settings: &Settings, options: Options, refusal: Option<&str>) -> Result<(Arc<Self>, Ledger)> {
        check_cache(&settings.cache)?;
        let ledger_id = find_ledger(settings, refusal)?;
        let member = Arc::new(Self::new(settings, &ledger_id));

        // A server can take over while the store is away, and the store is checked again before it is written.
        if let Err(wrong @ Error::Refused(_)) = member.store.check_is_of(&ledger_id) {
            return Err(wrong);
        }
        let ledger = match open_cache(&member, options) {
            Err(error) if error.is_of_cache() => {
                tracing::warn!("the cache is damaged, and is filled anew");
                tracing::debug!("{error}");
                Cache::mark_unsound(&settings.cache)?;
                open_cache(&member, options)
            }
            opened => opened,
        };
        Ok((member, ledger?))
    }
}

/// The id of the ledger in the database, which is made now if need be.
fn find_ledger(settings: &Settings, refusal: Option<&str>) -> Result<String> {
    let mut database = Connection::new(&settings.database, "joining");
    let label = Label::read(&settings.cache)?;
    let mut head = database.find_head()?;
    if label.as_ref().is_some_and(|label| head.as_ref().is_none_or(|head| head.ledger_id != label.ledger_id))
    {
        return Err(Error::Refused(format!(
            "{} is the cache of a ledger that this database does not hold; check --shared-log, or give an empty folder",
            settings.cache.display()
        )));
    }
    if head.as_ref().is_none_or(|head| head.state != State::Ready) {
        database.lock_for_set_up()?;
        head = database.find_head()?;
    }

    match head {
        Some(Head { state: State::Ready, ledger_id, .. }) => Ok(ledger_id),
        Some(Head { state: State::Moving, .. }) => Err(Error::Refused(
            "the move of a ledger into this database is not finished; run `gpuledger share` again".to_owned(),
        )),
        unfinished => {
            let store = Store::new(&settings.store);
            let unfinished = unfinished.map(|head| head.ledger_id);
            store.check_is_free(unfinished.as_deref())?;
            if let Some(refusal) = refusal {
                return Err(Error::Refused(refusal.to_owned()));
            }
            create(&mut database, &store, unfinished.unwrap_or_else(random_id))
        }
    }
}

fn create(database: &mut Connection, store: &Store, ledger_id: String) -> Result<String> {
    database.begin_ledger(&ledger_id, State::Creating, 0)?;
    store.dedicate_to(&ledger_id)?;
    let first_log = FrameHeading { file: FrameFile::SampleLog(1), start: 0, reserves: None };
    database.load(&[NewFrame::new(first_log, &[])])?;
    database.mark_ready()?;
    tracing::info!("made a new shared ledger");
    Ok(ledger_id)
}

/// Fills the member's cache up to the head, and opens it.
pub(crate) fn open_cache(member: &Arc<Member>, options: Options) -> Result<Ledger> {
    let Settings { cache: root, keys, .. } = &member.settings;
    let sharing = Sharing { log: member.clone(), store: member.store.bucket.clone(), keys: keys.clone() };
    let mut cursor = member.cursor.lock();
    let database = &mut cursor.database;
    let mut cache = Cache::lock(root)?;
    if cache.is_unsound() {
        cache.empty()?;
    }

    let began = Instant::now();
    let head = database.head()?;
    database.check_in(&member.peer(), 0)?;
    member.is_unattended.store(true, Ordering::Relaxed);
    if let Some(Label { loss_count, .. }) = Label::read(root)?
        && has_lost_writes(&cache, database, &head)?
    {
        drop(cache);
        // A cache that does not open still shows that there was a loss.
        let opened = Ledger::open_cache(root, options, sharing.clone());
        let last_statement = opened.map_or(0, |ledger| ledger.last_issued_number());
        database.report_loss(Witness { loss_count, last_statement })?;
        cache = Cache::lock(root)?;
        let aside = cache.set_aside()?;
        // Nobody is to issue statements from it by mistake.
        let _ =
            Ledger::open(&aside, options).and_then(|lost| lost.hold_after_loss(last_statement, clock::now()));
        tracing::error!(folder = ?aside, "this cache had writes that PostgreSQL has lost; they are kept in a folder");
    }

    Label { ledger_id: head.ledger_id.clone(), loss_count: head.loss_count }.write(root)?;
    let filled = fill(&cache, (database, &member.store), &head, &member.peer())?;
    member.advance(&mut cursor, head.place);
    drop((cursor, cache));

    let ledger = Ledger::open_cache(root, options, sharing)?;
    filled.check_uncut()?;
    ledger.follow_reservation(filled.reserved);
    member.loss_count.store(head.loss_count, Ordering::Relaxed);
    member.note_current(began);
    Ok(ledger)
}
