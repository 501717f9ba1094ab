//! The groups of roles that calls are open to.

use gpuledger_api::v1::Role::{self, Admin, Auditor, Billing, Collector, Customer, Monitor, Operator};

use super::caller::Caller;
use crate::failure::{Answer, Failure};

pub(crate) const EVERYONE: &[Role] = &[Collector, Billing, Operator, Auditor, Customer, Admin, Monitor];
/// Those who read bills. A customer is among them, so the call must hold it to its own contracts.
pub(crate) const READERS: &[Role] = &[Billing, Operator, Auditor, Customer, Admin];
/// The provider's people, who may see every contract.
pub(crate) const STAFF: &[Role] = &[Billing, Operator, Auditor, Admin];
pub(crate) const WRITERS: &[Role] = &[Billing, Operator, Admin];
pub(crate) const SENDERS: &[Role] = &[Collector, Operator, Admin];
pub(crate) const WATCHERS: &[Role] = &[Monitor, Operator, Auditor, Admin];
pub(crate) const OPERATORS: &[Role] = &[Operator, Admin];
pub(crate) const OVERSEERS: &[Role] = &[Auditor, Admin];
pub(crate) const ADMINS: &[Role] = &[Admin];

fn word(role: Role) -> String {
    role.as_str_name().trim_start_matches("ROLE_").to_lowercase()
}

/// `action` follows "may not".
pub(crate) fn require_role(caller: &Caller, roles: &[Role], action: &str) -> Answer<()> {
    if roles.contains(&caller.role()) {
        return Ok(());
    }
    let (own, others) = (word(caller.role()), roles.iter().copied().map(word).collect::<Vec<_>>().join(", "));
    Err(Failure::Denied(format!(
        "the role {own} may not {action}; use a token with one of these roles: {others}"
    )))
}
