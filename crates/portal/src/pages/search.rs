//! Finds a customer, a contract, a node, a GPU or a statement.

use axum::response::{IntoResponse, Redirect};
use gpuledger_api::v1;
use maud::{Markup, html};

use super::links;
use crate::layout::Frame;
use crate::layout::parts::{card, link, text};
use crate::layout::words::{count, month, name_of};
use crate::web::{Shown, Visit};

const KINDS: [(&str, &str); 4] = [
    ("statement", "Statements"),
    ("contract", "Customers and contracts"),
    ("node", "Nodes"),
    ("gpu", "GPUs"),
];
/// A customer is offered a search of the hardware of this many of its contracts.
const CONTRACTS_OFFERED_MAX: usize = 10;

/// The address of what was found, its label, and a line under that.
fn target(hit: &v1::SearchHit) -> (String, String, String) {
    match hit.kind.as_str() {
        "statement" => {
            let whose = format!("{}, {}", hit.customer, month(&hit.period));
            (links::numbered(hit.id.parse().unwrap_or_default()), format!("Statement {}", hit.id), whose)
        }
        "contract" => (links::contract(&hit.id), name_of(&hit.customer, &hit.id).to_owned(), hit.id.clone()),
        "node" => (links::map("", "", &[("node", &hit.id)]), hit.id.clone(), String::new()),
        _ => (links::map("", "", &[("gpu", &hit.id)]), hit.id.clone(), hit.node.clone()),
    }
}

fn hits_of(kind: &str, answer: &v1::SearchResponse) -> Markup {
    let hits = Vec::from_iter(answer.hits.iter().filter(|hit| hit.kind == kind).map(target));
    let total = answer.counts.get(kind).copied().unwrap_or_default();
    html! {
        ul.hits { @for (address, label, under) in &hits { li { (link(address, label, under)) } } }
        @if total > hits.len() as i64 { p.note { "These are " (hits.len()) " of " (count(total)) ". Type more of the name." } }
    }
}

pub(super) async fn page(visit: &Visit) -> Shown {
    let query = visit.asked("q");
    let answer = visit.api().search(v1::SearchRequest { query: query.to_owned() }).await?.into_inner();
    if let [only] = answer.hits.as_slice() {
        return Ok(Redirect::to(&target(only).0).into_response());
    }
    let own = visit.caller.token.iter().flat_map(|token| &token.contracts).take(CONTRACTS_OFFERED_MAX);
    let content = html! {
        @for (kind, title) in KINDS.iter().filter(|(kind, _)| answer.counts.contains_key(*kind)) {
            (card(&format!("{title} ({})", count(answer.counts[*kind])), &hits_of(kind, &answer)))
        }
        @if answer.hits.is_empty() {
            p.empty { @if visit.is_staff() { "No customer, contract, node, GPU or statement has that name." } @else { "None of your contracts or statements has that name." } }
        }
        @for contract in own {
            p {
                "Look in " (text(contract)) " for "
                a href=(links::map(contract, "", &[("node", query)])) { "a node" } " or "
                a href=(links::map(contract, "", &[("gpu", query)])) { "a GPU" } " of that name."
            }
        }
    };
    Frame::new("search", format!("Search for “{query}”")).show(visit, &content)
}
