//! A contract's home: what is spent this month, on what, what is left, when it runs out, and what needs the customer.

use gpuledger_api::{clock, fields::stamp, v1};
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::{Period, Zone};
use gpuledger_render::sheet::number;
use maud::{Markup, html};
use tonic::{Code, Status};

use super::attention::{Standing, balance_left, balance_name, spent_at};
use super::contracts::statement_list;
use super::terms::terms;
use crate::layout::Frame;
use crate::layout::charts::{Day, bar, daily};
use crate::layout::parts::{Tile, Tone, badge, card, tabs, tasks, text, tiles};
use crate::layout::words::{
    capitalized, date, exact_hours, exact_money, figure, formatted, from_now, hours, instant_of, money,
    month, name_of, percent, printed,
};
use crate::pages::links::{self, Naming};
use crate::web::{Shown, Visit, address, all_pages, find_contract};

/// A table of shares has this many rows of its own, and one more for the rest.
const SHARES_MAX: usize = 8;
const STATEMENTS_SHOWN: usize = 5;
const BALANCES_MAX: usize = 20;
const LABEL_KEYS_MAX: usize = 8;

pub(crate) async fn home(visit: &Visit) -> Shown {
    home_of(visit, visit.asked("contract")).await
}

pub(crate) async fn home_of(visit: &Visit, contract: &str) -> Shown {
    let summary = find_contract(visit, contract).await?;
    let latest = summary.statements.iter().rfind(|statement| !statement.corrections_only);
    let period = visit
        .period_or(latest.and_then(|latest| latest.period.parse().ok()).unwrap_or(Visit::this_month()))?;
    let (standing, document) =
        tokio::try_join!(standing_of(visit, contract), document_of(visit, contract, period))?;
    let statement = document.as_ref().and_then(|document| document.statement.as_ref());
    let period_end = document.as_ref().and_then(|document| document.periods.first()?.end_time);

    let by_label = match &document {
        Some(document) => by_label(visit, document).await?,
        None => None,
    };
    let content = html! {
        (tiles(statement.map(spending_tiles).into_iter().flatten().chain(balance_tiles(&standing, statement))))
        (card("Needs attention", &tasks(standing.tasks(visit, statement), "Nothing needs attention.")))
        @if let Some((document, statement)) = document.as_ref().zip(statement) {
            (card(&format!("Charges by day, in {}", statement.currency_code), &by_day(document, statement)))
            div.columns {
                (card("On what", &by_line(statement)))
                @if let Some(by_label) = &by_label { (card("By label", by_label)) }
            }
        } @else {
            p.empty { "The contract has no statement for " (month(period)) "." }
        }
        div.columns {
            @if !standing.balances.balances.is_empty() { (card("Balances", &balance_rows(&standing.balances))) }
            (card("Deadlines", &standing.deadlines(period_end)))
        }
        (card("Latest statements", &html! {
            (statement_list(visit, std::slice::from_ref(&summary), Some(STATEMENTS_SHOWN)))
            p { a href=(address("statements", &[("contract", contract)])) { "All statements" } }
        }))
        (card("Terms", &terms(&standing.terms)))
    };

    let mut frame =
        Frame::new(if visit.is_staff() { "contracts" } else { "" }, name_of(&summary.customer, contract));
    if visit.is_staff() {
        frame = frame.under("Contracts", address("contracts", &[]));
    }
    if !summary.customer.is_empty() {
        frame = frame.badge(badge((Tone::Plain, contract)));
    }
    frame
        .month(period)
        .actions(actions(visit, contract, &period.to_string(), statement.is_some()))
        .show(visit, &content)
}

fn actions(visit: &Visit, contract: &str, period: &str, has_statement: bool) -> Markup {
    let own = [("contract", contract), ("period", period)];
    html! {
        @if has_statement {
            a.button.primary href=(links::statement(contract, period)) { "Open the statement" }
            a.button href=(links::map(contract, period, &[])) { "GPUs by hour" }
        }
        @if visit.is_staff() {
            a.button href=(address("audit", &own)) { "Reserved to active" }
            a.button href=(address("close/contract", &own)) { "Month-end" }
        }
        @if visit.is_writer() { a.button href=(links::new_record(visit, "concessions", &own)) { "Propose a concession" } }
    }
}

