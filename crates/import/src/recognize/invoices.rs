//! Reads the invoices of another billing system, to compare them with statements.

use std::ops::ControlFlow;
use std::path::Path;

use gpuledger_core::{ContractId, Currency, Invalid, Model, Period, exact};
use rust_decimal::Decimal;

use super::json;
use crate::decode::{Source, is_json};
use crate::options::Options;
use crate::outcome::{Diagnostic, Diagnostics, Problems};
use crate::tables::{INVOICE_FIGURES, Layout, Row, Table, currency_in};

const ROWS_MAX: usize = 100_000;

/// One row of what another system billed.
#[derive(Debug, PartialEq, Eq)]
pub struct Invoice {
    pub contract: ContractId,
    pub model: Option<Model>,
    pub currency: Option<Currency>,
    /// Hours, amount, net and gross.
    pub figures: [Option<Decimal>; 4],
    pub reference: String,
}

/// The rows for `period`, and notes for the user.
pub fn read_invoices(path: &Path, period: Period) -> Result<(Vec<Invoice>, Vec<String>), Problems> {
    let mut invoices = Vec::new();
    let mut ignore = |_| ControlFlow::Continue(());
    let mut diagnostics = Diagnostics::new(path, &mut ignore);
    if let Err(diagnostic) = read_into(path, period, &mut invoices, &mut diagnostics) {
        diagnostics.fail(diagnostic.line, diagnostic.invalid);
    }
    Ok((invoices, diagnostics.finish()?))
}

fn read_into(
    path: &Path,
    period: Period,
    invoices: &mut Vec<Invoice>,
    diagnostics: &mut Diagnostics,
) -> Result<(), Diagnostic> {
    let options = Options::default();
    let source = Source::open(path, &options.progress)?.into_iter().find(|source| !source.is_hidden);
    let mut source = source.ok_or_else(|| Diagnostic::new(0, "the workbook is empty", "check the path"))?;
    if is_json(&source.text()?.head())
        && let json::Content::Table(table) = json::read_json(source.text()?)?
    {
        source = table;
        diagnostics.added_lines = 1;
    }

    let text = source.text()?;
    let layout = Layout::find_invoices(&text.head()).ok_or_else(|| {
        Diagnostic::new(
            0,
            "no header names a contract and a figure",
            "give the columns contract, hours and amount",
        )
    })?;
    let header_currency = INVOICE_FIGURES.iter().find_map(|figure| {
        let (_, currency) = currency_in(&layout.titles[layout.column(figure)?]);
        currency
    });
    let is_comma_delimited = layout.delimiter == b',';

    let mut other_period_count = 0;
    Table::new(text, layout, &options, diagnostics)?.each_row(diagnostics, |row, _| {
        if row.optional::<Period>("period")?.is_some_and(|own| own != period) {
            other_period_count += 1;
        } else if invoices.len() >= ROWS_MAX {
            return Err(Invalid::new(format!("there are over {ROWS_MAX} rows"), "add them up by contract"));
        } else {
            invoices.push(invoice(row, is_comma_delimited, header_currency)?);
        }
        Ok(())
    })?;
    if other_period_count > 0 {
        diagnostics.note(format!("rows left out, as they are not for {period}: {other_period_count}"));
    }
    Ok(())
}

fn invoice(
    row: &Row,
    is_comma_delimited: bool,
    header_currency: Option<Currency>,
) -> Result<Invoice, Invalid> {
    // Only these symbols name a currency. The others, such as $, stand for several currencies.
    let is_used =
        |(symbol, _): &(char, &str)| INVOICE_FIGURES.iter().any(|column| row.text(column).contains(*symbol));
    let by_symbol =
        [('€', "EUR"), ('£', "GBP")].into_iter().find(is_used).and_then(|(_, code)| code.parse().ok());
    let mut figures = [None; 4];
    for (figure, column) in figures.iter_mut().zip(INVOICE_FIGURES) {
        *figure = row.optional_with(column, |text| number(text, is_comma_delimited))?;
    }
    if figures == [None; 4] {
        return Err(Invalid::new("the row has no figure", "give its hours or its amount"));
    }
    Ok(Invoice {
        contract: row.required("contract")?,
        model: row.optional("model")?,
        currency: row
            .optional_with("currency", |text| text.to_uppercase().parse())?
            .or(by_symbol)
            .or(header_currency),
        figures,
        reference: row.text("invoice").into_owned(),
    })
}

/// Reads a number as a spreadsheet prints it: with a symbol, groups of digits, and brackets for a negative.
/// In a comma-delimited file, a comma that could group thousands is taken to do so.
fn number(text: &str, is_comma_delimited: bool) -> Result<Decimal, Invalid> {
    let mut bare: String = text.chars().filter(|c| !c.is_whitespace() && !"$€£¥'".contains(*c)).collect();
    if let Some(inner) = bare.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')) {
        bare = format!("-{inner}");
    }

    let ambiguous = || {
        Invalid::expected(
            "a number that can be read only one way",
            text,
            "write it without grouping, and with other than three decimals",
        )
    };
    let may_be_thousands = |(before, after): (&str, &str)| {
        let before = before.trim_start_matches('-');
        after.len() == 3 && (1..=3).contains(&before.len()) && !before.starts_with('0') && !bare.contains(',')
    };
    if !is_comma_delimited && bare.split_once('.').is_some_and(may_be_thousands) {
        return Err(ambiguous());
    }

    if let Some((before, after)) = bare.rsplit_once(',') {
        let may_group =
            after.len() == 3 && !before.contains('.') && !before.trim_start_matches('-').starts_with('0');
        let is_grouped =
            after.find('.') == Some(3) || (may_group && (is_comma_delimited || before.contains(',')));
        if may_group && !is_grouped {
            return Err(ambiguous());
        }
        bare =
            if is_grouped { bare.replace(',', "") } else { format!("{}.{after}", before.replace('.', "")) };
    }
    exact::parse_decimal(&bare).map_err(|_| Invalid::expected("a number", text, "write it as 1234.50"))
}

#[cfg(test)]
mod tests {
    use super::number;

    #[test]
    fn numbers_are_read_as_spreadsheets_print_them() {
        let cases = [
            ("$1,234,567.50", "1234567.50"),
            ("1.234,50 €", "1234.50"),
            ("(12.00)", "-12.00"),
            ("-$3", "-3"),
            ("0,125", "0.125"),
            ("1\u{a0}234,5", "1234.5"),
            ("1,234", "1234"),
        ];
        for (text, plain) in cases {
            assert_eq!(number(text, true).unwrap().to_string(), plain, "{text}");
        }
        for text in ["1,234", "2.880", "1,2,3", "12 USD", "1,23.4"] {
            assert!(number(text, false).is_err(), "{text}");
        }
    }
}
