//! Commits frames, reads them back, and deletes those of samples that are sealed.

use gpuledger_ledger::{FrameFile, FrameHeading};
use tokio_postgres::Row;

use super::connection::{Connection, QUICK, SLOW, Value, values};
use super::head::Place;
use crate::error::{Error, Result};

/// A longer payload is stored in pieces. `tables.sql` and the statements here have the same number.
const INLINE_BYTES_MAX: usize = 8 << 20;
/// The commit of a batch can wait for this much of a long frame to reach the replica.
const PIECE_BYTES: usize = 512 << 10;

/// A frame on its way into the log.
pub(crate) struct NewFrame<'a> {
    pub(crate) heading: FrameHeading,
    pub(crate) nonce: i64,
    pub(crate) payload: &'a [u8],
    crc: u32,
}

/// A frame that was read from the log, and checked.
pub(crate) struct SharedFrame {
    pub(crate) place: Place,
    pub(crate) heading: FrameHeading,
    pub(crate) payload: Vec<u8>,
}

/// What is stored of a frame besides its payload.
pub(crate) struct FrameSummary {
    pub(crate) heading: FrameHeading,
    pub(crate) length: usize,
    pub(crate) crc: u32,
}

fn number_of(file: FrameFile) -> i64 {
    match file {
        FrameFile::Journal => 0,
        FrameFile::SampleLog(number) => number,
    }
}

impl<'a> NewFrame<'a> {
    pub(crate) fn new(heading: FrameHeading, payload: &'a [u8]) -> Self {
        Self { heading, nonce: rand::random(), payload, crc: crc32fast::hash(payload) }
    }

    /// None unless it is long.
    pub(crate) fn pieces(&self) -> std::slice::Chunks<'a, u8> {
        (if self.payload.len() > INLINE_BYTES_MAX { self.payload } else { &[] }).chunks(PIECE_BYTES)
    }

    /// What its own row holds of the payload.
    fn inline(&self) -> Vec<u8> {
        if self.payload.len() > INLINE_BYTES_MAX { Vec::new() } else { self.payload.to_vec() }
    }
}

impl FrameSummary {
    fn read(row: &Row) -> Result<Self> {
        let file = match row.try_get("file")? {
            0 => FrameFile::Journal,
            number => FrameFile::SampleLog(number),
        };
        let start = row.try_get::<_, i64>("start")?.cast_unsigned();
        Ok(Self {
            heading: FrameHeading { file, start, reserves: row.try_get("reserves")? },
            length: row.try_get::<_, i64>("length")? as usize,
            crc: row.try_get::<_, i64>("crc")? as u32,
        })
    }
}

/// Selects the first frames that `$condition` takes, up to about 16 MB of them.
macro_rules! some_frames {
    ($condition:literal, $order:literal) => {
        concat!(
            "SELECT * FROM (SELECT *, sum(length) OVER (ORDER BY ",
            $order,
            ") - length AS bytes_before FROM (",
            "SELECT * FROM gpuledger_frames WHERE ",
            $condition,
            " ORDER BY ",
            $order,
            " LIMIT 5000) first) counted ",
            "WHERE bytes_before < 16000000 ORDER BY ",
            $order
        )
    };
}

impl Connection {
    /// Stores a long frame's payload, ahead of its commit.
    pub(crate) fn store_pieces(&mut self, frame: &NewFrame, beat: i64) -> Result<()> {
        let sql = "INSERT INTO gpuledger_pieces VALUES ($1, $2, $3, $4)";
        for (part, bytes) in (0_i64..).zip(frame.pieces()) {
            self.query(SLOW, sql, values![frame.nonce, part, beat, bytes.to_vec()])?;
        }
        Ok(())
    }

    /// Adds `frame` to the log, and returns the new beat. It gives `None`, and adds nothing, unless this server
    /// leads, the head has `beat`, and the log ends at `last`.
    pub(crate) fn commit(
        &mut self,
        (server_id, last): (&str, Place),
        beat: i64,
        frame: &NewFrame,
    ) -> Result<Option<i64>> {
        let sql = "
            WITH head AS (
                UPDATE gpuledger_head
                SET beat = beat + 1, number = number + 1, nonce = $5, is_reserving = is_reserving OR $8::bigint IS NOT NULL
                WHERE leader_id = $1 AND beat = $2 AND number = $3 AND nonce = $4
                    AND (SELECT count(*) FROM gpuledger_pieces piece WHERE piece.nonce = $5) = $12
                RETURNING number, beat
            ), frame AS (
                INSERT INTO gpuledger_frames SELECT number, $5, $6, $7, $8, $9, $10, $11 FROM head
            ) SELECT beat FROM head";
        let FrameHeading { file, start, reserves } = frame.heading;
        let values = values![
            server_id.to_owned(),
            beat,
            last.number,
            last.nonce,
            frame.nonce,
            number_of(file),
            start.cast_signed(),
            reserves,
            frame.payload.len() as i64,
            i64::from(frame.crc),
            frame.inline(),
            frame.pieces().len() as i64,
        ];
        self.number(SLOW, sql, values)
    }