async fn standing_of(visit: &Visit, contract: &str) -> Result<Standing, Status> {
    let mut api = visit.api();
    let contract = contract.to_owned();
    let terms =
        api.get_terms(v1::GetTermsRequest { contract: contract.clone() }).await?.into_inner().contract;
    let request = v1::ListBalancesRequest { contract: contract.clone(), ..Default::default() };
    let balances = api.list_balances(request).await?.into_inner().contracts.pop();
    let disputes =
        all_pages!(api.list_disputes(v1::ListDisputesRequest { contract, ..Default::default() }).disputes);
    Ok(Standing { terms: terms.unwrap_or_default(), balances: balances.unwrap_or_default(), disputes })
}

/// `None` for a month that the contract does not bill.
async fn document_of(
    visit: &Visit,
    contract: &str,
    period: Period,
) -> Result<Option<v1::StatementDocument>, Status> {
    let statement = v1::GetStatementRequest {
        contract: contract.to_owned(),
        period: period.to_string(),
        with_incidents: true,
        ..Default::default()
    };
    let request = v1::GetStatementDocumentRequest {
        statement: Some(statement),
        audience: v1::Audience::Customer.into(),
        with_spending: true,
        with_later_corrections: false,
    };
    match visit.api().get_statement_document(request).await {
        Ok(answer) => Ok(answer.into_inner().document),
        Err(status) if status.code() == Code::NotFound => Ok(None),
        Err(status) => Err(status),
    }
}

/// What was used up, whoever or whatever pays for it.
fn spent(money: &v1::Money) -> Exact {
    number(&money.net) + number(&money.free_credits)
}

fn spending_tiles(statement: &v1::Statement) -> [Tile; 2] {
    let amounts = statement.money.clone().unwrap_or_default();
    let currency = &statement.currency_code;
    let so_far = if statement.number.is_some() { "" } else { " so far" };
    let billed = statement.hours.as_ref().map_or("", |hours| &hours.billable);
    let spent = Tile::new(
        format!("Spent{so_far}"),
        figure(&printed(&spent(&amounts), currency)),
        currency,
        format!("For {} GPU-hours.", hours(billed)),
    );

    let parts = [
        ("from free credit", &amounts.free_credits),
        ("prepaid", &amounts.prepaid),
        ("of corrections", &amounts.corrections),
    ];
    let parts = parts.iter().filter(|(_, amount)| number(amount) != exact::zero());
    let parts = Vec::from_iter(parts.map(|(what, amount)| format!("{} {what}", figure(amount))));
    let detail = match statement.number {
        _ if !parts.is_empty() => format!("After {}.", parts.join(" and ")),
        Some(number) => format!("On statement {number}."),
        None => "A draft, until the month is closed.".to_owned(),
    };
    [spent, Tile::new(format!("Due{so_far}"), figure(&amounts.due), currency, detail)]
}

