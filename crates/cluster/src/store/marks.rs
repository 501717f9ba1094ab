//! Each leader marks in the store how far the log has got. So a loss shows even if no cache has survived it.

use std::io::ErrorKind;

use super::{Store, store_failure};
use crate::database::{Place, Witness};
use crate::error::Result;

const FOLDER: &str = "marks";

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark {
    pub(crate) place: Place,
    pub(crate) witness: Witness,
}

fn name_of(server_id: &str) -> String {
    format!("{FOLDER}/{server_id}")
}

impl Mark {
    fn parse(text: &str) -> Option<Self> {
        let numbers: Vec<i64> =
            text.split_whitespace().map(str::parse).collect::<std::result::Result<_, _>>().ok()?;
        let [number, nonce, loss_count, last_statement] = *numbers.first_chunk()?;
        Some(Self { place: Place { number, nonce }, witness: Witness { loss_count, last_statement } })
    }
}

impl Store {
    /// Each leader has an object of its own, so that one that was paused cannot overwrite a later mark.
    pub(crate) fn write_mark(&self, server_id: &str, Mark { place, witness }: Mark) -> Result<()> {
        let text =
            format!("{} {} {} {}\n", place.number, place.nonce, witness.loss_count, witness.last_statement);
        self.quick.write(&name_of(server_id), text.into()).map_err(store_failure)
    }

    /// The marks of the other servers, each with its object's name, and whether this server has one.
    pub(crate) fn marks_of_others(&self, server_id: &str) -> Result<(Vec<(String, Mark)>, bool)> {
        let mut names = self.quick.list(FOLDER).map_err(store_failure)?;
        let has_own = names.remove(&name_of(server_id)).is_some();
        let mut marks = Vec::new();
        for name in names.into_keys() {
            let bytes = match self.quick.read_whole(&name) {
                Err(error) if error.kind() == ErrorKind::NotFound => continue,
                read => read.map_err(store_failure)?,
            };
            marks.extend(Mark::parse(&String::from_utf8_lossy(&bytes)).map(|mark| (name, mark)));
        }
        Ok((marks, has_own))
    }

    pub(crate) fn delete_mark(&self, name: &str) -> Result<()> {
        self.quick.delete(name).map_err(store_failure)
    }
}
