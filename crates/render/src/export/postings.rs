//! Double entries as CSV, and as a journal in hledger's format.

use gpuledger_api::v1;

use super::Outcome;
use super::tables::{Grid, number, text};

/// One row for each posting.
pub fn postings_csv(entries: &[v1::JournalEntry]) -> Outcome<Vec<u8>> {
    let header = "date statement contract period description account purpose amount debit credit currency";
    let mut rows = Vec::new();
    for entry in entries {
        for v1::Posting { purpose, account, amount } in &entry.postings {
            let (debit, credit) = amount.strip_prefix('-').map_or((amount.as_str(), ""), |size| ("", size));
            rows.push(vec![
                text(&entry.date),
                number(entry.number),
                text(&entry.contract),
                text(&entry.period),
                text(&entry.description),
                text(account),
                text(purpose),
                number(amount),
                number(debit),
                number(credit),
                text(&entry.currency_code),
            ]);
        }
    }
    Grid { header: header.split(' ').map(str::to_owned).collect(), rows }.to_csv()
}

/// One transaction for each entry that has postings, with the statement's number as its code.
pub fn postings_journal(entries: &[v1::JournalEntry]) -> String {
    // Without this, an amount with three decimals could be read as thousands.
    let mut journal = "decimal-mark .\n".to_owned();
    for entry in entries.iter().filter(|entry| !entry.postings.is_empty()) {
        journal += &format!("\n{} ({}) {}\n", entry.date, entry.number, entry.description);
        for v1::Posting { account, amount, .. } in &entry.postings {
            journal += &format!("    {account:<48}  {amount:>16} {}\n", entry.currency_code);
        }
    }
    journal
}
