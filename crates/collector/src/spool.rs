//! Batches on their way to the server, in numbered files of frames.
//!
//! A file that is wholly answered is kept for a day, in case the server is restored from a backup.
//! No finer record is kept: after a restart the next file is sent from its beginning, and the
//! server counts each batch once.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use gpuledger_api::{clock, v1};
use gpuledger_core::{DAY, Instant, Millis};
use gpuledger_frames::{
    AtPath, FIRST_OFFSET, FolderLock, Magic, Reader, Writer, create_folder, numbered_files, numbered_path,
    write_whole,
};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::Notify;

use crate::error::{Error, Result};

const FORMAT: &str = "gpuledger spool format 1\n";
/// Each frame is an encoded `StreamSamplesRequest`.
const MAGIC: Magic = *b"GLSPOOL1";
const EXTENSION: &str = "spool";
/// Holds the number of the first file that is not wholly answered.
const CURSOR_FILE: &str = "SENT";
/// How long an answered file is kept. It counts from the file's last change, which is when it was answered.
const KEEP_TIME: Millis = DAY;
/// A new file begins at this length, so it is also about the most that a restart sends again.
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

/// A request, and where its batches are in the spool.
pub(crate) struct Spooled {
    pub(crate) request: v1::StreamSamplesRequest,
    pub(crate) start: Mark,
    pub(crate) end: Mark,
}

#[derive(Default)]
struct Files {
    /// The durable length of each file.
    lengths: BTreeMap<i64, u64>,
    /// Everything before this mark is answered.
    answered: Mark,
    last_number: i64,
}

impl Files {
    fn waiting_bytes(&self) -> u64 {
        let first =
            |number: i64| if number == self.answered.file { self.answered.offset } else { FIRST_OFFSET };
        self.lengths
            .range(self.answered.file..)
            .map(|(number, length)| length.saturating_sub(first(*number)))
            .sum()
    }

    /// The oldest file, if it is wholly answered.
    fn oldest_answered(&self) -> Option<i64> {
        self.lengths.keys().next().copied().filter(|number| *number < self.answered.file)
    }
}

pub(crate) struct Spool {
    folder: PathBuf,
    bytes_max: u64,
    /// The file that is being appended to, and its number. It is never a file of an earlier run, so a torn
    /// write just ends its file.
    writer: Mutex<Option<(i64, Writer)>>,
    files: Mutex<Files>,
    /// Notified after each batch that is appended.
    pub(crate) grown: Notify,
    lock: Mutex<FolderLock>,
}

/// Makes the folder a spool if it is not one yet, and takes its lock.
fn claim(folder: &Path) -> Result<FolderLock> {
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
    Ok(lock)
}

