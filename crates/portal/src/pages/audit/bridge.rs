//! The bridge from reserved to active hours, for the fleet or one contract, with its trend.

use std::time::Duration;

use gpuledger_api::v1;
use gpuledger_core::exact::{self, Exact};
use gpuledger_core::{MINUTE, Period};
use maud::{Markup, html};

use super::figures::{Audit, ContractGap, LOSSES, Step, Sums, audit_of};
use crate::layout::charts::{bar, legend};
use crate::layout::parts::{Tile, Tone, age, card, link, tiles};
use crate::layout::words::{count, exact_hours, figure, hours, money, month, percent};
use crate::layout::{Column, Frame, List};
use crate::pages::links;
use crate::web::{Shown, Visit, address};

const EARLIER_MONTHS: usize = 5;
/// The page does not wait longer than this for the earlier months.
const TREND_TIME: Duration = Duration::from_millis(250);
/// The parts of a stacked bar, which add up to all that was billed.
const PARTS: [Step; 5] = [Step::Active, Step::Idle, Step::Unallocated, Step::Unobserved, Step::Down];

fn money_lines(sums: &Sums, steps: &[Step]) -> Markup {
    html! { @for (currency, amount) in sums.money(steps) { span.amount { (money(&amount.to_string(), currency)) } } }
}

fn stacked(sums: &Sums, top: &Exact) -> Markup {
    let lengths = PARTS.map(|step| sums.hours(&[step]));
    bar(
        &exact::zero(),
        &Vec::from_iter(PARTS.iter().zip(&lengths).map(|(step, length)| (step.looks().1, length))),
        top,
    )
}

fn parts_legend() -> Markup {
    legend(&PARTS.map(|step| (step.looks().1, step.looks().0)))
}

pub(crate) async fn bridge(visit: &Visit) -> Shown {
    let period = visit.period_or_last()?;
    let period_text = period.to_string();
    let contract = visit.asked("contract");
    let found = audit_of(visit, period, true).get().await?;
    let audit = found.value.as_ref();

    let mut frame = Frame::new("audit", "Reserved to active").month(period);
    if !contract.is_empty() {
        frame = Frame::new("audit", audit.name_of(contract))
            .month(period)
            .under("Reserved to active", address("audit", &[("period", &period_text)]));
    }
    let Some(sums) = audit.sums_of(contract).filter(|_| !audit.gaps.is_empty()) else {
        return frame.show(visit, &html! { p.empty { "Nothing was billed in " (month(period)) "." } });
    };
    let own = [("period", period_text.as_str()), ("contract", contract)];
    let content = html! {
        (age(visit, &found))
        (tiles(headlines(audit, sums, &own)))
        (card("Where the billed hours went", &html! { (waterfall(sums, &own)) (footnote(audit.gap_of(contract))) }))
        (card("Month by month", &trend(visit, period, contract, sums).await))
        @if contract.is_empty() { (card("Contracts, largest gap first", &contract_list(visit, audit, &period_text))) }
    };
    let actions = html! {
        @if !contract.is_empty() {
            a.button href=(address("findings", &own)) { "Its findings" }
            a.button href=(links::statement(contract, &period_text)) { "The statement" }
            a.button href=(links::map(contract, &period_text, &[])) { "GPUs by hour" }
        }
    };
    frame
        .lead("Every billed hour that was not active, and what it cost. Each bar opens its findings.")
        .actions(actions)
        .show(visit, &content)
}

fn headlines(audit: &Audit, sums: &Sums, own: &[(&str, &str); 2]) -> [Tile; 4] {
    let [active, billed] = sums.active_of_billed();
    let cost = |steps: &[Step]| {
        Vec::from_iter(sums.money(steps).map(|(currency, amount)| money(&amount.to_string(), currency)))
            .join(", ")
    };
    let [_, (_, contract)] = own;
    let is_open = |finding: &&v1::AuditFinding| {
        (contract.is_empty() || finding.contract() == *contract)
            && audit.is_at_risk(&finding.kind)
            && (finding.acknowledgement.is_none() || finding.grown)
    };
    let open_count = audit.findings.iter().filter(is_open).count();
    [
        Tile::new(
            "Reserved or used",
            exact_hours(&billed),
            "GPU-hours",
            cost(&[Step::Reserved, Step::Overage]),
        ),
        Tile::new(
            "Active",
            percent(&active, &billed),
            "of those",
            format!("{} GPU-hours", exact_hours(&active)),
        ),
        Tile::new("The gap", exact_hours(&sums.hours(&LOSSES)), "GPU-hours", cost(&LOSSES)),
        Tile::new("Findings at risk", count(open_count), "open", "Each may mean a wrong bill.")
            .to(address("findings", &[own[0], own[1], ("risk", "At risk")]))
            .marked(Tone::Warning, open_count > 0),
    ]
}

