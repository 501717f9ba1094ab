//! Finds statements, contracts and hardware by a part of their names.

use gpuledger_api::fields::missing;
use gpuledger_api::v1::{self, Role, SearchHit};
use gpuledger_core::facts::Contract;
use gpuledger_core::{Book, GpuId};
use gpuledger_ledger::{Ledger, Snapshot};

use crate::access::{Caller, READERS, visible_contracts};
use crate::failure::Answer;
use crate::labels::check_label;
use crate::lookup::snapshot;
use crate::rpc::call::{Call, Rpc, Unary};

const HITS_PER_KIND_MAX: usize = 50;

impl Rpc for v1::SearchRequest {
    const ROLES: &[Role] = READERS;

    fn admit(&mut self, _: &Ledger, _: &Caller) -> Answer<()> {
        // The handler leaves out what the caller may not see.
        Ok(())
    }
}

impl Unary for v1::SearchRequest {
    type Response = v1::SearchResponse;

    fn handle(self, Call { ledger, caller, .. }: Call) -> Answer<Self::Response> {
        check_label("query", &self.query)?;
        let query = self.query.trim().to_lowercase();
        if query.is_empty() {
            return Err(missing("query").into());
        }
        let snapshot = snapshot(ledger, None)?;
        let book = &snapshot.book;
        let mut search = Search { query, answer: v1::SearchResponse::default() };

        search.add_statement(&snapshot, caller)?;
        let contracts = visible_contracts(&snapshot, caller, "")?;
        search.add("contract", contracts, names_of, |contract| SearchHit {
            id: contract.id.to_string(),
            customer: contract.customer.clone(),
            ..Default::default()
        });
        if caller.contracts().is_none() {
            let named = |id: &str| SearchHit { id: id.to_owned(), ..Default::default() };
            search.add("node", book.nodes(), |node| vec![node.as_str()], |node| named(node.as_str()));
            let gpu_hit = |gpu: &GpuId| SearchHit { node: last_node(book, gpu), ..named(gpu.as_str()) };
            search.add("gpu", book.gpus(), |gpu| vec![gpu.as_str()], gpu_hit);
        }
        Ok(search.answer)
    }

    fn redact_for_customer(_: &mut Self::Response, _: &Caller) {}
}

fn names_of(contract: &Contract) -> Vec<&str> {
    let references = &contract.references;
    vec![
        contract.id.as_str(),
        &contract.customer,
        &references.legal_name,
        &references.external_id,
        &references.purchase_order,
    ]
}

fn last_node(book: &Book, gpu: &GpuId) -> String {
    let listed = book.inventory_rows(gpu).max_by_key(|row| row.service.start).map(|row| &row.node);
    let reported = || book.registrations(gpu).max_by_key(|found| found.start)?.node.as_ref();
    listed.or_else(reported).map(ToString::to_string).unwrap_or_default()
}

struct Search {
    /// In lower case.
    query: String,
    answer: v1::SearchResponse,
}

impl Search {
    /// Adds those of `all` that have the query in one of their `names`.
    fn add<'a, T: 'a>(
        &mut self,
        kind: &str,
        all: impl IntoIterator<Item = &'a T>,
        names: impl Fn(&'a T) -> Vec<&'a str>,
        hit: impl Fn(&'a T) -> SearchHit,
    ) {
        let mut found = Vec::new();
        for each in all {
            let lowered = names(each).into_iter().map(str::to_lowercase);
            let is_partial =
                lowered.filter(|name| name.contains(&self.query)).map(|name| name != self.query).min();
            found.extend(is_partial.map(|is_partial| (is_partial, each)));
        }
        found.sort_by_key(|(is_partial, _)| *is_partial);
        if !found.is_empty() {
            self.answer.counts.insert(kind.to_owned(), found.len() as i64);
        }
        let hits = found.into_iter().take(HITS_PER_KIND_MAX).map(|(_, each)| hit(each));
        self.answer.hits.extend(hits.map(|hit| SearchHit { kind: kind.to_owned(), ..hit }));
    }

    fn add_statement(&mut self, snapshot: &Snapshot, caller: &Caller) -> Answer<()> {
        let words = ["statement", "no.", "#"];
        let digits =
            words.iter().fold(self.query.as_str(), |rest, word| rest.trim_start_matches(word).trim());
        let Some(number) = digits.parse().ok().filter(|number| *number > 0) else { return Ok(()) };
        let statement = snapshot.closed_statement(number)?.filter(|found| caller.sees(&found.contract));
        if let Some(v1::Statement { customer, period, .. }) = statement {
            let kind = "statement".to_owned();
            self.answer.counts.insert(kind.clone(), 1);
            self.answer.hits.push(SearchHit {
                kind,
                id: number.to_string(),
                customer,
                period,
                node: String::new(),
            });
        }
        Ok(())
    }
}
