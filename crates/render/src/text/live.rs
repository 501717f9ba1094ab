//! What became of reported use, what a contract can still spend, and events.

use gpuledger_api::v1;

use crate::page::{Page, Row, RowStyle, counted, grouped, is_zero, local_time, plain};

pub fn reported_use(answer: &v1::ReportUseResponse) -> String {
    let mut page = Page::default();
    for v1::UseProblem { id, kind, message, refused } in &answer.problems {
        let label = if *refused { "REFUSED" } else { "Warning" };
        page.paragraph(0, &format!("{label}, {id}, {kind}: {message}"));
    }
    if answer.unlisted_problem_count > 0 {
        page.paragraph(
            0,
            &format!("The list leaves out {}.", counted(answer.unlisted_problem_count, "problem")),
        );
    }
    page.paragraph(0, &format!("The ledger is at position {}.", answer.position));
    page.into_text()
}

pub fn spendable(answer: &v1::GetSpendableResponse) -> String {
    let v1::GetSpendableResponse { contract, currency_code, .. } = answer;
    let mut page = Page::default();
    page.title(&format!("Spendable for {contract}: {currency_code} {}", grouped(&answer.spendable)));
    page.paragraph(0, &format!("Burn per hour: {currency_code} {}", grouped(&answer.burn_per_hour)));
    if answer.run_out_time.is_some() {
        page.paragraph(0, &format!("Runs out: {} UTC", local_time(answer.run_out_time, "UTC")));
    }
    if let Some(launch) = &answer.launch {
        let verdict = if launch.covered { "covered" } else { "NOT covered" };
        page.paragraph(0, &format!("The launch is {verdict}. {}", launch.reason));
    }
    for warning in &answer.warnings {
        page.paragraph(0, &format!("Warning: {warning}"));
    }

    let parts = [
        ("Free credit", &answer.credit),
        ("Prepaid", &answer.prepaid),
        ("Less due on drafts", &answer.unpaid),
        ("Less due on closed statements", &answer.invoiced),
    ];
    let rows = parts.into_iter().filter(|(_, amount)| !is_zero(amount));
    let rows = rows.map(|(name, amount)| Row::from_iter([name, &grouped(amount)]));
    let total = Row::from_iter(["Spendable", &grouped(&answer.spendable)]).styled(RowStyle::Total);
    page.table("lr", Row::from_iter(["", currency_code]), rows.chain([total]));
    page.into_text()
}

/// An event in one line.
pub fn event_entry(event: &v1::Event) -> String {
    let v1::Event { number, kind, contract, message, .. } = event;
    let whose = if contract.is_empty() { String::new() } else { format!("{}: ", plain(contract)) };
    format!("{number:>6}  {}  {kind}  {whose}{}\n", local_time(event.time, "UTC"), plain(message))
}
