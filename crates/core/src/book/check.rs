//! The checks of a fact that need the other facts, or the closed statements.

use super::Book;
use crate::facts::{Contract, Fact};
use crate::values::Invalid;

impl Book {
    /// Checks what a fact cannot know by itself, once the whole request has been applied.
    pub fn check_in_context(&self, fact: &Fact) -> Result<(), Invalid> {
        match (fact, fact.contract()) {
            (Fact::Contract(contract), _) => self.check_contract_in_context(contract),
            // A scheduler may report use before the contract is entered; a finding shows it until then.
            (Fact::Allocation(_), _) | (_, None) => Ok(()),
            (_, Some(id)) => match self.contract(id) {
                Some(contract) => fact.check_against(contract),
                None => {
                    let problem = format!("there is no contract {id}");
                    Err(Invalid::new(problem, "add the contract first").at("contract"))
                }
            },
        }
    }

    /// A new version of a contract must fit its closed statements and its grants.
    fn check_contract_in_context(&self, contract: &Contract) -> Result<(), Invalid> {
        if let Some(last) = self.last_closed(&contract.id)
            && last.currency != contract.currency
        {
            let problem =
                format!("statements in {} are closed, and no correction can cross currencies", last.currency);
            let remedy = "end or withdraw this contract, and enter the new one under another id";
            return Err(Invalid::new(problem, remedy).at("currency"));
        }

        if let Some(first) = self.closed_periods(&contract.id).first()
            && contract.billing_start.is_some_and(|billing_start| first.period < billing_start)
        {
            let problem = format!("{} is closed, and this would credit it back in full", first.period);
            return Err(Invalid::new(problem, "give that period or an earlier one").at("billing_start"));
        }

        for grant in self.grants(&contract.id) {
            grant.fact.check_against(contract).map_err(|invalid| invalid.at(grant.name.as_str()))?;
        }
        Ok(())
    }
}
