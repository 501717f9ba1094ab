//! One contract as its customer sees it. It shows nothing of the provider's costs, fleet or other customers.

use gpuledger_api::v1;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::Contract;
use gpuledger_core::facts::business::OutputUnit;
use gpuledger_core::reconcile::utilization::{Advice, Filter, Habits, Heading};
use gpuledger_core::reconcile::{Hours, Money};
use gpuledger_core::{DAY, Millis, Span, TelemetryError};
use num_traits::Signed;

use crate::books::{Books, active_hours, facts, money_of, total};
use crate::measure::{Bound, Bounded, HOURS, Known, figure, in_hours, known, plain, quotient, share};
use crate::notes;
use crate::question::{Ledger, Question};

/// A week is low if less than this part of its billed hours was active.
const LOW_PERCENT: i128 = 40;
/// A week is tight if more than this part of its billed hours was active.
const TIGHT_PERCENT: i128 = 70;
/// With more of the allocated time unobserved, the ratio of peak to mean is not given.
const GAPS_PERCENT_MAX: i128 = 5;
/// A verdict needs this many weeks in a row in one band.
const SUSTAINED_WEEKS: usize = 3;
/// A shorter part of a week is mostly weekend, or mostly not.
const WEEK_MIN: Millis = 5 * DAY;

/// One buyer's part of the report.
pub(crate) struct BuyerView {
    pub(crate) buyer: v1::Buyer,
    pub(crate) money: Money,
    pub(crate) notes: Vec<String>,
}

struct Week {
    span: Span,
    hours: Hours,
}

/// How well the billed hours were used. Time that was down or unobserved might have been active, so the
/// band is unknown if that time could change it.
fn band(hours: &Hours) -> &'static str {
    let percent = |active: Exact| share(&active, &hours.billable()) * exact::whole(100);
    let least = percent(hours.active.clone());
    let most = percent(&hours.active + &hours.unobserved + &hours.down);
    let low = exact::whole(LOW_PERCENT);
    let tight = exact::whole(TIGHT_PERCENT);
    if most < low {
        "low"
    } else if least > tight {
        "tight"
    } else if least >= low && most <= tight {
        "middling"
    } else {
        "unknown"
    }
}

fn fix(heading: Heading) -> &'static str {
    match heading {
        Heading::Forgotten => "Release these GPUs, and give allocations an end or an idle timeout.",
        Heading::LeftOn => "Stop these machines outside working hours, on a schedule or when they are idle.",
        Heading::Spiky => "Scale these endpoints with their load, or queue and batch their requests.",
        Heading::Oversized => "Move this work to the slice or the smaller model that is named.",
        Heading::Reservation => {
            "Renew the reservation at the size that is named, and take the peaks on demand."
        }
    }
}

fn advice_message(books: &Books, advice: Advice) -> v1::Advice {
    v1::Advice {
        heading: advice.heading.to_string(),
        hours: figure(plain(advice.hours), HOURS, "observed and idle or, for a reservation, not allocated"),
        cost: books.amount(&Ok(advice.cost), "what those hours were charged, before credits"),
        saving: books
            .amount(&Ok(advice.saving), "how much less the same work would have been charged with the fix"),
        saving_if_unreserved: books.amount(
            &Ok(advice.saving_if_unreserved),
            "what the fix also frees within a reservation, which is billed until that is made smaller",
        ),
        gpu_count: advice.gpu_count as i64,
        cheapest_gpu_count: advice.cheapest_gpu_count,
        evidence: advice.evidence,
        fix: fix(advice.heading).to_owned(),
    }
}

fn active_of_billed(hours: &Hours, definition: &str) -> Option<v1::Measure> {
    quotient(known(&active_hours(hours)), plain(hours.billable()), "ratio", definition)
        .bound(Bound::Lower, hours.unobserved.is_positive())
}

