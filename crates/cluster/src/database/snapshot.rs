//! The list of the latest snapshot's files. It is kept here, so that nobody can change a bill through the store.

use super::connection::{Connection, QUICK, SLOW, values};
use crate::error::Result;

#[derive(Debug, Clone)]
pub(crate) struct SnapshotFile {
    pub(crate) name: String,
    pub(crate) length: u64,
    pub(crate) sha256: String,
}

impl Connection {
    /// How much of the journal the snapshot holds, and its files.
    pub(crate) fn snapshot(&mut self) -> Result<(u64, Vec<SnapshotFile>)> {
        let sql =
            "SELECT journal_length, file.* FROM gpuledger_snapshot, unnest(names, lengths, hashes) AS file";
        let mut journal_length = 0;
        let mut files = Vec::new();
        for row in self.query(QUICK, sql, values![])? {
            journal_length = row.try_get::<_, i64>(0)?.cast_unsigned();
            let length = row.try_get::<_, i64>(2)?.cast_unsigned();
            files.push(SnapshotFile { name: row.try_get(1)?, length, sha256: row.try_get(3)? });
        }
        Ok((journal_length, files))
    }

    /// Returns `false`, and changes nothing, unless `leader_id` is the head's.
    pub(crate) fn set_snapshot(
        &mut self,
        leader_id: &str,
        journal_length: u64,
        files: &[SnapshotFile],
    ) -> Result<bool> {
        let sql = "
            INSERT INTO gpuledger_snapshot SELECT true, $2, $3, $4, $5 FROM gpuledger_head WHERE leader_id = $1
            ON CONFLICT (is_only_row) DO UPDATE SET journal_length = $2, names = $3, lengths = $4, hashes = $5
            RETURNING journal_length";
        let values = values![
            leader_id.to_owned(),
            journal_length.cast_signed(),
            Vec::from_iter(files.iter().map(|file| file.name.clone())),
            Vec::from_iter(files.iter().map(|file| file.length.cast_signed())),
            Vec::from_iter(files.iter().map(|file| file.sha256.clone())),
        ];
        Ok(self.number(SLOW, sql, values)?.is_some())
    }
}
