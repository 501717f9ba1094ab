//! The state that a member's threads and the server's calls share.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::time::Instant;

use gpuledger_bucket::Bucket;
use gpuledger_core::Millis;
use gpuledger_ledger::Ledger;
use parking_lot::{Condvar, Mutex};
use tokio::sync::watch;

use super::standing::{Role, Standing};
use crate::cache::Label;
use crate::database::{Connection, DatabaseAddress, Peer, Place, Witness};
use crate::error::{Error, Result};
use crate::random_id;
use crate::store::{Mark, Store};

/// Where the parts of a shared ledger are, and how one server keeps its cache.
#[derive(Clone)]
pub struct Settings {
    pub database: DatabaseAddress,
    pub store: Bucket,
    pub keys: PathBuf,
    pub cache: PathBuf,
    /// Where the ledger is backed up. After a loss, its backups go on from the newest there.
    pub backups: Option<Bucket>,
    /// Segments that are older than this are read from the store, and not kept in the cache.
    pub cache_age_max: Option<Millis>,
    /// How much the journal grows between snapshots.
    pub snapshot_bytes: u64,
}

/// The connection that reads the head and commits, and where the log ended when it last did.
pub(super) struct Cursor {
    pub(super) database: Connection,
    pub(super) place: Place,
    /// The head's beat after this server's last change of it. `None` while it may not commit.
    pub(super) beat: Option<i64>,
}

/// The locks are listed in the order in which they are taken. All come after the ledger's own.
pub struct Member {
    pub(super) settings: Settings,
    pub(super) id: String,
    pub(super) ledger_id: String,
    pub(super) store: Store,
    /// This server's mark, while it is known to be in the store. Held while the store's marks are read or written.
    pub(super) own_mark: Mutex<Option<Mark>>,
    /// A connection for long statements, which no ordinary commit waits for.
    pub(super) bulk: Mutex<Connection>,
    pub(super) cursor: Mutex<Cursor>,
    /// A copy of the cursor's place, since the cursor stays locked for as long as PostgreSQL does not answer.
    pub(super) place_to_mark: Mutex<Place>,
    pub(super) peer: Mutex<Peer>,
    pub(super) standing: watch::Sender<Standing>,
    pub(super) loss_count: AtomicI64,
    pub(super) must_restart: AtomicBool,
    /// Set from when the server checks in until its thread begins, which checks it out from then on.
    pub(super) is_unattended: AtomicBool,
    /// Set when a call waits for the next look at the log.
    pub(super) is_wanted: Mutex<bool>,
    pub(super) wanted: Condvar,
}

impl Member {
    pub(crate) fn new(settings: &Settings, ledger_id: &str) -> Self {
        let id = random_id();
        let connection = || Connection::new(&settings.database, &id);
        let standing = Standing {
            role: Role::Following,
            leader: None,
            current_until: Instant::now(),
            problem: None,
            lag_frames: 0,
            applied_count: 0,
            is_store_up: true,
            has_key: true,
            is_synchronous: true,
        };
        Self {
            settings: settings.clone(),
            ledger_id: ledger_id.to_owned(),
            store: Store::new(&settings.store),
            own_mark: Mutex::default(),
            bulk: Mutex::new(connection()),
            cursor: Mutex::new(Cursor { database: connection(), place: Place::default(), beat: None }),
            place_to_mark: Mutex::default(),
            peer: Mutex::new(Peer { id: id.clone(), portal_key: random_id(), ..Peer::default() }),
            standing: watch::Sender::new(standing),
            loss_count: AtomicI64::new(0),
            must_restart: AtomicBool::new(false),
            is_unattended: AtomicBool::new(false),
            is_wanted: Mutex::new(false),
            wanted: Condvar::new(),
            id,
        }
    }

    /// Says how the other servers reach this one. Call it before [`Self::start`].
    pub fn advertise(&self, url: String, certificate_sha256: Vec<u8>) {
        let mut peer = self.peer.lock();
        peer.url = url;
        peer.certificate_sha256 = certificate_sha256;
    }

    /// This server, as the others know it.
    pub fn peer(&self) -> Peer {
        self.peer.lock().clone()
    }

    pub fn standing(&self) -> watch::Ref<'_, Standing> {
        self.standing.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<Standing> {
        self.standing.subscribe()
    }

    /// Whether the server has left because its process must start again.
    pub fn must_restart(&self) -> bool {
        self.must_restart.load(Ordering::Relaxed)
    }

    /// Returns once the cache has every write that was acknowledged before this call, or the log is found to be
    /// away. Calls that wait at the same time share one look at the log.
    pub async fn catch_up(&self) -> bool {
        let asked = Instant::now();
        let is_current =
            |standing: &Standing| standing.current_until >= asked && standing.role != Role::Leaving;
        let is_settled = |standing: &Standing| {
            is_current(standing) || standing.problem.is_some() || standing.role == Role::Leaving
        };
        if !is_settled(&self.standing()) {
            self.wake();
        }
        self.subscribe().wait_for(is_settled).await.is_ok_and(|standing| is_current(&standing))
    }

    /// Notes that the log is known to reach `place`.
    pub(super) fn advance(&self, cursor: &mut Cursor, place: Place) {
        cursor.place = place;
        *self.place_to_mark.lock() = place;
    }

    pub(super) fn wake(&self) {
        *self.is_wanted.lock() = true;
        self.wanted.notify_all();
    }

    pub(super) fn role(&self) -> Role {
        self.standing().role
    }

    /// A member that is leaving stays as it is.
    pub(super) fn update(&self, change: impl FnOnce(&mut Standing)) {
        self.standing.send_if_modified(|standing| {
            let is_staying = standing.role != Role::Leaving;
            if is_staying {
                change(standing);
            }
            is_staying
        });
    }

    pub(super) fn note_problem(&self, error: &Error) {
        let problem = error.to_string();
        self.update(|standing| {
            if standing.problem.is_none() {
                tracing::error!("the shared log cannot be used for now: {problem}");
            }
            standing.problem = Some(problem);
        });
    }

    /// Notes that the cache has all that was acknowledged before `time`.
    pub(super) fn note_current(&self, time: Instant) {
        self.update(|standing| {
            if standing.problem.take().is_some() {
                tracing::info!("the shared log is back");
            }
            standing.current_until = time;
            standing.lag_frames = 0;
        });
    }

    /// Ends this process's part. The next one fills the cache from the log.
    pub(super) fn restart(&self, cause: &str) {
        self.update(|standing| {
            tracing::warn!("this server starts again: {cause}");
            self.must_restart.store(true, Ordering::Relaxed);
            standing.role = Role::Leaving;
        });
        self.wake();
    }

    /// Notes in the cache that it fits the log as that is after `loss_count` losses.
    pub(super) fn write_label(&self, loss_count: i64) -> Result<()> {
        Label { ledger_id: self.ledger_id.clone(), loss_count }.write(&self.settings.cache)
    }

    pub(super) fn witness(&self, ledger: &Ledger) -> Witness {
        Witness {
            loss_count: self.loss_count.load(Ordering::Relaxed),
            last_statement: ledger.last_issued_number(),
        }
    }
}

/// A server that fails to start again and again must not keep the leader from trimming the log.
impl Drop for Member {
    fn drop(&mut self) {
        if *self.is_unattended.get_mut() {
            let _ = self.cursor.get_mut().database.check_out(&self.id);
        }
    }
}
