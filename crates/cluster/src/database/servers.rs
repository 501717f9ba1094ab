//! The servers: how each is reached, and how far it has got.

use tokio_postgres::Row;

use super::connection::{Connection, QUICK, SLOW, values};
use crate::error::Result;

/// One run of a server, as the others know it.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Peer {
    pub id: String,
    pub url: String,
    /// The hash of its TLS certificate, which the others accept on the database's word. Empty without one.
    pub certificate_sha256: Vec<u8>,
    /// A secret that shows it that a call is from another server's portal.
    pub portal_key: String,
}

impl std::fmt::Debug for Peer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.url)
    }
}

impl Peer {
    pub(super) fn leader_in(head: &Row) -> Result<Option<Self>> {
        let id: String = head.try_get("leader_id")?;
        if id.is_empty() {
            return Ok(None);
        }
        Ok(Some(Self {
            id,
            url: head.try_get::<_, Option<_>>("url")?.unwrap_or_default(),
            certificate_sha256: head.try_get::<_, Option<_>>("certificate_sha256")?.unwrap_or_default(),
            portal_key: head.try_get::<_, Option<_>>("portal_key")?.unwrap_or_default(),
        }))
    }
}

impl Connection {
    /// Says that `server` is alive, and still needs the frames after `applied`.
    ///
    /// This is also what makes the frames that were read before it safe to use. A PostgreSQL that has restarted
    /// shows commits that its replica may lack, and a write returns only once the replica has all earlier ones.
    pub(crate) fn check_in(&mut self, server: &Peer, applied: i64) -> Result<()> {
        let sql = "
            INSERT INTO gpuledger_servers VALUES ($1, $2, $3, $4, $5, now()) ON CONFLICT (id) DO UPDATE
            SET url = $2, certificate_sha256 = $3, portal_key = $4, applied = $5, seen_at = now()";
        let Peer { id, url, certificate_sha256, portal_key } = server.clone();
        self.query(SLOW, sql, values![id, url, certificate_sha256, portal_key, applied]).map(drop)
    }

    pub(crate) fn check_out(&mut self, server_id: &str) -> Result<()> {
        let sql = "
            DELETE FROM gpuledger_servers WHERE (id = $1 OR seen_at < now() - interval '1 day')
            AND id <> (SELECT leader_id FROM gpuledger_head)";
        self.query(QUICK, sql, values![server_id.to_owned()]).map(drop)
    }

    /// The last frame that every server but this one has. One that has been silent for a minute does not count.
    pub(crate) fn applied_by_others(&mut self, server_id: &str) -> Result<Option<i64>> {
        let sql = "SELECT min(applied) FROM gpuledger_servers WHERE id <> $1 AND seen_at > now() - interval '1 minute'";
        self.number(QUICK, sql, values![server_id.to_owned()])
    }
}
