//! What needs a customer, and by when.

use gpuledger_api::{clock, v1};
use gpuledger_core::{DAY, Millis, exact};
use gpuledger_render::sheet::{counted, number};
use gpuledger_render::{dispute_subject, incident_places};
use maud::{Markup, html};
use prost_types::Timestamp;

use crate::layout::parts::{Task, Tone, text};
use crate::layout::words::{date, from_now, hours, instant_of, money, month, time};
use crate::pages::links;
use crate::web::Visit;

/// A balance that ends within this time needs attention.
const NOTICE: Millis = 30 * DAY;
const DEADLINES_MAX: usize = 12;

/// A contract as it stands now.
pub(super) struct Standing {
    pub(super) terms: v1::Contract,
    pub(super) balances: v1::ContractBalances,
    pub(super) disputes: Vec<v1::Dispute>,
}

fn is_soon(stamp: Option<Timestamp>) -> bool {
    instant_of(stamp).is_some_and(|instant| instant - clock::now() < NOTICE)
}

fn is_ahead(stamp: Option<Timestamp>) -> bool {
    instant_of(stamp).is_some_and(|instant| instant > clock::now())
}

fn is_positive(printed: &str) -> bool {
    number(printed) > exact::zero()
}

pub(super) fn balance_name(balance: &v1::LiveBalance) -> String {
    let kind = match balance.kind.as_str() {
        "credit" => "Free credit",
        "prepayment" => "Prepayment",
        "wallet" => return "Wallet".to_owned(),
        _ => "Commitment",
    };
    format!("{kind} “{}”", balance.id)
}

/// When the balance is spent. A wallet whose last money expires first is never spent.
pub(super) fn spent_at(balance: &v1::LiveBalance) -> Option<Timestamp> {
    balance.run_out_time.filter(|time| Some(*time) != balance.lapse_time)
}

pub(super) fn balance_left(balance: &v1::LiveBalance) -> String {
    if balance.unit == "GPU-hours" {
        format!("{} GPU-hours", hours(&balance.left))
    } else {
        money(&balance.left, &balance.unit)
    }
}

impl Standing {
    fn zone(&self) -> &str {
        &self.terms.time_zone
    }

    /// `statement` is the month that is being looked at.
    pub(super) fn tasks(&self, visit: &Visit, statement: Option<&v1::Statement>) -> Vec<Task> {
        let mut tasks =
            Vec::from_iter(self.balances.balances.iter().filter_map(|balance| self.of_balance(balance)));
        for claim in self.balances.claims.iter().filter(|claim| is_positive(&claim.claimable)) {
            tasks.push(Task {
                tone: Tone::Warning,
                words: format!(
                    "Outages in {} earned a credit of {}. It lapses unless it is claimed before {}.",
                    month(&claim.period),
                    money(&claim.claimable, &self.terms.currency_code),
                    time(claim.deadline_time, self.zone())
                ),
                action: visit
                    .may_dispute()
                    .then(|| ("Claim it", links::claim(&self.terms.id, &claim.period))),
            });
        }
        for dispute in &self.disputes {
            let (tone, state) = match dispute.state() {
                v1::DisputeState::Answered => (Tone::Warning, "has an answer from the provider"),
                _ => (Tone::Busy, "is with the provider"),
            };
            let words = format!(
                "Dispute {} ({}, {}) {state}.",
                dispute.id,
                dispute_subject(dispute),
                month(&dispute.period)
            );
            tasks.push(Task { tone, words, action: Some(("Read it", links::dispute(dispute.id))) });
        }
        tasks.extend(statement.into_iter().flat_map(|statement| self.of_statement(statement)));
        tasks
    }

