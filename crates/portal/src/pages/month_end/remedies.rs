//! The forms that mend each kind of finding.

use std::collections::BTreeSet;

use gpuledger_api::v1::{self, fact::Kind};
use maud::{Markup, html};

use crate::layout::words::formatted;
use crate::pages::links;
use crate::web::{Visit, address};

/// A finding offers a form for no more of its subjects than this.
const SUBJECTS_MAX: usize = 3;

/// What a blocker and an audit's finding have in common.
pub(crate) struct Trouble<'a> {
    pub(crate) kind: &'a str,
    pub(crate) period: &'a str,
    pub(crate) contract: &'a str,
    pub(crate) currency_code: &'a str,
    /// The models, items, nodes or GPUs concerned.
    pub(crate) subjects: &'a [String],
    /// The time concerned, if it is known.
    pub(crate) times: [Option<prost_types::Timestamp>; 2],
    /// The id under which it can be acknowledged. May be empty.
    pub(crate) audit_id: &'a str,
    pub(crate) records: &'a [v1::FactVersion],
}

impl Trouble<'_> {
    fn facts(&self) -> impl Iterator<Item = &Kind> {
        self.records.iter().filter_map(|version| version.change.as_ref()?.fact.as_ref()?.kind.as_ref())
    }

    /// The last part of its id, such as the model or the number of an approval.
    fn own_subject(&self) -> &str {
        self.audit_id.rsplit('/').next().unwrap_or_default()
    }

    fn price_forms(&self, visit: &Visit) -> Vec<(String, String)> {
        let own = [self.own_subject().to_owned()];
        let subjects = if self.audit_id.is_empty() { self.subjects } else { &own };
        let form = |subject: &String| {
            let (name, kind) = subject
                .strip_suffix(" spot")
                .map_or((subject.as_str(), ""), |model| (model, "PRICE_KIND_SPOT"));
            // A model's blocker names the allocations behind it, and an item's has none.
            let is_model = self.kind != "unpriced_item"
                && (!self.audit_id.is_empty()
                    || self.facts().any(|fact| matches!(fact, Kind::Allocation(_))));
            let filled = [
                (if is_model { "model" } else { "item" }, name),
                ("kind", kind),
                ("currency_code", self.currency_code),
            ];
            (format!("Add a price for {subject}"), links::new_record(visit, "prices", &filled))
        };
        subjects.iter().take(SUBJECTS_MAX).map(form).collect()
    }

    fn inventory_forms(&self, visit: &Visit) -> Vec<(String, String)> {
        let start = format!("{}-01T00:00", self.period);
        let own = [self.own_subject().replacen(':', " ", 1).replacen("gpu ", "GPU ", 1)];
        let subjects = if self.audit_id.is_empty() { self.subjects } else { &own };
        let form = |subject: &String| {
            let (field, name) = match subject.split_once(' ')? {
                ("node", node) => ("node", node),
                ("GPU", gpu) => ("id", gpu),
                _ => return None,
            };
            Some((
                format!("Add {subject} to the inventory"),
                links::new_record(visit, "gpus", &[(field, name), ("start_time", &start)]),
            ))
        };
        subjects.iter().filter_map(form).take(SUBJECTS_MAX).collect()
    }

    fn place_form(&self, visit: &Visit) -> (String, String) {
        let nodes = self
            .facts()
            .filter_map(|fact| if let Kind::Gpu(gpu) = fact { Some(gpu.node.as_str()) } else { None });
        let nodes = Vec::from_iter(BTreeSet::from_iter(nodes)).join("\n");
        (
            "Say where these nodes are".to_owned(),
            address("records/place", &[("nodes", &nodes), ("back", &visit.here(&[]))]),
        )
    }

    fn allocation_form(&self, visit: &Visit) -> (String, String) {
        let [start, end] = self.times.map(|time| formatted(time, "UTC", "%FT%T"));
        let place =
            if let [only] = self.subjects { ("gpu", only.as_str()) } else { ("node", self.own_subject()) };
        (
            "Add the allocation".to_owned(),
            links::new_record(visit, "allocations", &[place, ("start_time", &start), ("end_time", &end)]),
        )
    }

    /// The label and the address of each form that may mend it. Its records have their own.
    fn forms(&self, visit: &Visit) -> Vec<(String, String)> {
        let contract_name = format!("contracts/{}", self.contract.replace('%', "%25").replace('/', "%2F"));
        let contract_form = || {
            (
                "Change the contract".to_owned(),
                address("records/edit", &[("name", &contract_name), ("back", &visit.here(&[]))]),
            )
        };
        let own = [("contract", self.contract), ("period", self.period)];
        match self.kind {
            "unpriced_use" | "unpriced_item" => self.price_forms(visit),
            "unknown_target" | "unknown_gpu" => self.inventory_forms(visit),
            "missing_rack" | "missing_site" => vec![self.place_form(visit)],
            "active_unallocated" => vec![self.allocation_form(visit)],
            "unobserved" => vec![("Record an outage".to_owned(), links::new_record(visit, "incidents", &[]))],
            "down_uncredited" => {
                vec![("Propose a concession".to_owned(), links::new_record(visit, "concessions", &own))]
            }
            "outside_term" | "item_outside_term" => {
                let new = (
                    "Add a contract".to_owned(),
                    links::new_record(visit, "contracts", &[("id", self.contract)]),
                );
                if self.currency_code.is_empty() { vec![new] } else { vec![contract_form()] }
            }
            "earlier_period_open" => vec![contract_form()],
            _ => Vec::new(),
        }
    }
}

/// The buttons that lead to a remedy, as far as the visitor's role can take one.
pub(crate) fn remedies(visit: &Visit, trouble: &Trouble) -> Markup {
    let earlier = trouble.subjects.first().filter(|_| trouble.kind == "earlier_period_open");
    let approval = trouble.own_subject().parse().ok().filter(|_| trouble.kind == "awaiting_approval");
    html! {
        @if let Some(period) = earlier {
            a.button.primary href=(address("close/contract", &[("contract", trouble.contract), ("period", period)])) { "Go to that month" }
        }
        @if let Some(id) = approval { a.button.primary href=(links::approval(id)) { "See the approval" } }
        @if visit.is_writer() { @for (label, link) in trouble.forms(visit) { a.button href=(link) { (gpuledger_render::plain(&label)) } } }
    }
}
