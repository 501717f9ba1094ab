//! Appends frames durably.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::folder::parent_of;
use crate::{
    AtPath, END_MARK, Error, FIRST_OFFSET, Frame, HEADER_BYTES, Magic, PAYLOAD_BYTES_MAX, Reader,
    sync_folder, write_whole,
};

/// A frame up to this size is put together and written in one call. A longer one is not worth the copy.
const COPIED_BYTES_MAX: usize = 1 << 20;

/// Appends frames to one file, and syncs each.
#[derive(Debug)]
pub struct Writer {
    path: PathBuf,
    file: File,
    length: u64,
    /// A write failed, and its remains may still be in the file.
    is_dirty: bool,
}

impl Writer {
    /// Creates the file if need be, passes each of its frames to `on_frame`, and cuts off a torn
    /// last write. The bytes cut off are kept beside the file.
    pub fn open<E: From<Error>>(
        path: &Path,
        magic: Magic,
        on_frame: impl FnMut(Frame) -> Result<(), E>,
    ) -> Result<Self, E> {
        Self::open_from(path, magic, FIRST_OFFSET, on_frame)
    }

    /// Like [`Self::open`], without reading the frames before `offset`, where one begins or the last one ends.
    pub fn open_from<E: From<Error>>(
        path: &Path,
        magic: Magic,
        offset: u64,
        mut on_frame: impl FnMut(Frame) -> Result<(), E>,
    ) -> Result<Self, E> {
        if !path.try_exists().at_path(path)? {
            write_whole(path, &magic)?;
        }
        let mut reader = Reader::open(path, magic)?;
        reader.seek(offset, u64::MAX)?;
        while let Some(frame) = reader.next_frame()? {
            on_frame(frame)?;
        }
        let torn = reader.rest()?;
        if !torn.is_empty() {
            let kept = path.with_added_extension(format!("torn-{}", reader.offset()));
            // The write was never acknowledged, so it does no harm if a full disk refuses the copy.
            let kept = write_whole(&kept, &torn).is_ok().then_some(kept);
            tracing::warn!(file = ?path, ?kept, bytes = torn.len(), "cut off a write that was never finished");
        }
        let file = File::options().write(true).open(path).at_path(path)?;
        let mut writer =
            Self { path: path.to_owned(), file, length: reader.offset(), is_dirty: !torn.is_empty() };
        // A killed process may have left a whole frame, or the file's name, unsynced. Both are synced here,
        // because a retry of that write will be acknowledged without being written again.
        writer.settle()?;
        sync_folder(parent_of(path))?;
        Ok(writer)
    }

    /// How many bytes of the file are durable.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Where the next frame's payload will be.
    pub fn next_offset(&self) -> u64 {
        self.length + HEADER_BYTES as u64
    }

    /// Removes what a failed write has left, if anything.
    pub fn clean_up(&mut self) -> Result<(), Error> {
        if self.is_dirty { self.settle() } else { Ok(()) }
    }

    /// Makes the file hold its durable frames and nothing else.
    fn settle(&mut self) -> Result<(), Error> {
        if self.is_dirty {
            self.file.set_len(self.length).at_path(&self.path)?;
        }
        self.file.sync_data().at_path(&self.path)?;
        self.is_dirty = false;
        Ok(())
    }

    /// Returns the payload's offset once the frame is on disk. After an error the frame is not in
    /// the file, and appending may be tried again.
    pub fn append(&mut self, payload: &[u8]) -> Result<u64, Error> {
        self.write(payload, File::sync_data)
    }

    /// Appends without waiting for the disk. Until [`Self::sync`], a power cut can damage any of these frames.
    pub fn append_unsynced(&mut self, payload: &[u8]) -> Result<u64, Error> {
        self.write(payload, |_| Ok(()))
    }

    pub fn sync(&mut self) -> Result<(), Error> {
        self.settle()
    }

    fn write(&mut self, payload: &[u8], finish: fn(&File) -> std::io::Result<()>) -> Result<u64, Error> {
        if payload.len() > PAYLOAD_BYTES_MAX {
            return Err(Error::TooLong);
        }
        // A write past the end would fill the gap with zeros, and hide that frames are gone.
        let found_length = self.file.metadata().at_path(&self.path)?.len();
        if found_length < self.length {
            return Err(Error::damaged(&self.path, found_length, "something else has cut it short"));
        }
        self.clean_up()?;

        let is_long = payload.len() > COPIED_BYTES_MAX;
        let mut head = Vec::with_capacity(HEADER_BYTES + if is_long { 0 } else { payload.len() + 1 });
        head.extend((payload.len() as u32).to_le_bytes());
        head.extend(crc32fast::hash(payload).to_le_bytes());
        head.extend(crc32fast::hash(&head).to_le_bytes());
        let mut rest = [payload, &[END_MARK]].into_iter();
        if !is_long {
            rest.by_ref().for_each(|part| head.extend_from_slice(part));
        }

        let mut end = self.length;
        let write_part = |part: &[u8]| {
            end += part.len() as u64;
            self.file.write_all_at(part, end - part.len() as u64)
        };
        let written = [head.as_slice()].into_iter().chain(rest).try_for_each(write_part);
        if let Err(cause) = written.and_then(|()| finish(&self.file)) {
            self.is_dirty = true;
            // If this fails too, the next append tries again before it writes.
            let _ = self.settle();
            return Err(cause).at_path(&self.path);
        }
        let offset = self.next_offset();
        self.length = end;
        Ok(offset)
    }
}
