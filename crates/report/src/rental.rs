//! What a renter paid for each active hour, from nothing but a log and a rate.

use anyhow::{Context, Result};
use gpuledger_api::v1;
use gpuledger_core::exact;
use gpuledger_render::sheet::grouped;
use rust_decimal::Decimal;
use serde_json::{Map, Value};

use crate::commands::statement::Format;
use crate::output;

pub(crate) fn rate(text: &str) -> Result<Decimal, &'static str> {
    let rate = exact::parse_decimal(text.trim_start_matches(['$', '€', '£'])).ok();
    rate.filter(|it| (Decimal::ZERO..=Decimal::from(1_000_000_000)).contains(it))
        .ok_or("write a price such as 2.99")
}

/// Each GPU is taken as paid for from its first reading to its last.
pub(crate) fn print(fleet: Option<v1::Fleet>, rate: Decimal, format: Format) -> Result<()> {
    let hours = fleet
        .and_then(|fleet| fleet.hours)
        .context("--rate needs a log with samples, and --format text or json")?;
    let number = |text: &str| exact::parse_decimal(text).map(exact::from_decimal);
    let (active, price) = (number(&hours.active)?, exact::from_decimal(rate));
    let cost = number(&hours.available)? * &price;
    let per_active = (active > exact::zero()).then(|| exact::print(&(&cost / active), 2));
    let figures = [
        ("paid_hours", "Paid GPU-hours", Some(hours.available)),
        ("active_hours", "  active", Some(hours.active)),
        ("idle_hours", "  idle", Some(hours.idle.clone())),
        ("down_hours", "  down", Some(hours.down)),
        ("unobserved_hours", "  not observed", Some(hours.unobserved)),
        ("rate", "Rate", Some(rate.to_string())),
        ("cost", "Cost", Some(exact::print(&cost, 2))),
        ("idle_cost", "  of idle hours", Some(exact::print(&(number(&hours.idle)? * price), 2))),
        ("cost_per_active_hour", "Cost per active hour", per_active),
    ];
    if format == Format::Json {
        return output::print_json(
            &figures
                .into_iter()
                .map(|(key, _, it)| (key.to_owned(), it.into()))
                .collect::<Map<String, Value>>()
                .into(),
        );
    }
    let line = |(_, label, figure): (_, &str, Option<String>)| {
        format!("{label:<22}{:>18}\n", figure.map_or("no value".to_owned(), |it| grouped(&it)))
    };
    output::print(&figures.map(line).concat())
}
