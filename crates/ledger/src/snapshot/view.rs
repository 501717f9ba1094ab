//! The ledger as it was at one position. Later writes do not show in it.

use std::collections::HashMap;

use gpuledger_api::store::SealedLog;
use gpuledger_core::facts::{FactName, Kind};
use gpuledger_core::reconcile::Reconciler;
use gpuledger_core::{Book, GpuId, Instant, Span};
use gpuledger_frames::{HEADER_BYTES, Reader};

use crate::journal::{self, Location, Record, Version};
use crate::state::{FactWrite, numbered};
use crate::{Error, Ledger, Position, Result, columns};

const RECENT_BOOKS_MAX: usize = 8;
/// Far more than a sample log is ever let to hold.
const FRAMES_MAX: i64 = 1 << 28;

/// Which moment to read. Each part defaults to what the other implies, and both to now.
#[derive(Debug, Clone, Copy, Default)]
pub struct AsOf {
    pub position: Option<Position>,
    pub time: Option<Instant>,
}

pub struct Snapshot<'a> {
    pub position: Position,
    /// The present moment for whatever is worked out from it.
    pub time: Instant,
    pub book: Book,
    pub(crate) ledger: &'a Ledger,
    /// The extents of samples that a previewed import would add.
    pub(crate) staged: HashMap<GpuId, Span>,
}

impl<'a> Snapshot<'a> {
    pub(crate) fn new(ledger: &'a Ledger, position: Position, time: Instant, book: Book) -> Self {
        let book = book.under(ledger.rules_at(position));
        Self { position, time, book, ledger, staged: HashMap::new() }
    }

    pub fn reconciler(&self) -> Reconciler<'_> {
        Reconciler::new(&self.book, self, self.time)
    }

    /// Every version of a fact, oldest first.
    pub fn versions(&self, name: &FactName) -> Result<Vec<Version>> {
        self.ledger.versions(name, self.position)
    }

    /// The current versions of `kind` whose names follow `after`, withdrawals too, in order of name.
    pub fn list(&self, kind: Kind, after: Option<&FactName>) -> impl Iterator<Item = Result<Version>> {
        let locations = self.ledger.index.current_versions(&FactName::before_all(kind), after, self.position);
        locations.map(|location| self.ledger.version_at(location?))
    }
}

impl Ledger {
    pub fn position(&self) -> Position {
        self.state.read().position
    }

