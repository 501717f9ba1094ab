//! Who is calling, and what their token limits them to.

use std::sync::Arc;

use gpuledger_api::clock;
use gpuledger_api::v1::{Role, Token};
use gpuledger_ledger::Ledger;

use super::sessions::current_session;
use super::tokens::{any_issued, check_valid, find_token};
use crate::failure::{Answer, Failure};

/// The node in a token for collectors that share it, as those of a DaemonSet do.
const ANY_NODE: &str = "*";

/// Whom a server lets in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    /// The caller has opened the ledger's folder itself, so there is nothing to keep from it.
    Owner,
    /// Anyone may call until the ledger has had a token. This is for a server on loopback.
    OpenUntilTokens,
    /// Every caller needs a token.
    Tokens,
}

impl Admission {
    pub(super) fn needs_token(self, ledger: &Ledger) -> bool {
        self == Self::Tokens || (self == Self::OpenUntilTokens && any_issued(ledger))
    }
}

/// Whoever made a request. A caller that was let in without a token is an admin.
#[derive(Debug, Clone)]
pub(crate) struct Caller {
    admission: Admission,
    token: Option<Arc<Token>>,
    /// The id of the portal's session, if the call is of one.
    session_id: Option<Arc<str>>,
}

impl Caller {
    pub(crate) fn new(admission: Admission, token: Option<Token>) -> Self {
        Self { admission, token: token.map(Arc::new), session_id: None }
    }

    pub(super) fn of_session(admission: Admission, token: Token, session_id: &str) -> Self {
        Self { session_id: Some(session_id.into()), ..Self::new(admission, Some(token)) }
    }

    /// The caller that the gate attached to `request`.
    pub(crate) fn of<Q>(request: &tonic::Request<Q>) -> Answer<Self> {
        let caller = request.extensions().get::<Self>().cloned();
        caller.ok_or_else(|| Failure::Internal("the call did not pass the gate".to_owned()))
    }

    pub(crate) fn role(&self) -> Role {
        self.token.as_ref().map_or(Role::Admin, |token| token.role())
    }

    pub(crate) fn token(&self) -> Option<Token> {
        self.token.as_deref().cloned()
    }

    /// Empty for a caller with no token.
    pub(crate) fn token_id(&self) -> &str {
        self.token.as_ref().map_or("", |token| &token.id)
    }

    pub(crate) fn name(&self) -> Option<&str> {
        self.token.as_ref().map(|token| token.name.as_str())
    }

    /// Whether this is a caller of an open server, with no token.
    pub(crate) fn is_anonymous(&self) -> bool {
        self.token.is_none() && self.admission != Admission::Owner
    }

    /// The only contracts that a customer may see. `None` for any other role.
    pub(crate) fn contracts(&self) -> Option<&[String]> {
        let token = self.token.as_ref().filter(|token| token.role() == Role::Customer)?;
        Some(&token.contracts)
    }

    /// The only node that a collector may report for. `None` for a shared token, and for any other role.
    pub(crate) fn node(&self) -> Option<&str> {
        let token = self.token.as_ref().filter(|token| token.role() == Role::Collector)?;
        (token.node != ANY_NODE).then_some(token.node.as_str())
    }

    pub(crate) fn sees(&self, contract: &str) -> bool {
        self.contracts().is_none_or(|own| own.iter().any(|id| id == contract))
    }

    /// Checks that the caller may still call. A stream outlives the gate's check, so it repeats this for
    /// each message.
    pub(crate) fn check_current(&self, ledger: &Ledger) -> Answer<()> {
        if let Some(id) = &self.session_id {
            return current_session(ledger, id).map(drop);
        }
        match &self.token {
            Some(token) => check_valid(&find_token(ledger, &token.id)?, clock::now()),
            None if self.admission.needs_token(ledger) => Err(Failure::Unauthenticated(
                "this server needs a token; ask its administrator for one, and pass it with --token-file or as `authorization: Bearer SECRET`".to_owned(),
            )),
            None => Ok(()),
        }
    }
}
