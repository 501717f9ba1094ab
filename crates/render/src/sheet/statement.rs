//! What a statement says, and in which order.

use gpuledger_api::v1;
use gpuledger_core::{Currency, exact};

use super::charts::{Bridge, Days};
use super::{Answer, Block, Sheet, brief, brief_percent, number};
use crate::page::{Row, RowStyle, Surface, counted, grouped, grouped_if_any, local_time, some_of};
use crate::text::{balance_table, correction, figures, own_figures, percent, ratio_row, shows_costs};

const PLACES_SHOWN_MAX: usize = 4;

/// `link` gives the address of a line's explanation, where there is one.
pub fn statement(document: &v1::StatementDocument, link: &dyn Fn(&str) -> Option<String>) -> Sheet {
    let statement = &document.statement.clone().unwrap_or_default();
    let v1::Statement { period, time_zone, currency_code, .. } = statement;
    let mut sheet = Sheet {
        title: statement
            .number
            .map_or(format!("Statement for {period}"), |number| format!("Statement {number} for {period}")),
        mark: statement.number.is_none().then_some("DRAFT"),
        blocks: vec![Block::Facts(parties(document, statement))],
    };
    sheet.blocks.extend(notices(statement).into_iter().map(Block::Notice));
    sheet.blocks.push(glance(statement));
    sheet.blocks.extend(statement.hours.as_ref().map(|it| Block::Bridge(Bridge::of_hours(it))));
    sheet
        .blocks
        .extend(statement.money.as_ref().map(|it| Block::Bridge(Bridge::of_money(it, currency_code))));
    sheet.blocks.extend(Days::new(&document.days, time_zone).map(Block::Days));
    lines(&mut sheet, statement, link);
    outages(&mut sheet, statement, &document.outages);
    if !statement.balances.is_empty() {
        sheet.heading("Balances");
        balance_table(&mut sheet, &statement.balances, time_zone);
    }
    if !statement.corrections.is_empty() {
        sheet.heading("Corrections of earlier statements");
        statement.corrections.iter().for_each(|it| correction(&mut sheet, it, currency_code));
    }
    sheet.heading("Ratios");
    ratios(&mut sheet, &statement.utilization.clone().unwrap_or_default());
    sheet.heading("Hours and money in full");
    own_figures(&mut sheet, statement);
    if !statement.findings.is_empty() {
        sheet.heading("Findings");
        figures::findings(
            &mut sheet,
            &statement.findings,
            if statement.number.is_some() { "Waived" } else { "Blocks the close" },
        );
    }
    verification(&mut sheet, statement);
    sheet
}

fn parties(document: &v1::StatementDocument, statement: &v1::Statement) -> Vec<(&'static str, String)> {
    let time = |time| local_time(time, &statement.time_zone);
    let span = if statement.start_time == statement.end_time {
        statement.period.clone()
    } else {
        format!("{} to {}", time(statement.start_time), time(statement.end_time))
    };
    let all = [
        ("From", document.provider.clone()),
        ("To", statement.customer.clone()),
        ("Contract", statement.contract.clone()),
        ("Period", format!("{span}, {}", statement.time_zone)),
        ("Closed", time(statement.close_time)),
    ];
    all.into_iter().filter(|(_, value)| !value.is_empty()).collect()
}

fn notices(statement: &v1::Statement) -> Vec<String> {
    let draft =
        "This is a draft, and not a request for payment. Its figures may change until the period is closed.";
    let costs = "This is the provider's copy, and shows its costs. Send the customer's copy instead.";
    let waiver = statement
        .waiver
        .as_ref()
        .map(|it| format!("{} waived {}: {}", it.actor, it.finding_kinds.join(", "), it.reason));
    let shown = [
        (statement.number.is_none(), draft),
        (statement.utilization.as_ref().is_some_and(shows_costs), costs),
    ];
    shown
        .into_iter()
        .filter(|it| it.0)
        .map(|it| it.1.to_owned())
        .chain(waiver)
        .chain(crate::text::figures::replacements(statement))
        .collect()
}

