//! A table with a count, a search, filters, sorting and pages, all kept in the page's address.

use std::collections::HashMap;

use gpuledger_core::exact::parse_decimal;
use maud::{Markup, html};
use rust_decimal::Decimal;

use super::parts::text;
use super::words::count;
use crate::web::{Visit, address};

const PAGE_LENGTH: usize = 25;
/// A filter offers no more values than this.
const CHOICES_MAX: usize = 40;

type Of<'a, T, V> = Box<dyn Fn(&T) -> V + 'a>;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SortKey {
    Number(Option<Decimal>),
    Text(String),
}

pub(crate) struct Column<'a, T> {
    title: String,
    is_number: bool,
    key: Option<Of<'a, T, SortKey>>,
    cell: Of<'a, T, Markup>,
}

impl<'a, T: 'a> Column<'a, T> {
    /// A column that cannot be sorted by.
    pub(crate) fn plain(title: &str, cell: impl Fn(&T) -> Markup + 'a) -> Self {
        Self { title: title.to_owned(), is_number: false, key: None, cell: Box::new(cell) }
    }

    /// A column that shows `words`, and is sorted by them.
    pub(crate) fn text(title: &str, words: impl Fn(&T) -> String + Copy + 'a) -> Self {
        let key = move |row: &T| SortKey::Text(words(row).to_lowercase());
        Self { key: Some(Box::new(key)), ..Self::plain(title, move |row| text(&words(row))) }
    }

    /// A column of the `printed` decimals, each shown by `show`. An empty one stays empty.
    pub(crate) fn number(
        title: &str,
        printed: impl Fn(&T) -> String + Copy + 'a,
        show: fn(&str) -> String,
    ) -> Self {
        let key = move |row: &T| SortKey::Number(parse_decimal(&printed(row)).ok());
        let cell = move |row: &T| html! { @let printed = printed(row); @if !printed.is_empty() { (show(&printed)) } };
        Self { is_number: true, key: Some(Box::new(key)), ..Self::plain(title, cell) }
    }

    /// The same order, with other cells.
    pub(crate) fn shown(self, cell: impl Fn(&T) -> Markup + 'a) -> Self {
        Self { cell: Box::new(cell), ..self }
    }

    /// The same cells, in order of `key`.
    pub(crate) fn ordered(self, key: impl Fn(&T) -> i64 + 'a) -> Self {
        Self { key: Some(Box::new(move |row| SortKey::Number(Some(key(row).into())))), ..self }
    }
}

/// Narrows the list to the rows that have one value.
struct Filter<'a, T> {
    field: &'static str,
    label: &'static str,
    value: Of<'a, T, String>,
    words: fn(&str) -> String,
}

pub(crate) struct List<'a, T> {
    /// What the rows are, in the singular and the plural.
    nouns: [&'static str; 2],
    columns: Vec<Column<'a, T>>,
    filters: Vec<Filter<'a, T>>,
    /// The text of a row that the search looks in.
    haystack: Option<Of<'a, T, String>>,
}

impl<'a, T> List<'a, T> {
    /// The first column names its row.
    pub(crate) fn new(nouns: [&'static str; 2], columns: Vec<Column<'a, T>>) -> Self {
        Self { nouns, columns, filters: Vec::new(), haystack: None }
    }

    pub(crate) fn search(self, haystack: impl Fn(&T) -> String + 'a) -> Self {
        Self { haystack: Some(Box::new(haystack)), ..self }
    }

    /// Adds a filter on `value`, which is kept in the address as `field` and is shown in `words`.
    pub(crate) fn filter(
        mut self,
        (field, label): (&'static str, &'static str),
        value: impl Fn(&T) -> String + 'a,
        words: fn(&str) -> String,
    ) -> Self {
        self.filters.push(Filter { field, label, value: Box::new(value), words });
        self
    }

    /// Unless the visitor sorts them, `rows` stay in their order, so give the troubled ones first. With none at
    /// all, it says `empty`.
    pub(crate) fn show<'r>(&self, visit: &Visit, rows: impl IntoIterator<Item = &'r T>, empty: &str) -> Markup
    where
        T: 'r,
    {
        let all = Vec::from_iter(rows);
        if all.is_empty() {
            return html! { p.empty { (empty) } };
        }
        let matching = self.sorted(visit, self.matching(visit, &all));
        let page_count = matching.len().div_ceil(PAGE_LENGTH).max(1);
        let page = usize::try_from(visit.number("at")).unwrap_or(1).clamp(1, page_count);
        let shown = matching.chunks(PAGE_LENGTH).nth(page - 1).unwrap_or_default();
        html! {
            div.list {
                div.tools {
                    p.count role="status" {
                        @if matching.len() < all.len() { b { (count(matching.len())) } " of " (count(all.len())) }
                        @else { b { (count(all.len())) } }
                        " " (self.nouns[usize::from(all.len() != 1)])
                    }
                    (self.controls(visit, &all))
                }
                @if shown.is_empty() { p.empty { "None of them matches." } } @else { (self.table(visit, shown)) }
                (pager(visit, page, page_count))
            }
        }
    }

    /// A few `rows` as they are, with no count and no controls.
    pub(crate) fn excerpt(&self, visit: &Visit, rows: &[T]) -> Markup {
        html! { div.list { (self.table(visit, &self.sorted(visit, rows.iter().collect()))) } }
    }

