//! Lays text out in paragraphs and tables.

use comfy_table::{CellAlignment, Table, presets};
use gpuledger_api::fields::optional_instant;
use gpuledger_core::Zone;
use prost_types::Timestamp;

const WIDTH: usize = 100;

/// Users' text with nothing left that a terminal would act on, or that would reorder a line.
pub fn plain(text: &str) -> String {
    let is_active =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().flat_map(|c| if is_active(c) { c.escape_default().collect() } else { vec![c] }).collect()
}

/// A decimal string with its thousands set apart.
pub fn grouped(number: &str) -> String {
    let (sign, digits) = number.split_at(usize::from(number.starts_with('-')));
    let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
    let mut text = sign.to_owned();
    for (index, digit) in whole.chars().enumerate() {
        if index > 0 && (whole.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text + fraction
}

pub(crate) fn grouped_if_any(number: Option<&String>) -> String {
    number.map(|number| grouped(number)).unwrap_or_default()
}

pub(crate) fn is_zero(number: &str) -> bool {
    number.chars().all(|c| matches!(c, '0' | '.' | '-'))
}

/// On the clocks of `zone`, with seconds only where there are any.
pub fn local_time(stamp: Option<Timestamp>, zone: &str) -> String {
    let zone: Zone = zone.parse().unwrap_or_default();
    let Ok(Some(instant)) = optional_instant("", stamp) else { return String::new() };
    let local = zone.local(instant);
    local.strftime(if local.second() == 0 { "%F %R" } else { "%F %T" }).to_string()
}

pub fn window(start: Option<Timestamp>, end: Option<Timestamp>, zone: &str) -> String {
    if start == end {
        return "No time has accrued in this period.".to_owned();
    }
    format!("From {} to {}, {zone}", local_time(start, zone), local_time(end, zone))
}

/// The first `count_max` of `names`, and how many more there are.
pub fn some_of(names: &[String], count_max: usize) -> String {
    let shown = names[..names.len().min(count_max)].join(", ");
    if names.len() > count_max { format!("{shown} and {} more", names.len() - count_max) } else { shown }
}

pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(0) {
        1 => format!("1 {noun}"),
        count => format!("{} {noun}s", grouped(&count.to_string())),
    }
}

/// A row of a table, and paragraphs that go under it.
#[derive(Default)]
pub struct Row {
    pub cells: Vec<String>,
    pub notes: Vec<String>,
    /// Where its first cell leads, in the portal.
    pub link: Option<String>,
    pub style: RowStyle,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RowStyle {
    #[default]
    Plain,
    /// A part of a row nearby. It is indented.
    Detail,
    /// It is set in bold, where there is bold.
    Total,
}

impl Row {
    #[must_use]
    pub fn styled(self, style: RowStyle) -> Self {
        Self { style, ..self }
    }

    /// The cells, for a surface that indents with spaces.
    pub(crate) fn indented_cells(&self) -> Vec<String> {
        let mut cells = self.cells.clone();
        if let (RowStyle::Detail, Some(label)) = (self.style, cells.first_mut()) {
            label.insert_str(0, "  ");
        }
        cells
    }
}

impl<T: ToString> FromIterator<T> for Row {
    fn from_iter<I: IntoIterator<Item = T>>(cells: I) -> Self {
        Self { cells: cells.into_iter().map(|cell| cell.to_string()).collect(), ..Self::default() }
    }
}

/// What tables and paragraphs are put on: a page of text, or a sheet for HTML and PDF.
pub trait Surface {
    fn gap(&mut self);
    fn paragraph(&mut self, indent: usize, text: &str);
    /// `alignment` has an `l` or an `r` for each column, and its last stands for the rest.
    fn table(&mut self, alignment: &str, header: Row, rows: impl IntoIterator<Item = Row>);
}

impl Surface for Page {
    fn gap(&mut self) {
        Self::gap(self);
    }

    fn paragraph(&mut self, indent: usize, text: &str) {
        Self::paragraph(self, indent, text);
    }

    fn table(&mut self, alignment: &str, header: Row, rows: impl IntoIterator<Item = Row>) {
        Self::table(self, alignment, header, rows);
    }
}

/// Everything that is put on a page passes through [`plain`].
#[derive(Default)]
pub(crate) struct Page(String);

impl Page {
    pub(crate) fn title(&mut self, title: &str) {
        self.paragraph(0, title);
        self.0 += &"=".repeat(WIDTH);
        self.0.push('\n');
    }

    pub(crate) fn gap(&mut self) {
        if !self.0.is_empty() {
            self.0.push('\n');
        }
    }

    pub(crate) fn paragraph(&mut self, indent: usize, text: &str) {
        let indent = " ".repeat(indent);
        let options = (textwrap::Options::new(WIDTH).initial_indent(&indent).subsequent_indent(&indent))
            .word_separator(textwrap::WordSeparator::AsciiSpace)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        self.0 += &textwrap::fill(&plain(text), options);
        self.0.push('\n');
    }

    /// `alignment` has an `l` or an `r` for each column, and its last letter serves any further ones.
    pub(crate) fn table(&mut self, alignment: &str, header: Row, rows: impl IntoIterator<Item = Row>) {
        let rows: Vec<Row> = [header].into_iter().chain(rows).collect();
        let mut table = Table::new();
        table.load_style(presets::NOTHING);
        for row in &rows {
            table.add_row(row.indented_cells().iter().map(|cell| plain(cell)));
        }
        for (index, column) in table.column_iter_mut().enumerate() {
            let is_right = alignment.chars().nth(index).or(alignment.chars().last()) == Some('r');
            column.set_cell_alignment(if is_right { CellAlignment::Right } else { CellAlignment::Left });
            column.set_padding((if index == 0 { 0 } else { 2 }, 0));
        }
        self.gap();
        for (index, (line, row)) in table.lines().zip(&rows).enumerate() {
            self.0 += line.trim_end();
            self.0.push('\n');
            if index == 0 {
                self.0 += &"-".repeat(textwrap::core::display_width(&line).min(WIDTH));
                self.0.push('\n');
            }
            row.notes.iter().for_each(|note| self.paragraph(4, note));
        }
    }

    pub(crate) fn into_text(self) -> String {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thousands_are_set_apart() {
        let texts = ["0.00", "-999.5", "1000", "-1234567.000001"].map(grouped);
        assert_eq!(texts, ["0.00", "-999.5", "1,000", "-1,234,567.000001"]);
    }

    #[test]
    fn users_text_cannot_steer_the_terminal_or_forge_a_line() {
        let mut page = Page::default();
        page.table("lr", Row::from_iter(["Line", "Amount"]), [Row::from_iter(["é\n\u{1b}[2J\u{202e}", "1"])]);
        assert_eq!(page.into_text().lines().last(), Some(r"é\n\u{1b}[2J\u{202e}       1"));
    }
}
