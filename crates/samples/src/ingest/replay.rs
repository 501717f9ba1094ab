//! Reads sample logs back into memory. It changes no file.

use std::path::Path;

use gpuledger_api::store::LoggedBatches;
use gpuledger_core::Instant;
use gpuledger_frames::{FIRST_OFFSET, Frame, Magic, Reader, numbered_files, numbered_path};
use prost::Message;

use crate::codec::LogDictionary;
use crate::error::Result;
use crate::folder::{LOG_EXTENSION, LOGS};
use crate::head::Head;
use crate::position::Tick;

pub const LOG_MAGIC: Magic = *b"GLSMPL01";

/// The samples of some logs.
pub struct ReplayedLogs {
    pub(super) numbers: Vec<i64>,
    pub(super) head: Head,
    /// Where the last log's whole frames end.
    pub(super) last_length: u64,
    /// What the last log's next frame may leave out.
    pub(super) dictionary: LogDictionary,
}

impl ReplayedLogs {
    /// Reads all the logs of the ledger in `root`, before its journal has said which are sealed. Nearly always none is.
    pub fn ahead(root: &Path) -> Result<Self> {
        let folder = root.join(LOGS);
        Self::read(&folder, numbered_files(&folder, LOG_EXTENSION)?)
    }

    /// The last log may be torn at its end, or not have been made yet.
    pub(super) fn read(folder: &Path, numbers: Vec<i64>) -> Result<Self> {
        let mut head = Head::default();
        let mut last_length = FIRST_OFFSET;
        let mut dictionary = LogDictionary::default();
        for number in &numbers {
            dictionary = LogDictionary::default();
            let path = numbered_path(folder, *number, LOG_EXTENSION);
            let is_last = Some(number) == numbers.last();
            if is_last && !path.exists() {
                break;
            }

            let mut reader = Reader::open(&path, LOG_MAGIC)?;
            while let Some(frame) = reader.next_frame()? {
                replay_frame(&mut head, &path, &frame, &mut dictionary)?;
            }
            if is_last {
                last_length = reader.offset();
            } else {
                reader.expect_end()?;
            }
        }
        Ok(Self { numbers, head, last_length, dictionary })
    }
}

/// Returns the tick of the frame's last batch.
pub(super) fn replay_frame(
    head: &mut Head,
    path: &Path,
    frame: &Frame,
    dictionary: &mut LogDictionary,
) -> Result<Tick> {
    let damaged =
        |problem: &dyn ToString| gpuledger_frames::Error::damaged(path, frame.offset, problem.to_string());
    let logged = LoggedBatches::decode(frame.payload.as_slice()).map_err(|error| damaged(&error))?;
    let recorded = Instant::from_millis(logged.record_time_ms).map_err(|invalid| damaged(&invalid))?;
    let mut batches = Vec::with_capacity(logged.batches.len());
    for batch in logged.batches {
        batches.push(dictionary.read(batch, batches.last()).map_err(|invalid| damaged(&invalid))?);
    }
    let first = Tick { position: logged.first_position, recorded };
    let last = head.insert_frame(&batches, first, frame.payload.len());
    Ok(last.ok_or_else(|| damaged(&"a batch cannot be decoded"))?)
}
