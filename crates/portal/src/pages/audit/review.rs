//! A seeded sample of a month's lines, and the month's manual changes.

use gpuledger_api::v1;
use gpuledger_core::Period;
use gpuledger_render::{XLSX_MEDIA_TYPE, changes_workbook, sample_in_words, sample_workbook};
use maud::{Markup, html};
use tonic::Status;

use crate::layout::inputs::hidden;
use crate::layout::parts::{Tone, age, badge, link, text};
use crate::layout::records::{described, kind_of};
use crate::layout::words::{figure, instant_of, money, name_of, time};
use crate::layout::{Column, Frame, List};
use crate::pages::files::attachment;
use crate::pages::links;
use crate::web::{Figures, Shown, Visit, address, all_pages, directory};

const DESCRIPTION_CHARACTERS_MAX: usize = 300;

fn failed(error: impl ToString) -> Status {
    Status::internal(error.to_string())
}

pub(crate) async fn sample(visit: &Visit) -> Shown {
    let period = visit.period_or_last()?;
    if !visit.is_staff() {
        // The form makes no call, so the API is asked whether it is this visitor's to see.
        visit.api().sample_lines(v1::SampleLinesRequest::default()).await?;
    }
    let [seed, size, contract] = ["seed", "size", "contract"].map(|field| visit.asked(field));
    let form = html! {
        form.filters action=(address("sample", &[])) {
            (hidden("period", &period.to_string()))
            label { "Seed" input name="seed" value=(seed) required maxlength="200"; }
            label { "Lines" input name="size" type="number" min="1" max="100" value=(if size.is_empty() { "25" } else { size }); }
            label { "Contract" input name="contract" value=(contract) placeholder="all"; }
            button.primary { "Draw" }
        }
    };
    let frame = Frame::new("sample", "Sample of lines")
        .month(period)
        .lead("Choose a seed that the provider could not have known. The same seed always draws the same lines from the same statements.");
    if seed.is_empty() {
        return frame.show(visit, &html! { section.card { (form) } });
    }

    let request = v1::SampleLinesRequest {
        period: period.to_string(),
        seed: seed.to_owned(),
        line_count: visit.number("size").try_into().unwrap_or(i32::MAX),
        contract: contract.to_owned(),
        as_of: None,
    };
    let drawn = visit.figures(&format!("sample {request:?}"), move |mut api| {
        let request = request.clone();
        async move { Ok(api.sample_lines(request).await?.into_inner()) }
    });
    let found = drawn.get().await?;
    if visit.asked("format") == "xlsx" {
        return attachment(
            &format!("sample-{period}.xlsx"),
            XLSX_MEDIA_TYPE,
            sample_workbook(&found.value).map_err(failed)?,
        );
    }
    let content = html! {
        section.card { (form) }
        (age(visit, &found))
        section.card {
            p { (text(&sample_in_words(&found.value))) }
            div.actions { a.button.primary href=(visit.here(&[("format", "xlsx")])) { "Download the workbook, with its evidence" } }
            (sample_list(visit, &found.value))
        }
    };
    frame.show(visit, &content)
}

fn sample_list(visit: &Visit, sample: &v1::SampleLinesResponse) -> Markup {
    type Row = v1::SampledLine;
    let line = |row: &Row| row.line.clone().unwrap_or_default();
    let number = |row: &Row| row.statement_number.map(|number| number.to_string()).unwrap_or_default();
    let heading = move |row: &Row| {
        let v1::Line { id, description, .. } = line(row);
        let statement = match row.statement_number {
            Some(_) => [("number", number(row)), ("period", String::new())],
            None => [("contract", row.contract.clone()), ("period", sample.period.clone())],
        };
        let [first, second] = statement.each_ref().map(|(field, value)| (*field, value.as_str()));
        link(&address("line", &[first, second, ("line", &id)]), &description, "")
    };
    let columns = vec![
        Column::text("Line", move |row| line(row).description).shown(heading),
        Column::text("Customer", |row: &Row| name_of(&row.customer, &row.contract).to_owned()),
        Column::number("Statement", number, str::to_owned),
        Column::number("Amount", move |row| line(row).amount, figure)
            .shown(move |row| html! { (money(&line(row).amount, &row.currency_code)) }),
    ];
    List::new(["line", "lines"], columns)
        .search(move |row| format!("{} {} {}", row.customer, row.contract, line(row).description))
        .show(visit, &sample.lines, "This month has no lines.")
}

