//! A sample of lines, and a period's manual changes.

use gpuledger_api::v1;

use crate::page::{Page, Row, counted, grouped, local_time};

/// What a sample was drawn from, in one sentence or two.
pub fn sample_in_words(sample: &v1::SampleLinesResponse) -> String {
    let mut words = format!(
        "{} of {}, on {}, drawn with the seed \"{}\".",
        sample.lines.len(),
        counted(sample.population_count, "line"),
        counted(sample.statement_count, "statement"),
        sample.seed
    );
    if sample.draft_count > 0 {
        words += &format!(
            " Drafts among them: {}. The seed draws other lines once those close.",
            sample.draft_count
        );
    }
    words
}

pub fn sample(sample: &v1::SampleLinesResponse) -> String {
    let mut page = Page::default();
    page.title(&format!("A sample of the lines of {}", sample.period));
    page.paragraph(0, &sample_in_words(sample));
    let row = |drawn: &v1::SampledLine| {
        let line = drawn.line.clone().unwrap_or_default();
        let number = drawn.statement_number.map_or("draft".to_owned(), |number| number.to_string());
        Row::from_iter([&drawn.contract, &number, &line.id, &drawn.currency_code, &grouped(&line.amount)])
    };
    let header = Row::from_iter(["Contract", "Statement", "Line", "Currency", "Amount"]);
    page.table("llllr", header, sample.lines.iter().map(row));
    page.into_text()
}

pub fn changes(changes: &[v1::ManualChange]) -> String {
    let mut page = Page::default();
    let row = |change: &v1::ManualChange| {
        let late = if change.after_close { "after the close" } else { "" };
        let time = local_time(change.record_time, "UTC");
        let cells = [&time, &change.contract, &change.proposed_by, &change.approved_by, late];
        let remarks = [&change.description, &change.reason, &change.reference];
        Row {
            notes: remarks.into_iter().filter(|text| !text.is_empty()).cloned().collect(),
            ..Row::from_iter(cells)
        }
    };
    if changes.is_empty() {
        page.paragraph(0, "The period has no manual change.");
    } else {
        let header = Row::from_iter(["Recorded, UTC", "Contract", "Proposed by", "Approved by", ""]);
        page.table("l", header, changes.iter().map(row));
    }
    page.into_text()
}
