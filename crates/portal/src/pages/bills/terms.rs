//! A contract's terms in words.

use gpuledger_api::fields::length;
use gpuledger_api::v1::{self, SlaUnit, reservation::Fee};
use gpuledger_core::describe_duration;
use maud::{Markup, html};

use crate::layout::parts::text;
use crate::layout::words::{self, date, figure, month};

const TERMS_MAX: usize = 60;

fn duration(given: Option<prost_types::Duration>) -> Option<i64> {
    length("", given).ok().filter(|length| *length > 0)
}

fn reservation_in_words(reservation: &v1::Reservation, contract: &v1::Contract) -> String {
    let currency = &contract.currency_code;
    let mut words = format!("{} {}", words::count(reservation.gpu_count), reservation.model);
    if !reservation.site.is_empty() {
        words += &format!(" at {}", reservation.site);
    }
    match &reservation.fee {
        Some(Fee::Rate(rate)) => words += &format!(", at {} a GPU-hour", words::price(rate, currency)),
        Some(Fee::MonthlyFee(fee)) => words += &format!(", at {} a month", words::price(fee, currency)),
        None => {}
    }
    for (word, stamp) in [("from", reservation.start_time), ("until", reservation.end_time)]
        .into_iter()
        .filter(|(_, it)| it.is_some())
    {
        words += &format!(", {word} {}", date(stamp, &contract.time_zone));
    }
    words + ". Billed whether used or not."
}

fn price_in_words(price: &v1::ContractPrice, contract: &v1::Contract) -> (String, String) {
    let currency = &contract.currency_code;
    let (label, unit) = match price.item.as_str() {
        "" if price.kind() == v1::PriceKind::Spot => (format!("{}, spot", price.model), "GPU-hour"),
        "" => (format!("{}, on demand", price.model), "GPU-hour"),
        item => (words::capitalized(item), price.unit.as_str()),
    };
    let tier = |tier: &v1::PriceTier| match &tier.up_to {
        Some(up_to) => format!("{} up to {}", words::price(&tier.rate, currency), figure(up_to)),
        None => format!("then {}", words::price(&tier.rate, currency)),
    };
    let rates = if price.tiers.is_empty() {
        words::price(&price.rate, currency)
    } else {
        Vec::from_iter(price.tiers.iter().map(tier)).join(", ")
    };
    let mut words = format!("{rates} a {unit}");
    if !price.tiers.is_empty() && price.tiering() == v1::Tiering::Volume {
        words += ", the month's total setting one rate for all";
    }
    if !price.site.is_empty() {
        words += &format!(", at {}", price.site);
    }
    if price.start_time.is_some() {
        words += &format!(", from {}", date(price.start_time, &contract.time_zone));
    }
    (label, words + ".")
}

fn sla_in_words(sla: &v1::Sla) -> String {
    let unit = match sla.unit() {
        SlaUnit::Gpu | SlaUnit::Unspecified => "each GPU",
        SlaUnit::Node => "each node",
        SlaUnit::Rack => "each rack",
        SlaUnit::Cluster => "the whole cluster",
        SlaUnit::Pool => "all GPU-hours together",
    };
    let tiers =
        Vec::from_iter(sla.tiers.iter().map(|tier| format!("{}% below {}% uptime", tier.credit, tier.below)));
    let credit = sla
        .multiplier
        .as_ref()
        .map_or(tiers.join(", and "), |times| format!("{times} times the value of the lost time"));
    let mut words = format!("Measured on {unit}. The credit is {credit}.");
    if let Some(minimum) = duration(sla.minimum_outage) {
        words += &format!(" Outages under {} do not count.", describe_duration(minimum));
    }
    if let Some(cap) = sla.cap.as_ref().filter(|cap| *cap != "100") {
        words += &format!(" It is at most {cap}% of the month's charges.");
    }
    match duration(sla.claim_window) {
        Some(window) => {
            words + &format!(" It must be claimed within {} of the month's end.", words::length(window))
        }
        None => words + " It is given without a claim.",
    }
}

