//! JSON and JSON Lines: tables, contracts, Slurm's jobs and the answers of a Prometheus.

use std::cell::Cell;
use std::fmt;
use std::io::{self, BufReader, Read};

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::decode::{Rows, Source, Text, unreadable};
use crate::outcome::Diagnostic;
use crate::terms::top_level_keys;
use crate::tools::{is_sacct, is_series};

/// The largest size of one entry of an array, one line of JSON Lines, or a file that is one object.
const VALUE_BYTES_MAX: u64 = 128 << 20;
const COLUMNS_MAX: usize = 1000;

/// What a JSON file turns out to hold.
pub(super) enum Content {
    /// The entries, rewritten as CSV with a header above the first.
    Table(Source),
    Contracts,
    Prometheus(Value),
    Sacct(Value),
    Nothing,
}

/// A reader that fails once one value is too large.
struct Bounded<'a> {
    inner: BufReader<Text>,
    /// The bytes read since the last entry was added to the [`Table`].
    value_bytes: &'a Cell<u64>,
}

impl Read for Bounded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.inner.read(buffer)?;
        self.value_bytes.set(self.value_bytes.get() + length as u64);
        if self.value_bytes.get() > VALUE_BYTES_MAX {
            Err(io::Error::other("one value is over 128 MiB"))
        } else {
            Ok(length)
        }
    }
}

/// Collects objects as rows, with a column for each key that any of them has.
struct Table<'a> {
    titles: Vec<String>,
    rows: Rows,
    value_bytes: &'a Cell<u64>,
}

impl Table<'_> {
    fn push(&mut self, entry: Value) -> Result<(), String> {
        self.value_bytes.set(0);
        let Value::Object(members) = entry else { return Err("an entry is not an object".to_owned()) };
        let mut cells = vec![String::new(); self.titles.len()];
        for (title, value) in members {
            let text = match value {
                Value::Null => String::new(),
                Value::String(text) => text.replace(['\n', '\r'], " "),
                other => other.to_string(),
            };
            match self.titles.iter().position(|known| *known == title) {
                Some(index) => cells[index] = text,
                None if self.titles.len() == COLUMNS_MAX => {
                    return Err(format!("the entries have over {COLUMNS_MAX} keys"));
                }
                None => {
                    self.titles.push(title);
                    cells.push(text);
                }
            }
        }
        self.rows.push(&cells).map_err(|error| error.to_string())
    }
}

impl<'de> Visitor<'de> for &mut Table<'_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(entry) = entries.next_element()? {
            self.push(entry).map_err(A::Error::custom)?;
        }
        Ok(())
    }
}

fn holds_terms(members: &Map<String, Value>) -> bool {
    let is_nested = |value: &Value| value.is_array() || value.is_object();
    top_level_keys()
        .any(|key| members.iter().any(|(name, value)| name.trim_end_matches('s') == key && is_nested(value)))
}

/// Whether `head` begins the result of a Prometheus query, saved without the answer around it.
fn is_bare_result(head: &str) -> bool {
    let Some(entries) = head.trim_start().strip_prefix('[') else { return false };
    let members = entries.trim_start().trim_start_matches('{').trim_start();
    let Some(after_key) = members.strip_prefix("\"metric\"") else { return false };
    after_key.trim_start().trim_start_matches(':').trim_start().starts_with('{')
}

fn is_prometheus_answer(value: &Value) -> bool {
    let has = |key: &str| value.get(key).is_some();
    let has_result = is_series(&value["result"][0]) || is_series(&value["data"]["result"][0]);
    has_result || (has("status") && (has("data") || has("error")))
}

/// Takes the entries out of an object that wraps a table, such as `{"allocations": [...]}`.
fn take_wrapped_entries(value: &mut Value) -> Result<Option<Vec<Value>>, Diagnostic> {
    let Some(members) = value.as_object_mut() else { return Ok(None) };
    let arrays = members.values_mut().filter_map(Value::as_array_mut);
    let mut tables: Vec<_> = arrays.filter(|array| array.first().is_some_and(Value::is_object)).collect();
    if tables.len() > 1 {
        return Err(Diagnostic::new(0, "the JSON holds several tables", "put each in a file of its own"));
    }
    Ok(tables.pop().map(std::mem::take))
}

fn bad_json(line: usize, problem: impl fmt::Display) -> Diagnostic {
    Diagnostic::new(
        line as u64,
        format!("the JSON cannot be read: {problem}"),
        "correct it, and save it as UTF-8",
    )
}

fn parse_error(error: serde_json::Error) -> Diagnostic {
    bad_json(error.line(), error)
}

/// Reads one object, or JSON Lines, into `table`. If the first value shows that the file is not a table,
/// returns what it is instead.
fn read_objects(
    mut values: impl Iterator<Item = serde_json::Result<Value>>,
    table: &mut Table,
) -> Result<Option<Content>, Diagnostic> {
    let Some(first) = values.next() else { return Ok(None) };
    let mut first = first.map_err(parse_error)?;
    if is_sacct(&first) {
        if values.next().is_some() {
            return Err(bad_json(0, "there are several exports, where a file holds one"));
        }
        return Ok(Some(Content::Sacct(first)));
    }
    if is_prometheus_answer(&first) {
        if values.next().is_some() {
            return Err(bad_json(0, "there are several answers, where a file holds one"));
        }
        return Ok(Some(Content::Prometheus(first)));
    }
    if first.as_object().is_some_and(holds_terms) {
        return Ok(Some(Content::Contracts));
    }

    for entry in take_wrapped_entries(&mut first)?.unwrap_or(vec![first]) {
        table.push(entry).map_err(|problem| bad_json(1, problem))?;
    }
    for (line, value) in (2..).zip(values) {
        table.push(value.map_err(parse_error)?).map_err(|problem| bad_json(line, problem))?;
    }
    Ok(None)
}

pub(super) fn read_json(text: Text) -> Result<Content, Diagnostic> {
    let head = text.head();
    let value_bytes = Cell::new(0);
    let mut table =
        Table { titles: Vec::new(), rows: Rows::new().map_err(unreadable)?, value_bytes: &value_bytes };
    let bounded = Bounded { inner: BufReader::new(text), value_bytes: &value_bytes };
    let mut reader = serde_json::Deserializer::from_reader(bounded);

    if is_bare_result(&head) {
        let result = Value::deserialize(&mut reader).map_err(parse_error)?;
        reader.end().map_err(parse_error)?;
        return Ok(Content::Prometheus(result));
    }
    if head.trim_start().starts_with('[') {
        reader.deserialize_seq(&mut table).map_err(parse_error)?;
        reader.end().map_err(parse_error)?;
    } else if let Some(content) = read_objects(reader.into_iter(), &mut table)? {
        return Ok(content);
    }

    if table.titles.is_empty() {
        return Ok(Content::Nothing);
    }
    table.rows.finish(Some(&table.titles)).map(Content::Table).map_err(unreadable)
}
