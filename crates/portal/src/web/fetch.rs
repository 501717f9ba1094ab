//! Calls that many pages make alike.

use gpuledger_api::v1;
use tonic::Status;

use super::recent::Figures;
use super::visit::{Visit, all_pages};

/// All the contracts that the visitor may see, in order of id.
pub(crate) struct Directory(pub(crate) Vec<v1::ContractSummary>);

impl Directory {
    pub(crate) fn get(&self, contract: &str) -> Option<&v1::ContractSummary> {
        let index = self.0.binary_search_by(|summary| summary.contract.as_str().cmp(contract)).ok()?;
        self.0.get(index)
    }

    /// The customer's name or, failing that, the contract's id.
    pub(crate) fn name<'a>(&'a self, contract: &'a str) -> &'a str {
        self.get(contract)
            .map(|summary| summary.customer.as_str())
            .filter(|name| !name.is_empty())
            .unwrap_or(contract)
    }
}

pub(crate) fn directory(visit: &Visit) -> Figures<Directory> {
    visit.figures("contracts", |mut api| async move {
        Ok(Directory(all_pages!(api.list_contracts(v1::ListContractsRequest::default()).contracts)))
    })
}

pub(crate) async fn find_contract(visit: &Visit, contract: &str) -> Result<v1::ContractSummary, Status> {
    let request =
        v1::ListContractsRequest { contract: contract.to_owned(), page_size: 1, ..Default::default() };
    let summaries = visit.api().list_contracts(request).await?.into_inner().contracts;
    let summary = summaries.into_iter().find(|summary| summary.contract == contract);
    summary.ok_or_else(|| Status::not_found("the address names no contract"))
}

pub(crate) async fn find_approval(visit: &Visit, id: i64) -> Result<v1::Approval, Status> {
    let request = v1::ListApprovalsRequest { id: id.max(0), page_size: 1, ..Default::default() };
    let approvals = visit.api().list_approvals(request).await?.into_inner().approvals;
    approvals
        .into_iter()
        .find(|approval| approval.id == id)
        .ok_or_else(|| Status::not_found("there is no such approval"))
}
