//! Creating, listing and revoking tokens, and links that sign a customer in to the portal.

use gpuledger_api::clock;
use gpuledger_api::fields::{missing, optional_instant, parsed, stamp};
use gpuledger_api::store::StoredToken;
use gpuledger_api::v1::{self, Role, Token};
use gpuledger_core::{ContractId, DAY, HOUR, Invalid, MINUTE, Millis, NodeId, quote};
use gpuledger_ledger::{AdminRecord, Ledger};
use sha2::{Digest, Sha256};

use crate::access::{
    ADMINS, Admission, Caller, EVERYONE, ISSUERS, OVERSEERS, create_link, find_token, id_in_secret,
    new_secret, require_role, set_actor,
};
use crate::failure::Answer;
use crate::labels::check_label;
use crate::lookup::{PageSizes, Paging};
use crate::rpc::call::{Call, Rpc, Shared, Unary};

const DEFAULT_LIFE: Millis = 365 * DAY;
const LINK_LIFE: Millis = 5 * MINUTE;
const LINK_LIFE_MAX: Millis = HOUR;

const CONTRACTS_MAX: usize = 1000;

const PAGE_SIZES: PageSizes = PageSizes { default: 100, max: 1000 };

impl Rpc for v1::GetCallerRequest {
    const ROLES: &[Role] = EVERYONE;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::GetCallerRequest {
    type Response = v1::GetCallerResponse;

    fn is_calculation(&self) -> bool {
        false
    }

    fn handle(self, Call { ledger, caller, shared }: Call) -> Answer<Self::Response> {
        let snapshot = crate::lookup::snapshot(ledger, None)?;
        let recorded = snapshot.book.provider().map_or("", |provider| &provider.name);
        Ok(v1::GetCallerResponse { token: caller.token(), provider: shared.letterhead.provider_or(recorded) })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::CreateTokenRequest {
    const ROLES: &[Role] = ISSUERS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        if self.token.as_ref().is_some_and(|token| token.role() != Role::Customer) {
            require_role(caller, ADMINS, "create a token for anyone but a customer")?;
        }
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::CreateTokenRequest {
    type Response = v1::CreateTokenResponse;

    fn is_calculation(&self) -> bool {
        false
    }

    fn handle(self, Call { ledger, caller, .. }: Call) -> Answer<Self::Response> {
        let asked = self.token.ok_or_else(|| missing("token"))?;
        let now = clock::now();
        check_new(&asked).map_err(|invalid| invalid.at("token"))?;
        let expiry = optional_instant("token.expire_time", asked.expire_time)?.unwrap_or(now + DEFAULT_LIFE);
        if expiry <= now {
            return Err(Invalid::new(format!("{expiry} has passed"), "give a later time")
                .at("token.expire_time")
                .into());
        }
        if caller.role() == Role::Signup {
            check_for_signup(ledger, &asked, expiry - now).map_err(|invalid| invalid.at("token"))?;
        }
        if caller.is_anonymous() && asked.role() != Role::Admin {
            let problem = format!("once {} has a token, every call needs one", quote(&asked.name));
            return Err(Invalid::new(problem, "create an admin's token first").at("token.role").into());
        }

        let secret = if self.secret.is_empty() { new_secret() } else { self.secret };
        let id = id_in_secret(&secret)?.to_owned();
        let Token { name, role, node, contracts, .. } = asked;
        let name = name.trim().to_owned();
        let token = Token {
            id: id.clone(),
            name,
            role,
            node,
            contracts,
            expire_time: stamp(expiry),
            ..Token::default()
        };
        let stored = StoredToken { token: Some(token), secret_sha256: Sha256::digest(&secret).to_vec() };
        ledger.write_admin((&self.actor, now), |admin| {
            match admin.tokens.get(&id) {
                None => Answer::Ok(Some(AdminRecord::Token(stored))),
                // Creating the same token again changes nothing.
                Some(known) if is_same_grant(known, &stored) => Ok(None),
                Some(_) => {
                    Err(Invalid::new("another token has its id", "make a new one").at("secret").into())
                }
            }
        })?;
        Ok(v1::CreateTokenResponse { token: Some(find_token(ledger, &id)?), secret })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

/// Creates those of `tokens` that the ledger lacks, on the word of whoever runs the server.
pub(crate) fn ensure_tokens(shared: &Shared, tokens: &[v1::CreateTokenRequest]) -> Answer<()> {
    let caller = &Caller::new(Admission::Owner, None);
    for request in tokens {
        request.clone().handle(Call { ledger: &shared.ledger, caller, shared })?;
    }
    Ok(())
}

impl Rpc for v1::RevokeTokenRequest {
    const ROLES: &[Role] = ISSUERS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, ledger: &Ledger, caller: &Caller) -> Answer<()> {
        let token = find_token(ledger, &self.id)?;
        if token.role() != Role::Customer || Some(token.created_by.as_str()) != caller.name() {
            require_role(caller, ADMINS, "revoke a token that it did not create")?;
        }
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::RevokeTokenRequest {
    type Response = v1::RevokeTokenResponse;

    fn is_calculation(&self) -> bool {
        false
    }

    fn handle(self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        ledger.write_admin((&self.actor, clock::now()), |admin| {
            let known = admin.tokens.get(&self.id).and_then(|stored| stored.token.as_ref());
            if known.is_none_or(|token| token.revoke_time.is_some()) {
                return Answer::Ok(None);
            }
            // A second record with the same id revokes a token.
            let token = Some(Token { id: self.id.clone(), ..Token::default() });
            Ok(Some(AdminRecord::Token(StoredToken { token, secret_sha256: Vec::new() })))
        })?;
        Ok(v1::RevokeTokenResponse { token: Some(find_token(ledger, &self.id)?) })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

impl Rpc for v1::CreatePortalLinkRequest {
    const ROLES: &[Role] = ISSUERS;
    const NEEDS_LEADER: bool = true;

    fn admit(&mut self, _: &Ledger, caller: &Caller) -> Answer<()> {
        set_actor(&mut self.actor, caller)
    }
}

impl Unary for v1::CreatePortalLinkRequest {
    type Response = v1::CreatePortalLinkResponse;

    fn is_calculation(&self) -> bool {
        false
    }

    fn handle(self, Call { ledger, caller, shared }: Call) -> Answer<Self::Response> {
        let name = self.name.trim().to_owned();
        let person =
            Token { name, role: Role::Customer.into(), contracts: self.contracts, ..Token::default() };
        check_new(&person)?;
        let now = clock::now();
        let expiry = optional_instant("expire_time", self.expire_time)?.unwrap_or(now + LINK_LIFE);
        if expiry <= now || expiry - now > LINK_LIFE_MAX {
            return Err(Invalid::new("a link lasts for at most an hour from now", "give such a time")
                .at("expire_time")
                .into());
        }
        check_for_signup(ledger, &person, expiry - now)?;
        if caller.is_anonymous() {
            let problem = "a server without tokens shows everyone everything, so a link would limit nobody";
            return Err(Invalid::new(problem, "create an admin's token first").into());
        }

        let secret = create_link(ledger, (&self.actor, caller.token_id()), person, expiry)?;
        let url = format!("{}{}", shared.public_url, gpuledger_portal::link_address(&secret));
        Ok(v1::CreatePortalLinkResponse { url, expire_time: stamp(expiry) })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

/// A sign-up service faces the public, so what it issues must neither last for ever nor pass for staff.
fn check_for_signup(ledger: &Ledger, asked: &Token, life: Millis) -> Result<(), Invalid> {
    if life > DEFAULT_LIFE {
        return Err(Invalid::new("a sign-up service gives at most 365 days", "give an earlier time")
            .at("expire_time"));
    }
    let is_taken = ledger.admin_state(|admin| {
        let mut tokens = admin.tokens.values().filter_map(|stored| stored.token.as_ref());
        tokens
            .any(|other| other.role() != Role::Customer && other.name.eq_ignore_ascii_case(asked.name.trim()))
    });
    if is_taken {
        return Err(
            Invalid::new("it is the name of a token that is not a customer's", "choose another").at("name")
        );
    }
    Ok(())
}

impl Rpc for v1::ListTokensRequest {
    const ROLES: &[Role] = OVERSEERS;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        Ok(())
    }
}

impl Unary for v1::ListTokensRequest {
    type Response = v1::ListTokensResponse;

    fn is_calculation(&self) -> bool {
        false
    }

    fn handle(mut self, Call { ledger, .. }: Call) -> Answer<Self::Response> {
        let page =
            Paging::take(&mut self.page_size, &mut self.page_token, None).open(ledger, &self, PAGE_SIZES)?;
        let (tokens, next_page_token) = ledger.admin_state(|admin| {
            let rest = admin.tokens.iter().filter(|(id, _)| Some(*id) > page.cursor.as_ref());
            page.fill(rest.filter_map(|(_, stored)| stored.token.clone()).map(Ok), |token| token.id.clone())
        })?;
        Ok(v1::ListTokensResponse { tokens, next_page_token })
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

/// Whether two tokens have the same secret, role, node and contracts.
fn is_same_grant(one: &StoredToken, other: &StoredToken) -> bool {
    let grant = |stored: &StoredToken| {
        let token = stored.token.clone()?;
        Some((token.role, token.node, token.contracts, stored.secret_sha256.clone()))
    };
    grant(one) == grant(other)
}

/// Checks that a new token has a name and a role, and the node or contracts that its role needs.
fn check_new(token: &Token) -> Result<(), Invalid> {
    check_label("name", &token.name)?;
    if token.name.trim().is_empty() {
        return Err(missing("name"));
    }
    if token.role() == Role::Unspecified {
        return Err(missing("role"));
    }

    let is_collector = token.role() == Role::Collector;
    let is_customer = token.role() == Role::Customer;
    let names_node = !token.node.is_empty();
    let names_contracts = !token.contracts.is_empty();
    if is_collector != names_node {
        return Err(Invalid::new(
            "a collector's token names its node, and no other does",
            "change it or the role",
        )
        .at("node"));
    }
    if is_customer != names_contracts || token.contracts.len() > CONTRACTS_MAX {
        let problem =
            format!("a customer's token names 1 to {CONTRACTS_MAX} contracts, and no other names any");
        return Err(Invalid::new(problem, "change them or the role").at("contracts"));
    }

    if is_collector {
        parsed::<NodeId>("node", &token.node)?;
    }
    for id in &token.contracts {
        parsed::<ContractId>("contracts", id)?;
    }
    Ok(())
}
