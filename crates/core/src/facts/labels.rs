//! Labels say whose use something was, such as a team's. They change no amount, only how it is broken down.

use std::collections::BTreeMap;
use std::sync::Arc;

/// Keys with their values. Most rows have none, and those take no memory.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Labels(Option<Arc<[(String, String)]>>);

/// Keys are kept in lower case, and a key with no value is left out.
impl FromIterator<(String, String)> for Labels {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(pairs: I) -> Self {
        let tidied = pairs.into_iter().map(|(key, value)| (Self::key(&key), value.trim().to_owned()));
        let by_key: BTreeMap<String, String> = tidied.filter(|(_, value)| !value.is_empty()).collect();
        Self((!by_key.is_empty()).then(|| by_key.into_iter().collect()))
    }
}

impl Labels {
    /// What stands before a label's key in the title of a column.
    pub const COLUMN_PREFIX: &str = "label:";

    /// The form in which a key is kept and compared.
    pub fn key(written: &str) -> String {
        written.trim().to_lowercase()
    }

    /// In order of key.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().flat_map(|pairs| pairs.iter()).map(|(key, value)| (key.as_str(), value.as_str()))
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find_map(|(own, value)| (own == key).then_some(value))
    }
}
