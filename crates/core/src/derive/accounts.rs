//! Use that is known by a scheduler's account or a namespace, and whose contract is looked up.

use std::str::FromStr;

use crate::book::Book;
use crate::facts::{Allocation, Contract, FactName, check_account};
use crate::values::{ContractId, FactId, Instant, Invalid, cut};

pub use crate::telemetry::Tenant;
pub use crate::values::id_part;

/// No contract has such an id unless someone makes it, so the use shows as a finding.
const UNMAPPED: &str = "unmapped.";
const PARTS_MAX: usize = 9;
pub struct Account(pub String);

impl FromStr for Account {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        check_account(text)?;
        unmapped(text).map(|_| Self(text.to_owned()))
    }
}

/// The first part keeps the row's id.
pub fn part_id(id: &FactId, index: usize) -> Option<FactId> {
    if index == 0 { Some(id.clone()) } else { format!("{id}.part{}", index + 1).parse().ok() }
}

pub fn unmapped(account: &str) -> Result<ContractId, Invalid> {
    if account.trim().is_empty() {
        return Err(Invalid::new("it is empty", "name the account").at("account"));
    }
    format!("{UNMAPPED}{}", id_part(account)).parse()
}

impl Book {
    /// `row` with its contract, if it has none yet and one lists its account. Of several, it takes
    /// the latest to begin among those whose term holds its start, or else touches it.
    pub fn mapped(&self, row: &Allocation) -> Option<Allocation> {
        if !row.contract.as_str().starts_with(UNMAPPED) {
            return None;
        }
        let listing =
            self.contracts().filter(|it| it.accounts.contains(&row.account) && it.term.overlaps(row.span));
        let contract = listing.max_by_key(|it| (it.term.contains(row.span.start), it.term.start))?;
        Some(Allocation { contract: contract.id.clone(), ..row.clone() })
    }

    /// `row` with its contracts: in several parts, named by [`part_id`], where it runs across the end
    /// of one term or the start of another. Empty if it has a contract already.
    pub fn mapped_parts(&self, row: &Allocation) -> Vec<Allocation> {
        if row.account.is_empty() || !row.contract.as_str().starts_with(UNMAPPED) {
            return Vec::new();
        }
        let terms = self
            .contracts()
            .filter(|it| it.accounts.contains(&row.account))
            .flat_map(|it| [it.term.start, it.term.end]);
        let can_part = row.span.end.bounded().is_some()
            && row.id.as_ref().is_some_and(|id| part_id(id, PARTS_MAX).is_some());
        let mut parts: Vec<Allocation> = Vec::new();
        for span in cut(row.span, terms.filter(|_| can_part)) {
            let part = Allocation { span, ..row.clone() };
            let (part, count) = (self.mapped(&part).unwrap_or(part), parts.len());
            match parts.last_mut().filter(|last| last.contract == part.contract || count == PARTS_MAX) {
                Some(last) => last.span.end = span.end,
                None => {
                    parts.push(Allocation { id: row.id.as_ref().and_then(|id| part_id(id, count)), ..part })
                }
            }
        }
        parts
    }

    /// The unmapped rows that `contract` now claims.
    pub fn claimed_by(&self, contract: &Contract) -> Vec<(FactName, Allocation)> {
        let ids: Vec<ContractId> =
            contract.accounts.iter().filter_map(|account| unmapped(account).ok()).collect();
        let rows = ids.iter().flat_map(|id| self.allocations_of(id, Instant::EPOCH));
        rows.filter_map(|(name, row)| Some((name.clone(), self.mapped(row)?))).collect()
    }
}
