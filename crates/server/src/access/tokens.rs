//! Tokens: made, checked and revoked.

use gpuledger_api::fields::{instant, missing, optional_instant, parsed, stamp};
use gpuledger_api::store::StoredToken;
use gpuledger_api::v1::{Role, Token};
use gpuledger_api::{clock, v1};
use gpuledger_core::{ContractId, DAY, Instant, Invalid, Millis, NodeId, quote};
use gpuledger_ledger::{Ledger, Note};
use rand::RngCore;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::access::Caller;
use crate::facts::check_label;
use crate::failure::{Answer, Failure};
use crate::paging::Paging;

/// Lets secret scanners find one.
const PREFIX: &str = "glt_";
const DEFAULT_LIFE: Millis = 365 * DAY;
const CONTRACTS_MAX: usize = 1000;
const PAGE_SIZES: (usize, usize) = (100, 1000);

fn random_hex<const BYTES: usize>() -> String {
    let mut bytes = [0; BYTES];
    rand::rng().fill_bytes(&mut bytes);
    hex::encode(bytes)
}

pub(crate) fn any_issued(ledger: &Ledger) -> bool {
    ledger.registers(|it| !it.tokens.is_empty())
}

/// Whether anyone could call a server that needs tokens.
pub fn has_valid_token(ledger: &Ledger) -> bool {
    let now = clock::now();
    ledger.registers(|it| it.tokens.values().flat_map(|it| &it.token).any(|it| check_valid(it, now).is_ok()))
}

/// The id is not repeated in the error, in case it is a secret given by mistake.
pub(crate) fn find(ledger: &Ledger, id: &str) -> Answer<Token> {
    let token = ledger.registers(|it| it.tokens.get(id)?.token.clone());
    token.ok_or_else(|| Failure::NotFound("no token has that id; list the tokens for their ids".to_owned()))
}

pub(crate) fn check_valid(token: &Token, now: Instant) -> Answer<()> {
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
pub(crate) fn authenticate(ledger: &Ledger, header: &[u8]) -> Answer<Token> {
    let proven = || {
        let (scheme, secret) = std::str::from_utf8(header).ok()?.split_once(' ')?;
        let (id, _) = secret.strip_prefix(PREFIX)?.split_once('_')?;
        let stored = ledger.registers(|it| it.tokens.get(id).cloned())?;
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

fn check_new(token: &Token) -> Result<(), Invalid> {
    check_label("name", &token.name)?;
    if token.name.trim().is_empty() {
        return Err(missing("name"));
    } else if token.role() == Role::Unspecified {
        return Err(missing("role"));
    }
    let (is_collector, is_customer) = (token.role() == Role::Collector, token.role() == Role::Customer);
    if is_collector == token.node.is_empty() {
        return Err(Invalid::new(
            "a collector's token names its node, and no other does",
            "change it or the role",
        )
        .at("node"));
    } else if is_customer == token.contracts.is_empty() || token.contracts.len() > CONTRACTS_MAX {
        let problem =
            format!("a customer's token names 1 to {CONTRACTS_MAX} contracts, and no other names any");
        return Err(Invalid::new(problem, "change them or the role").at("contracts"));
    } else if is_collector {
        parsed::<NodeId>("node", &token.node)?;
    }
    token.contracts.iter().try_for_each(|id| parsed::<ContractId>("contracts", id).map(drop))
}

fn id_of(secret: &str) -> Result<&str, Invalid> {
    let is_hex =
        |text: &str, length: usize| text.len() == length && text.bytes().all(|it| it.is_ascii_hexdigit());
    let parts = secret
        .strip_prefix(PREFIX)
        .and_then(|it| it.split_once('_'))
        .filter(|(id, rest)| is_hex(id, 16) && is_hex(rest, 64));
    let remedy = "make one with: echo glt_$(openssl rand -hex 8)_$(openssl rand -hex 32)";
    parts.map(|(id, _)| id).ok_or_else(|| Invalid::new("it has not the form of a token", remedy).at("secret"))
}

pub(crate) fn create(
    ledger: &Ledger,
    caller: &Caller,
    request: v1::CreateTokenRequest,
) -> Answer<v1::CreateTokenResponse> {
    let (asked, now) = (request.token.ok_or_else(|| missing("token"))?, clock::now());
    check_new(&asked).map_err(|fault| fault.at("token"))?;
    let expiry = optional_instant("token.expire_time", asked.expire_time)?.unwrap_or(now + DEFAULT_LIFE);
    if expiry <= now {
        return Err(Invalid::new(format!("{expiry} has passed"), "give a later time")
            .at("token.expire_time")
            .into());
    } else if caller.is_anonymous() && asked.role() != Role::Admin {
        let problem = format!("once {} has a token, every call needs one", quote(&asked.name));
        return Err(Invalid::new(problem, "create an admin's token first").at("token.role").into());
    }
    let secret = if request.secret.is_empty() {
        format!("{PREFIX}{}_{}", random_hex::<8>(), random_hex::<32>())
    } else {
        request.secret
    };
    let id = id_of(&secret)?.to_owned();
    let Token { name, role, node, contracts, .. } = asked;
    let name = name.trim().to_owned();
    let token =
        Token { id: id.clone(), name, role, node, contracts, expire_time: stamp(expiry), ..Token::default() };
    let stored = StoredToken { token: Some(token), secret_sha256: Sha256::digest(&secret).to_vec() };
    ledger.note((&request.actor, now), |registers| {
        let rights = |it: &StoredToken| {
            it.token.clone().map(|token| (token.role, token.node, token.contracts, it.secret_sha256.clone()))
        };
        match registers.tokens.get(&id) {
            None => Answer::Ok(Some(Note::Token(stored))),
            Some(known) if rights(known) == rights(&stored) => Ok(None),
            Some(_) => Err(Invalid::new("another token has its id", "make a new one").at("secret").into()),
        }
    })?;
    Ok(v1::CreateTokenResponse { token: Some(find(ledger, &id)?), secret })
}

pub(crate) fn revoke(ledger: &Ledger, request: v1::RevokeTokenRequest) -> Answer<v1::RevokeTokenResponse> {
    ledger.note((&request.actor, clock::now()), |registers| {
        let known = registers.tokens.get(&request.id).and_then(|it| it.token.as_ref());
        let token = Some(Token { id: request.id.clone(), ..Token::default() });
        let revocation = Note::Token(StoredToken { token, secret_sha256: Vec::new() });
        Answer::Ok(known.is_some_and(|it| it.revoke_time.is_none()).then_some(revocation))
    })?;
    Ok(v1::RevokeTokenResponse { token: Some(find(ledger, &request.id)?) })
}

pub(crate) fn list(ledger: &Ledger, mut request: v1::ListTokensRequest) -> Answer<v1::ListTokensResponse> {
    let page = Paging::take(&mut request.page_size, &mut request.page_token, None)
        .open(ledger, &request, PAGE_SIZES)?;
    let (tokens, next_page_token) = ledger.registers(|registers| {
        let rest = registers.tokens.iter().filter(|(id, _)| Some(*id) > page.cursor.as_ref());
        page.fill(rest.filter_map(|(_, it)| it.token.clone()).map(Ok), |token| token.id.clone())
    })?;
    Ok(v1::ListTokensResponse { tokens, next_page_token })
}
