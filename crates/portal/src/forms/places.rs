//! Giving all the GPUs of some nodes their rack or their site.

use std::collections::BTreeSet;

use gpuledger_api::v1::{self, fact};
use maud::html;
use tonic::Status;

use super::records::{Replacement, WHY, commit, effect, following};
use super::steps::{Blank, Effect, Form};
use crate::layout::Frame;
use crate::layout::inputs::{Field, Input};
use crate::web::{Visit, all_pages};

const NODES: Field = Field::required("nodes", "Nodes", Input::Message)
    .hint("One to a line. They all get the same rack or site.");
const RACK: Field = Field::optional("rack", "Rack", Input::Text);
const SITE: Field = Field::optional("site", "Site", Input::Text);

pub(super) struct Place;

impl Place {
    async fn changes(visit: &Visit) -> Result<Vec<Replacement>, Status> {
        let mut unfound = BTreeSet::from_iter(
            visit.asked(NODES.name).lines().map(str::trim).filter(|node| !node.is_empty()),
        );
        let nodes = unfound.clone();
        let mut api = visit.api();
        let request = v1::ListFactsRequest { kind: "gpus".to_owned(), ..Default::default() };

        let mut all = Vec::new();
        for old in
            all_pages!(api.list_facts(request).versions).into_iter().filter_map(|version| version.change)
        {
            let Some(fact::Kind::Gpu(mut gpu)) = old.fact.clone().and_then(|fact| fact.kind) else {
                continue;
            };
            if !nodes.contains(gpu.node.as_str()) {
                continue;
            }
            unfound.remove(gpu.node.as_str());
            let before = gpu.clone();
            for (own, field) in [(&mut gpu.rack, RACK), (&mut gpu.site, SITE)] {
                if own.trim().is_empty() {
                    visit.asked(field.name).clone_into(own);
                }
            }
            if gpu != before {
                let fact = v1::Fact { kind: Some(fact::Kind::Gpu(gpu)) };
                all.push(following(visit, &old.name.clone(), Some(old), Some(fact)));
            }
        }
        match unfound.first() {
            Some(node) => {
                Err(Status::invalid_argument(format!("the inventory has no node {node}; add its GPUs first")))
            }
            None => Ok(all),
        }
    }
}

impl Form for Place {
    fn is_offered(visit: &Visit) -> bool {
        visit.is_writer()
    }

    async fn blank(visit: &Visit) -> Result<Blank, Status> {
        let frame = Frame::new("close", "Say where nodes are")
            .lead("A GPU that has a rack or a site already keeps it.");
        let fields = html! { @for field in [NODES, RACK, SITE, WHY] { (field.show(visit, "")) } };
        Ok(Blank { frame, context: html! {}, fields })
    }

    async fn effect(visit: &Visit) -> Result<Effect, Status> {
        let all = Self::changes(visit).await?;
        if all.is_empty() {
            return Err(Status::invalid_argument("no GPU of those nodes lacks what you gave"));
        }
        effect(visit, &all).await
    }

    async fn commit(visit: &Visit) -> Result<String, Status> {
        commit(visit, &Self::changes(visit).await?).await
    }
}
