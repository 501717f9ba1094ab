//! The folder of the saved history. Its manifest lists the tables that count, and is replaced whole.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gpuledger_frames::{sync_folder, write_whole};
use parking_lot::Mutex;
use prost::Message;

use super::files::{Files, Reach};
use super::shelves::{Bounds, Shelf};
use super::tiles::{pack_leaves, unpack_leaves};
use crate::error::Result;
use crate::journal::JournalFile;
use crate::tables::{Stack, Table, TableId};

const MANIFEST: &str = "manifest";
/// Change this with the layout of any of the files, so that old ones are made again.
const MAGIC: &[u8] = b"GLHIST02";

/// In its file, it comes after the magic and before its own CRC-32.
#[derive(Message)]
struct Manifest {
    #[prost(message, required, tag = "1")]
    reach: Reach,
    #[prost(message, repeated, tag = "2")]
    shelves: Vec<ListedShelf>,
    /// In the order of [`Files::stacks`].
    #[prost(message, repeated, tag = "3")]
    stacks: Vec<ListedStack>,
    #[prost(bytes, tag = "4")]
    edge: Vec<u8>,
}

#[derive(Message)]
struct ListedShelf {
    #[prost(sint64, tag = "1")]
    number: i64,
    #[prost(message, required, tag = "2")]
    table: TableId,
    #[prost(message, required, tag = "3")]
    bounds: Bounds,
}

#[derive(Message)]
struct ListedStack {
    #[prost(message, repeated, tag = "1")]
    tables: Vec<TableId>,
}

#[derive(Debug)]
pub(crate) struct HistoryFolder {
    pub(super) path: PathBuf,
    pub(super) journal: Arc<JournalFile>,
    /// The tables that the manifest on disk lists.
    listed: Mutex<Vec<Arc<Table>>>,
}

impl HistoryFolder {
    /// Call only under the ledger's lock.
    pub(crate) fn new(path: PathBuf, journal: Arc<JournalFile>) -> Self {
        Self { path, journal, listed: Mutex::default() }
    }

    /// The files that the manifest lists, or none if they are of no use. All other files are deleted.
    pub(super) fn load(&self) -> Files {
        let manifest = self.path.join(MANIFEST);
        let files = match fs::read(&manifest) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            bytes => {
                let files =
                    bytes.ok().and_then(|bytes| self.decode(&bytes)).filter(|files| self.is_usable(files));
                if files.is_none() {
                    tracing::warn!(
                        "the saved history does not match the journal; rebuilding it from the journal"
                    );
                }
                files
            }
        };

        let mut used: HashSet<&Path> =
            files.iter().flat_map(Files::tables).map(|table| table.path()).collect();
        used.extend(files.is_some().then_some(manifest.as_path()));
        for path in fs::read_dir(&self.path).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if !used.contains(path.as_path()) {
                let _ = fs::remove_file(path);
            }
        }
        let files = files.unwrap_or_default();
        self.keep_only(&files);
        files
    }

    fn is_usable(&self, files: &Files) -> bool {
        let is_whole =
            |table: &Arc<Table>| table.path().metadata().is_ok_and(|file| file.len() == table.size());
        files.reach.last_frame.is_none_or(|frame| self.journal.has_frame(frame))
            && files.tables().all(is_whole)
    }

    fn decode(&self, bytes: &[u8]) -> Option<Files> {
        let (content, crc) = bytes.strip_prefix(MAGIC)?.split_last_chunk()?;
        let manifest = Manifest::decode(content)
            .ok()
            .filter(|_| crc32fast::hash(content) == u32::from_le_bytes(*crc))?;

        let table = |id: TableId| Arc::new(Table::new(&self.path, id));
        let shelf = |listed: ListedShelf| {
            (listed.number, Shelf { table: table(listed.table), bounds: listed.bounds })
        };
        let stacks: [ListedStack; 4] = manifest.stacks.try_into().ok()?;
        let [names, contracts, residents, tiles] =
            stacks.map(|listed| Stack(listed.tables.into_iter().map(table).collect()));
        Some(Files {
            reach: manifest.reach,
            shelves: manifest.shelves.into_iter().map(shelf).collect(),
            names,
            contracts,
            residents,
            tiles,
            edge: unpack_leaves(&manifest.edge),
        })
    }

    /// Makes `files` those that the next start loads.
    pub(super) fn publish(&self, files: &Files) -> Result<()> {
        let shelf = |(number, shelf): (&i64, &Shelf)| ListedShelf {
            number: *number,
            table: shelf.table.id(),
            bounds: shelf.bounds,
        };
        let stack = |stack: &Stack| ListedStack { tables: stack.0.iter().map(|table| table.id()).collect() };
        let manifest = Manifest {
            reach: files.reach,
            shelves: files.shelves.iter().map(shelf).collect(),
            stacks: files.stacks().map(stack).into(),
            edge: pack_leaves(&files.edge),
        };
        let content = manifest.encode_to_vec();

        // The tables' names must be on disk before a manifest lists them.
        sync_folder(&self.path)?;
        write_whole(
            &self.path.join(MANIFEST),
            &[MAGIC, &content, &crc32fast::hash(&content).to_le_bytes()].concat(),
        )?;
        self.keep_only(files);
        Ok(())
    }

    /// The tables that were listed before and are not now are deleted once their last reader has finished.
    fn keep_only(&self, files: &Files) {
        let mut listed = self.listed.lock();
        listed.iter().for_each(|table| table.set_kept(false));
        files.tables().for_each(|table| table.set_kept(true));
        *listed = files.tables().cloned().collect();
    }
}
