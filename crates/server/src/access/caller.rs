//! Who is calling, and what their token limits them to.

use std::sync::Arc;

use gpuledger_api::clock;
use gpuledger_api::v1::{Role, Token};
use gpuledger_ledger::Ledger;

use super::tokens::{any_issued, check_valid, find_token};
use crate::failure::{Answer, Failure};

/// For collectors that share one token, as those of a DaemonSet do.
const ANY_NODE: &str = "*";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    /// The caller has opened the ledger's folder itself, so there is nothing to keep from it.
    Owner,
    /// For loopback: anyone, until the ledger has had a token.
    OpenUntilTokens,
    Tokens,
}

impl Admission {
    pub(super) fn needs_token(self, ledger: &Ledger) -> bool {
        self == Self::Tokens || (self == Self::OpenUntilTokens && any_issued(ledger))
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Caller {
    admission: Admission,
    token: Option<Arc<Token>>,
}

impl Caller {
    pub(crate) fn new(admission: Admission, token: Option<Token>) -> Self {
        Self { admission, token: token.map(Arc::new) }
    }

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

    pub(crate) fn name(&self) -> Option<&str> {
        self.token.as_ref().map(|token| token.name.as_str())
    }

    pub(crate) fn is_anonymous(&self) -> bool {
        self.token.is_none() && self.admission != Admission::Owner
    }

    /// The only contracts that it may see, if it is a customer.
    pub(crate) fn contracts(&self) -> Option<&[String]> {
        self.token.as_ref().filter(|it| it.role() == Role::Customer).map(|it| it.contracts.as_slice())
    }

    /// The only node that it may speak for, if it is a collector.
    pub(crate) fn node(&self) -> Option<&str> {
        self.token
            .as_ref()
            .filter(|it| it.role() == Role::Collector)
            .map(|it| it.node.as_str())
            .filter(|node| *node != ANY_NODE)
    }

    pub(crate) fn sees(&self, contract: &str) -> bool {
        self.contracts().is_none_or(|own| own.iter().any(|it| it == contract))
    }

    /// A stream outlives the check at the gate, so it asks again for each message.
    pub(crate) fn check_current(&self, ledger: &Ledger) -> Answer<()> {
        match &self.token {
            Some(token) => check_valid(&find_token(ledger, &token.id)?, clock::now()),
            None if self.admission.needs_token(ledger) => Err(Failure::Unauthenticated(
                "this server needs a token; ask its administrator for one, and pass it with --token-file or as `authorization: Bearer SECRET`".to_owned(),
            )),
            None => Ok(()),
        }
    }
}