/// What is left and when it runs out or, for a contract with no balance, how its hours were used.
fn balance_tiles(standing: &Standing, statement: Option<&v1::Statement>) -> Vec<Tile> {
    let zone = &standing.terms.time_zone;
    let currency = &standing.terms.currency_code;
    let spendable =
        Vec::from_iter(standing.balances.balances.iter().filter(|balance| balance.kind != "commitment"));
    if spendable.is_empty() {
        let used = statement.and_then(|statement| statement.hours.as_ref()).map(|used| {
            let observed = number(&used.active) + number(&used.idle);
            let mut detail = match percent(&number(&used.active), &observed).as_str() {
                "" if number(&used.unobserved) > exact::zero() => {
                    return Tile::new("Active", "Unknown", "", "No use has been observed.");
                }
                "" => String::new(),
                share => format!("{share} of the time observed."),
            };
            if number(&used.unobserved) > exact::zero() {
                detail += &format!(" {} were not observed.", hours(&used.unobserved));
            }
            Tile::new("Active", hours(&used.active), "GPU-hours", detail)
        });
        return used
            .into_iter()
            .chain([Tile::new(
                "Left",
                "No balance",
                "",
                "Use is billed after each month, so nothing runs out.",
            )])
            .collect();
    }

    let sum = |unit: &str| -> Exact {
        spendable.iter().filter(|each| each.unit == unit).map(|each| number(&each.left)).sum()
    };
    let free_hours = sum("GPU-hours");
    let more = if free_hours > exact::zero() {
        format!(" And {} free GPU-hours.", exact_hours(&free_hours))
    } else {
        String::new()
    };
    let left = Tile::new(
        "Left now",
        figure(&printed(&sum(currency), currency)),
        currency,
        format!("Of credit and prepayments.{more}"),
    );

    // The money lasts until the last balance runs out or expires.
    let live = Vec::from_iter(spendable.iter().filter(|balance| number(&balance.left) > exact::zero()));
    let ends: Option<Vec<_>> = live
        .iter()
        .map(|balance| Some((instant_of(balance.run_out_time.or(balance.expire_time))?, balance)))
        .collect();
    let last = ends.map(|ends| ends.into_iter().max_by_key(|(end, _)| *end));
    let run_out = match last {
        Some(None) => {
            Tile::new("Runs out", "Used up", "", "Further use is billed.").marked(Tone::Warning, true)
        }
        Some(Some((end, balance))) if spent_at(balance).is_some() => Tile::new(
            "Runs out",
            date(stamp(end), zone),
            "",
            format!("{}, at the pace of the last 30 days.", capitalized(&from_now(stamp(end)))),
        ),
        Some(Some((end, _))) => {
            Tile::new("Expires", date(stamp(end), zone), "", "At this pace it is not used up by then.")
        }
        None => Tile::new("Runs out", "Not in sight", "", "At the pace of the last 30 days."),
    };
    vec![left, run_out]
}

fn by_day(document: &v1::StatementDocument, statement: &v1::Statement) -> Markup {
    let zone = &statement.time_zone;
    let rows = Vec::from_iter(document.days.iter().zip(&document.daily_charges));
    let mut days = Vec::from_iter(rows.iter().map(|(day, charged)| Day {
        tick: formatted(day.start_time, zone, "%-d"),
        value: Some(number(charged)),
        words: format!("{}: {}", date(day.start_time, zone), money(charged, &statement.currency_code)),
    }));
    // The days that are still to come keep their places.
    let clocks: Zone = zone.parse().unwrap_or_default();
    let end = document.periods.first().and_then(|period| instant_of(period.end_time)).unwrap_or(clock::now());
    let next =
        document.days.last().and_then(|day| instant_of(day.start_time)).map(|start| clocks.end_of_day(start));
    let to_come =
        std::iter::successors(next, |start| Some(clocks.end_of_day(*start))).take_while(|start| *start < end);
    days.extend(to_come.map(|start| Day {
        tick: formatted(stamp(start), zone, "%-d"),
        value: None,
        words: String::new(),
    }));
    if rows.is_empty() {
        return html! { p.empty { "The month has not begun." } };
    }
    html! {
        (daily("Charges for each day, before credits", &days))
        details {
            summary { "The figures for each day" }
            table {
                thead { tr { th { "Day" } th.number { "Charged" } th.number { "Billed hours" } th.number { "Active hours" } } }
                @for (day, charged) in &rows {
                    tr {
                        th scope="row" { (formatted(day.start_time, zone, "%-d %b")) }
                        td.number { (figure(charged)) } td.number { (hours(day.billable())) } td.number { (hours(&day.active)) }
                    }
                }
            }
        }
    }
}

