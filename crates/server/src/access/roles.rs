//! The groups of roles that calls are open to.

use gpuledger_api::v1::Role::{
    self, Admin, Auditor, Billing, Collector, Customer, Monitor, Operator, Reporter, Signup,
};

use super::caller::Caller;
use crate::failure::{Answer, Failure};

pub(crate) const EVERYONE: &[Role] =
    &[Collector, Billing, Operator, Auditor, Customer, Admin, Monitor, Reporter, Signup];
/// Those who read bills. A customer is among them, so the call must hold it to its own contracts.
pub(crate) const READERS: &[Role] = &[Billing, Operator, Auditor, Customer, Admin];
/// The provider's people, who may see every contract.
pub(crate) const STAFF: &[Role] = &[Billing, Operator, Auditor, Admin];
/// Those who write facts and close periods.
pub(crate) const WRITERS: &[Role] = &[Billing, Operator, Admin];
/// Those who open disputes and write in them. A customer is among them.
pub(crate) const DISPUTANTS: &[Role] = &[Billing, Operator, Customer, Admin];
/// Those who report starts, stops and items.
pub(crate) const REPORTERS: &[Role] = &[Reporter, Billing, Operator, Admin];
/// Those who read what is spendable. A customer is among them.
pub(crate) const SPENDERS: &[Role] = &[Reporter, Billing, Operator, Auditor, Customer, Admin];
/// Those who create and revoke tokens. The call must hold a sign-up service to customers' tokens.
pub(crate) const ISSUERS: &[Role] = &[Signup, Admin];
/// Those who send samples and heartbeats.
pub(crate) const SENDERS: &[Role] = &[Collector, Operator, Admin];
/// Those who read the server's metrics.
pub(crate) const WATCHERS: &[Role] = &[Monitor, Operator, Auditor, Admin];
pub(crate) const OPERATORS: &[Role] = &[Operator, Admin];
/// Those who list the tokens and take backups.
pub(crate) const OVERSEERS: &[Role] = &[Auditor, Admin];
pub(crate) const ADMINS: &[Role] = &[Admin];

fn role_name(role: Role) -> String {
    role.as_str_name().trim_start_matches("ROLE_").to_lowercase()
}

/// Refuses a caller that has none of `roles`. In the message, `action` follows the words "may not".
pub(crate) fn require_role(caller: &Caller, roles: &[Role], action: &str) -> Answer<()> {
    if roles.contains(&caller.role()) {
        return Ok(());
    }
    let own = role_name(caller.role());
    let others = roles.iter().copied().map(role_name).collect::<Vec<_>>().join(", ");
    Err(Failure::Denied(format!(
        "the role {own} may not {action}; use a token with one of these roles: {others}"
    )))
}
