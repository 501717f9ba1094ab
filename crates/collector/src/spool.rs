//! Batches that the server has not yet answered, in numbered files of frames.
//!
//! A file is deleted once all of it is answered. No finer record is kept: after a restart the
//! oldest file is sent from its beginning, and the server counts each batch once.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use gpuledger_api::v1;
use gpuledger_frames::{
    AtPath, FIRST_OFFSET, FolderLock, Magic, Reader, Writer, create_folder, numbered_files, numbered_path,
    write_whole,
};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Notify;

use crate::{Error, Result};

const FORMAT: &str = "gpuledger spool format 1\n";
/// Each frame is an encoded `StreamSamplesRequest`.
const MAGIC: Magic = *b"GLSPOOL1";
const EXTENSION: &str = "spool";
/// Also the most that a restart sends again.
const FILE_BYTES_MAX: u64 = 1 << 20;

/// Where a frame begins.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mark {
    file: i64,
    offset: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Stored {
    OnDisk,
    NoRoom,
}

pub(crate) struct Spooled {
    pub(crate) request: v1::StreamSamplesRequest,
    pub(crate) start: Mark,
    pub(crate) end: Mark,
}

#[derive(Default)]
struct Files {
    /// The durable length of each file.
    lengths: BTreeMap<i64, u64>,
    /// Everything before it is answered.
    answered: Mark,
    last_number: i64,
}

impl Files {
    fn waiting_bytes(&self) -> u64 {
        let first =
            |number: i64| if number == self.answered.file { self.answered.offset } else { FIRST_OFFSET };
        self.lengths.iter().map(|(number, length)| length.saturating_sub(first(*number))).sum()
    }
}

pub(crate) struct Spool {
    folder: PathBuf,
    bytes_max: u64,
    /// Never a file of an earlier run, so a torn write just ends its file.
    writer: Mutex<Option<(i64, Writer)>>,
    files: Mutex<Files>,
    pub(crate) grown: Notify,
    _lock: FolderLock,
}

impl Spool {
    pub(crate) fn open(folder: &Path, bytes_max: u64) -> Result<Self> {
        let format = folder.join("FORMAT");
        match fs::read_to_string(&format) {
            Ok(text) if text == FORMAT => {}
            Ok(_) => {
                let problem = "this is not a spool that this gpuledger reads; give a folder of its own, or use a newer gpuledger";
                return Err(Error::Spool { path: folder.to_owned(), problem });
            }
            Err(error) if error.kind() == ErrorKind::NotFound => create_folder(folder)?,
            Err(error) => return Ok(Err(error).at_path(folder)?),
        }
        let lock = FolderLock::take(folder)?;
        if !format.exists() {
            write_whole(&format, FORMAT.as_bytes())?;
        }
        let mut files = Files::default();
        for number in numbered_files(folder, EXTENSION)? {
            let path = numbered_path(folder, number, EXTENSION);
            files.lengths.insert(number, fs::metadata(&path).at_path(&path)?.len());
            files.last_number = number;
        }
        let (writer, files) = (Mutex::default(), Mutex::new(files));
        Ok(Self { folder: folder.to_owned(), bytes_max, writer, files, grown: Notify::new(), _lock: lock })
    }

    fn path(&self, number: i64) -> PathBuf {
        numbered_path(&self.folder, number, EXTENSION)
    }

    pub(crate) fn append(&self, batch: v1::SampleBatch) -> Result<Stored> {
        let payload = v1::StreamSamplesRequest { batch: Some(batch) }.encode_to_vec();
        let mut open = self.writer.lock();
        let files = self.files.lock();
        let waiting = files.waiting_bytes();
        if waiting > 0 && waiting + payload.len() as u64 > self.bytes_max {
            return Ok(Stored::NoRoom);
        }
        let current = open.take().filter(|(number, writer)| {
            files.lengths.contains_key(number) && writer.length() < FILE_BYTES_MAX.min(self.bytes_max / 4)
        });
        let next = files.last_number + 1;
        drop(files);
        let (number, writer) = open.insert(match current {
            Some(current) => current,
            None => (next, Writer::open(&self.path(next), MAGIC, |_| Ok::<(), Error>(()))?),
        });
        writer.append(&payload)?;
        let mut files = self.files.lock();
        files.lengths.insert(*number, writer.length());
        files.last_number = *number;
        self.grown.notify_one();
        Ok(Stored::OnDisk)
    }

    pub(crate) fn first_unanswered(&self) -> Mark {
        self.files.lock().answered
    }

    /// Up to `count_max` batches from `from` on. A damaged file is set aside, so that the rest go out.
    pub(crate) fn read(&self, from: Mark, count_max: usize) -> Result<Vec<Spooled>> {
        let mut batches = Vec::new();
        // One view of all lengths: a file is known to be finished only once the next is in it.
        let lengths = self.files.lock().lengths.clone();
        for (&file, &length) in lengths.range(from.file..) {
            let start = from.max(Mark { file, offset: FIRST_OFFSET });
            match self.read_file(start, length, count_max, &mut batches) {
                Ok(()) => {}
                Err(gpuledger_frames::Error::Damaged { path, offset, .. }) => {
                    self.set_aside(file, &path, offset)?
                }
                Err(gpuledger_frames::Error::Io { path, cause }) if cause.kind() == ErrorKind::NotFound => {
                    tracing::error!(file = ?path, "a spool file was deleted, so its time will be unobserved");
                    self.files.lock().lengths.remove(&file);
                }
                Err(error) => return Err(error.into()),
            }
        }
        Ok(batches)
    }