    fn of_balance(&self, balance: &v1::LiveBalance) -> Option<Task> {
        let name = balance_name(balance);
        let left = balance_left(balance);
        let when = |stamp| format!("{}, {}", date(stamp, self.zone()), from_now(stamp));
        let is_ending =
            is_positive(&balance.left) && is_ahead(balance.expire_time) && is_soon(balance.expire_time);
        let (tone, words) = match balance.kind.as_str() {
            "wallet" if balance.left.starts_with('-') => {
                (Tone::Bad, format!("The wallet is in debt: it stands at {left}."))
            }
            "wallet" if is_soon(balance.lapse_time) => (
                Tone::Warning,
                format!(
                    "{name} has {left} left. A top-up in it expires on {}, and at this pace is not spent by then.",
                    when(balance.lapse_time)
                ),
            ),
            "commitment" if is_ending && balance.run_out_time.is_none() => (
                Tone::Warning,
                format!(
                    "{name} ends on {}. {left} is not yet spent, and what remains is billed then.",
                    when(balance.expire_time)
                ),
            ),
            "commitment" => return None,
            _ if is_soon(balance.run_out_time) => (
                Tone::Warning,
                format!(
                    "{name} has {left} left. At this pace it runs out on {}.",
                    when(balance.run_out_time)
                ),
            ),
            _ if is_ending => (
                Tone::Warning,
                format!("{name} has {left} left, and expires on {}.", when(balance.expire_time)),
            ),
            _ => return None,
        };
        Some(Task { tone, words, action: None })
    }

    fn of_statement(&self, statement: &v1::Statement) -> Vec<Task> {
        let mut tasks = Vec::new();
        let action = || Some(("See the statement", links::statement(&statement.contract, &statement.period)));
        let ongoing = Vec::from_iter(
            statement.incidents.iter().filter(|each| each.ongoing && statement.number.is_none()),
        );
        if !ongoing.is_empty() {
            let gpus = counted(ongoing.iter().map(|each| each.gpu_count).sum::<i64>(), "GPU");
            tasks.push(Task {
                tone: Tone::Bad,
                words: format!("An outage is going on, on {}: {gpus}.", incident_places(&ongoing)),
                action: action(),
            });
        }
        let net = statement.money.as_ref().map_or("", |money| &money.net);
        if let Some(limit) = self.terms.spending_limit.as_ref().filter(|limit| number(net) >= number(limit)) {
            let words = format!(
                "{} has reached the spending limit of {}.",
                month(&statement.period),
                money(limit, &statement.currency_code)
            );
            tasks.push(Task { tone: Tone::Warning, words, action: action() });
        }
        tasks
    }

    /// The dates that lie ahead, soonest first. `period_end` is that of the month which is being looked at.
    pub(super) fn deadlines(&self, period_end: Option<Timestamp>) -> Markup {
        let mut all = vec![
            (period_end, "The billing month ends".to_owned()),
            (self.terms.end_time, "The contract ends".to_owned()),
        ];
        for claim in self.balances.claims.iter().filter(|claim| is_positive(&claim.claimable)) {
            all.push((claim.deadline_time, format!("Claims for {} close", month(&claim.period))));
        }
        for balance in self.balances.balances.iter().filter(|balance| is_positive(&balance.left)) {
            let verb = if balance.kind == "commitment" { "ends" } else { "expires" };
            all.push((balance.expire_time, format!("{} {verb}", balance_name(balance))));
            all.push((balance.lapse_time, "A top-up in the wallet expires".to_owned()));
        }
        for reservation in self.terms.reservations.iter().filter(|each| each.end_time != self.terms.end_time)
        {
            all.push((
                reservation.end_time,
                format!("The reservation of {} {} ends", reservation.gpu_count, reservation.model),
            ));
        }
        all.retain(|(stamp, _)| is_ahead(*stamp));
        all.sort_by_key(|(stamp, _)| instant_of(*stamp));
        html! {
            @if all.is_empty() { p.empty { "No deadline lies ahead." } }
            dl.rows {
                @for (stamp, words) in all.iter().take(DEADLINES_MAX) {
                    div { dt { (text(words)) } dd { (date(*stamp, self.zone())) small { (from_now(*stamp)) } } }
                }
            }
        }
    }
}