fn waterfall(sums: &Sums, own: &[(&str, &str); 2]) -> Markup {
    let [_, top] = sums.active_of_billed();
    let mut level = exact::zero();
    let mut row = |step: Step| {
        let (label, class, kind) = step.looks();
        let length = sums.hours(&[step]);
        let (start, sign) = match step {
            Step::Active => (exact::zero(), ""),
            Step::Reserved | Step::Overage => {
                level += &length;
                (&level - &length, if step == Step::Overage { "+" } else { "" })
            }
            _ => {
                level -= &length;
                (level.clone(), "−")
            }
        };
        let findings = address("findings", &[own[0], own[1], ("kind", kind)]);
        let shown = exact_hours(&length);
        let sign = if length == exact::zero() || shown.starts_with('<') { "" } else { sign };
        html! {
            tr.total[matches!(step, Step::Reserved | Step::Active)] {
                th scope="row" { a href=(findings) { (label) } }
                td.drawn { a href=(findings) tabindex="-1" aria-hidden="true" { (bar(&start, &[(class, &length)], &top)) } }
                td.number { (sign) (shown) }
                td.number.share { (percent(&length, &top)) }
                td.number { (money_lines(sums, &[step])) }
            }
        }
    };
    html! {
        table.waterfall {
            thead { tr { th { "Step" } td.drawn {} th.number { "GPU-hours" } th.number.share { "Share" } th.number { "Before credits" } } }
            @for step in [Step::Reserved, Step::Overage].into_iter().chain(LOSSES).chain([Step::Active]) { (row(step)) }
        }
    }
}

/// Why a contract's bars may be longer than its findings.
fn footnote(gap: Option<&ContractGap>) -> Markup {
    html! {
        p.note {
            "Hours too few to be a finding, and down hours that an SLA credited, are in the bars and in no finding."
            @if let Some(gap) = gap { " Here those are " (hours(&gap.below_thresholds)) " and " (hours(&gap.credited_down)) "." }
        }
    }
}

async fn trend(visit: &Visit, period: Period, contract: &str, present: &Sums) -> Markup {
    let deadline = tokio::time::Instant::now() + TREND_TIME;
    let mut months = vec![(period, Some(present.clone()))];
    for earlier in
        std::iter::successors(Some(period.previous()), |month| Some(month.previous())).take(EARLIER_MONTHS)
    {
        let audit = audit_of(visit, earlier, false).by(deadline, 10 * MINUTE).await;
        months.push((earlier, audit.map(|audit| audit.value.sums_of(contract).cloned().unwrap_or_default())));
    }
    // The months before the first that was billed say nothing.
    while months.len() > 1
        && months.last().is_some_and(|(_, sums)| {
            sums.as_ref().is_some_and(|sums| sums.active_of_billed()[1] == exact::zero())
        })
    {
        months.pop();
    }
    let top = months
        .iter()
        .filter_map(|(_, sums)| sums.as_ref())
        .map(|sums| sums.hours(&PARTS))
        .max()
        .unwrap_or_default();
    html! {
        (parts_legend())
        table.waterfall {
            thead { tr { th { "Month" } td.drawn {} th.number { "Gap, hours" } th.number.share { "Active" } th.number { "Its money" } } }
            @for (each, sums) in months.iter().rev() {
                tr.total[*each == period] {
                    th scope="row" { a href=(visit.here(&[("period", &each.to_string()), ("at", "")])) { (month(each)) } }
                    @if let Some(sums) = sums {
                        @let [active, billed] = sums.active_of_billed();
                        td.drawn { (stacked(sums, &top)) }
                        td.number { (exact_hours(&sums.hours(&LOSSES))) }
                        td.number.share { (percent(&active, &billed)) }
                        td.number { (money_lines(sums, &LOSSES)) }
                    } @else {
                        td.note colspan="4" { "Still being worked out. Load the page again." }
                    }
                }
            }
        }
    }
}

fn contract_list(visit: &Visit, audit: &Audit, period: &str) -> Markup {
    type Row = ContractGap;
    let of = |steps: &'static [Step]| move |row: &Row| row.sums.decimal_hours(steps).to_string();
    let cost = |row: &Row| row.sums.money(&LOSSES).map(|(_, amount)| amount.to_string()).collect();
    let active = |row: &Row| {
        let [active, billed] = row.sums.active_of_billed();
        percent(&active, &billed).replace('%', "")
    };
    let heading = |row: &Row| {
        link(&address("audit", &[("period", period), ("contract", &row.contract)]), &row.name, "")
    };
    let columns = vec![
        Column::text("Customer", |row: &Row| row.name.clone()).shown(heading),
        Column::plain("Its hours", |row: &Row| stacked(&row.sums, &row.sums.hours(&PARTS))),
        Column::number("Reserved", of(&[Step::Reserved]), hours),
        Column::number("On demand", of(&[Step::Overage]), hours),
        Column::number("Active", active, |share| format!("{share}%")),
        Column::number("Gap, hours", of(&LOSSES), hours),
        Column::number("Its money", cost, figure).shown(|row| money_lines(&row.sums, &LOSSES)),
    ];
    let largest_loss = |row: &Row| {
        let step = LOSSES.into_iter().max_by_key(|step| row.sums.decimal_hours(&[*step]));
        step.filter(|step| !row.sums.decimal_hours(&[*step]).is_zero())
            .map_or("No gap", |step| step.looks().0)
            .to_owned()
    };
    let list = List::new(["contract", "contracts"], columns)
        .search(|row| format!("{} {}", row.name, row.contract))
        .filter(("cause", "Main cause"), largest_loss, str::to_owned);
    html! { (parts_legend()) (list.show(visit, &audit.gaps, "")) }
}
