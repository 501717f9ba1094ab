//! The whole fleet's month.

use gpuledger_api::v1;
use gpuledger_core::Period;
use gpuledger_core::exact::{self, Exact};
use gpuledger_render::sheet::{Sheet, brief_percent, number};
use maud::{Markup, html};

use super::heat::map;
use crate::layout::parts::{Tile, age, card, tiles};
use crate::layout::words::{exact_hours, hours, readable};
use crate::layout::{Frame, kind_in_words, on_screen};
use crate::web::{Figures, Shown, Visit};

pub(crate) struct FleetMonth {
    pub(crate) fleet: v1::Fleet,
    map: v1::GetHeatMapResponse,
}

pub(crate) fn fleet_figures(visit: &Visit, period: Period) -> Figures<FleetMonth> {
    visit.figures(&format!("fleet {period}"), move |mut api| async move {
        let request = v1::GetFleetRequest { first_period: period.to_string(), ..Default::default() };
        let v1::GetFleetResponse { fleet, as_of } = api.get_fleet(request).await?.into_inner();
        let request = v1::GetHeatMapRequest { period: period.to_string(), as_of, ..Default::default() };
        Ok(FleetMonth {
            fleet: fleet.unwrap_or_default(),
            map: api.get_heat_map(request).await?.into_inner(),
        })
    })
}

pub(crate) async fn fleet(visit: &Visit) -> Shown {
    let period = visit.period_or(Visit::month_with_data())?;
    let found = fleet_figures(visit, period).get().await?;
    let FleetMonth { fleet, map: heat } = found.value.as_ref();
    let frame = Frame::new("fleet", "Fleet").month(period);
    if number(fleet.hours.as_ref().map_or("", |hours| &hours.installed)) == exact::zero() {
        return frame.show(visit, &html! { p.empty { "No GPU was in service in this month. Import the inventory, or start a collector on each node." } });
    }

    let mut sheet = Sheet::default();
    gpuledger_render::fleet_figures(&mut sheet, &v1::Fleet { findings: Vec::new(), ..fleet.clone() });
    let request = v1::GetHeatMapRequest { period: period.to_string(), ..Default::default() };
    let content = html! {
        (age(visit, &found))
        (tiles(headlines(fleet)))
        @for finding in &fleet.findings {
            p.notice { b { (kind_in_words(&finding.kind)) ". " } (readable(&finding.message)) " " (finding.remedy) }
        }
        (card("GPUs by hour", &html! { (map(heat, &request)) (idle_note(fleet, heat)) }))
        details.card.sheet { summary { "Every figure, in full" } (on_screen(sheet)) }
    };
    frame.show(visit, &content)
}

fn headlines(fleet: &v1::Fleet) -> [Tile; 4] {
    let all = fleet.hours.clone().unwrap_or_default();
    let ratios = fleet.utilization.clone().unwrap_or_default();
    let share = |label, ratio: &Option<v1::Ratio>, unit, part: &str| match brief_percent(ratio.as_ref()) {
        Some(percent) => Tile::new(label, percent, unit, format!("{} GPU-hours.", hours(part))),
        None => Tile::new(label, "Not known", "", "There are no samples."),
    };
    [
        Tile::new(
            "Available",
            hours(&all.available),
            "GPU-hours",
            format!("{} were down.", hours(&all.down)),
        ),
        share("Billable", &ratios.billable, "of available", &all.billable),
        share("Allocated", &ratios.occupancy, "of available", &all.allocated),
        share("Active", &ratios.technical, "of observed", &all.active),
    ]
}

/// The map leaves a GPU blank while nobody holds it, and the fleet's figures count that time as idle.
fn idle_note(fleet: &v1::Fleet, map: &v1::GetHeatMapResponse) -> Markup {
    let idle = number(fleet.hours.as_ref().map_or("", |hours| &hours.idle));
    let mapped: Exact = map.rows.iter().map(|row| number(&row.idle_hours)).sum();
    html! {
        p.note {
            "Idle time adds up so: " (exact_hours(&mapped)) " GPU-hours in the map, and " (exact_hours(&(&idle - &mapped)))
            " while nobody held the GPU, which the map leaves blank, make the fleet's " (exact_hours(&idle)) "."
        }
    }
}
