//! How much may be given away without a second person, and by which writes.

use std::str::FromStr;

use gpuledger_core::{Amount, Currency, Invalid};
use rust_decimal::Decimal;

/// The most that a write may be worth without a second person. It is written `AMOUNT`, for every currency,
/// or `CURRENCY=AMOUNT`.
#[derive(Debug, Clone, Copy)]
pub struct ApprovalLimit {
    currency: Option<Currency>,
    amount: Decimal,
}

impl FromStr for ApprovalLimit {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let (code, amount) = match text.split_once('=') {
            Some((code, amount)) => (Some(code), amount),
            None => (None, text),
        };
        let amount = Decimal::from_str_exact(amount).ok().filter(|amount| !amount.is_sign_negative());
        let amount =
            amount.ok_or_else(|| Invalid::expected("an amount", text, "write it as 5000 or EUR=5000"))?;
        Ok(Self { currency: code.map(str::parse).transpose()?, amount })
    }
}

/// Which writes the limits apply to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum ApprovalScope {
    /// Concessions, withdrawals and waivers.
    #[default]
    Standard,
    /// Those, and any other write that lowers what a customer owes or will owe.
    All,
}

/// A server's approval limits. With none, nothing waits. With some, a currency that they leave out has a
/// limit of zero.
pub(super) struct Limits {
    given: Vec<ApprovalLimit>,
    scope: ApprovalScope,
}

impl Limits {
    pub(super) fn new(given: Vec<ApprovalLimit>, scope: ApprovalScope) -> Self {
        Self { given, scope }
    }

    pub(super) fn are_set(&self) -> bool {
        !self.given.is_empty()
    }

    pub(super) fn cover_all(&self) -> bool {
        self.are_set() && self.scope == ApprovalScope::All
    }

    /// The reason to wait, if `stake` is above the limit. `what` is the words that lead up to the amount.
    pub(super) fn judge(&self, what: &str, currency: Currency, stake: Amount) -> Option<String> {
        let last_for =
            |currency| self.given.iter().rfind(|limit| limit.currency == currency).map(|limit| limit.amount);
        let limit = currency.amount(last_for(Some(currency)).or(last_for(None)).unwrap_or_default());
        if self.given.is_empty() || stake <= limit {
            return None;
        }
        Some(format!(
            "{what} {} {currency}, above the limit of {}",
            currency.print(stake),
            currency.print(limit)
        ))
    }
}
