//! Brings a cache's files up to the head of the shared log. That copies bytes, and decodes nothing.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use gpuledger_frames::{AtPath, FIRST_OFFSET, HEADER_BYTES, Reader, Writer, create_folder};
use gpuledger_ledger::{FrameFile, LOGS, Position};

use super::folder::Cache;
use crate::database::{Connection, Head, Peer};
use crate::error::{Error, Result};
use crate::store::Store;

/// A cache that lacks less of the snapshot's journal than this replays that, and keeps its own saved history.
const REPLAYED_BYTES_MAX: u64 = 8 << 20;
const CHECK_IN_INTERVAL: Duration = Duration::from_secs(10);

pub(crate) struct Filled {
    /// The first position that the journal's last frame reserves, if a long write is under way.
    pub(crate) reserved: Option<Position>,
    /// The journal and the last sample log, each with its length.
    ends: Vec<(PathBuf, u64)>,
}

impl Filled {
    /// Opening cuts off a last frame that a power cut has left with a hole. The log has it, so the cache must too.
    pub(crate) fn check_uncut(&self) -> Result<()> {
        if self.ends.iter().all(|(path, length)| path.metadata().is_ok_and(|file| file.len() == *length)) {
            return Ok(());
        }
        Err(Error::Away("the cache's last write was not whole".to_owned()))
    }
}

/// How a file of the cache compares with the log.
enum Comparison {
    /// The log has all of the file's whole frames. They end at this offset.
    Agrees(u64),
    /// The file has a frame that the log lacks.
    Differs,
}

/// Entries are salted and frames are timed, so two histories that agree on a file's last frame agree on all of it.
fn compare(cache: &Cache, database: &mut Connection, head: &Head, file: FrameFile) -> Result<Comparison> {
    let path = cache.path_of(file);
    if !path.exists() {
        return Ok(Comparison::Agrees(FIRST_OFFSET));
    }
    let length = path.metadata().at_path(&path)?.len();
    let reader_at = |offset: u64| {
        let mut reader = Reader::open(&path, file.magic())?;
        reader.seek(offset, length).map(|()| reader)
    };

    let mut end = FIRST_OFFSET;
    if let Some(last) = database.last_frame_within(file, length, head.place.number)? {
        end = last.heading.start + (HEADER_BYTES + last.length + 1) as u64;
        if reader_at(last.heading.start)?.announced() != Some((last.length, last.crc)) {
            // Another history's frames begin at other offsets. Only if they are all sound is it not damage.
            let mut reader = reader_at(FIRST_OFFSET)?;
            while reader.next_frame()?.is_some() {}
            if reader.offset() > last.heading.start {
                return Ok(Comparison::Differs);
            }
            end = reader.offset();
        }
    }
    Ok(if reader_at(end)?.next_frame()?.is_some() { Comparison::Differs } else { Comparison::Agrees(end) })
}

/// Whether the cache holds a frame that the log up to `head` lacks. Each of those was acknowledged.
pub(crate) fn has_lost_writes(cache: &Cache, database: &mut Connection, head: &Head) -> Result<bool> {
    let logs = FrameFile::log_numbers(&cache.root)?;
    if logs.last() > Some(&database.last_log(head.place.number)?) {
        return check_not_trimmed(database, head).map(|()| true);
    }
    let untrimmed = logs.into_iter().filter(|number| *number > head.trimmed_log).map(FrameFile::SampleLog);
    for file in [FrameFile::Journal].into_iter().chain(untrimmed) {
        if let Comparison::Differs = compare(cache, database, head, file)? {
            return check_not_trimmed(database, head).map(|()| true);
        }
    }
    Ok(false)
}

/// The leader waits for a server that has checked in, but may have begun to trim just before.
fn check_not_trimmed(database: &mut Connection, head: &Head) -> Result<()> {
    if database.head()?.trimmed_log == head.trimmed_log {
        return Ok(());
    }
    Err(Error::Away("samples were sealed while the cache was filled".to_owned()))
}

/// Adds all that the cache lacks of the log up to `head`. The cache must have no frame that the log lacks.
pub(crate) fn fill(
    cache: &Cache,
    (database, store): (&mut Connection, &Store),
    head: &Head,
    server: &Peer,
) -> Result<Filled> {
    let through = head.place.number;
    for number in
        FrameFile::log_numbers(&cache.root)?.into_iter().filter(|number| *number <= head.trimmed_log)
    {
        let path = cache.path_of(FrameFile::SampleLog(number));
        fs::remove_file(&path).at_path(&path)?;
    }
    create_folder(&cache.root.join(LOGS))?;

    let last_log = database.last_log(through)?;
    let logs = (head.trimmed_log + 1..=last_log).map(FrameFile::SampleLog);
    let files = Vec::from_iter([FrameFile::Journal].into_iter().chain(logs));
    let journal_length = cache.path_of(FrameFile::Journal).metadata().map_or(0, |file| file.len());
    let (snapshot_length, snapshot_files) = database.snapshot()?;
    let wants_snapshot = snapshot_length > journal_length + REPLAYED_BYTES_MAX
        || (journal_length == 0 && !snapshot_files.is_empty());

    std::thread::scope(|scope| {
        if wants_snapshot {
            scope.spawn(|| match store.fetch_snapshot(&snapshot_files, &cache.root) {
                Ok(()) => tracing::info!(files = snapshot_files.len(), "fetched the snapshot"),
                Err(error) => {
                    tracing::warn!("the snapshot cannot be used, so the journal is replayed: {error}")
                }
            });
        }
        files.into_iter().try_for_each(|file| extend(cache, database, head, file, server))
    })?;
    check_not_trimmed(database, head)?;

    let last = database.last_frame_within(FrameFile::Journal, u64::MAX >> 1, through)?;
    let reserved = last.and_then(|last| last.heading.reserves).filter(|_| head.is_reserving);
    let mut ends = Vec::new();
    for path in [FrameFile::Journal, FrameFile::SampleLog(last_log)].map(|file| cache.path_of(file)) {
        let length = path.metadata().at_path(&path)?.len();
        ends.push((path, length));
    }
    Ok(Filled { reserved, ends })
}

fn extend(
    cache: &Cache,
    database: &mut Connection,
    head: &Head,
    file: FrameFile,
    server: &Peer,
) -> Result<()> {
    let changed = || Error::Away("the shared log changed while the cache was filled".to_owned());
    let Comparison::Agrees(end) = compare(cache, database, head, file)? else { return Err(changed()) };
    let mut writer = Writer::open_from(&cache.path_of(file), file.magic(), end, |_| Err(changed()))?;

    let mut checked_in = Instant::now();
    loop {
        let frames = database.frames_of(file, writer.length(), head.place.number)?;
        if frames.is_empty() {
            return Ok(());
        }

        // A sync for each frame would take minutes, and a power cut without it can leave holes anywhere.
        Cache::mark_unsound(&cache.root)?;
        for frame in frames {
            if frame.heading.start != writer.length() {
                return Err(changed());
            }
            writer.append_unsynced(&frame.payload)?;
        }
        writer.sync()?;
        cache.mark_sound()?;

        if checked_in.elapsed() > CHECK_IN_INTERVAL {
            database.check_in(server, 0)?;
            checked_in = Instant::now();
        }
    }
}
