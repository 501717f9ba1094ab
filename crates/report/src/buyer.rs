//! One contract as its customer sees it. Nothing here is of the provider's costs, fleet or other customers.

use gpuledger_api::v1;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::facts::Contract;
use gpuledger_core::facts::business::OutputUnit;
use gpuledger_core::reconcile::utilization::{Advice, Filter, Heading};
use gpuledger_core::reconcile::{Hours, Money};
use gpuledger_core::{DAY, Span, TelemetryError};
use num_traits::Signed;

use crate::books::{Books, facts, money_of, total};
use crate::measure::{Bound, Bounded, HOURS, Known, figure, in_hours, known, plain, quotient, share};
use crate::question::{Ledger, Question};

const LOW_PERCENT: i128 = 40;
const TIGHT_PERCENT: i128 = 70;
const GAPS_PERCENT_MAX: i128 = 5;
const SUSTAINED_WEEKS: usize = 3;
/// A shorter part of a week is mostly weekend, or mostly not.
const WEEK_MIN: i64 = 5 * DAY;

/// Time that was down or unobserved might have been active, and is not held against the buyer.
fn band(hours: &Hours) -> &'static str {
    let percent = |active: Exact| share(&active, &hours.billable()) * exact::whole(100);
    let (least, most) =
        (percent(hours.active.clone()), percent(&hours.active + &hours.unobserved + &hours.down));
    let [low, tight] = [LOW_PERCENT, TIGHT_PERCENT].map(exact::whole);
    match () {
        () if most < low => "low",
        () if least > tight => "tight",
        () if least >= low && most <= tight => "middling",
        () => "unknown",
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

fn advice(books: &Books, it: Advice) -> v1::Advice {
    v1::Advice {
        heading: it.heading.to_string(),
        hours: figure(plain(it.hours), HOURS, "observed and idle or, for a reservation, not allocated"),
        cost: books.amount(&Ok(it.cost), "what those hours were charged, before credits"),
        saving: books
            .amount(&Ok(it.saving), "how much less the same work would have been charged with the fix"),
        saving_if_unreserved: books.amount(
            &Ok(it.saving_if_unreserved),
            "what the fix also frees within a reservation, which is billed until that is made smaller",
        ),
        gpu_count: it.gpu_count as i64,
        cheapest_gpu_count: it.cheapest_gpu_count,
        evidence: it.evidence,
        fix: fix(it.heading).to_owned(),
    }
}

/// Unless none of the time was observed.
pub(crate) fn active_hours(hours: &Hours) -> Known {
    let is_blind = hours.unobserved.is_positive() && !(&hours.active + &hours.idle).is_positive();
    if is_blind { Err("utilization samples".to_owned()) } else { Ok(hours.active.clone()) }
}

fn active_of_billed(hours: &Hours, definition: &str) -> Option<v1::Measure> {
    quotient(known(&active_hours(hours)), plain(hours.billable()), "ratio", definition)
        .bound(Bound::Lower, hours.unobserved.is_positive())
}

/// Of the periods that have a count.
fn cost_per(
    books: &Books,
    contract: &Contract,
    (unit, lot, name): (OutputUnit, i128, &str),
) -> Option<v1::Measure> {
    let question = books.question;
    let outputs = facts!(books, Output).filter(|it| {
        it.contract == contract.id && it.unit == unit && (question.first..=question.last).contains(&it.period)
    });
    let outputs: Vec<_> = outputs.collect();
    let count: Known = match () {
        () if !question.filter.takes_all_pools() => {
            Err("counts of output by model or site; report on the whole contract".to_owned())
        }
        () if outputs.is_empty() => Err(format!("an [[output]] count of {unit}s")),
        () => Ok(outputs.iter().map(|it| exact::fraction(it.count.into(), lot)).sum()),
    };
    let net =
        money_of(books.survey.sales.iter().filter(|sale| outputs.iter().any(|it| it.period == sale.period)))
            .recurring_net();
    let net = count.clone().and(books.exact(net));
    quotient(
        books.cash(&net),
        known(&count),
        &format!("{} per {name}", contract.currency),
        "net of the periods that have a count ÷ that count",
    )
}

fn weeks(books: &Books, contract: &Contract) -> (Vec<v1::BuyerWeek>, &'static str) {
    let tally = |week: Span| {
        total(
            books
                .survey
                .uses
                .iter()
                .filter(|((bucket, _), _)| week.encloses(books.buckets[*bucket].span))
                .map(|it| it.1),
        )
        .hours
    };
    let weeks: Vec<(Span, Hours)> = contract
        .zone
        .weeks(books.window)
        .into_iter()
        .map(|week| (week, tally(week)))
        .filter(|it| it.1.billable().is_positive())
        .collect();
    let whole: Vec<(Span, &str)> = weeks
        .iter()
        .filter(|it| it.0.clip(contract.term).length() >= WEEK_MIN)
        .map(|it| (it.0, band(&it.1)))
        .collect();
    let runs = whole.chunk_by(|a, b| a.1 == b.1 && a.0.end == b.0.start);
    let latest = runs.rev().find(|run| run[0].1 != "unknown");
    let verdict = match latest.filter(|run| run.len() >= SUSTAINED_WEEKS).map(|run| run[0].1) {
        Some("low") => "structural_change",
        Some("tight") => "tight",
        _ => "",
    };
    let row = |(week, hours): &(Span, Hours)| v1::BuyerWeek {
        start: contract.zone.local(week.start).date().to_string(),
        band: band(hours).to_owned(),
        billed: figure(plain(hours.billable()), HOURS, ""),
        active: figure(known(&active_hours(hours)), HOURS, "")
            .bound(Bound::Lower, hours.unobserved.is_positive()),
        unobserved: figure(plain(hours.unobserved.clone()), HOURS, ""),
        active_of_billed: active_of_billed(hours, ""),
    };
    (weeks.iter().map(row).collect(), verdict)
}

/// With its money and its notes, if it has a statement in that time.
pub(crate) fn view<'a>(
    ledger: &Ledger<'a>,
    asked: &Question<'a>,
    contract: &'a Contract,
) -> Result<Option<(v1::Buyer, Money, Vec<String>)>, TelemetryError> {
    let filter = Filter { contract: Some(contract), hides_fleet: true, ..asked.filter.clone() };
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
    let (habits, (weeks, verdict)) = (
        ledger.reconciler.habits(contract, &question.filter, books.window, ledger.coarse_time)?,
        weeks(books, contract),
    );
    let (hours, money, active) =
        (&books.used.hours, money_of(&books.survey.sales), active_hours(&books.used.hours));
    let (net, is_partial, length) = (
        books.exact(money.recurring_net()),
        hours.unobserved.is_positive(),
        in_hours(books.window.clip(contract.term).length()),
    );
    let (peak, mean) =
        (active.clone().map(|_| habits.peak_active), active.clone().map(|it| share(&it, &length)));
    // Gaps lower the mean and not the peak, so any workload would look spiky.
    let sound_mean = mean.clone().and_then(|it| {
        let is_covered =
            &hours.unobserved * exact::whole(100) <= &hours.allocated * exact::whole(GAPS_PERCENT_MAX);
        is_covered
            .then_some(it)
            .ok_or(format!("samples for all but {GAPS_PERCENT_MAX}% of the allocated time"))
    });
    let explained: Exact =
        habits.advice.iter().filter(|it| it.heading != Heading::Reservation).map(|it| &it.hours).sum();
    let [cost_per_job, cost_per_request, cost_per_million_tokens] = [
        (OutputUnit::Job, 1, "job"),
        (OutputUnit::Request, 1, "request"),
        (OutputUnit::Token, 1_000_000, "million tokens"),
    ]
    .map(|it| cost_per(books, contract, it));
    let blind = active.clone().err().map(|input| format!("idle time: {input}"));
    let buyer = v1::Buyer {
        contract: contract.id.to_string(),
        customer: contract.customer.clone(),
        verdict: verdict.to_owned(),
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
        peak_to_mean: quotient(known(&peak), known(&sound_mean), "times", "peak active ÷ mean active"),
        cost_per_billed_hour: books.per_hour(
            &net,
            &books.stated_hours(),
            "net, without one-off charges ÷ billable GPU-hours",
        ),
        cost_per_active_hour: quotient(
            books.cash(&net),
            known(&active),
            &format!("{} per GPU-hour", contract.currency),
            "the same ÷ active GPU-hours",
        )
        .bound(Bound::Upper, is_partial),
        cost_per_job,
        cost_per_request,
        cost_per_million_tokens,
        weeks,
        other_idle: figure(plain(&hours.idle - explained), HOURS, "idle, and under no heading"),
        unobserved: figure(
            plain(hours.unobserved.clone()),
            HOURS,
            "allocated with no sample, and so not called idle",
        ),
        advice: habits.advice.into_iter().map(|it| advice(books, it)).collect(),
        not_measured: blind
            .into_iter()
            .chain(habits.unchecked.iter().map(|(heading, input)| format!("{heading}: {input}")))
            .collect(),
    };
    Ok(Some((buyer, money, crate::notes::of_money(books))))
}
