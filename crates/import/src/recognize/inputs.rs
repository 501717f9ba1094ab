//! Turns the paths that a user gave into the list of files to read, in order.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use gpuledger_core::Invalid;

use crate::outcome::{Problem, Problems};
use crate::tools::Backfill;

/// In a folder, a file with one of these extensions may be documentation or a script, so it is skipped if it
/// is not recognised.
const COMPANION_EXTENSIONS: [&str; 8] = ["json", "md", "rst", "html", "pdf", "png", "py", "sh"];

/// One file to read, or one backfill from Prometheus.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Input {
    pub path: PathBuf,
    /// The name that stands for the node of a log that does not say where it is from.
    pub(super) label: String,
    /// Whether a file that is not recognised gives a note in place of an error.
    pub(super) may_be_skipped: bool,
    pub(super) backfill: Option<Backfill>,
}

impl Input {
    fn new(path: PathBuf, is_in_folder: bool) -> Self {
        let unpacked = if path.extension().is_some_and(|extension| extension == "gz") {
            path.with_extension("")
        } else {
            path.clone()
        };
        let label = if path == Path::new("-") { "stdin".to_owned() } else { text_of(unpacked.file_stem()) };
        let is_companion = COMPANION_EXTENSIONS.contains(&text_of(path.extension()).to_lowercase().as_str())
            || label.eq_ignore_ascii_case("readme");
        Self { path, label, may_be_skipped: is_in_folder && is_companion, backfill: None }
    }

    pub fn of_prometheus(backfill: Backfill) -> Self {
        // Messages show the path, so it must not be the address, which may hold a password.
        Self { backfill: Some(backfill), ..Self::new("prometheus".into(), false) }
    }

    /// The size in bytes or, for a backfill, the length of its range in milliseconds. 0 if it is not known.
    pub fn size(&self) -> u64 {
        match &self.backfill {
            Some(backfill) => backfill.span.length().cast_unsigned(),
            None => self.path.metadata().map_or(0, |metadata| metadata.len()),
        }
    }
}

fn text_of(name: Option<&OsStr>) -> String {
    name.unwrap_or_default().to_string_lossy().into_owned()
}

/// A folder stands for the files in it and in its folders, by name, hidden ones aside.
pub fn expand(paths: &[PathBuf]) -> Result<Vec<Input>, Problems> {
    let mut inputs = Vec::new();
    for path in paths {
        let before = inputs.len();
        if !path.is_dir() {
            inputs.push(Input::new(path.clone(), false));
        } else if let Err(error) = add_folder(path, &mut inputs) {
            return Err(refusal(
                path,
                format!("the folder cannot be read: {error}"),
                "check its permissions",
            ));
        } else if inputs.len() == before {
            return Err(refusal(path, "the folder holds no files".to_owned(), "check the path"));
        }
    }
    qualify_shared_labels(&mut inputs);
    Ok(inputs)
}

/// Logs of the same name in different folders are from different nodes, so their labels get the folder too.
fn qualify_shared_labels(inputs: &mut [Input]) {
    let mut folders: HashMap<String, Vec<PathBuf>> = HashMap::new();
    let folder_of = |input: &Input| input.path.parent().map(Path::to_owned).unwrap_or_default();
    for input in inputs.iter() {
        folders.entry(input.label.clone()).or_default().push(folder_of(input));
    }
    for input in inputs {
        let own = folder_of(input);
        if folders.get(&input.label).is_some_and(|all| all.iter().any(|folder| *folder != own)) {
            input.label = own.join(&input.label).to_string_lossy().into_owned();
        }
    }
}

fn add_folder(folder: &Path, inputs: &mut Vec<Input>) -> std::io::Result<()> {
    let mut entries = fs::read_dir(folder)?.collect::<Result<Vec<_>, _>>()?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let name = text_of(Some(&entry.file_name()));
        // Editors' locks and backups would be read as later versions.
        if name.starts_with(['.', '~', '#']) || name.ends_with('~') {
            continue;
        }
        if entry.file_type()?.is_dir() {
            // A ledger kept beside its input is not input.
            if !entry.path().join("FORMAT").exists() {
                add_folder(&entry.path(), inputs)?;
            }
        } else {
            inputs.push(Input::new(entry.path(), true));
        }
    }
    Ok(())
}

fn refusal(path: &Path, problem: String, remedy: &str) -> Problems {
    Problems(vec![Problem { path: path.to_owned(), line: 0, invalid: Invalid::new(problem, remedy) }])
}
