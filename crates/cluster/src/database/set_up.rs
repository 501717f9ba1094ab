//! Makes the tables, and takes a new ledger from empty to ready.

use gpuledger_ledger::FORMAT_VERSION;

use super::connection::{Connection, QUICK, SLOW, values};
use super::head::{Head, LAYOUT_VERSION, State};
use crate::error::{Error, Result};

/// The key of the advisory lock that is held while a ledger is set up: "gpuledgr" in ASCII.
const LOCK_KEY: i64 = i64::from_be_bytes(*b"gpuledgr");

impl Connection {
    fn has_tables(&mut self) -> Result<bool> {
        let sql = "SELECT 1::bigint WHERE to_regclass('gpuledger_head') IS NOT NULL";
        Ok(self.number(QUICK, sql, values![])?.is_some())
    }

    /// `None` if no ledger has been begun in this database.
    pub(crate) fn find_head(&mut self) -> Result<Option<Head>> {
        if !self.has_tables()? || self.query(QUICK, "SELECT FROM gpuledger_head", values![])?.is_empty() {
            return Ok(None);
        }
        self.head().map(Some)
    }

    /// Takes the sole right to set up a ledger. It ends with this connection, or with its first error.
    pub(crate) fn lock_for_set_up(&mut self) -> Result<()> {
        let sql = "SELECT 1::bigint WHERE pg_try_advisory_lock($1)";
        let busy = || Error::Away("another gpuledger is setting up the shared ledger".to_owned());
        self.number(QUICK, sql, values![LOCK_KEY])?.map(drop).ok_or_else(busy)
    }

    /// Begins an empty ledger, in place of any that is not ready. Its first sample log comes after `trimmed_log`.
    pub(crate) fn begin_ledger(&mut self, ledger_id: &str, state: State, trimmed_log: i64) -> Result<()> {
        if self.has_tables()? {
            // The division stops the script if the ledger is ready.
            self.run_script(
                "SELECT 1 / (1 - count(*)) FROM gpuledger_head WHERE state = 'ready';
                 TRUNCATE gpuledger_frames, gpuledger_pieces, gpuledger_snapshot",
            )?;
        } else {
            self.run_script(include_str!("tables.sql"))?;
        }
        let sql = "
            INSERT INTO gpuledger_head (layout_version, format_version, ledger_id, state, trimmed_log)
            VALUES ($1, $2, $3, $4, $5) ON CONFLICT (is_only_row) DO UPDATE
            SET layout_version = $1, format_version = $2, state = $4, trimmed_log = $5, number = 0, nonce = 0";
        let values = values![
            LAYOUT_VERSION,
            i64::from(FORMAT_VERSION),
            ledger_id.to_owned(),
            state.name(),
            trimmed_log
        ];
        self.query(SLOW, sql, values).map(drop)
    }

    pub(crate) fn mark_ready(&mut self) -> Result<()> {
        self.query(SLOW, "UPDATE gpuledger_head SET state = 'ready'", values![]).map(drop)
    }
}
