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
const ORDERS: [(DateOrder, &str); 2] = [(DateOrder::DayFirst, "day"), (DateOrder::MonthFirst, "month")];

/// Such as 1/2/2026. Without one near its top, a table is not read twice.
fn has_short_date(head: &str) -> bool {
    head.split(|it: char| !it.is_ascii_digit() && !"/.-".contains(it)).any(|word| {
        matches!(word.split(['/', '.', '-']).map(str::len).collect::<Vec<_>>()[..], [1 | 2, 1 | 2, 2 | 4])
    })
}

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
    // Its faults are reported when it is read in earnest.
    let mut ignore = |_| ControlFlow::Continue(());
    let (mut quiet, mut proofs) = (Diagnostics::new(Path::new(""), &mut ignore), [None; 2]);
    let _ = Table::new(text, layout.clone(), options, &mut quiet)?.each_row(&mut quiet, |row, _| {
        for column in TIME_COLUMNS {
            let fits = ORDERS.map(|(order, _)| Written::parse(&row.text(column), Some(order)).is_ok());
            if fits[0] != fits[1] {
                proofs[usize::from(fits[1])].get_or_insert(row.line);
            }
        }
        Ok(())
    });
    let ((order, part), line) = match proofs {
        [Some(line), None] => (ORDERS[0], line),
        [None, Some(line)] => (ORDERS[1], line),
        _ => return Ok(None),
    };
    diagnostics.note(format!(
        "dates are read with the {part} first, as line {} shows",
        line - diagnostics.added_lines
    ));
    Ok(Some(order))
}
