//! Appends frames durably.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use crate::folder::parent_of;
use crate::{
    AtPath, END_MARK, Error, Frame, HEADER_BYTES, Magic, PAYLOAD_BYTES_MAX, Reader, sync_folder, write_whole,
};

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
        mut on_frame: impl FnMut(Frame) -> Result<(), E>,
    ) -> Result<Self, E> {
        if !path.try_exists().at_path(path)? {
            write_whole(path, &magic)?;
        }
        let mut reader = Reader::open(path, magic)?;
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
        if payload.len() > PAYLOAD_BYTES_MAX {
            return Err(Error::TooLong);
        }
        self.clean_up()?;

        let mut frame = Vec::with_capacity(HEADER_BYTES + payload.len() + 1);
        frame.extend((payload.len() as u32).to_le_bytes());
        frame.extend(crc32fast::hash(payload).to_le_bytes());
        frame.extend(crc32fast::hash(&frame).to_le_bytes());
        frame.extend(payload);
        frame.push(END_MARK);

        if let Err(cause) = self.file.write_all_at(&frame, self.length).and_then(|()| self.file.sync_data()) {
            self.is_dirty = true;
            // If this fails too, the next append tries again before it writes.
            let _ = self.settle();
            return Err(cause).at_path(&self.path);
        }
        let offset = self.next_offset();
        self.length += frame.len() as u64;
        Ok(offset)
    }
}