    /// A time later than `now` is read as `now`.
    pub fn snapshot(&self, as_of: AsOf, now: Instant) -> Result<Snapshot<'_>> {
        let latest = self.position();
        let time = as_of.time.map(|time| time.min(now));
        let (position, time) = match (as_of.position, time) {
            (Some(asked), _) if !(0..=latest).contains(&asked) => {
                return Err(Error::NoSuchPosition { asked, latest });
            }
            (Some(position), Some(time)) => (position, time),
            (Some(position), None) => (position, self.record_time(position)?),
            (None, Some(time)) => (self.position_at(time)?, time),
            (None, None) => (latest, now),
        };
        Ok(Snapshot::new(self, position, time, self.book_at(position)?))
    }

    pub(crate) fn versions(&self, name: &FactName, position: Position) -> Result<Vec<Version>> {
        self.index.versions(name, position)?.into_iter().map(|location| self.version_at(location)).collect()
    }

    fn version_at(&self, location: Location) -> Result<Version> {
        let version = journal::read(&self.folder.journal(), location)?.into_version();
        version.ok_or_else(|| Error::Index("it points at an entry that is no fact".to_owned()))
    }

    fn book_at(&self, position: Position) -> Result<Book> {
        let state = self.state.read();
        let known = state.fact_writes.partition_point(|write| write.position <= position);
        let last_change = known.checked_sub(1).map_or(0, |index| state.fact_writes[index].position);
        let recent = self.recent_books.lock();
        let nearest =
            recent.iter().filter(|(changed, _)| *changed <= last_change).max_by_key(|(changed, _)| *changed);
        let (since, mut book) = nearest.cloned().unwrap_or_default();
        drop(recent);
        if since == last_change {
            return Ok(book);
        } else if known == state.fact_writes.len() {
            book = state.book.clone();
            drop(state);
        } else {
            let missed = state.fact_writes
                [state.fact_writes.partition_point(|it| it.position <= since)..known]
                .to_vec();
            let journal_length = state.journal_length;
            drop(state);
            self.replay(&mut book, &missed, journal_length)?;
        }
        let mut recent = self.recent_books.lock();
        recent.truncate(RECENT_BOOKS_MAX - 1);
        recent.push_front((last_change, book.clone()));
        Ok(book)
    }

    fn replay(&self, book: &mut Book, writes: &[FactWrite], journal_length: u64) -> Result<()> {
        let path = self.folder.journal();
        let mut reader = Reader::open(&path, journal::MAGIC)?;
        for write in writes {
            reader.seek(write.offset - HEADER_BYTES as u64, journal_length)?;
            let frame = reader.next_frame()?.ok_or_else(|| {
                gpuledger_frames::Error::damaged(&path, write.offset, "a frame is cut short")
            })?;
            let records = journal::decode(&path, &frame)?.records.into_iter().map(|(record, _)| record);
            for (record, entry) in numbered(records, write.first_entry) {
                match record {
                    Record::Change(change) => book.apply(&change, write.position, entry),
                    Record::Statement(closed) => book.close(closed.figures),
                    _ => {}
                }
            }
        }
        Ok(())
    }

    /// Applies `pick` to the journal's clock, to those of the logs, and to those of the segments
    /// that `is_needed` chooses. Of any other segment it sees the first and last batch alone.
    fn read_clocks<T>(
        &self,
        is_needed: impl Fn(&SealedLog) -> bool,
        pick: impl Fn(&[(Position, Instant)]) -> Option<T>,
    ) -> Result<Vec<T>> {
        let state = self.state.read();
        let (store, mut picked) = (state.store.clone(), Vec::from_iter(pick(&state.clock)));
        let latest = state.position;
        drop(state);
        // A frame is in its head a moment before its position is given out.
        let known =
            |clock: &[(Position, Instant)]| pick(&clock[..clock.partition_point(|it| it.0 <= latest)]);
        picked.extend(store.heads().filter_map(|head| known(&head.read().clock)));
        for (segment, log) in
            store.segments.iter().filter_map(|segment| Some((segment, segment.log.as_ref()?)))
        {
            let [positions, times] = if is_needed(log) {
                let frame_count_max =
                    log.last_position.saturating_sub(log.first_position).clamp(0, FRAMES_MAX) as usize + 1;
                segment.open()?.read(log.clock.as_ref().into(), |it| columns::unpack(it, frame_count_max))?
            } else {
                [
                    vec![log.first_position, log.last_position],
                    vec![log.first_record_time_ms, log.last_record_time_ms],
                ]
            };
            picked.extend(pick(
                &positions
                    .into_iter()
                    .zip(times.into_iter().map(|it| Instant::EPOCH + it))
                    .collect::<Vec<_>>(),
            ));
        }
        Ok(picked)
    }

    fn position_at(&self, time: Instant) -> Result<Position> {
        let straddles =
            |log: &SealedLog| (log.first_record_time_ms..log.last_record_time_ms).contains(&time.millis());
        let last_by =
            |clock: &[(Position, Instant)]| Some(clock[..clock.partition_point(|it| it.1 <= time)].last()?.0);
        Ok(self.read_clocks(straddles, last_by)?.into_iter().max().unwrap_or(0))
    }

    fn record_time(&self, position: Position) -> Result<Instant> {
        let holds = |log: &SealedLog| (log.first_position..=log.last_position).contains(&position);
        let first_from =
            |clock: &[(Position, Instant)]| Some(clock.get(clock.partition_point(|it| it.0 < position))?.1);
        Ok(self.read_clocks(holds, first_from)?.into_iter().min().unwrap_or_default())
    }
}