/// Amounts with bars, largest first. Each has its label.
fn shares(mut rows: Vec<(Markup, Exact)>, currency: &str) -> Markup {
    rows.sort_by(|(_, one), (_, other)| other.cmp(one));
    let total: Exact = rows.iter().map(|(_, amount)| amount).sum();
    if rows.len() > SHARES_MAX + 1 {
        // The credits are at the end, and are not to be lost in the rest.
        let end = rows
            .partition_point(|(_, amount)| *amount >= exact::zero())
            .max(rows.len() - SHARES_MAX)
            .max(SHARES_MAX);
        let rest = Vec::from_iter(rows.drain(SHARES_MAX..end).map(|(_, amount)| amount));
        if !rest.is_empty() {
            rows.insert(SHARES_MAX, (html! { (rest.len()) " more" }, rest.into_iter().sum()));
        }
    }
    let top = rows.iter().map(|(_, amount)| amount.clone()).max().unwrap_or_default();
    html! {
        table.shares {
            @for (label, amount) in &rows {
                tr {
                    th scope="row" { (label) (bar(&exact::zero(), &[("active", amount)], &top)) }
                    td.number { (figure(&printed(amount, currency))) }
                }
            }
            tr.total { th scope="row" { "Spent" } td.number { (exact_money(&total, currency)) } }
        }
    }
}

fn by_line(statement: &v1::Statement) -> Markup {
    let naming = Naming::of(statement);
    let is_spending =
        |line: &&v1::Line| !["free_credit", "prepayment", "correction"].contains(&line.kind.as_str());
    let row = |line: &v1::Line| {
        (
            html! { a href=(naming.address("line", &[("line", &line.id)])) { (text(&line.description)) } },
            number(&line.amount),
        )
    };
    shares(statement.lines.iter().filter(is_spending).map(row).collect(), &statement.currency_code)
}

/// `None` if the month's use has no labels.
async fn by_label(visit: &Visit, document: &v1::StatementDocument) -> Result<Option<Markup>, Status> {
    let keys = &document.label_keys;
    let chosen = keys.iter().find(|key| *key == visit.asked("by")).or(keys.first());
    let (Some(by), Some(whole)) = (chosen, &document.statement) else { return Ok(None) };
    // A draft is asked for as of the same moment, so that the two cards add up to the same.
    let as_of = whole.number.is_none().then(|| v1::AsOf {
        position: whole.method.as_ref().map(|method| method.position),
        time: whole.end_time,
    });
    let request = v1::GetStatementRequest {
        contract: whole.contract.clone(),
        period: whole.period.clone(),
        by: by.clone(),
        as_of,
        ..Default::default()
    };
    let statement = visit.api().get_statement(request).await?.into_inner().statement.unwrap_or_default();

    let row = |part: &v1::BreakdownPart| {
        let label = match part.kind.as_str() {
            "unused" => "Reserved or committed, not used",
            "unlabelled" => "No label",
            "others" => "Others",
            _ => &part.value,
        };
        (text(label), part.money.as_ref().map(spent).unwrap_or_default())
    };
    let views = Vec::from_iter(
        keys.iter()
            .take(LABEL_KEYS_MAX)
            .map(|key| (key.as_str(), capitalized(key.trim_start_matches("label:")))),
    );
    Ok(Some(
        html! { (tabs(visit, "by", by, &views)) (shares(statement.breakdown.iter().map(row).collect(), &statement.currency_code)) },
    ))
}

fn balance_rows(balances: &v1::ContractBalances) -> Markup {
    let mut all = Vec::from_iter(&balances.balances);
    all.sort_by_key(|balance| number(&balance.left) == exact::zero());
    html! {
        dl.rows {
            @for balance in all.iter().take(BALANCES_MAX) {
                @let (verb, end) = match balance.run_out_time {
                    Some(_) if balance.kind == "commitment" => ("met by", balance.run_out_time),
                    Some(_) if spent_at(balance).is_none() => ("until", balance.run_out_time),
                    Some(_) => ("runs out", balance.run_out_time),
                    None => ("until", balance.expire_time),
                };
                div {
                    dt { (text(&balance_name(balance))) }
                    dd { (balance_left(balance)) @if end.is_some() { small { (verb) " " (date(end, &balances.time_zone)) } } }
                }
            }
        }
        @if all.len() > BALANCES_MAX { p.note { "And " (all.len() - BALANCES_MAX) " more, which the statement lists." } }
    }
}
