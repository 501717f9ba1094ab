//! Reads frames, and tells a torn last write from damage.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use crate::{AtPath, END_MARK, Error, FIRST_OFFSET, HEADER_BYTES, Magic, PAYLOAD_BYTES_MAX};

const SECTOR_BYTES: usize = 512;
const CHECKED_BYTES_AT_ONCE: usize = 256 << 10;

#[derive(Debug, PartialEq, Eq)]
pub struct Frame {
    /// Where the payload begins in the file.
    pub offset: u64,
    pub payload: Vec<u8>,
}

/// Reads the frames of one file in order, and checks each.
#[derive(Debug)]
pub struct Reader {
    path: PathBuf,
    file: BufReader<File>,
    offset: u64,
    length: u64,
}

#[derive(Clone, Copy)]
struct Header {
    length: usize,
    payload_crc: u32,
    /// Whether the header matches its own checksum.
    is_intact: bool,
}

impl Header {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let (&[length, payload_crc, header_crc], _) = bytes.get(..HEADER_BYTES)?.as_chunks::<4>() else {
            return None;
        };
        Some(Self {
            length: u32::from_le_bytes(length) as usize,
            payload_crc: u32::from_le_bytes(payload_crc),
            is_intact: crc32fast::hash(&bytes[..8]) == u32::from_le_bytes(header_crc),
        })
    }

    /// `body` is the payload and the end mark.
    fn matches(self, body: &[u8]) -> bool {
        body.split_last()
            .is_some_and(|(mark, payload)| *mark == END_MARK && crc32fast::hash(payload) == self.payload_crc)
    }
}

impl Reader {
    pub fn open(path: &Path, magic: Magic) -> Result<Self, Error> {
        let mut file = BufReader::new(File::open(path).at_path(path)?);
        let length = file.get_ref().metadata().at_path(path)?.len();
        let mut found = Magic::default();
        if length >= FIRST_OFFSET {
            file.read_exact(&mut found).at_path(path)?;
        }
        if found != magic {
            let expected = String::from_utf8_lossy(&magic);
            return Err(Error::damaged(
                path,
                0,
                format!("it does not begin with {expected:?}, or is from a newer gpuledger"),
            ));
        }
        Ok(Self { path: path.to_owned(), file, offset: FIRST_OFFSET, length })
    }

    /// Where the next frame begins.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// Goes on from `offset`, where a frame begins, as if the file ended at `length`.
    pub fn seek(&mut self, offset: u64, length: u64) -> Result<(), Error> {
        self.file.seek(SeekFrom::Start(offset)).at_path(&self.path)?;
        self.offset = offset;
        self.length = length.min(self.length);
        Ok(())
    }

    /// `None` at the end of the file or at a torn last write. Anything else amiss is an error.
    pub fn next_frame(&mut self) -> Result<Option<Frame>, Error> {
        let left = usize::try_from(self.length.saturating_sub(self.offset)).unwrap_or(usize::MAX);
        if left < HEADER_BYTES {
            return Ok(None);
        }
        let mut bytes = [0; HEADER_BYTES];
        self.file.read_exact(&mut bytes).at_path(&self.path)?;

        if let Some(header) = Header::parse(&bytes).filter(|header| header.is_intact) {
            // The file ends inside this frame.
            if header.length >= left - HEADER_BYTES {
                return Ok(None);
            }
            let mut payload = vec![0; header.length + 1];
            self.file.read_exact(&mut payload).at_path(&self.path)?;
            if header.matches(&payload) {
                let offset = self.offset + HEADER_BYTES as u64;
                self.offset = offset + payload.len() as u64;
                payload.pop();
                return Ok(Some(Frame { offset, payload }));
            }
        }

        let could_be_one_frame = left <= HEADER_BYTES + PAYLOAD_BYTES_MAX + 1;
        if could_be_one_frame && is_torn(&self.rest()?, self.offset) {
            return Ok(None);
        }
        Err(Error::damaged(&self.path, self.offset, "a checksum does not match"))
    }