    fn read_file(
        &self,
        mut start: Mark,
        length: u64,
        count_max: usize,
        batches: &mut Vec<Spooled>,
    ) -> std::result::Result<(), gpuledger_frames::Error> {
        if start.offset >= length || batches.len() >= count_max {
            return Ok(());
        }
        let path = self.path(start.file);
        let mut reader = Reader::open(&path, MAGIC)?;
        reader.seek(start.offset, length)?;
        while batches.len() < count_max {
            let Some(frame) = reader.next_frame()? else { break };
            let request = Message::decode(frame.payload.as_slice())
                .map_err(|error| gpuledger_frames::Error::damaged(&path, start.offset, error))?;
            let end = Mark { offset: reader.offset(), ..start };
            batches.push(Spooled { request, start, end });
            start = end;
        }
        Ok(())
    }

    /// What comes before the damage stays in the spool; a copy of the whole file is kept.
    fn set_aside(&self, number: i64, path: &Path, offset: u64) -> Result<()> {
        let kept = self.folder.join(format!("{}.damaged", hex::encode(rand::random::<[u8; 8]>())));
        fs::copy(path, &kept).at_path(&kept)?;
        tracing::error!(file = ?path, offset, ?kept, "a spool file is damaged, so the time in the rest of it will be unobserved");
        let mut writer = self.writer.lock();
        writer.take_if(|(open, _)| *open == number);
        self.files.lock().lengths.insert(number, offset);
        Ok(())
    }

    /// Keeps the batch at `start`, which the server refused, for someone to look at.
    pub(crate) fn keep_refused(&self, start: Mark) -> Result<()> {
        let mut refused = Writer::open(&self.folder.join("refused"), MAGIC, |_| Ok::<(), Error>(()))?;
        if let Some(batch) = self.read(start, 1)?.pop().filter(|_| refused.length() < self.bytes_max / 16) {
            refused.append(&batch.request.encode_to_vec())?;
        }
        Ok(())
    }

    /// Everything before `mark` is answered.
    pub(crate) fn release(&self, mark: Mark) {
        let mut files = self.files.lock();
        files.answered = mark;
        let kept = files.lengths.split_off(&mark.file);
        for number in std::mem::replace(&mut files.lengths, kept).into_keys() {
            // One that stays is sent again after a restart, which is harmless.
            let _ = fs::remove_file(self.path(number));
        }
    }

    /// Everything is answered, and nothing more will be appended.
    pub(crate) fn release_all(&self) {
        let file = self.files.lock().last_number + 1;
        self.release(Mark { file, offset: FIRST_OFFSET });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn batch(sequence: i64) -> v1::SampleBatch {
        v1::SampleBatch { stream_id: "s".repeat(100), sequence, series: Vec::new() }
    }

    fn waiting(spool: &Spool) -> Vec<i64> {
        let batches = spool.read(spool.first_unanswered(), 1000).unwrap();
        batches.into_iter().map(|it| it.request.batch.unwrap().sequence).collect()
    }

    fn filled(folder: &Path, bytes_max: u64, sequences: std::ops::Range<i64>) -> Spool {
        let spool = Spool::open(folder, bytes_max).unwrap();
        sequences.for_each(|it| assert_eq!(spool.append(batch(it)).unwrap(), Stored::OnDisk));
        spool
    }

    #[test]
    fn unanswered_batches_outlive_a_restart_and_a_torn_write() {
        let folder = tempfile::tempdir().unwrap();
        let path = filled(folder.path(), 1 << 20, 0..3).path(1);
        let bytes = fs::read(&path).unwrap();
        fs::write(&path, &bytes[..bytes.len() - 5]).unwrap();
        assert_eq!(waiting(&filled(folder.path(), 1 << 20, 7..9)), [0, 1, 7, 8]);
    }

    #[test]
    fn a_full_spool_keeps_what_it_has_and_takes_more_once_that_is_answered() {
        let folder = tempfile::tempdir().unwrap();
        let spool = filled(folder.path(), 1000, 0..8);
        assert_eq!(spool.append(batch(8)).unwrap(), Stored::NoRoom);
        spool.release(spool.read(Mark::default(), 4).unwrap()[3].end);
        assert_eq!(spool.append(batch(8)).unwrap(), Stored::OnDisk);
        assert_eq!(waiting(&spool), [4, 5, 6, 7, 8]);
        assert!(!spool.path(1).exists());
        spool.release_all();
        assert_eq!(numbered_files(folder.path(), EXTENSION).unwrap(), [0; 0]);
    }

    #[test]
    fn damage_costs_the_rest_of_one_file_and_a_copy_is_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = filled(folder.path(), 1 << 20, 0..3).path(1);
        let mut bytes = fs::read(&path).unwrap();
        bytes[180] ^= 1;
        fs::write(&path, &bytes).unwrap();
        let spool = filled(folder.path(), 1 << 20, 7..8);
        assert_eq!(waiting(&spool), [0, 7]);
        assert_eq!(waiting(&spool), [0, 7]);
        let files = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
        let kept: Vec<_> = files.filter(|it| it.extension().is_some_and(|it| it == "damaged")).collect();
        assert_eq!(kept.iter().map(|it| fs::read(it).unwrap()).collect::<Vec<_>>(), [bytes]);
    }

    #[test]
    fn a_folder_of_another_format_is_refused_untouched() {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("FORMAT"), "gpuledger spool format 2\n").unwrap();
        assert!(Spool::open(folder.path(), 1000).err().unwrap().to_string().contains("newer gpuledger"));
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}