fn commitment_in_words(commitment: &v1::Commitment, contract: &v1::Contract) -> String {
    let currency = &contract.currency_code;
    let total = commitment.amount.as_ref().map(|amount| format!("{} in all", words::price(amount, currency)));
    let monthly = commitment
        .monthly_minimum
        .as_ref()
        .map(|amount| format!("at least {} a month", words::price(amount, currency)));
    let end = commitment
        .end_time
        .or(contract.end_time)
        .map(|end| format!(", until {}", date(Some(end), &contract.time_zone)));
    format!(
        "To spend {}{}.",
        Vec::from_iter(total.into_iter().chain(monthly)).join(", and "),
        end.unwrap_or_default()
    )
}

fn rounding_in_words(
    increment: Option<prost_types::Duration>,
    minimum: Option<prost_types::Duration>,
) -> Vec<String> {
    let increment = duration(increment)
        .map(|step| format!("On-demand use is rounded up to {}.", describe_duration(step)));
    let minimum = duration(minimum)
        .map(|least| format!("Each use is billed for at least {}.", describe_duration(least)));
    increment.into_iter().chain(minimum).collect()
}

fn amendment_in_words(amendment: &v1::Amendment) -> String {
    let mut sentences = rounding_in_words(amendment.increment, amendment.minimum);
    sentences.extend(amendment.sla.as_ref().map(|sla| format!("A new SLA. {}", sla_in_words(sla))));
    sentences.extend(amendment.remove_sla.then(|| "There is no SLA.".to_owned()));
    if sentences.is_empty() {
        "Use is rounded, or set against reservations, in another way.".to_owned()
    } else {
        sentences.join(" ")
    }
}

pub(super) fn terms(contract: &v1::Contract) -> Markup {
    let zone = &contract.time_zone;
    let end =
        contract.end_time.map_or("with no end".to_owned(), |end| format!("until {}", date(Some(end), zone)));
    let mut all = vec![
        ("Term".to_owned(), format!("From {}, {end}.", date(contract.start_time, zone))),
        (
            "Billing".to_owned(),
            format!(
                "In {}, monthly from day {}, on the clocks of {zone}.",
                contract.currency_code,
                contract.billing_day.max(1)
            ),
        ),
    ];
    all.extend(
        contract
            .reservations
            .iter()
            .map(|each| ("Reservation".to_owned(), reservation_in_words(each, contract))),
    );
    all.extend(contract.prices.iter().map(|price| price_in_words(price, contract)));
    let rest =
        if contract.reservations.is_empty() && contract.prices.is_empty() { "All use" } else { "Other use" };
    all.push((rest.to_owned(), "At the provider's list prices. Each statement shows its rates.".to_owned()));
    all.extend(
        rounding_in_words(contract.increment, contract.minimum)
            .into_iter()
            .map(|words| ("Rounding".to_owned(), words)),
    );
    all.extend(
        contract
            .commitments
            .iter()
            .map(|each| ("Commitment".to_owned(), commitment_in_words(each, contract))),
    );
    all.push(("SLA".to_owned(), contract.sla.as_ref().map_or("None.".to_owned(), sla_in_words)));
    all.extend(
        contract
            .amendments
            .iter()
            .map(|each| (format!("From {}", month(&each.period)), amendment_in_words(each))),
    );
    all.extend(contract.spending_limit.as_ref().map(|limit| {
        (
            "Spending limit".to_owned(),
            format!(
                "A warning at {} a month. It stops nothing.",
                words::price(limit, &contract.currency_code)
            ),
        )
    }));
    html! {
        dl.terms { @for (label, words) in all.iter().take(TERMS_MAX) { div { dt { (text(label)) } dd { (text(words)) } } } }
        @if all.len() > TERMS_MAX { p.note { "And " (all.len() - TERMS_MAX) " more. Each statement has those that it used." } }
    }
}
