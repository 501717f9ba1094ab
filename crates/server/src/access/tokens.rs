//! The form of a token's secret, and the check of one.

use gpuledger_api::clock;
use gpuledger_api::fields::instant;
use gpuledger_api::v1::Token;
use gpuledger_core::{Instant, Invalid};
use gpuledger_ledger::Ledger;
use rand::RngCore;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::failure::{Answer, Failure};

/// Every secret begins with this, so that secret scanners can find a leaked one.
const PREFIX: &str = "glt_";

/// A secret is the prefix, the token's id, an underscore and 256 random bits.
pub fn new_secret() -> String {
    format!("{PREFIX}{}_{}", random_hex::<8>(), random_hex::<32>())
}

pub(super) fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    rand::rng().fill_bytes(&mut bytes);
    hex::encode(bytes)
}

/// Whether the ledger has ever had a token, even one that has since expired or been revoked.
pub(super) fn any_issued(ledger: &Ledger) -> bool {
    ledger.admin_state(|admin| !admin.tokens.is_empty())
}

/// Whether anyone could call a server that needs tokens.
pub fn has_valid_token(ledger: &Ledger) -> bool {
    let now = clock::now();
    ledger.admin_state(|admin| {
        let mut tokens = admin.tokens.values().flat_map(|stored| &stored.token);
        tokens.any(|token| check_valid(token, now).is_ok())
    })
}

/// The id is not repeated in the error, in case it is a secret given by mistake.
pub(crate) fn find_token(ledger: &Ledger, id: &str) -> Answer<Token> {
    let token = ledger.admin_state(|admin| admin.tokens.get(id)?.token.clone());
    token.ok_or_else(|| Failure::NotFound("no token has that id; list the tokens for their ids".to_owned()))
}

/// Refuses a token that has been revoked or has expired.
pub(super) fn check_valid(token: &Token, now: Instant) -> Answer<()> {
    let expiry = instant("expire_time", token.expire_time)?;
    let problem = if token.revoke_time.is_some() {
        "has been revoked".to_owned()
    } else if expiry <= now {
        format!("expired at {expiry}")
    } else {
        return Ok(());
    };
    Err(Failure::Unauthenticated(format!("the token {} {problem}; ask for a new one", token.id)))
}

/// The token that an `authorization` header proves, whether or not it is still valid. A secret
/// has 256 random bits, so a plain hash is enough.
pub(super) fn authenticate(ledger: &Ledger, header: &[u8]) -> Answer<Token> {
    let proven = || {
        let (scheme, secret) = std::str::from_utf8(header).ok()?.split_once(' ')?;
        let (id, _) = secret.strip_prefix(PREFIX)?.split_once('_')?;
        let stored = ledger.admin_state(|admin| admin.tokens.get(id).cloned())?;
        let is_right: bool = stored.secret_sha256.ct_eq(&Sha256::digest(secret)).into();
        stored.token.filter(|_| is_right && scheme.eq_ignore_ascii_case("bearer"))
    };
    proven().ok_or_else(|| {
        Failure::Unauthenticated(
            "this ledger has no such token; check that it was copied whole, and is for this server"
                .to_owned(),
        )
    })
}

/// Checks the form of a secret, and returns the token's id in it.
pub fn id_in_secret(secret: &str) -> Result<&str, Invalid> {
    let is_hex =
        |text: &str, length: usize| text.len() == length && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    match secret.strip_prefix(PREFIX).and_then(|rest| rest.split_once('_')) {
        Some((id, random)) if is_hex(id, 16) && is_hex(random, 64) => Ok(id),
        _ => {
            let remedy = "make one with: echo glt_$(openssl rand -hex 8)_$(openssl rand -hex 32)";
            Err(Invalid::new("it has not the form of a token", remedy).at("secret"))
        }
    }
}