    /// Adds the first frames of a ledger that is not ready yet.
    pub(crate) fn load(&mut self, frames: &[NewFrame]) -> Result<()> {
        fn column<T>(frames: &[NewFrame], read: impl Fn(&NewFrame) -> T) -> Vec<T> {
            frames.iter().map(read).collect()
        }
        let sql = "
            WITH head AS (
                UPDATE gpuledger_head SET number = number + cardinality($1::bigint[]), nonce = $7
                WHERE state <> 'ready' RETURNING number - cardinality($1::bigint[]) AS before
            ) INSERT INTO gpuledger_frames
            SELECT before + ordinality, nonce, file, start, NULL, length, crc, payload
            FROM head, unnest($1::bigint[], $2::bigint[], $3::bigint[], $4::bigint[], $5::bigint[], $6::bytea[])
                WITH ORDINALITY AS frame (nonce, file, start, length, crc, payload, ordinality)";
        frames.iter().try_for_each(|frame| self.store_pieces(frame, 0))?;
        let values = values![
            column(frames, |frame| frame.nonce),
            column(frames, |frame| number_of(frame.heading.file)),
            column(frames, |frame| frame.heading.start.cast_signed()),
            column(frames, |frame| frame.payload.len() as i64),
            column(frames, |frame| i64::from(frame.crc)),
            column(frames, |frame| frame.inline()),
            frames.last().map(|last| last.nonce),
        ];
        self.query(SLOW, sql, values).map(drop)
    }

    /// The next few frames after `after` and up to `through`, in order.
    pub(crate) fn frames_after(&mut self, after: i64, through: i64) -> Result<Vec<SharedFrame>> {
        self.frames(some_frames!("number > $1 AND number <= $2", "number"), values![after, through])
    }

    /// The next few frames of `file` from the offset `start` on, and up to the number `through`.
    pub(crate) fn frames_of(
        &mut self,
        file: FrameFile,
        start: u64,
        through: i64,
    ) -> Result<Vec<SharedFrame>> {
        let sql = some_frames!("file = $1 AND start >= $2 AND number + 0 <= $3", "start");
        self.frames(sql, values![number_of(file), start.cast_signed(), through])
    }

    fn frames(&mut self, sql: &'static str, values: Vec<Value>) -> Result<Vec<SharedFrame>> {
        self.query(SLOW, sql, values)?.iter().map(|row| self.whole_frame(row)).collect()
    }

    fn whole_frame(&mut self, row: &Row) -> Result<SharedFrame> {
        let FrameSummary { heading, length, crc } = FrameSummary::read(row)?;
        let place = Place { number: row.try_get("number")?, nonce: row.try_get("nonce")? };
        let mut payload: Vec<u8> = row.try_get("payload")?;

        let sql = "SELECT bytes FROM gpuledger_pieces WHERE nonce = $1 AND part = $2";
        for part in 0.. {
            if payload.len() >= length {
                break;
            }
            let rows = self.query(SLOW, sql, values![place.nonce, part as i64])?;
            let Some(piece) = rows.first() else { break };
            payload.extend_from_slice(piece.try_get(0)?);
        }

        if payload.len() != length || crc32fast::hash(&payload) != crc {
            return Err(Error::Away(format!("frame {} of the shared log is not whole", place.number)));
        }
        Ok(SharedFrame { place, heading, payload })
    }

    /// The last frame of `file`, up to the number `through`, that lies whole within its first `length` bytes.
    pub(crate) fn last_frame_within(
        &mut self,
        file: FrameFile,
        length: u64,
        through: i64,
    ) -> Result<Option<FrameSummary>> {
        // A frame's header and end mark take 13 bytes.
        let sql = "
            SELECT file, start, reserves, length, crc FROM gpuledger_frames
            WHERE file = $1 AND start > 0 AND start < $2 AND start + length + 13 <= $2 AND number + 0 <= $3
            ORDER BY start DESC LIMIT 1";
        let rows = self.query(QUICK, sql, values![number_of(file), length.cast_signed(), through])?;
        rows.first().map(FrameSummary::read).transpose()
    }

    /// The number of the last sample log that had begun by the frame `through`.
    pub(crate) fn last_log(&mut self, through: i64) -> Result<i64> {
        let sql = "SELECT file FROM gpuledger_samples WHERE number + 0 <= $1 ORDER BY file DESC, start DESC LIMIT 1";
        Ok(self.number(SLOW, sql, values![through])?.unwrap_or(0))
    }

    /// Says that the frames of the sample logs up to `last_log` may be deleted, since the journal has sealed them.
    pub(crate) fn allow_trimming(&mut self, server_id: &str, last_log: i64) -> Result<()> {
        let sql = "UPDATE gpuledger_head SET trimmed_log = greatest(trimmed_log, $2) WHERE leader_id = $1";
        self.query(SLOW, sql, values![server_id.to_owned(), last_log]).map(drop)
    }

    /// Deletes about a megabyte of those frames. Returns whether there were any.
    pub(crate) fn trim_some(&mut self) -> Result<bool> {
        let sql = "
            WITH first AS (
                SELECT file, start, length FROM gpuledger_samples
                WHERE file <= (SELECT trimmed_log FROM gpuledger_head) ORDER BY file, start LIMIT 500
            ), counted AS (
                SELECT file, start, sum(length) OVER (ORDER BY file, start) - length AS bytes_before FROM first
            ), gone AS (
                DELETE FROM gpuledger_samples
                WHERE (file, start) IN (SELECT file, start FROM counted WHERE bytes_before < 1000000) RETURNING 1
            ) SELECT count(*) FROM gone";
        Ok(self.number(SLOW, sql, values![])? > Some(0))
    }

    /// Deletes the pieces that were written by `beat` and have no frame. None of them may still get one.
    pub(crate) fn sweep_pieces(&mut self, beat: i64) -> Result<()> {
        let sql = "
            DELETE FROM gpuledger_pieces piece WHERE beat <= $1
            AND NOT EXISTS (SELECT FROM gpuledger_frames frame WHERE frame.nonce = piece.nonce AND length > 8388608)";
        self.query(SLOW, sql, values![beat]).map(drop)
    }
}
