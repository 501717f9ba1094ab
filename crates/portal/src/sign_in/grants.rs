//! Which people get which role, by their groups and addresses.

use std::collections::BTreeSet;

use gpuledger_api::v1::{self, Role};
use gpuledger_core::{ContractId, Invalid};

/// A role, for those who are in any of some groups or have any of some addresses.
#[derive(Debug, Clone)]
pub struct Grant {
    groups: Vec<String>,
    /// In lower case. One that begins with "@" stands for a whole domain.
    addresses: Vec<String>,
    role: Role,
    contracts: Vec<ContractId>,
}

/// What the identity provider says of someone.
pub(super) struct Identity {
    /// The provider's own id for the person.
    pub(super) subject: String,
    /// In lower case. It is given only if it can be trusted.
    pub(super) address: Option<String>,
    pub(super) groups: Vec<String>,
}

impl Grant {
    pub fn new(
        groups: Vec<String>,
        addresses: &[String],
        role: &str,
        contracts: &[String],
    ) -> Result<Self, Invalid> {
        let known = Role::from_str_name(&format!("ROLE_{}", role.to_uppercase()));
        let is_for_people = |role: &Role| {
            matches!(role, Role::Customer | Role::Billing | Role::Operator | Role::Auditor | Role::Admin)
        };
        let role = known.filter(is_for_people).ok_or_else(|| {
            Invalid::expected("a role", role, "give customer, billing, operator, auditor or admin").at("role")
        })?;
        if groups.is_empty() && addresses.is_empty() {
            return Err(Invalid::new("it is for nobody", "give groups or addresses"));
        }
        let is_address = |text: &&String| {
            text.split_once('@').is_some_and(|(name, domain)| !domain.is_empty() && name != "*")
        };
        if let Some(wrong) = addresses.iter().find(|text| !is_address(text)) {
            let remedy = "write it as name@example.com, or as @example.com for a whole domain";
            return Err(Invalid::expected("an address", wrong, remedy).at("addresses"));
        }
        if (role == Role::Customer) == contracts.is_empty() {
            let problem = "a customer's grant names its contracts, and no other names any";
            return Err(Invalid::new(problem, "change them or the role").at("contracts"));
        }
        let contracts = contracts.iter().map(|id| id.parse()).collect::<Result<_, Invalid>>();
        let addresses = addresses.iter().map(|address| address.to_ascii_lowercase()).collect();
        Ok(Self { groups, addresses, role, contracts: contracts.map_err(|invalid| invalid.at("contracts"))? })
    }

    fn takes(&self, identity: &Identity) -> bool {
        let has_address = |own: &String| {
            let domain = own.rfind('@').map_or("", |start| &own[start..]);
            self.addresses.iter().any(|address| address == own || address == domain)
        };
        identity.groups.iter().any(|group| self.groups.contains(group))
            || identity.address.iter().any(has_address)
    }
}

/// The first grant that takes someone gives the role. A customer has the contracts of all that do.
pub(super) fn person(grants: &[Grant], identity: &Identity) -> Result<v1::Token, String> {
    // A name that a person can choose would let one pass for two, and approve its own proposal.
    let name = identity.address.as_ref().unwrap_or(&identity.subject).clone();
    let own = Vec::from_iter(grants.iter().filter(|grant| grant.takes(identity)));
    let Some(Grant { role, .. }) = own.first() else {
        let why = if identity.address.is_none() { ", and has no verified address" } else { "" };
        return Err(format!(
            "{name} has been given no role here{why}; ask the portal's administrator for one"
        ));
    };
    let contracts = own.iter().filter(|grant| grant.role == *role).flat_map(|grant| &grant.contracts);
    let contracts = BTreeSet::from_iter(contracts.map(ToString::to_string)).into_iter().collect();
    Ok(v1::Token { name, role: (*role).into(), contracts, ..Default::default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts(words: &str) -> Vec<String> {
        words.split_whitespace().map(str::to_owned).collect()
    }

    #[test]
    fn the_first_grant_gives_the_role_and_a_domain_is_matched_whole() {
        let grants = [
            Grant::new(texts("finance"), &texts("Eve@cloud.example"), "billing", &[]).unwrap(),
            Grant::new(Vec::new(), &texts("@acme.example"), "customer", &texts("acme")).unwrap(),
            Grant::new(texts("labs"), &[], "customer", &texts("labs acme")).unwrap(),
        ];
        let granted = |address: &str, groups: &str| {
            let address = Some(address.to_owned()).filter(|it| !it.is_empty());
            let found =
                person(&grants, &Identity { subject: "7".into(), address, groups: texts(groups) }).ok()?;
            Some(format!("{} {:?} {}", found.name, found.role(), found.contracts.join(" ")))
        };
        assert_eq!(granted("eve@cloud.example", "").unwrap(), "eve@cloud.example Billing ");
        assert_eq!(granted("a@acme.example", "finance").unwrap(), "a@acme.example Billing ");
        assert_eq!(granted("a@acme.example", "labs").unwrap(), "a@acme.example Customer acme labs");
        assert_eq!(granted("", "labs").unwrap(), "7 Customer acme labs");
        for stranger in ["a@notacme.example", "a@acme.example.org", "a@acme.example@other.example", ""] {
            assert_eq!(granted(stranger, "Finance"), None, "{stranger}");
        }
    }
}
