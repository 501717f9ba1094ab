//! What a write did, or would do.

use gpuledger_api::v1;

use crate::page::{Page, Row, counted, grouped};

pub fn import(answer: &v1::ImportResponse, is_dry_run: bool) -> String {
    let mut page = Page::default();
    let row = |tally: &v1::ImportCounts| -> Row {
        let counts = [tally.added_count, tally.amended_count, tally.withdrawn_count, tally.already_had_count];
        [tally.kind.clone()].into_iter().chain(counts.map(|count| grouped(&count.to_string()))).collect()
    };
    if !answer.counts.is_empty() {
        let header = Row::from_iter(["Facts", "Added", "Amended", "Withdrawn", "Already had"]);
        page.table("lr", header, answer.counts.iter().map(row));
    }
    let mut notes: Vec<String> = answer.sample_files.iter().map(samples).collect();
    notes.extend(answer.surprises.iter().map(surprise));
    if !answer.unknown_contracts.is_empty() {
        let ids = answer.unknown_contracts.join(", ");
        notes.push(format!("Nothing is billed to these contracts until they are imported: {ids}"));
    }
    if !notes.is_empty() {
        page.gap();
        for note in &notes {
            page.paragraph(0, note);
        }
    }
    warn_of_wait(&mut page, &answer.approval_reasons);
    conclude(&mut page, is_dry_run.then_some(&answer.due_changes), answer.position);
    page.into_text()
}

pub fn write(answer: &v1::WriteFactsResponse, is_dry_run: bool) -> String {
    let mut page = Page::default();
    for result in &answer.results {
        let outcome = result.outcome().as_str_name().trim_start_matches("WRITE_OUTCOME_").to_lowercase();
        page.paragraph(0, &format!("{}: {outcome}", result.name));
    }
    warn_of_wait(&mut page, &answer.approval_reasons);
    conclude(&mut page, is_dry_run.then_some(&answer.due_changes), answer.position);
    page.into_text()
}

fn samples(file: &v1::ImportedSamples) -> String {
    let result = file.result.clone().unwrap_or_default();
    let verb = match result.outcome() {
        v1::WriteOutcome::Unchanged => "already had",
        v1::WriteOutcome::Superseded => "left withdrawn (give a higher --sample-revision to bring them back)",
        _ => "added",
    };
    let invalid = if file.invalid_count > 0 {
        format!(", {} of them invalid,", file.invalid_count)
    } else {
        String::new()
    };
    let samples = counted(file.sample_count, "sample");
    let gpus = counted(file.gpu_count, "GPU");
    format!("{}: {verb} {samples} of {gpus}{invalid} as {}", file.file, result.name)
}

/// Explains a write whose outcome its author is unlikely to expect.
fn surprise(result: &v1::WriteResult) -> String {
    let what = match result.outcome() {
        v1::WriteOutcome::WithdrawnUnknown => "withdrawn, though the ledger had no fact of that name",
        _ => "a later version stands; to go back on purpose, give a higher revision",
    };
    format!("{}: {what}", result.name)
}

fn warn_of_wait(page: &mut Page, reasons: &[String]) {
    if !reasons.is_empty() {
        page.gap();
        page.paragraph(0, &format!("It would wait for a second person, because {}.", reasons.join(", and ")));
    }
}

/// Ends the page with the ledger's position or, if `due_changes` are given, with what a dry run would change.
fn conclude(page: &mut Page, due_changes: Option<&Vec<v1::DueChange>>, position: i64) {
    let row = |change: &v1::DueChange| {
        let amount = |code: &str, due: &Option<String>| {
            due.as_ref().map_or("no statement".to_owned(), |due| format!("{code} {}", grouped(due)))
        };
        let before = amount(&change.before_currency_code, &change.before);
        let after = amount(&change.currency_code, &change.after);
        Row::from_iter([&change.contract, &change.period, &before, &after])
    };
    let last = match due_changes {
        Some(changes) if changes.is_empty() => {
            "Dry run: no amount due would change. Nothing was stored.".to_owned()
        }
        Some(changes) => {
            let header = Row::from_iter(["Contract", "Period", "Due before", "Due after"]);
            page.table("llr", header, changes.iter().map(row));
            "Dry run: nothing was stored.".to_owned()
        }
        None => format!("The ledger is at position {position}."),
    };
    page.gap();
    page.paragraph(0, &last);
}
