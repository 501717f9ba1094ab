//! Who may call, who must agree to a write, and which keys sign.

mod approvals;
mod keys;
pub(super) mod tokens;
