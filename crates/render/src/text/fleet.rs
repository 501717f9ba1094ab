//! The fleet view.

use gpuledger_api::v1;

use super::figures::{self, Figure, MONEY};
use crate::page::{Page, Surface, window};

const HOURS: &[Figure<v1::FleetHours>] = &[
    Figure::plain("Installed", |hours| &hours.installed),
    Figure::plain("Available", |hours| &hours.available),
    Figure::detail("=", "active", |hours| &hours.active),
    Figure::detail("+", "idle", |hours| &hours.idle),
    Figure::detail("+", "down", |hours| &hours.down),
    Figure::detail("+", "unobserved", |hours| &hours.unobserved),
    Figure::plain("Reserved", |hours| &hours.reserved),
    Figure::plain("Allocated", |hours| &hours.allocated),
    Figure::total("Billable", |hours| &hours.billable),
];

pub fn fleet(fleet: &v1::Fleet) -> String {
    let v1::Fleet { first_period, last_period, time_zone, .. } = fleet;
    let mut page = Page::default();
    let through = if first_period == last_period { String::new() } else { format!(" to {last_period}") };
    page.title(&format!("The fleet in {first_period}{through}: all GPUs, allocated or not"));

    page.paragraph(0, &window(fleet.start_time, fleet.end_time, time_zone));
    fleet_figures(&mut page, fleet);
    page.into_text()
}

pub fn fleet_figures(page: &mut impl Surface, fleet: &v1::Fleet) {
    let models = &fleet.models;
    figures::findings(page, &fleet.findings, "Finding");
    let hours = models.iter().map(|model| (model.model.as_str(), model.hours.as_ref()));
    figures::table(page, "GPU-hours", &figures::columns(fleet.hours.as_ref(), hours), HOURS);
    figures::readings(page, fleet.readings.as_ref());
    for (currency, total) in &fleet.money {
        let money = models.iter().map(|model| (model.model.as_str(), model.money.get(currency)));
        figures::table(page, currency, &figures::columns(Some(total), money), MONEY);
    }
    figures::ratios(page, fleet.utilization.as_ref(), true);
    figures::method(page, fleet.method.as_ref());
}
