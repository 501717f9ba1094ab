//! Settles from a whole table whether its dates have the day or the month first.

use std::ops::ControlFlow;
use std::path::Path;

use super::header::Layout;
use super::rows::Table;
use crate::decode::Source;
use crate::options::Options;
use crate::outcome::{Diagnostic, Diagnostics};
use crate::values::{DateOrder, Written};

const TIME_COLUMNS: [&str; 4] = ["start", "end", "installed", "timestamp"];

/// Whether `head` holds a date such as 1/2/2026. A table with none near its top is not read twice.
fn has_short_date(head: &str) -> bool {
    head.split(|c: char| !c.is_ascii_digit() && !"/.-".contains(c)).any(|word| {
        matches!(word.split(['/', '.', '-']).map(str::len).collect::<Vec<_>>()[..], [1 | 2, 1 | 2, 2 | 4])
    })
}

/// The order that the table's dates prove. `None` if no date fits only one order, or if they prove both.
pub(crate) fn settle_date_order(
    source: &Source,
    layout: &Layout,
    options: &Options,
    diagnostics: &mut Diagnostics,
) -> Result<Option<DateOrder>, Diagnostic> {
    let text = source.text()?;
    if !has_short_date(&text.head()) {
        return Ok(None);
    }

    // The table's problems are reported when it is read again for its contents.
    let mut ignore = |_| ControlFlow::Continue(());
    let mut quiet = Diagnostics::new(Path::new(""), &mut ignore);
    let mut day_first_line = None;
    let mut month_first_line = None;
    let mut table = Table::new(text, layout.clone(), options, &mut quiet)?;
    let _ = table.each_row(&mut quiet, |row, _| {
        for column in TIME_COLUMNS {
            let fits = |order| Written::parse(&row.text(column), Some(order)).is_ok();
            let first_proof = match (fits(DateOrder::DayFirst), fits(DateOrder::MonthFirst)) {
                (true, false) => &mut day_first_line,
                (false, true) => &mut month_first_line,
                _ => continue,
            };
            first_proof.get_or_insert(row.line);
        }
        Ok(())
    });

    let (order, part, line) = match (day_first_line, month_first_line) {
        (Some(line), None) => (DateOrder::DayFirst, "day", line),
        (None, Some(line)) => (DateOrder::MonthFirst, "month", line),
        _ => return Ok(None),
    };
    diagnostics.note(format!(
        "dates are read with the {part} first, as line {} shows",
        line - diagnostics.added_lines
    ));
    Ok(Some(order))
}
