//! Reads the keys of one table of a TOML file that holds secrets. No message quotes a value.

use anyhow::{Context, Result, anyhow, bail};
use toml_edit::Table;

use super::settings::Source;

pub(crate) struct Keys<'a> {
    source: &'a Source<'a>,
    table: &'a Table,
}

impl<'a> Keys<'a> {
    /// Refuses a table with a key that is not `known`. `what` names the table in that message.
    pub(crate) fn new(source: &'a Source<'a>, table: &'a Table, what: &str, known: &[&str]) -> Result<Self> {
        if let Some((key, _)) = table.iter().find(|(key, _)| !known.contains(key)) {
            bail!("there is no key {key:?}; {what} takes {}", known.join(", "));
        }
        Ok(Self { source, table })
    }

    /// One value counts as a list, and a key that is absent as an empty one.
    pub(crate) fn list(&self, key: &str) -> Result<Vec<String>> {
        let Some(item) = self.table.get(key) else { return Ok(Vec::new()) };
        let values = self
            .source
            .values(item)
            .with_context(|| format!("{key}: it holds a table; write it as key = value"))?;
        Ok(values.iter().map(|value| value.to_string_lossy().trim().to_owned()).collect())
    }

    pub(crate) fn one(&self, key: &str) -> Result<String> {
        let [value] =
            self.list(key)?.try_into().map_err(|_| anyhow!("{key}: it needs one value; give that"))?;
        Ok(value)
    }

    pub(crate) fn one_or(&self, key: &str, default: &str) -> Result<String> {
        if self.table.contains_key(key) { self.one(key) } else { Ok(default.to_owned()) }
    }

    /// A key that is absent is off.
    pub(crate) fn is_on(&self, key: &str) -> Result<bool> {
        let given = self.table.get(key).map_or(Some(false), |item| item.as_bool());
        given.with_context(|| format!("{key}: it is on or off; write true or false"))
    }
}