    fn matching<'r>(&self, visit: &Visit, all: &[&'r T]) -> Vec<&'r T> {
        let mut rows = all.to_vec();
        for filter in self.filters.iter().filter(|filter| !visit.asked(filter.field).is_empty()) {
            rows.retain(|row| (filter.value)(row) == visit.asked(filter.field));
        }
        let wanted = visit.asked("find").to_lowercase();
        if let Some(haystack) = self.haystack.as_ref().filter(|_| !wanted.is_empty()) {
            rows.retain(|row| haystack(row).to_lowercase().contains(&wanted));
        }
        rows
    }

    /// `sort` is a column's number from 1, and negative for the largest first.
    fn sorted<'r>(&self, visit: &Visit, mut rows: Vec<&'r T>) -> Vec<&'r T> {
        let sort = visit.number("sort");
        let column = (1..).zip(&self.columns).find(|(number, _)| *number == sort.unsigned_abs());
        match column.and_then(|(_, column)| column.key.as_ref()) {
            Some(key) if sort < 0 => rows.sort_by_cached_key(|row| std::cmp::Reverse(key(row))),
            Some(key) => rows.sort_by_cached_key(|row| key(row)),
            None => {}
        }
        rows
    }

    fn controls(&self, visit: &Visit, all: &[&T]) -> Markup {
        let is_own = |field: &str| {
            ["find", "at", "sort"].contains(&field) || self.filters.iter().any(|filter| filter.field == field)
        };
        let is_narrowed = visit.kept_fields().any(|(field, value)| is_own(field) && !value.is_empty());
        // A few rows are taken in at a glance.
        if all.len() <= 5 && !is_narrowed {
            return html! {};
        }
        let kept = Vec::from_iter(visit.kept_fields().filter(|(field, _)| !is_own(field)));
        html! {
            form.filters action=(address(&visit.page, &[])) {
                @for (field, value) in &kept { input type="hidden" name=(field) value=(value); }
                @if self.haystack.is_some() {
                    input type="search" name="find" value=(visit.asked("find")) placeholder="Find"
                        aria-label={ "Find " (self.nouns[1]) };
                }
                @for filter in &self.filters { (choices(visit, filter, all)) }
                (self.sort_choices(visit))
                button { "Show" }
                @if is_narrowed { a href=(address(&visit.page, &kept)) { "Clear" } }
            }
        }
    }

    /// A phone shows no headings to sort by.
    fn sort_choices(&self, visit: &Visit) -> Markup {
        html! {
            select.sorting name="sort" aria-label="Order" {
                option value="" { "Usual order" }
                @for (number, column) in (1..).zip(&self.columns).filter(|(_, column)| column.key.is_some()) {
                    @for (sort, way) in [(number, "rising"), (-number, "falling")] {
                        option value=(sort) selected[visit.number("sort") == sort] { (column.title) ", " (way) }
                    }
                }
            }
        }
    }

    fn table(&self, visit: &Visit, rows: &[&T]) -> Markup {
        html! {
            div.scroll tabindex="0" role="group" aria-label=(self.nouns[1]) {
                table.stacks {
                    thead { tr { @for (number, column) in (1..).zip(&self.columns) { (heading(visit, number, column)) } } }
                    @for row in rows {
                        tbody { tr {
                            @for (index, column) in self.columns.iter().enumerate() {
                                @if index == 0 { th scope="row" { ((column.cell)(row)) } }
                                @else { td.number[column.is_number] data-label=(column.title) { ((column.cell)(row)) } }
                            }
                        } }
                    }
                }
            }
        }
    }
}

fn heading<T>(visit: &Visit, number: i64, column: &Column<T>) -> Markup {
    let sort = visit.number("sort");
    let is_sorted = sort.unsigned_abs() == number.unsigned_abs();
    let first_sort = if column.is_number { -number } else { number };
    let next_sort = if is_sorted { -sort } else { first_sort };
    let way = is_sorted.then_some(if sort < 0 { "descending" } else { "ascending" });
    html! {
        th.number[column.is_number] scope="col" aria-sort=[way] {
            @if column.key.is_some() {
                a href=(visit.here(&[("sort", &next_sort.to_string()), ("at", "")])) { (column.title) }
            } @else { (column.title) }
        }
    }
}

/// The filter's values with their counts, in the order in which the rows first have them.
fn choices<T>(visit: &Visit, filter: &Filter<T>, all: &[&T]) -> Markup {
    let chosen = visit.asked(filter.field);
    let mut values = Vec::new();
    let mut counts: HashMap<String, usize> = HashMap::new();
    for value in all.iter().map(|row| (filter.value)(row)).filter(|value| !value.is_empty()) {
        let tally = counts.entry(value.clone()).or_default();
        *tally += 1;
        if *tally == 1 && values.len() < CHOICES_MAX {
            values.push(value);
        }
    }
    if !chosen.is_empty() && values.iter().all(|value| value != chosen) {
        values.push(chosen.to_owned());
    }
    html! {
        select name=(filter.field) aria-label=(filter.label) {
            option value="" { (filter.label) ": any" }
            @for value in &values {
                option value=(value) selected[value == chosen] {
                    (gpuledger_render::plain(&(filter.words)(value))) " (" (count(counts.get(value).unwrap_or(&0))) ")"
                }
            }
        }
    }
}

fn pager(visit: &Visit, page: usize, page_count: usize) -> Markup {
    let link = |label: &str, to: usize| {
        html! { @if to != page { a.button href=(visit.here(&[("at", &to.to_string())])) { (label) } } }
    };
    html! {
        @if page_count > 1 {
            nav.pager aria-label="Pages" {
                span { "Page " (count(page)) " of " (count(page_count)) }
                (link("First", 1))
                (link("Previous", page.max(2) - 1))
                (link("Next", page_count.min(page + 1)))
                (link("Last", page_count))
            }
        }
    }
}
