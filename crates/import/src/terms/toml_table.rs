//! Reads typed values from a TOML table. Errors give the value's line, and a key that nothing reads is
//! refused.

use std::cell::RefCell;
use std::ops::Range;
use std::str::FromStr;

use gpuledger_core::{Instant, Invalid, Zone};
use toml_edit::{Item, TableLike, Value};

use crate::outcome::Diagnostic;
use crate::values::{DateOrder, Written, parse_flag};

/// The text of a TOML file, in which values and their lines are looked up.
pub(super) struct Source<'a> {
    text: &'a str,
    line_starts: Vec<usize>,
    date_order: Option<DateOrder>,
}

impl<'a> Source<'a> {
    pub(super) fn new(text: &'a str, date_order: Option<DateOrder>) -> Self {
        let line_starts = [0].into_iter().chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Self { text, line_starts, date_order }
    }

    pub(super) fn line(&self, span: Option<Range<usize>>) -> Option<u64> {
        span.map(|span| self.line_starts.partition_point(|start| *start <= span.start) as u64)
    }

    /// A number or a date as it was typed, so that no float comes between the file and the bill.
    fn typed(&self, value: &Value) -> Option<String> {
        let raw = || Some(self.text.get(value.span()?)?.replace('_', ""));
        match value {
            Value::String(text) => Some(text.value().trim().to_owned()),
            Value::Integer(number) => Some(number.value().to_string()),
            Value::Float(_) | Value::Boolean(_) | Value::Datetime(_) => raw(),
            Value::Array(_) | Value::InlineTable(_) => None,
        }
    }
}

/// One table of the file.
pub(super) struct Fields<'a> {
    source: &'a Source<'a>,
    table: &'a dyn TableLike,
    pub(super) line: u64,
    /// The keys that were asked for, which are the ones this table may have.
    asked: RefCell<Vec<&'static str>>,
}

pub(super) type Read<T> = Result<T, Diagnostic>;

impl<'a> Fields<'a> {
    pub(super) fn new(source: &'a Source<'a>, table: &'a dyn TableLike, line: u64) -> Self {
        Self { source, table, line, asked: RefCell::default() }
    }