impl Spool {
    pub(crate) fn open(folder: &Path, bytes_max: u64) -> Result<Self> {
        let lock = Mutex::new(claim(folder)?);
        let mut files = Files::default();
        for number in numbered_files(folder, EXTENSION)? {
            let path = numbered_path(folder, number, EXTENSION);
            files.lengths.insert(number, fs::metadata(&path).at_path(&path)?.len());
            files.last_number = number;
        }
        // A cursor that is lost or garbled only makes more be sent again.
        let cursor = fs::read_to_string(folder.join(CURSOR_FILE)).ok().and_then(|text| text.parse().ok());
        let file = cursor.filter(|file| (0..=files.last_number + 1).contains(file)).unwrap_or(0);
        files.answered = Mark { file, offset: FIRST_OFFSET };
        let folder = std::path::absolute(folder).at_path(folder)?;
        let spool = Self {
            folder,
            bytes_max,
            writer: Mutex::default(),
            files: Mutex::new(files),
            grown: Notify::new(),
            lock,
        };
        spool.save_cursor(file)?;
        spool.prune(clock::now(), 0);
        Ok(spool)
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    fn path(&self, number: i64) -> PathBuf {
        numbered_path(&self.folder, number, EXTENSION)
    }

    fn save_cursor(&self, file: i64) -> Result<()> {
        let path = self.folder.join(CURSOR_FILE);
        if let Err(error) = write_whole(&path, file.to_string().as_bytes()) {
            // An old cursor left in place could be ahead of the files that come next.
            if path.exists() && fs::remove_file(&path).is_err() {
                return Err(error.into());
            }
        }
        Ok(())
    }

    pub(crate) fn waiting_bytes(&self) -> u64 {
        self.files.lock().waiting_bytes()
    }

    /// Deletes answered files that are old, or that stand in the way of `needed_bytes` more.
    fn prune(&self, now: Instant, needed_bytes: u64) {
        let mut files = self.files.lock();
        while let Some(number) = files.oldest_answered() {
            let changed =
                fs::metadata(self.path(number)).and_then(|file| file.modified()).unwrap_or(UNIX_EPOCH);
            let changed = changed.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as Millis;
            let is_in_the_way =
                files.lengths.values().sum::<u64>().saturating_add(needed_bytes) > self.bytes_max;
            if !is_in_the_way && now.millis() - changed < KEEP_TIME {
                break;
            }
            let _ = fs::remove_file(self.path(number));
            files.lengths.remove(&number);
        }
    }

    /// An empty spool takes a batch of any size. `OnDisk` means that the batch is durable.
    pub(crate) fn append(&self, batch: v1::SampleBatch) -> Result<Stored> {
        let payload = v1::StreamSamplesRequest::from(batch).encode_to_vec();
        let waiting = self.waiting_bytes();
        if waiting > 0 && waiting + payload.len() as u64 > self.bytes_max {
            return Ok(Stored::NoRoom);
        }
        self.prune(clock::now(), payload.len() as u64);
        match self.write(&payload) {
            // On a full disk, new samples matter more than copies of what the server has.
            Err(Error::File(gpuledger_frames::Error::Io { cause, .. }))
                if cause.kind() == ErrorKind::StorageFull =>
            {
                self.prune(clock::now(), u64::MAX);
                self.write(&payload)?;
            }
            written => written?,
        }
        self.grown.notify_one();
        Ok(Stored::OnDisk)
    }

    fn write(&self, payload: &[u8]) -> Result<()> {
        let mut open = self.writer.lock();
        if !self.folder.join(FolderLock::FILE_NAME).exists() {
            tracing::error!("the spool was wiped, so whatever waited in it will be unobserved");
            *self.lock.lock() = claim(&self.folder)?;
        }
        let has_room = |writer: &Writer| writer.length() < FILE_BYTES_MAX.min(self.bytes_max / 4);
        let current = open.take().filter(|(number, writer)| has_room(writer) && self.path(*number).exists());
        let next = self.files.lock().last_number + 1;
        let (number, writer) = open.insert(match current {
            Some(current) => current,
            None => (next, Writer::open(&self.path(next), MAGIC, |_| Ok::<(), Error>(()))?),
        });
        writer.append(payload)?;
        let mut files = self.files.lock();
        files.lengths.insert(*number, writer.length());
        files.last_number = *number;
        Ok(())
    }

    pub(crate) fn first_unanswered(&self) -> Mark {
        self.files.lock().answered
    }

    /// The newest batch in the files that are wholly answered.
    pub(crate) fn last_kept(&self) -> Option<Spooled> {
        let Files { lengths, answered, .. } = &*self.files.lock();
        let mut batches = Vec::new();
        for (file, length) in lengths.range(..answered.file).rev() {
            // Whatever can still be read of it will do.
            let _ =
                self.read_file(Mark { file: *file, offset: FIRST_OFFSET }, *length, usize::MAX, &mut batches);
            if !batches.is_empty() {
                break;
            }
        }
        batches.pop()
    }

    /// Makes all that is kept wait to be sent again.
    pub(crate) fn rewind(&self) -> Result<()> {
        self.files.lock().answered = Mark::default();
        self.save_cursor(0)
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
                    self.set_aside(file, &path, offset)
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

    /// Cuts a damaged file short at `offset`. What comes before the damage stays in the spool; a copy of
    /// the whole file is kept.
    fn set_aside(&self, number: i64, path: &Path, offset: u64) {
        let kept = self.folder.join(format!("{}.damaged", hex::encode(rand::random::<[u8; 8]>())));
        // Sending the rest matters more than the copy.
        let kept = fs::copy(path, &kept).is_ok().then_some(kept);
        tracing::error!(file = ?path, offset, ?kept, "a spool file is damaged, so the time in the rest of it will be unobserved");
        let mut writer = self.writer.lock();
        writer.take_if(|(open, _)| *open == number);
        self.files.lock().lengths.insert(number, offset);
    }

    /// Keeps a batch that the server refused, for someone to look at.
    pub(crate) fn keep_refused(&self, request: &v1::StreamSamplesRequest) -> Result<()> {
        let mut refused = Writer::open(&self.folder.join("refused"), MAGIC, |_| Ok::<(), Error>(()))?;
        if refused.length() < self.bytes_max / 16 {
            refused.append(&request.encode_to_vec())?;
        }
        Ok(())
    }

    /// Records that everything before `mark` is answered.
    pub(crate) fn release(&self, mark: Mark) {
        let mut files = self.files.lock();
        let before = std::mem::replace(&mut files.answered, mark).file;
        if before >= mark.file {
            return;
        }
        let done: Vec<i64> = files.lengths.range(before..mark.file).map(|(number, _)| *number).collect();
        drop(files);
        // If either fails, a file is kept for less long or sent once more.
        let now = UNIX_EPOCH + Duration::from_millis(clock::now().millis().cast_unsigned());
        for number in done {
            let _ = fs::File::open(self.path(number)).and_then(|file| file.set_modified(now));
        }
        let _ = self.save_cursor(mark.file);
    }

    /// Records that everything is answered, and that nothing more will be appended.
    pub(crate) fn release_all(&self) {
        let file = self.files.lock().last_number + 1;
        self.release(Mark { file, offset: FIRST_OFFSET });
    }
}

#[cfg(test)]
mod tests;
