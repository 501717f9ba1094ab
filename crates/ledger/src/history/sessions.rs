//! The portal's sessions and links that have not expired.

use std::collections::{BTreeMap, BTreeSet};

use gpuledger_api::store::Session;
use gpuledger_core::Instant;

#[derive(Debug, Default)]
pub struct Sessions {
    /// One that has ended stays until it would have expired, with no secret, so that it can still be counted.
    by_id: BTreeMap<String, Session>,
    by_expiry: BTreeSet<(i64, String)>,
}

impl Sessions {
    pub(super) fn apply(&mut self, session: Session, recorded: Instant) {
        while self.by_expiry.first().is_some_and(|(expiry, _)| *expiry <= recorded.millis())
            && let Some((_, id)) = self.by_expiry.pop_first()
        {
            self.by_id.remove(&id);
        }
        if let Some(ended) = self.by_id.get_mut(&session.ends_id) {
            ended.secret_sha256.clear();
        }
        if !session.id.is_empty() {
            self.by_expiry.insert((session.expire_time_ms, session.id.clone()));
            self.by_id.insert(session.id.clone(), session);
        }
    }

    /// The session or link with this id, unless it has ended or expired.
    pub fn current(&self, id: &str, now: Instant) -> Option<&Session> {
        let is_current =
            |session: &&Session| !session.secret_sha256.is_empty() && session.expire_time_ms > now.millis();
        self.by_id.get(id).filter(is_current)
    }

    /// Those that have not expired, whether or not they have ended.
    pub fn recent(&self, now: Instant) -> impl Iterator<Item = &Session> {
        self.by_id.values().filter(move |session| session.expire_time_ms > now.millis())
    }
}