    fn item(&self, key: &'static str) -> Option<&'a Item> {
        self.asked.borrow_mut().push(key);
        self.table.get(key)
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.table.contains_key(key)
    }

    fn line_of(&self, key: &str) -> u64 {
        self.source.line(self.table.key(key).and_then(|key| key.span())).unwrap_or(self.line)
    }

    pub(super) fn diagnostic_at(&self, key: &str, invalid: Invalid) -> Diagnostic {
        Diagnostic { line: self.line_of(key), invalid: invalid.at(key) }
    }

    /// Finds the line of an error whose field is a path such as `reservation[1].rate`.
    pub(super) fn locate(&self, invalid: Invalid) -> Diagnostic {
        Diagnostic { line: self.line_of_path(&invalid.field), invalid }
    }

    fn line_of_path(&self, path: &str) -> u64 {
        let (step, rest) = path.split_once('.').unwrap_or((path, ""));
        let (key, index) = step.trim_end_matches(']').split_once('[').unwrap_or((step, "0"));
        let inner =
            self.table.get(key).and_then(|item| self.tables_in(item)?.into_iter().nth(index.parse().ok()?));
        let key = if key == "end" && self.has("through") { "through" } else { key };
        inner.map_or_else(|| self.line_of(key), |inner| inner.line_of_path(rest))
    }

    pub(super) fn optional_with<T>(
        &self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, Invalid>,
    ) -> Read<Option<T>> {
        let Some(item) = self.item(key) else { return Ok(None) };
        let Some(text) = item.as_value().and_then(|value| self.source.typed(value)) else {
            let invalid =
                Invalid::new("expected a single value, found a list or a table", "write it as key = value");
            return Err(self.diagnostic_at(key, invalid));
        };
        parse(&text).map(Some).map_err(|invalid| self.diagnostic_at(key, invalid))
    }

    pub(super) fn required_with<T>(
        &self,
        key: &'static str,
        parse: impl FnOnce(&str) -> Result<T, Invalid>,
    ) -> Read<T> {
        self.optional_with(key, parse)?.ok_or_else(|| self.missing(key))
    }

    /// The key and value of whichever one of `keys` the table has. It must have exactly one.
    pub(super) fn one_of<T, const N: usize>(
        &self,
        keys: [&'static str; N],
        parse: impl Fn(&str) -> Result<T, Invalid>,
    ) -> Read<(&'static str, T)> {
        let mut found: Option<(&str, T)> = None;
        for key in keys {
            let Some(value) = self.optional_with(key, &parse)? else { continue };
            if let Some((other, _)) = found {
                let invalid = Invalid::new(format!("the table has {other} too"), "keep one");
                return Err(self.diagnostic_at(key, invalid));
            }
            found = Some((key, value));
        }
        found.ok_or_else(|| {
            let is_misspelt = |key: &&str| self.table.iter().any(|(written, _)| is_typo(written, key));
            self.missing(keys.into_iter().find(is_misspelt).unwrap_or(keys[0]))
        })
    }

    /// Reports that `key` is missing. If the table has a misspelling of it, that key is reported instead.
    pub(super) fn missing(&self, key: &str) -> Diagnostic {
        match self.table.iter().find(|(found, _)| is_typo(found, key)) {
            Some((found, _)) => {
                self.diagnostic_at(found, Invalid::new("there is no such key", format!("write {key}")))
            }
            None => self.diagnostic_at(key, Invalid::new("the key is missing", "add it to this table")),
        }
    }

    pub(super) fn optional<T: FromStr<Err = Invalid>>(&self, key: &'static str) -> Read<Option<T>> {
        self.optional_with(key, str::parse)
    }

    pub(super) fn required<T: FromStr<Err = Invalid>>(&self, key: &'static str) -> Read<T> {
        self.required_with(key, str::parse)
    }

    pub(super) fn text(&self, key: &'static str) -> Read<String> {
        Ok(self.optional_with(key, |text| Ok(text.to_owned()))?.unwrap_or_default())
    }

    pub(super) fn instant(&self, key: &'static str, zone: &Zone) -> Read<Option<Instant>> {
        self.optional_with(key, |text| Written::parse(text, self.source.date_order)?.instant(zone))
    }

    pub(super) fn is_void(&self) -> Read<bool> {
        Ok(self.optional_with("void", parse_flag)?.unwrap_or(false))
    }

    /// The end, from the key `end` or from `through`, which includes its day.
    pub(super) fn end(&self, zone: &Zone) -> Read<Option<Instant>> {
        let through =
            self.optional_with("through", |text| match Written::parse(text, self.source.date_order)? {
                _ if self.has("end") => Err(Invalid::new("the table has both end and through", "keep one")),
                Written::Date(date) => Written::Date(date.tomorrow().unwrap_or(date)).instant(zone),
                _ => Err(Invalid::expected(
                    "a date",
                    text,
                    "write through = 2026-06-30, or use end for a time",
                )),
            })?;
        Ok(self.instant("end", zone)?.or(through))
    }

    /// One value may stand for a list of one.
    pub(super) fn list<T: FromStr<Err = Invalid>>(&self, key: &'static str) -> Read<Vec<T>> {
        let Some(values) = self.item(key).and_then(Item::as_array) else {
            return Ok(self.optional(key)?.into_iter().collect());
        };
        let parse = |value: &Value| self.source.typed(value).unwrap_or_default().parse();
        values.iter().map(parse).collect::<Result<_, _>>().map_err(|invalid| self.diagnostic_at(key, invalid))
    }

    fn tables_in(&self, item: &'a Item) -> Option<Vec<Self>> {
        let fields = |table: &'a dyn TableLike, span| {
            Self::new(self.source, table, self.source.line(span).unwrap_or(self.line))
        };
        match item {
            Item::ArrayOfTables(tables) => {
                Some(tables.iter().map(|table| fields(table, table.span())).collect())
            }
            Item::Value(Value::Array(values)) => {
                values.iter().map(|value| Some(fields(value.as_inline_table()?, value.span()))).collect()
            }
            _ => Some(vec![fields(item.as_table_like()?, item.span())]),
        }
    }

    /// One table may stand for a list of one.
    pub(super) fn tables(&self, key: &'static str) -> Read<Vec<Self>> {
        let Some(item) = self.item(key) else { return Ok(Vec::new()) };
        self.tables_in(item).ok_or_else(|| {
            self.diagnostic_at(
                key,
                Invalid::new("expected tables", "write each under a [[...]] heading or in { }"),
            )
        })
    }

    /// Reads each table under `key`, refusing keys that `read` did not ask for.
    pub(super) fn each<T>(&self, key: &'static str, read: impl Fn(&Self) -> Read<T>) -> Read<Vec<T>> {
        self.tables(key)?
            .iter()
            .map(|fields| read(fields).and_then(|value| fields.finish().map(|()| value)))
            .collect()
    }

    /// Refuses any key that has not been asked for.
    pub(super) fn finish(&self) -> Read<()> {
        let mut asked = self.asked.borrow().clone();
        let Some((unknown, _)) = self.table.iter().find(|(key, _)| !asked.contains(key)) else {
            return Ok(());
        };
        asked.sort_unstable();
        asked.dedup();
        let remedy = match asked.iter().find(|key| is_typo(unknown, key)) {
            Some(meant) => format!("write {meant}"),
            None => format!("remove it; this table takes {}", asked.join(", ")),
        };
        Err(self.diagnostic_at(unknown, Invalid::new("there is no such key", remedy)))
    }
}

fn is_typo(found: &str, meant: &str) -> bool {
    strsim::damerau_levenshtein(&found.to_lowercase(), meant) <= 1 + meant.len() / 8
}