    /// Checks the next frame without holding it in memory. The frame must be one that was synced, so whatever is
    /// amiss is an error.
    pub fn check_frame(&mut self) -> Result<(), Error> {
        let header = self.synced_header()?;
        let mut hasher = crc32fast::Hasher::new();
        let mut buffer = vec![0; header.length.min(CHECKED_BYTES_AT_ONCE)];
        for start in (0..header.length).step_by(CHECKED_BYTES_AT_ONCE) {
            let part = &mut buffer[..CHECKED_BYTES_AT_ONCE.min(header.length - start)];
            self.file.read_exact(part).at_path(&self.path)?;
            hasher.update(part);
        }
        let mut mark = [0];
        self.file.read_exact(&mut mark).at_path(&self.path)?;
        if mark != [END_MARK] || hasher.finalize() != header.payload_crc {
            return Err(Error::damaged(&self.path, self.offset, "a checksum does not match"));
        }
        self.offset += (HEADER_BYTES + header.length + 1) as u64;
        Ok(())
    }

    /// The length and CRC-32 of the next frame's payload as its header gives them, if the file has room for it.
    pub fn announced(mut self) -> Option<(usize, u32)> {
        self.synced_header().ok().map(|header| (header.length, header.payload_crc))
    }

    fn synced_header(&mut self) -> Result<Header, Error> {
        let left = self.length.saturating_sub(self.offset);
        let mut bytes = [0; HEADER_BYTES];
        if left >= HEADER_BYTES as u64 {
            self.file.read_exact(&mut bytes).at_path(&self.path)?;
        }
        let fits = |header: &Header| header.is_intact && ((HEADER_BYTES + header.length) as u64) < left;
        Header::parse(&bytes)
            .filter(fits)
            .ok_or_else(|| Error::damaged(&self.path, self.offset, "a checksum does not match"))
    }

    /// The bytes after the last frame that was read.
    pub fn rest(&mut self) -> Result<Vec<u8>, Error> {
        let mut rest = Vec::new();
        self.file.seek(SeekFrom::Start(self.offset)).at_path(&self.path)?;
        (&mut self.file)
            .take(self.length.saturating_sub(self.offset))
            .read_to_end(&mut rest)
            .at_path(&self.path)?;
        Ok(rest)
    }

    /// Fails if bytes remain. Use it on a file that was finished before the next was begun, and so cannot be torn.
    pub fn expect_end(&self) -> Result<(), Error> {
        if self.offset < self.length {
            return Err(Error::damaged(&self.path, self.offset, "a frame is cut short"));
        }
        Ok(())
    }
}

/// Whether `rest`, which begins with a bad frame, is a write that never finished. Such a write is
/// last, and has parts that were never filled in; a flipped bit leaves a frame otherwise whole.
fn is_torn(rest: &[u8], offset: u64) -> bool {
    let Some(header) = Header::parse(rest) else { return true };
    let body = &rest[HEADER_BYTES..];
    if header.is_intact {
        let has_hole = body.split(|byte| *byte != 0).any(|zeros| zeros.len() >= SECTOR_BYTES);
        return header.length + 1 == body.len() && (body.last() == Some(&0) || has_hole);
    }
    let was_whole =
        header.matches(body) || (header.length + 1 == body.len() && body.last() == Some(&END_MARK));
    let is_followed =
        (1..rest.len()).any(|at| Header::parse(&rest[at..]).is_some_and(|later| later.is_intact));
    (!was_whole || lacks_a_sector(rest, offset)) && !is_followed
}

/// Whether the header lies across two sectors, of which one was never written.
fn lacks_a_sector(rest: &[u8], offset: u64) -> bool {
    let bytes_to_boundary = SECTOR_BYTES - offset as usize % SECTOR_BYTES;
    let (first_sector, later_sectors) = rest.split_at(rest.len().min(bytes_to_boundary));
    let is_blank = |bytes: &[u8]| bytes.iter().all(|byte| *byte == 0);

    // The header begins with the payload's length. If only one bit of that is lost, it could have flipped.
    let length = ((rest.len() - HEADER_BYTES).saturating_sub(1) as u32).to_le_bytes();
    let lost_bits: u32 = length.iter().take(first_sector.len()).map(|byte| byte.count_ones()).sum();

    let lacks_first = is_blank(first_sector) && lost_bits > 1;
    let lacks_second = later_sectors.get(..SECTOR_BYTES).is_some_and(is_blank);
    first_sector.len() < HEADER_BYTES && (lacks_first || lacks_second)
}
