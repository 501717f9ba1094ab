//! Use that is known by a scheduler's account or a namespace, and whose contract is looked up.

use std::str::FromStr;

use crate::book::Book;
use crate::facts::{Allocation, Contract, FactName, check_account};
use crate::values::{ContractId, FactId, Instant, Invalid, cut};

pub use crate::telemetry::Tenant;
pub use crate::values::id_part;

/// The prefix of the contract id that a row has until its account's contract is found. No contract has such
/// an id unless someone makes one, so the use shows as a finding.
const UNMAPPED: &str = "unmapped.";
/// The most parts that one row is cut into.
const PARTS_MAX: usize = 9;

/// A scheduler's account or a namespace. Parsing checks that a row can be recorded under it.
pub struct Account(pub String);

impl FromStr for Account {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        check_account(text)?;
        unmapped(text).map(|_| Self(text.to_owned()))
    }
}

/// The id of the part at `index` of the row with `id`, or `None` if that would be too long. The first part
/// keeps the row's id.
pub fn part_id(id: &FactId, index: usize) -> Option<FactId> {
    if index == 0 { Some(id.clone()) } else { format!("{id}.part{}", index + 1).parse().ok() }
}

/// The placeholder contract for the rows of `account` whose contract is not found yet.
pub fn unmapped(account: &str) -> Result<ContractId, Invalid> {
    if account.trim().is_empty() {
        return Err(Invalid::new("it is empty", "name the account").at("account"));
    }
    format!("{UNMAPPED}{}", id_part(account)).parse()
}

impl Book {
    /// `row` with its contract, if it has none yet and some contract lists its account. A contract whose
    /// term holds the row's start wins over one that only overlaps the row, and then the latest to begin.
    pub fn mapped(&self, row: &Allocation) -> Option<Allocation> {
        if !row.contract.as_str().starts_with(UNMAPPED) {
            return None;
        }
        let contract = self
            .contracts_listing(&row.account)
            .into_iter()
            .filter(|contract| contract.term.overlaps(row.span))
            .max_by_key(|contract| (contract.term.contains(row.span.start), contract.term.start))?;
        Some(Allocation { contract: contract.id.clone(), ..row.clone() })
    }

    /// `row` with its contracts: in several parts, named by [`part_id`], where it runs across the end
    /// of one term or the start of another. Empty if it has a contract already.
    pub fn mapped_parts(&self, row: &Allocation) -> Vec<Allocation> {
        if row.account.is_empty() || !row.contract.as_str().starts_with(UNMAPPED) {
            return Vec::new();
        }
        let term_edges = self
            .contracts_listing(&row.account)
            .into_iter()
            .flat_map(|contract| [contract.term.start, contract.term.end]);
        // A row is cut only if it has ended, and has an id with room for a part's suffix.
        let can_cut = row.span.end.bounded().is_some()
            && row.id.as_ref().is_some_and(|id| part_id(id, PARTS_MAX).is_some());
        let spans = if can_cut { cut(row.span, term_edges) } else { cut(row.span, []) };

        let mut parts: Vec<Allocation> = Vec::new();
        for span in spans {
            let part = Allocation { span, ..row.clone() };
            let part = self.mapped(&part).unwrap_or(part);
            let index = parts.len();
            match parts.last_mut() {
                Some(last) if last.contract == part.contract || index == PARTS_MAX => {
                    last.span.end = span.end
                }
                _ => {
                    let id = row.id.as_ref().and_then(|id| part_id(id, index));
                    parts.push(Allocation { id, ..part });
                }
            }
        }
        parts
    }

    /// The unmapped rows of the accounts that `contract` lists, each with the contract that is found for it.
    pub fn claimed_by(&self, contract: &Contract) -> Vec<(FactName, Allocation)> {
        let placeholders: Vec<ContractId> =
            contract.accounts.iter().filter_map(|account| unmapped(account).ok()).collect();
        let rows = placeholders.iter().flat_map(|id| self.allocations_of(id, Instant::EPOCH));
        rows.filter_map(|(name, row)| Some((name.clone(), self.mapped(row)?))).collect()
    }
}
