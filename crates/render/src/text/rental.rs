//! A renter's cost for each active hour.

use gpuledger_core::exact::{self, Exact};
use gpuledger_report::rental::Rental;
use serde_json::Value;

use crate::page::grouped;

/// Each figure's key in the JSON, its label, and its printed value if it has one.
fn figures(rental: &Rental) -> [(&'static str, &'static str, Option<String>); 9] {
    let hours = &rental.hours;
    let money = |amount: &Exact| exact::print(amount, 2);
    [
        ("paid_hours", "Paid GPU-hours", Some(hours.available.clone())),
        ("active_hours", "  active", Some(hours.active.clone())),
        ("idle_hours", "  idle", Some(hours.idle.clone())),
        ("down_hours", "  down", Some(hours.down.clone())),
        ("unobserved_hours", "  not observed", Some(hours.unobserved.clone())),
        ("rate", "Rate", Some(rental.rate.to_string())),
        ("cost", "Cost", Some(money(&rental.cost))),
        ("idle_cost", "  of idle hours", Some(money(&rental.idle_cost))),
        ("cost_per_active_hour", "Cost per active hour", rental.cost_per_active_hour.as_ref().map(money)),
    ]
}

pub fn rental(rental: &Rental) -> String {
    let line = |(_, label, value): (_, &str, Option<String>)| {
        let value = value.map_or("no value".to_owned(), |number| grouped(&number));
        format!("{label:<22}{value:>18}\n")
    };
    figures(rental).map(line).concat()
}

pub fn rental_json(rental: &Rental) -> Value {
    figures(rental).into_iter().map(|(key, _, value)| (key, value)).collect()
}
