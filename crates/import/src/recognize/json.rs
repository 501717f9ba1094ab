//! JSON and JSON Lines: tables, contracts, Slurm's jobs and the answers of a Prometheus.

use std::cell::Cell;
use std::io::{self, BufReader, Read};

use serde::de::{Deserialize, Deserializer, Error, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::decode::{Rows, Source, Text, unreadable};
use crate::outcome::Diagnostic;
use crate::terms::{BUSINESS, GRANTS};
use crate::tools::{is_sacct, is_series};

/// Of one entry of an array, one line of JSON Lines, or a file that is one object.
const VALUE_BYTES_MAX: u64 = 128 << 20;
const COLUMNS_MAX: usize = 1000;

pub(crate) enum Content {
    /// As CSV, with a header above the first entry.
    Table(Source),
    Contracts,
    Prometheus(Value),
    Sacct(Value),
    Nothing,
}

struct Bounded<'a>(BufReader<Text>, &'a Cell<u64>);

impl Read for Bounded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        self.1.set(self.1.get() + length as u64);
        if self.1.get() > VALUE_BYTES_MAX {
            Err(io::Error::other("one value is over 128 MiB"))
        } else {
            Ok(length)
        }
    }
}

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

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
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
    let keys = ["contract", "price", "model"]
        .into_iter()
        .chain(GRANTS.map(|grant| grant.key))
        .chain(BUSINESS.map(|it| it.0));
    let is_nested = |value: &Value| value.is_array() || value.is_object();
    keys.into_iter()
        .any(|key| members.iter().any(|(name, value)| name.trim_end_matches('s') == key && is_nested(value)))
}

pub(crate) fn read_json(text: Text) -> Result<Content, Diagnostic> {
    let (is_array, value_bytes) = (text.head().trim_start().starts_with('['), Cell::new(0));
    let first_entry = text
        .head()
        .trim_start()
        .strip_prefix('[')
        .map(|rest| rest.trim_start().trim_start_matches('{').trim_start().to_owned());
    // The result of a Prometheus query, saved without what surrounds it.
    let is_result = first_entry.is_some_and(|entry| {
        let rest = entry
            .strip_prefix("\"metric\"")
            .map(|rest| rest.trim_start().trim_start_matches(':').trim_start());
        rest.is_some_and(|value| value.starts_with('{'))
    });
    let mut table =
        Table { titles: Vec::new(), rows: Rows::new().map_err(unreadable)?, value_bytes: &value_bytes };
    let mut reader = serde_json::Deserializer::from_reader(Bounded(BufReader::new(text), &value_bytes));
    let fault = |line: usize, problem: &dyn std::fmt::Display| {
        Diagnostic::new(
            line as u64,
            format!("the JSON cannot be read: {problem}"),
            "correct it, and save it as UTF-8",
        )
    };
    if is_result {
        let result = Value::deserialize(&mut reader).and_then(|result| reader.end().map(|()| result));
        return result.map(Content::Prometheus).map_err(|error| fault(error.line(), &error));
    } else if is_array {
        reader
            .deserialize_seq(&mut table)
            .and_then(|()| reader.end())
            .map_err(|error| fault(error.line(), &error))?;
    } else {
        let mut values = reader.into_iter::<Value>().enumerate();
        while let Some((index, value)) = values.next() {
            let mut value = value.map_err(|error| fault(error.line(), &error))?;
            if index == 0 && is_sacct(&value) {
                let more = fault(0, &"there are several exports, where a file holds one");
                return if values.next().is_none() { Ok(Content::Sacct(value)) } else { Err(more) };
            }
            let has_result = [&value["result"][0], &value["data"]["result"][0]].into_iter().any(is_series);
            let entries = match value.as_object_mut().filter(|_| index == 0) {
                Some(members)
                    if has_result
                        || (members.contains_key("status")
                            && ["data", "error"].iter().any(|key| members.contains_key(*key))) =>
                {
                    let more = fault(0, &"there are several answers, where a file holds one");
                    return if values.next().is_none() { Ok(Content::Prometheus(value)) } else { Err(more) };
                }
                Some(members) if holds_terms(members) => return Ok(Content::Contracts),
                // Such as {"allocations": [...]}.
                Some(members) => {
                    let mut lists: Vec<_> = members
                        .values_mut()
                        .filter_map(Value::as_array_mut)
                        .filter(|it| it.first().is_some_and(Value::is_object))
                        .collect();
                    if lists.len() > 1 {
                        return Err(Diagnostic::new(
                            0,
                            "the JSON holds several tables",
                            "put each in a file of its own",
                        ));
                    }
                    lists.pop().map(std::mem::take)
                }
                None => None,
            };
            entries
                .unwrap_or(vec![value])
                .into_iter()
                .try_for_each(|entry| table.push(entry))
                .map_err(|problem| fault(index + 1, &problem))?;
        }
    }
    if table.titles.is_empty() {
        return Ok(Content::Nothing);
    }
    table.rows.finish(Some(&table.titles)).map(Content::Table).map_err(unreadable)
}
