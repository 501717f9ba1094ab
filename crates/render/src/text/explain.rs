//! The explanation of one line of a statement: its clause, arithmetic, intervals and facts.

use gpuledger_api::v1;

use super::facts::version_table;
use super::statement::statement_name;
use crate::page::{Page, Row, grouped, local_time, some_of};

const FACTS_SHOWN_MAX: usize = 3;

pub fn explanation(answer: &v1::ExplainLineResponse) -> String {
    let v1::ExplainLineResponse { contract, period, time_zone, currency_code, .. } = answer;
    let line = answer.line.clone().unwrap_or_default();
    let mut page = Page::default();
    page.title(&format!("{} for {period}: {contract}, line {}", statement_name(answer.number), line.id));
    page.paragraph(0, &format!("{}: {currency_code} {}", line.description, grouped(&line.amount)));
    for (heading, paragraphs) in [("Clause", &vec![line.clause]), ("Arithmetic", &answer.steps)] {
        if !paragraphs.is_empty() {
            page.gap();
            page.paragraph(0, heading);
            for paragraph in paragraphs {
                page.paragraph(4, paragraph);
            }
        }
    }

    let row = |interval: &v1::LineInterval| {
        let [start, end] = [interval.start_time, interval.end_time].map(|time| local_time(time, time_zone));
        let gpu_or_model = if interval.gpu.is_empty() {
            interval.item.as_ref().unwrap_or(&interval.model)
        } else {
            &interval.gpu
        };
        Row::from_iter([
            &interval.role,
            gpu_or_model,
            &interval.node,
            &start,
            &end,
            &grouped(&interval.hours),
            &some_of(&interval.facts, FACTS_SHOWN_MAX),
        ])
    };
    if !answer.intervals.is_empty() {
        let header = Row::from_iter([
            "Interval",
            if line.item.is_some() { "Item" } else { "GPU" },
            "Node",
            &format!("From, {time_zone}"),
            "To",
            line.unit.as_deref().unwrap_or("GPU-hours"),
            "Facts",
        ]);
        page.table("lllllrl", header, answer.intervals.iter().map(row));
    }
    version_table(&mut page, &answer.facts);
    page.into_text()
}