/// The four things that a customer asks first.
pub fn glance(statement: &v1::Statement) -> Block {
    let (hours, money) =
        (statement.hours.clone().unwrap_or_default(), statement.money.clone().unwrap_or_default());
    let (code, ratios) = (&statement.currency_code, statement.utilization.clone().unwrap_or_default());
    let nonzero = |parts: &[(&str, &String)]| -> Vec<String> {
        let parts = parts.iter().filter(|(_, amount)| number(amount) != exact::zero());
        parts.map(|(what, amount)| format!("{} {what}", grouped(amount))).collect()
    };
    let credits = [
        ("for downtime", &money.downtime_credits),
        ("conceded", &money.concessions),
        ("of free credit", &money.free_credits),
    ];
    let credited = credits.iter().map(|(_, amount)| number(amount)).sum();
    let credited = exact::print(&credited, code.parse().map_or(2, Currency::decimals));
    let sentence = |lead: &str, parts: Vec<String>, otherwise: &str| {
        if parts.is_empty() { otherwise.to_owned() } else { format!("{lead}{}.", parts.join(", ")) }
    };
    let mut usage = format!("Of {} allocated.", brief(&hours.allocated));
    if number(&hours.unobserved) > exact::zero() {
        usage += &format!(" {} were not observed.", brief(&hours.unobserved));
    }
    usage.extend(
        brief_percent(ratios.technical.as_ref()).map(|it| format!(" Active {it} of the time observed.")),
    );
    let answer =
        |question, figure, unit: &str, detail| Answer { question, figure, unit: unit.to_owned(), detail };
    let settled = nonzero(&[("prepaid", &money.prepaid), ("of corrections", &money.corrections)]);
    let used = match (
        number(&hours.unobserved) > exact::zero(),
        number(&hours.active) + number(&hours.idle) > exact::zero(),
    ) {
        (true, false) => ("You used", "Unknown".to_owned()),
        (true, true) => ("You used at least", brief(&hours.active)),
        (false, _) => ("You used", brief(&hours.active)),
    };
    let mut credit_detail = sentence("", nonzero(&credits), "No credit for this period.");
    credit_detail.extend(
        money
            .corrections
            .strip_prefix('-')
            .map(|it| format!(" {} more corrects earlier statements.", grouped(it))),
    );
    let owed = match (money.due.starts_with('-'), statement.number) {
        (true, _) => "Owed to you",
        (false, Some(_)) => "You owe",
        (false, None) => "You owe so far",
    };
    Block::Answers(vec![
        answer(
            owed,
            grouped(money.due.trim_start_matches('-')),
            code,
            sentence("After ", settled, "After all credits."),
        ),
        answer(
            "You reserved",
            brief(&hours.reserved),
            "GPU-hours",
            format!("{} billable in all.", brief(&hours.billable)),
        ),
        answer(used.0, used.1, "active GPU-hours", usage),
        answer("You were credited", grouped(&credited), code, credit_detail),
    ])
}

fn lines(sheet: &mut Sheet, statement: &v1::Statement, link: &dyn Fn(&str) -> Option<String>) {
    let row = |line: &v1::Line| {
        let [hours, rate] = [&line.quantity, &line.rate].map(|it| grouped_if_any(it.as_ref()));
        let cells = vec![line.description.clone(), hours, rate, grouped(&line.amount)];
        Row {
            cells,
            notes: vec![format!("{} [{}]", line.clause, line.id)],
            link: link(&line.id),
            ..Row::default()
        }
    };
    let total =
        Row::from_iter(["Due", "", "", &grouped(statement.money.as_ref().map_or("", |money| &money.due))])
            .styled(RowStyle::Total);
    sheet.heading("Lines");
    sheet.table(
        "lr",
        Row::from_iter(["Line", "GPU-hours", "Rate", &statement.currency_code]),
        statement.lines.iter().map(row).chain([total]),
    );
}

fn outages(sheet: &mut Sheet, statement: &v1::Statement, outages: &[v1::Outage]) {
    let line = statement.lines.iter().find(|line| line.kind == "downtime_credit");
    let (units, code) = (line.map_or(&[][..], |line| &line.sla_units), &statement.currency_code);
    let money =
        |amount: &str| grouped(&exact::print(&number(amount), code.parse().map_or(2, Currency::decimals)));
    sheet.heading("Outages");
    if outages.is_empty() {
        sheet.text("No outage was recorded on your GPUs in this period.");
    } else {
        let row = |outage: &v1::Outage| {
            let earning = units
                .iter()
                .filter(|it| it.incidents.contains(&outage.incident) && number(&it.credit) > exact::zero());
            let earned: Vec<String> = earning
                .map(|it| format!("the {} {code} that {} earned", money(&it.credit), it.unit))
                .collect();
            let credit = match earned.as_slice() {
                [] => "It earned no credit.".to_owned(),
                _ => format!("It counts toward {}.", some_of(&earned, PLACES_SHOWN_MAX)),
            };
            let [start, end] =
                [outage.start_time, outage.end_time].map(|it| local_time(it, &statement.time_zone));
            let place = format!(
                "{}: {}",
                some_of(&outage.places, PLACES_SHOWN_MAX),
                counted(outage.gpu_count, "GPU")
            );
            let cells = vec![place, start, end, outage.cause.replace('_', " "), grouped(&outage.hours)];
            Row { cells, notes: vec![format!("{credit} [{}]", outage.incident)], ..Row::default() }
        };
        sheet.table(
            "llllr",
            Row::from_iter(["Where", "From", "To", "Cause", "GPU-hours"]),
            outages.iter().map(row),
        );
    }
    match line {
        Some(line) => sheet.text(&format!(
            "{} Credited on this statement: {} {code}.",
            line.clause,
            grouped(line.amount.trim_start_matches('-'))
        )),
        None if outages.is_empty() => {}
        None => sheet.text("No SLA clause counts these outages."),
    }
    let unit = |it: &v1::SlaUnitCredit| {
        let (uptime, tier) =
            (it.uptime.as_deref().map(percent), it.tier_credit.as_ref().map(|credit| format!("{credit}%")));
        Row::from_iter([
            it.unit.clone(),
            grouped(&it.down_hours),
            uptime.unwrap_or_default(),
            money(&it.value),
            tier.unwrap_or_default(),
            money(&it.credit),
        ])
    };
    if !units.is_empty() {
        sheet.table(
            "lr",
            Row::from_iter(["SLA unit", "Hours down", "Uptime", "Value", "Tier", "Earned"]),
            units.iter().map(unit),
        );
    }
    figures::claims(sheet, statement.claim.as_slice(), &statement.time_zone);
}

