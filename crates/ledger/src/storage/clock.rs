//! Record times: finding a position by its time and back, and what to do when the ledger is ahead of the clock.

use gpuledger_api::store::ClockSetBack;
use gpuledger_core::{DAY, HOUR, Instant, MINUTE, Millis, Span};
use gpuledger_samples::{FastStretch, Position, Tick};

use super::locks::Storage;
use crate::error::Result;
use crate::journal::{AdminRecord, NewWrite, OWN_ACTOR};

/// The ledger may be this far ahead of the clock, as after a small correction, before either is doubted.
const LEAD_MAX: Millis = HOUR;

impl Storage {
    /// The last position that had been taken by `time`, in the journal or in a sample log.
    pub(crate) fn position_at(&self, time: Instant, now: Instant) -> Result<Position> {
        Ok(self.position_under(time, &self.fast_stretches(now)?)?.min(self.history.position()))
    }

    /// When `position` was recorded, in the journal or in a sample log.
    pub(crate) fn record_time(&self, position: Position, now: Instant) -> Result<Instant> {
        self.time_under(position, &self.fast_stretches(now)?)
    }

    pub(crate) fn is_ahead_of(&self, now: Instant) -> bool {
        self.history.latest().recorded - now > LEAD_MAX
    }

    /// If the last writes were stamped by a clock that was fast, records that and goes back to `now`.
    /// Otherwise every later write would carry that clock's time.
    pub(crate) fn correct_clock(&self, now: Instant) -> Result<()> {
        if !self.is_ahead_of(now) {
            return Ok(());
        }
        let mut checked = self.clock_checked.lock();
        if checked.is_some_and(|then| (now - then).abs() < MINUTE) {
            return Ok(());
        }
        if !self.set_back(now, false)? {
            *checked = Some(now);
            let latest = self.history.latest().recorded;
            tracing::warn!(
                "the clock says {now}, and the ledger has writes up to {latest}; correct the clock"
            );
        }
        Ok(())
    }

    /// Goes back to `now` if the writes that are ahead of it look like a fast clock's, or if the clock `is_trusted`.
    /// Returns whether the ledger is then in step with the clock.
    pub(crate) fn set_back(&self, now: Instant, is_trusted: bool) -> Result<bool> {
        let mut turn = self.turn()?;
        let mut positions = self.positions()?;
        let Some((stretch, is_likely)) = self.stretch_ahead(now)? else { return Ok(true) };
        if !is_likely && !is_trusted {
            return Ok(false);
        }

        let latest = self.history.latest();
        tracing::warn!(
            "the clock was fast: positions {} to {} are stamped as late as {}, and it is {now}; later writes get the right time",
            stretch.positions.start,
            latest.position,
            latest.recorded
        );
        let set_back = ClockSetBack {
            first_position: stretch.positions.start,
            earlier_time_ms: stretch.real.start.millis(),
        };
        let write = NewWrite::new(vec![AdminRecord::ClockSetBack(set_back).into()], (OWN_ACTOR, now));
        let tick = Tick { position: latest.position + 1, recorded: stretch.real.end };
        turn.write_frame(&[tick], vec![write], Some(&mut positions))?;
        Ok(true)
    }

    /// The stretches that are recorded, and the one that the next write will record.
    fn fast_stretches(&self, now: Instant) -> Result<Vec<FastStretch>> {
        let mut all = self.recorded_stretches();
        all.extend(self.stretch_ahead(now)?.filter(|(_, is_likely)| *is_likely).map(|(stretch, _)| stretch));
        Ok(all)
    }

    fn recorded_stretches(&self) -> Vec<FastStretch> {
        self.history.admin_state(|admin| admin.fast_stretches.clone())
    }

    /// The last positions, if they are ahead of `now`, and whether a fast clock is the likely cause. It is if they
    /// span no more time than has passed since the write before them. If not, the clock is likely slow now.
    fn stretch_ahead(&self, now: Instant) -> Result<Option<(FastStretch, bool)>> {
        if !self.is_ahead_of(now) {
            return Ok(None);
        }
        let latest = self.history.latest();
        let recorded = self.recorded_stretches();
        let before = self.position_under(now + LEAD_MAX, &recorded)?;
        let earlier = if before > 0 { Some(self.time_under(before, &recorded)?) } else { None };

        let spanned = latest.recorded - self.time_under(before + 1, &recorded)?;
        let is_likely = spanned <= earlier.map_or(DAY, |earlier| now - earlier);
        let start = earlier.unwrap_or(Instant::EPOCH);
        let stretch = FastStretch {
            positions: before + 1..latest.position + 1,
            real: Span::new(start, now.max(start)),
        };
        Ok(Some((stretch, is_likely)))
    }

    fn position_under(&self, time: Instant, fast: &[FastStretch]) -> Result<Position> {
        let latest = self.history.latest().position;
        let [in_journal, _] = self.history.log().ticks_around(|tick| tick.earliest_time(fast) <= time)?;
        let in_logs = self.samples.position_at(time, latest, fast)?;
        Ok(in_journal.map(|tick| tick.position).max(in_logs).unwrap_or(0))
    }

    /// A position of a `fast` stretch has the latest time at which it can really have been recorded.
    fn time_under(&self, position: Position, fast: &[FastStretch]) -> Result<Instant> {
        let [_, in_journal] = self.history.log().ticks_around(|tick| tick.position < position)?;
        let in_logs = self.samples.record_time(position, self.history.latest().position)?;
        let around = fast.iter().filter(|stretch| stretch.positions.contains(&position));
        let times = in_journal.map(|tick| tick.recorded).into_iter().chain(in_logs);
        Ok(times.chain(around.map(|stretch| stretch.real.end)).min().unwrap_or_default())
    }
}
