//! Lays text out in paragraphs and tables.

use comfy_table::{CellAlignment, Table, presets};
use gpuledger_api::fields::optional_instant;
use gpuledger_core::{Zone, exact};
use prost_types::Timestamp;

/// The width of a page of text, in characters.
const WIDTH: usize = 100;

/// Escapes whatever in a user's text a terminal would act on, or would reorder a line.
pub fn plain(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        let is_separator_or_direction =
            matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || is_separator_or_direction {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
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

/// Reads a printed figure. Text that is not a decimal, such as an empty field, reads as zero.
pub fn number(text: &str) -> exact::Exact {
    exact::from_decimal(exact::parse_decimal(text).unwrap_or_default())
}

/// Prints hours with at most two decimals, to be read at a glance. The tables have every decimal.
pub fn brief(hours: &str) -> String {
    grouped(exact::print(&number(hours), 2).trim_end_matches('0').trim_end_matches('.'))
}

pub(crate) fn grouped_if_any(number: Option<&String>) -> String {
    number.map(|number| grouped(number)).unwrap_or_default()
}

pub(crate) fn is_zero(number: &str) -> bool {
    number.chars().all(|c| matches!(c, '0' | '.' | '-'))
}

/// Prints a time as the clocks of `zone` show it, with seconds only where there are any.
/// A time that is absent or invalid prints as nothing.
pub fn local_time(stamp: Option<Timestamp>, zone: &str) -> String {
    let zone: Zone = zone.parse().unwrap_or_default();
    let Ok(Some(instant)) = optional_instant("", stamp) else { return String::new() };
    let local = zone.local(instant);
    local.strftime(if local.second() == 0 { "%F %R" } else { "%F %T" }).to_string()
}

/// Says which stretch of time a page covers.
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

/// A count with its noun, such as "1 GPU" or "2,048 GPUs".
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
    /// The address that the first cell links to, in the portal.
    pub link: Option<String>,
    pub style: RowStyle,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum RowStyle {
    #[default]
    Plain,
    /// The row breaks down a figure in a row nearby, and is indented.
    Detail,
    /// The row is set in bold, on a surface that has bold.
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
    /// `alignment` has an `l` or an `r` for each column, and its last letter serves any further ones.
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

/// A page of text for a terminal. Everything that is put on it passes through [`plain`].
#[derive(Default)]
pub(crate) struct Page {
    text: String,
}

impl Page {
    pub(crate) fn title(&mut self, title: &str) {
        self.paragraph(0, title);
        self.text += &"=".repeat(WIDTH);
        self.text.push('\n');
    }

    pub(crate) fn gap(&mut self) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
    }

    pub(crate) fn paragraph(&mut self, indent: usize, text: &str) {
        let indent = " ".repeat(indent);
        let options = textwrap::Options::new(WIDTH)
            .initial_indent(&indent)
            .subsequent_indent(&indent)
            .word_separator(textwrap::WordSeparator::AsciiSpace)
            .word_splitter(textwrap::WordSplitter::NoHyphenation)
            .break_words(false);
        self.text += &textwrap::fill(&plain(text), options);
        self.text.push('\n');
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
            let left_padding = if index == 0 { 0 } else { 2 };
            column.set_padding((left_padding, 0));
        }

        self.gap();
        for (index, (line, row)) in table.lines().zip(&rows).enumerate() {
            self.text += line.trim_end();
            self.text.push('\n');
            if index == 0 {
                self.text += &"-".repeat(textwrap::core::display_width(&line).min(WIDTH));
                self.text.push('\n');
            }
            for note in &row.notes {
                self.paragraph(4, note);
            }
        }
    }

    pub(crate) fn into_text(self) -> String {
        self.text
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