/// The cost of each `lot` of a unit of output, over the periods that have a count. `name` names the lot.
fn cost_per(
    books: &Books,
    contract: &Contract,
    unit: OutputUnit,
    lot: i128,
    name: &str,
) -> Option<v1::Measure> {
    let question = books.question;
    let periods = question.first..=question.last;
    let outputs: Vec<_> = facts!(books, Output)
        .filter(|output| {
            output.contract == contract.id && output.unit == unit && periods.contains(&output.period)
        })
        .collect();
    let count: Known = if !question.filter.takes_all_pools() {
        Err("counts of output by model or site; report on the whole contract".to_owned())
    } else if outputs.is_empty() {
        Err(format!("an [[output]] count of {unit}s"))
    } else {
        Ok(outputs.iter().map(|output| exact::fraction(output.count.into(), lot)).sum())
    };

    let counted_sales =
        books.survey.sales.iter().filter(|sale| outputs.iter().any(|output| output.period == sale.period));
    let net = count.clone().and(books.exact(money_of(counted_sales).recurring_net()));
    quotient(
        books.cash(&net),
        known(&count),
        &format!("{} per {name}", contract.currency),
        "net of the periods that have a count ÷ that count",
    )
}

/// The weeks, or parts of weeks, in which the contract had billable hours.
fn billed_weeks(books: &Books, contract: &Contract) -> Vec<Week> {
    let mut weeks = Vec::new();
    for span in contract.zone.weeks(books.window) {
        let uses =
            books.survey.uses.iter().filter(|((bucket, _), _)| span.encloses(books.buckets[*bucket].span));
        let hours = total(uses.map(|(_, tally)| tally)).hours;
        if hours.billable().is_positive() {
            weeks.push(Week { span, hours });
        }
    }
    weeks
}

/// What the latest run of weeks in one known band says. Empty if the run is short or middling.
fn verdict(weeks: &[Week], contract: &Contract) -> &'static str {
    let banded: Vec<(Span, &str)> = weeks
        .iter()
        .filter(|week| week.span.clip(contract.term).length() >= WEEK_MIN)
        .map(|week| (week.span, band(&week.hours)))
        .collect();
    let runs = banded
        .chunk_by(|(week, band), (next_week, next_band)| band == next_band && week.end == next_week.start);
    for run in runs.rev() {
        let (_, band) = run[0];
        let is_sustained = run.len() >= SUSTAINED_WEEKS;
        match band {
            "unknown" => continue,
            "low" if is_sustained => return "structural_change",
            "tight" if is_sustained => return "tight",
            _ => break,
        }
    }
    ""
}

fn week_message(week: &Week, contract: &Contract) -> v1::BuyerWeek {
    let hours = &week.hours;
    v1::BuyerWeek {
        start: contract.zone.local(week.span.start).date().to_string(),
        band: band(hours).to_owned(),
        billed: figure(plain(hours.billable()), HOURS, ""),
        active: figure(known(&active_hours(hours)), HOURS, "")
            .bound(Bound::Lower, hours.unobserved.is_positive()),
        unobserved: figure(plain(hours.unobserved.clone()), HOURS, ""),
        active_of_billed: active_of_billed(hours, ""),
    }
}

fn peak_to_mean(hours: &Hours, peak: &Known, mean: &Known) -> Option<v1::Measure> {
    // Gaps lower the mean and not the peak, so with many of them any workload would look spiky.
    let has_gaps = &hours.unobserved * exact::whole(100) > &hours.allocated * exact::whole(GAPS_PERCENT_MAX);
    let sound_mean = if mean.is_ok() && has_gaps {
        Err(format!("samples for all but {GAPS_PERCENT_MAX}% of the allocated time"))
    } else {
        known(mean)
    };
    quotient(known(peak), sound_mean, "times", "peak active ÷ mean active")
}

/// What could not be looked for, each with the input that it needs.
fn not_measured(active: &Known, habits: &Habits) -> Vec<String> {
    let mut missing = Vec::new();
    if let Err(input) = active {
        missing.push(format!("idle time: {input}"));
    }
    for (heading, input) in &habits.unchecked {
        missing.push(format!("{heading}: {input}"));
    }
    missing
}

