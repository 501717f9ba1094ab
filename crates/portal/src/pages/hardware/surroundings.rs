//! Who held a node or a GPU in a month, and the outages that it had.

use gpuledger_api::v1::{self, incident::Target};
use maud::{Markup, html};
use tonic::{Code, Status};

use crate::layout::parts::{card, link};
use crate::layout::words::name_of;
use crate::pages::bills::incident_table;
use crate::pages::links;
use crate::pages::month_end::{outage_list, outages_in};
use crate::web::Visit;

pub(super) async fn surroundings(
    visit: &Visit,
    asked: &v1::GetHeatMapRequest,
    map: &v1::GetHeatMapResponse,
) -> Result<Markup, Status> {
    let is_here = |place: &str| map.rows.iter().any(|row| row.first_node == place || row.first_gpu == place);
    if asked.contract.is_empty() {
        let mut outages = outages_in(visit, visit.period_or(Visit::month_with_data())?).await?;
        outages.retain(|outage| match &outage.incident.target {
            Some(Target::Gpu(place) | Target::Node(place)) => is_here(place),
            // A rack's or a site's outage is theirs if they were down at its start.
            Some(Target::Rack(_) | Target::Site(_)) => was_down_at(map, outage.incident.start_time),
            Some(Target::Undelivered(_)) | None => false,
        });
        return Ok(html! {
            (card("Held by", &holders(asked, map)))
            (card("Outages", &outage_list(visit, &outages)))
        });
    }

    let request = v1::GetStatementRequest {
        contract: asked.contract.clone(),
        period: asked.period.clone(),
        with_incidents: true,
        ..Default::default()
    };
    let mut statement = match visit.api().get_statement(request).await {
        Err(status) if status.code() == Code::NotFound => return Ok(html! {}),
        answer => answer?.into_inner().statement.unwrap_or_default(),
    };
    // An incident names only its first few places.
    statement.incidents.retain(|each| {
        each.places.iter().any(|place| is_here(place))
            || (each.places.len() > 1 && was_down_at(map, each.start_time))
    });
    Ok(card("Outages", &incident_table(visit, &statement, &asked.period)))
}

fn was_down_at(map: &v1::GetHeatMapResponse, time: Option<prost_types::Timestamp>) -> bool {
    let seconds = time.unwrap_or_default().seconds;
    let hour = map.hour_start_times.partition_point(|start| start.seconds <= seconds).saturating_sub(1);
    map.rows.iter().any(|row| row.down.get(hour).is_some_and(|percent| *percent > 0))
}

fn holders(asked: &v1::GetHeatMapRequest, map: &v1::GetHeatMapResponse) -> Markup {
    let own_map =
        |contract| links::map(contract, &asked.period, &[("node", &asked.node), ("gpu", &asked.gpu)]);
    html! {
        @if map.holders.is_empty() { p.empty { "No contract held it in this month." } }
        ul.hits {
            @for holder in &map.holders {
                li { (link(&own_map(&holder.contract), name_of(&holder.customer, &holder.contract), &holder.contract)) }
            }
        }
    }
}
