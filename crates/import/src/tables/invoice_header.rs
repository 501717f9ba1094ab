//! Finds the header of a table of invoices.

use gpuledger_core::Currency;

use super::header::{DELIMITERS, Layout, PREAMBLE_LINES_MAX, split};
use super::kind::TableKind;
use super::titles::normalise;

pub(crate) const INVOICE_FIGURES: [&str; 4] = ["hours", "amount", "net", "gross"];

/// Each column's name, then what else it is commonly called, in order of preference.
const INVOICE_SYNONYMS: &[(&str, &[&str])] = &[
    ("hours", &["billed_hours", "billable_hours", "gpu_hours", "billable"]),
    ("amount", &["billed_amount", "amount_due", "due", "total"]),
    ("period", &["month"]),
    ("currency", &["currency_code"]),
    ("invoice", &["invoice_id", "invoice_number", "reference"]),
];

impl Layout {
    /// Invoices are never imported, so they are looked for only where they are expected.
    pub(crate) fn find_invoices(head: &str) -> Option<Self> {
        let mut lines = (1..).zip(head.lines().take(PREAMBLE_LINES_MAX));
        lines.find_map(|(line, text)| {
            DELIMITERS.iter().find_map(|delimiter| invoice_layout(text, *delimiter, line))
        })
    }
}

/// `None` unless `text` names a contract and a figure.
fn invoice_layout(text: &str, delimiter: u8, line: u64) -> Option<Layout> {
    let titles = split(text, delimiter);
    let name_of = |title: &String| {
        let (bare, _) = currency_in(title);
        normalise(bare)
    };
    let mut names: Vec<String> = titles.iter().map(name_of).collect();
    for (known, others) in INVOICE_SYNONYMS {
        let mut candidates = std::iter::once(known).chain(*others);
        if let Some(index) = candidates.find_map(|candidate| names.iter().position(|name| name == candidate))
        {
            names[index] = (*known).to_owned();
        }
    }

    let layout = Layout { kind: TableKind::Invoices, delimiter, line, titles, names };
    (layout.has_any(&INVOICE_FIGURES) && layout.column("contract").is_some()).then_some(layout)
}

/// Splits a title such as "Amount (USD)" into "Amount" and the currency.
pub(crate) fn currency_in(title: &str) -> (&str, Option<Currency>) {
    if let Some((name, code)) = title.trim().trim_end_matches([')', ']']).rsplit_once([' ', '(', '[', '_'])
        && let Ok(currency) = code.to_uppercase().parse()
        && !name.trim().is_empty()
    {
        return (name, Some(currency));
    }
    (title, None)
}