/// The buyer's view of `contract`, or `None` if it has no statement in the time that is asked for.
pub(crate) fn view<'a>(
    ledger: &Ledger<'a>,
    asked: &Question<'a>,
    contract: &'a Contract,
) -> Result<Option<BuyerView>, TelemetryError> {
    let filter =
        Filter { contract: Some(contract), hides_fleet: true, currency: None, ..asked.filter.clone() };
    let question = Question {
        filter,
        zone: contract.zone.clone(),
        stress: Default::default(),
        buyers: Some(Vec::new()),
        ..*asked
    };
    let books = &Books::new(ledger, &question)?;
    if books.survey.sales.is_empty() {
        return Ok(None);
    }

    let habits = ledger.reconciler.habits(contract, &question.filter, books.window, ledger.coarse_time)?;
    let money = money_of(&books.survey.sales);
    let buyer = buyer_message(books, contract, &money, habits);
    Ok(Some(BuyerView { buyer, money, notes: notes::of_money(books) }))
}

fn buyer_message(books: &Books, contract: &Contract, money: &Money, habits: Habits) -> v1::Buyer {
    let weeks = billed_weeks(books, contract);
    let net = books.exact(money.recurring_net());
    let hours = &books.used.hours;
    let active = active_hours(hours);
    let is_partial = hours.unobserved.is_positive();
    let not_measured = not_measured(&active, &habits);

    let length = in_hours(books.window.clip(contract.term).length());
    let peak = active.clone().map(|_| habits.peak_active);
    let mean = active.clone().map(|active| share(&active, &length));
    let about_idle_time = habits.advice.iter().filter(|advice| advice.heading != Heading::Reservation);
    let explained: Exact = about_idle_time.map(|advice| &advice.hours).sum();

    v1::Buyer {
        contract: contract.id.to_string(),
        customer: contract.customer.clone(),
        verdict: verdict(&weeks, contract).to_owned(),
        active_of_billed: active_of_billed(hours, "active ÷ billable GPU-hours"),
        peak_allocated: figure(plain(habits.peak_allocated), "GPUs", "in the busiest clock hour"),
        mean_allocated: figure(
            plain(share(&hours.allocated, &length)),
            "GPUs",
            "over the part of the term that is reported",
        ),
        peak_active: figure(known(&peak), "GPUs", "in the busiest clock hour")
            .bound(Bound::Lower, is_partial),
        mean_active: figure(known(&mean), "GPUs", "over the part of the term that is reported")
            .bound(Bound::Lower, is_partial),
        peak_to_mean: peak_to_mean(hours, &peak, &mean),
        cost_per_billed_hour: books.per_hour(
            &net,
            &books.stated_hours(),
            "net, without one-off charges and items ÷ billable GPU-hours",
        ),
        cost_per_active_hour: quotient(
            books.cash(&net),
            known(&active),
            &format!("{} per GPU-hour", contract.currency),
            "the same ÷ active GPU-hours",
        )
        .bound(Bound::Upper, is_partial),
        cost_per_job: cost_per(books, contract, OutputUnit::Job, 1, "job"),
        cost_per_request: cost_per(books, contract, OutputUnit::Request, 1, "request"),
        cost_per_million_tokens: cost_per(books, contract, OutputUnit::Token, 1_000_000, "million tokens"),
        weeks: weeks.iter().map(|week| week_message(week, contract)).collect(),
        other_idle: figure(plain(&hours.idle - explained), HOURS, "idle, and under no heading"),
        unobserved: figure(
            plain(hours.unobserved.clone()),
            HOURS,
            "allocated with no sample, and so not called idle",
        ),
        advice: habits.advice.into_iter().map(|advice| advice_message(books, advice)).collect(),
        not_measured,
    }
}