pub(crate) fn changes_of(visit: &Visit, period: Period) -> Figures<Vec<v1::ManualChange>> {
    visit.figures(&format!("changes {period}"), move |mut api| async move {
        Ok(all_pages!(
            api.list_changes(v1::ListChangesRequest { period: period.to_string(), ..Default::default() })
                .changes
        ))
    })
}

/// What kind of thing was changed.
fn subject_kind(change: &v1::ManualChange) -> String {
    match change.action.as_str() {
        "waived" => "Blocker".to_owned(),
        "acknowledged" => "Finding".to_owned(),
        _ => kind_of(&change.subject),
    }
}

fn change_heading(change: &v1::ManualChange) -> Markup {
    let address = match change.action.as_str() {
        "waived" => links::numbered(change.subject.parse().unwrap_or_default()),
        "acknowledged" => address("finding", &[("id", &change.subject)]),
        _ => links::record(&change.subject),
    };
    // The description begins with the verb and the record's name, which the link stands for.
    let rest = change.description.split_once(&change.subject).filter(|_| change.action != "waived");
    let rest =
        rest.map_or(change.description.as_str(), |(_, rest)| rest.trim_start_matches([',', ':', '.', ' ']));
    let what = String::from_iter(
        rest.trim_start_matches("with ")
            .trim_start_matches("which has ")
            .chars()
            .take(DESCRIPTION_CHARACTERS_MAX),
    );
    html! {
        (link(&address, &format!("{} {}", subject_kind(change), change.action), &described(&what)))
        @if !change.reason.is_empty() { small { "Why: " (text(&String::from_iter(change.reason.chars().take(DESCRIPTION_CHARACTERS_MAX)))) } }
    }
}

pub(crate) async fn changes(visit: &Visit) -> Shown {
    type Row = v1::ManualChange;
    let period = visit.period_or_last()?;
    let found = changes_of(visit, period).get().await?;
    if visit.asked("format") == "xlsx" {
        return attachment(
            &format!("changes-{period}.xlsx"),
            XLSX_MEDIA_TYPE,
            changes_workbook(&found.value).map_err(failed)?,
        );
    }
    let names = directory(visit).get().await?.value;
    let mut rows = Vec::from_iter(found.value.iter().rev());
    let is_routine = |row: &Row| {
        row.action == "added" && ["gpus/", "contracts/"].iter().any(|kind| row.subject.starts_with(kind))
    };
    rows.sort_by_key(|row| (is_routine(row), !(row.after_close || row.action == "waived")));

    let recorded = |row: &Row| html! { (time(row.record_time, "UTC")) @if row.after_close { small { (badge((Tone::Warning, "After the close"))) } } };
    let approver = |row: &Row| match row.approval_id {
        Some(id) => link(&links::approval(id), &row.approved_by, ""),
        None => html! { span.note { "Nobody" } },
    };
    let columns = vec![
        Column::text("Change", subject_kind).shown(change_heading),
        Column::text("Customer", |row: &Row| names.name(&row.contract).to_owned()),
        Column::plain("Recorded, UTC", recorded)
            .ordered(|row| instant_of(row.record_time).map_or(0, |time| time.millis())),
        Column::text("Proposed by", |row: &Row| row.proposed_by.clone()),
        Column::text("Approved by", |row: &Row| row.approved_by.clone()).shown(approver),
    ];
    let control = |row: &Row| if row.approval_id.is_some() { "Two people" } else { "One person" }.to_owned();
    let list = List::new(["change", "changes"], columns)
        .search(|row| {
            format!("{} {} {} {}", names.name(&row.contract), row.description, row.reason, row.reference)
        })
        .filter(("kind", "Kind"), subject_kind, str::to_owned)
        .filter(("proposer", "Proposed by"), |row| row.proposed_by.clone(), str::to_owned)
        .filter(("control", "Made by"), control, str::to_owned);
    let content = html! { (age(visit, &found)) section.card { (list.show(visit, rows, "This month has no manual change.")) } };
    Frame::new("changes", "Manual changes")
        .month(period)
        .lead("All that was decided in this month or about it, and that no meter or scheduler reported. Waivers and changes after the close come first.")
        .actions(html! { a.button href=(visit.here(&[("format", "xlsx")])) { "Download as a workbook" } })
        .show(visit, &content)
}
