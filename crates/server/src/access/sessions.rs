//! The portal's sessions, and the links that give one. They are kept in the ledger, so that a sign-out and
//! a link's one use outlast a restart.

use std::sync::Arc;

use gpuledger_api::clock;
use gpuledger_api::store::Session;
use gpuledger_api::v1::Token;
use gpuledger_core::{HOUR, Instant, Millis};
use gpuledger_ledger::{AdminRecord, AdminState, Ledger};
use gpuledger_portal::Proof;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;
use tonic::Status;

use super::tokens::{authenticate, check_valid, find_token, random_hex};
use crate::failure::{Answer, Failure};
use crate::labels::check_label;

const PREFIX: &str = "gls_";
const LIFE: Millis = 12 * HOUR;
/// Each sign-in is a write. This bounds how fast one token or person can make the journal grow.
const RECENT_PER_HOLDER_MAX: usize = 500;

pub(crate) struct LedgerSessions {
    pub(crate) ledger: Arc<Ledger>,
    /// The hash of the rules that give people their roles. Empty without OpenID Connect.
    pub(crate) rules_sha256: String,
}

fn ended() -> Failure {
    Failure::Unauthenticated("your session has ended; sign in again".to_owned())
}

/// The session or link that `secret` is of, unless it has ended.
fn proven<'a>(admin: &'a AdminState, secret: &str, now: Instant) -> Option<&'a Session> {
    let (id, _) = secret.strip_prefix(PREFIX)?.split_once('_')?;
    let session = admin.sessions.current(id, now)?;
    bool::from(session.secret_sha256.ct_eq(&Sha256::digest(secret))).then_some(session)
}

/// Checks that a session has not ended, by itself or with its token. Returns whose it is.
pub(super) fn current_session(ledger: &Ledger, id: &str) -> Answer<Token> {
    let now = clock::now();
    let session = ledger.admin_state(|admin| admin.sessions.current(id, now).cloned()).ok_or_else(ended)?;
    let token = token_behind(ledger, &session, now)?;
    // People share the server's threads by id, as tokens do.
    let person = session.person.map(|person| Token { id: format!("person:{}", person.name), ..person });
    person.or(token).ok_or_else(ended)
}

/// The token that `session` ends with, if it has one. That must still be valid.
fn token_behind(ledger: &Ledger, session: &Session, now: Instant) -> Answer<Option<Token>> {
    if session.token_id.is_empty() {
        return Ok(None);
    }
    let token = find_token(ledger, &session.token_id)?;
    check_valid(&token, now)?;
    Ok(Some(token))
}

/// Stores `session` with a new id and secret, and returns the secret.
fn store(ledger: &Ledger, actor: &str, session: Session) -> Answer<String> {
    let now = clock::now();
    let id = random_hex::<8>();
    let secret = format!("{PREFIX}{id}_{}", random_hex::<32>());
    ledger.write_admin((actor, now), |admin| {
        if !session.ends_id.is_empty() && admin.sessions.current(&session.ends_id, now).is_none() {
            return Err(used_link());
        }
        let is_alike =
            |other: &&Session| other.token_id == session.token_id && other.person == session.person;
        if admin.sessions.recent(now).filter(is_alike).count() >= RECENT_PER_HOLDER_MAX {
            return Err(Failure::Denied(format!(
                "{actor} has signed in {RECENT_PER_HOLDER_MAX} times in 12 hours; wait, or use another token"
            )));
        }
        let secret_sha256 = Sha256::digest(&secret).to_vec();
        Ok(Some(AdminRecord::Session(Session { id, secret_sha256, ..session })))
    })?;
    Ok(secret)
}

fn used_link() -> Failure {
    Failure::Unauthenticated("this link has been used, or has expired; go back for a new one".to_owned())
}

/// Returns the secret of a link that signs `person` in. It ends with the token that asked for it.
pub(crate) fn create_link(
    ledger: &Ledger,
    (actor, token_id): (&str, &str),
    person: Token,
    expiry: Instant,
) -> Answer<String> {
    let link = Session {
        expire_time_ms: expiry.millis(),
        token_id: token_id.to_owned(),
        person: Some(person),
        is_link: true,
        ..Session::default()
    };
    store(ledger, actor, link)
}

impl LedgerSessions {
    /// If an `authorization` header has a session's secret: whose that is, and its id.
    pub(super) fn holder(&self, header: &[u8]) -> Option<Answer<(Token, String)>> {
        let secret = std::str::from_utf8(header).ok()?.strip_prefix("Bearer ")?;
        secret.starts_with(PREFIX).then(|| {
            let is_usable = |session: &&Session| {
                !session.is_link
                    && (session.rules_sha256.is_empty() || session.rules_sha256 == self.rules_sha256)
            };
            let id = self.ledger.admin_state(|admin| {
                proven(admin, secret, clock::now()).filter(is_usable).map(|session| session.id.clone())
            });
            let id = id.ok_or_else(ended)?;
            Ok((current_session(&self.ledger, &id)?, id))
        })
    }

    fn begin(&self, proof: Proof) -> Answer<String> {
        let ledger = &self.ledger;
        let now = clock::now();
        let mut session = Session { expire_time_ms: (now + LIFE).millis(), ..Session::default() };
        let name = match proof {
            Proof::Token(secret) => {
                let token = authenticate(ledger, format!("Bearer {secret}").as_bytes())?;
                check_valid(&token, now)?;
                session.token_id = token.id;
                token.name
            }
            Proof::Link(secret) => {
                let link = ledger.admin_state(|admin| proven(admin, &secret, now).cloned());
                let link = link.filter(|link| link.is_link).ok_or_else(used_link)?;
                token_behind(ledger, &link, now).map_err(|_| used_link())?;
                session =
                    Session { ends_id: link.id, token_id: link.token_id, person: link.person, ..session };
                session.person.as_ref().map(|person| person.name.clone()).unwrap_or_default()
            }
            Proof::Person(person) => {
                check_label("name", &person.name)?;
                session.rules_sha256.clone_from(&self.rules_sha256);
                session.person.insert(*person).name.clone()
            }
        };
        store(ledger, &name, session)
    }

    fn end(&self, secret: &str) -> Answer<()> {
        let now = clock::now();
        let Some(id) = self.ledger.admin_state(|admin| Some(proven(admin, secret, now)?.id.clone())) else {
            return Ok(());
        };
        let name = current_session(&self.ledger, &id).map(|token| token.name).unwrap_or_default();
        let record = AdminRecord::Session(Session { ends_id: id, ..Session::default() });
        self.ledger.write_admin((&name, now), |_| Ok(Some(record)))
    }
}

impl gpuledger_portal::Sessions for LedgerSessions {
    fn begin(&self, proof: Proof) -> Result<String, Status> {
        Ok(Self::begin(self, proof)?)
    }

    fn end(&self, secret: &str) -> Result<(), Status> {
        Ok(Self::end(self, secret)?)
    }
}
