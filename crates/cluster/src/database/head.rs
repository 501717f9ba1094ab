//! The head: where the log ends, who leads, and whether acknowledged writes were lost.

use gpuledger_ledger::FORMAT_VERSION;
use tokio_postgres::Row;

use super::connection::{Connection, QUICK, SLOW, session_name, values};
use super::servers::Peer;
use crate::error::{Error, Result};

pub(super) const LAYOUT_VERSION: i64 = 1;

/// One frame of the shared log, and so the history up to it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Place {
    pub(crate) number: i64,
    pub(crate) nonce: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum State {
    /// A server is making a new ledger. Any other may finish that.
    Creating,
    /// An embedded ledger is being moved in.
    Moving,
    Ready,
}

#[derive(Debug, Clone)]
pub(crate) struct Head {
    pub(crate) ledger_id: String,
    pub(crate) state: State,
    pub(crate) leader: Option<Peer>,
    pub(crate) beat: i64,
    pub(crate) place: Place,
    pub(crate) trimmed_log: i64,
    pub(crate) is_reserving: bool,
    pub(crate) loss_count: i64,
    pub(crate) lost_statement: i64,
    pub(crate) is_loss_recorded: bool,
    /// Whether a commit waits for a replica, and for the disk.
    pub(crate) is_synchronous: bool,
}

/// What a cache, or a mark in the store, knows of a history.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Witness {
    /// The head's count of losses, as it last saw that.
    pub(crate) loss_count: i64,
    pub(crate) last_statement: i64,
}

/// Whether the log has a frame that was once committed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fit {
    Has,
    /// The log goes past it, and has deleted the frame with its number since that is sealed.
    Trimmed,
    Lost,
}

impl State {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Creating => "creating",
            Self::Moving => "moving",
            Self::Ready => "ready",
        }
    }
}

impl Head {
    fn read(row: &Row) -> Result<Self> {
        if row.try_get::<_, i64>("layout_version")? > LAYOUT_VERSION
            || row.try_get::<_, i64>("format_version")? > FORMAT_VERSION.into()
        {
            return Err(Error::Refused(
                "the shared ledger is of a later format; use a newer gpuledger".to_owned(),
            ));
        }
        let state: &str = row.try_get("state")?;
        Ok(Self {
            ledger_id: row.try_get("ledger_id")?,
            state: [State::Ready, State::Creating]
                .into_iter()
                .find(|known| known.name() == state)
                .unwrap_or(State::Moving),
            leader: Peer::leader_in(row)?,
            beat: row.try_get("beat")?,
            place: Place { number: row.try_get("number")?, nonce: row.try_get("nonce")? },
            trimmed_log: row.try_get("trimmed_log")?,
            is_reserving: row.try_get("is_reserving")?,
            loss_count: row.try_get("loss_count")?,
            lost_statement: row.try_get("lost_statement")?,
            is_loss_recorded: row.try_get("is_loss_recorded")?,
            is_synchronous: row.try_get("is_synchronous")?,
        })
    }
}

impl Connection {
    pub(crate) fn head(&mut self) -> Result<Head> {
        let sql = "
            SELECT head.*, leader.url, leader.certificate_sha256, leader.portal_key,
                current_setting('synchronous_standby_names') <> '' AND current_setting('fsync') = 'on' AS is_synchronous
            FROM gpuledger_head head LEFT JOIN gpuledger_servers leader ON leader.id = head.leader_id";
        let rows = self.query(QUICK, sql, values![])?;
        Head::read(rows.first().ok_or_else(|| Error::Refused("the shared log holds no ledger".to_owned()))?)
    }

    /// `head` must have been read after `place` was committed.
    pub(crate) fn fit(&mut self, head: &Head, place: Place) -> Result<Fit> {
        if place.number >= head.place.number {
            return Ok(if place == head.place { Fit::Has } else { Fit::Lost });
        }
        let sql = "SELECT nonce FROM gpuledger_frames WHERE number = $1";
        Ok(match self.number(QUICK, sql, values![place.number])? {
            Some(nonce) if nonce == place.nonce => Fit::Has,
            Some(_) => Fit::Lost,
            None => Fit::Trimmed,
        })
    }

    /// Takes the lead, or keeps it, and returns the new beat. That fences every commit that is still on its way.
    ///
    /// It gives `None` unless the log ends at `place`, and this server leads or the head still has `silent_beat`.
    pub(crate) fn lead(
        &mut self,
        (server_id, place): (&str, Place),
        silent_beat: Option<i64>,
        is_reserving: bool,
    ) -> Result<Option<i64>> {
        let sql = "
            UPDATE gpuledger_head SET leader_id = $1, beat = beat + 1, is_reserving = $5
            WHERE number = $2 AND nonce = $3 AND (leader_id = $1 OR beat = $4) RETURNING beat";
        self.number(
            SLOW,
            sql,
            values![server_id.to_owned(), place.number, place.nonce, silent_beat, is_reserving],
        )
    }

    /// Ends the sessions of a leader that stopped between a statement and its commit, and so still locks the head.
    /// A commit that waits for a replica is left alone.
    pub(crate) fn end_stalled_sessions(&mut self, server_id: &str) -> Result<()> {
        let sql = "
            SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE application_name = $1 AND usename = current_user AND backend_xid IS NOT NULL AND wait_event_type = 'Client'";
        self.query(QUICK, sql, values![session_name(server_id)]).map(drop)
    }

    /// Lets another server lead at once.
    pub(crate) fn resign(&mut self, server_id: &str) -> Result<()> {
        let sql = "UPDATE gpuledger_head SET leader_id = '', beat = beat + 1 WHERE leader_id = $1";
        self.query(QUICK, sql, values![server_id.to_owned()]).map(drop)
    }

    /// Says that the log lacks writes that `witness` knows of. This fences the leader, and the next one holds the
    /// ledger before it does anything else.
    ///
    /// Returns `false` if a loss has been reported since the witness last looked, with as high a statement.
    pub(crate) fn report_loss(&mut self, witness: Witness) -> Result<bool> {
        let sql = "
            UPDATE gpuledger_head SET leader_id = '', beat = beat + 1, is_loss_recorded = false,
                loss_count = greatest(loss_count, $1) + 1, lost_statement = greatest(lost_statement, $2)
            WHERE loss_count <= $1 OR lost_statement < $2 RETURNING beat";
        let is_news = self.number(SLOW, sql, values![witness.loss_count, witness.last_statement])?.is_some();
        if is_news {
            tracing::error!(
                last_statement = witness.last_statement,
                "PostgreSQL has lost writes that were acknowledged, so the ledger is held as after a restore"
            );
        }
        Ok(is_news)
    }

    pub(crate) fn note_loss_recorded(&mut self, server_id: &str) -> Result<()> {
        let sql = "UPDATE gpuledger_head SET is_loss_recorded = true WHERE leader_id = $1";
        self.query(SLOW, sql, values![server_id.to_owned()]).map(drop)
    }
}