/// Each ratio's name, whether it rests on samples, and its definition.
pub(crate) fn defined(it: &v1::Utilization) -> Vec<(&'static str, bool, &'static str, Option<&v1::Ratio>)> {
    let mut all = vec![
        ("Reserved", false, "Reserved hours, of the hours available to the contract.", &it.reserved),
        ("Billable", false, "Billable hours, of the hours available to the contract.", &it.billable),
        ("Occupancy", false, "Allocated hours, of the hours available to the contract.", &it.occupancy),
        (
            "Technical",
            true,
            "Active hours, of the hours observed. Active means that a kernel was running, whatever it did.",
            &it.technical,
        ),
        ("Active", true, "Active hours, of billable hours.", &it.active),
        ("Coverage", false, "Hours observed, of the hours that were allocated and not down.", &it.coverage),
        (
            "Effective",
            false,
            "Net without one-off charges, of what the available hours cost at list prices.",
            &it.effective,
        ),
    ];
    if shows_costs(it) {
        all.push((
            "Effective after support",
            false,
            "The same, less the provider's support cost.",
            &it.effective_after_support,
        ));
    }
    all.push((
        "Cost per active hour",
        true,
        "Net without one-off charges, divided by active hours.",
        &it.cost_per_active_hour,
    ));
    all.into_iter()
        .map(|(name, is_sampled, meaning, ratio)| (name, is_sampled, meaning, ratio.as_ref()))
        .collect()
}

fn ratios(sheet: &mut Sheet, ratios: &v1::Utilization) {
    let coverage =
        ratios.coverage.as_ref().and_then(|it| it.value.as_deref()).map_or("no value".to_owned(), percent);
    let rows = defined(ratios).into_iter().map(|(name, is_sampled, meaning, ratio)| {
        let print = if name.starts_with("Cost") { grouped } else { percent };
        let row = ratio_row(name, if is_sampled { &coverage } else { "from records" }, ratio, print);
        Row { notes: vec![meaning.to_owned()], ..row }
    });
    sheet.table("lr", Row::from_iter(["Ratio", "Value", "Numerator", "Denominator", "Coverage"]), rows);
}

fn verification(sheet: &mut Sheet, statement: &v1::Statement) {
    sheet.heading("How to verify this statement");
    figures::method(sheet, statement.method.as_ref());
    let Some(attestation) = &statement.attestation else {
        return sheet.text("A draft is not signed. Once the period is closed, its evidence can be exported and checked with gpuledger verify.");
    };
    sheet.text(
        "It is signed, and recorded in a log that can only be added to. Get the provider's public key and this \
         statement's bundle of facts and samples, with your token in GPULEDGER_TOKEN. The last command needs no server: it checks the signatures and \
         recomputes every figure. It cannot show that the collectors told the truth.",
    );
    let (id, period) = (&statement.contract, &statement.period);
    let is_plain = id.chars().all(|it| it.is_ascii_alphanumeric() || "._-".contains(it));
    let contract = if is_plain { id.clone() } else { format!("'{}'", id.replace('\'', "'\\''")) };
    sheet.blocks.push(Block::Code(format!(
        "gpuledger key --server URL > provider.key\ngpuledger bundle --server URL --contract {contract} --period {period} --out evidence\ngpuledger verify evidence --key provider.key"
    )));
    sheet.text(&format!("The statement's signed SHA-256 is {}.", attestation.sha256));
}
