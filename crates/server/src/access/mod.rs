//! Who is calling, and the checks that hold a caller to its role, contracts or node. Which check applies to
//! which RPC is stated beside its handler, in `rpc`.

mod caller;
mod gate;
mod nodes;
mod roles;
mod scope;
mod sessions;
mod tokens;

pub use caller::Admission;
pub(crate) use caller::Caller;
pub(crate) use gate::{Gate, guard};
pub(crate) use nodes::{Territory, check_own};
pub(crate) use roles::{
    ADMINS, DISPUTANTS, EVERYONE, ISSUERS, OPERATORS, OVERSEERS, READERS, REPORTERS, SENDERS, SPENDERS,
    STAFF, WATCHERS, WRITERS, require_role,
};
pub(crate) use scope::{check_contract, check_number, set_actor, visible_contracts};
pub(crate) use sessions::{LedgerSessions, create_link};
pub(crate) use tokens::find_token;
pub use tokens::{has_valid_token, id_in_secret, new_secret};
