//! Each contract's closed statements. Their figures are read from the saved history when they are asked for.

use std::sync::Arc;

use super::Book;
use crate::figures::Closed;
use crate::values::{ContractId, Period, Rules};

/// What the book keeps in memory of every closed statement.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct ClosedPeriod {
    pub period: Period,
    pub number: i64,
    pub rules: Rules,
    /// The position of the write that closed it.
    pub position: i64,
    /// Whether it only carries corrections up to `period`, whose own statement came before it.
    pub is_corrections_only: bool,
}

impl Book {
    /// Records a closed statement, as if it was written just after it was worked out.
    pub fn close(&mut self, closed: Closed) {
        let position = closed.position + 1;
        self.close_at(closed, position);
    }

    /// Records a closed statement that was written at `position`.
    pub fn close_at(&mut self, closed: Closed, position: i64) {
        let Closed { period, number, rules, is_corrections_only, .. } = closed;
        self.note_close(
            &closed.contract,
            ClosedPeriod { period, number, rules, position, is_corrections_only },
        );
        self.recent_figures.insert((closed.contract.clone(), number), (position, Arc::new(closed)));
    }

    /// Records a closed statement whose figures are in the saved history.
    pub fn note_close(&mut self, contract: &ContractId, closed: ClosedPeriod) {
        let periods = Arc::make_mut(self.closed.entry(contract.clone()).or_default());
        match periods
            .binary_search_by_key(&(closed.period, closed.number), |known| (known.period, known.number))
        {
            Ok(index) => periods[index] = closed,
            Err(index) => periods.insert(index, closed),
        }
    }

    /// The contract's closed statements in order of period, which is the order in which they were closed. Those
    /// of corrections only follow their period's own.
    pub fn closed_periods(&self, contract: &ContractId) -> &[ClosedPeriod] {
        let Some(periods) = self.closed.get(contract) else { return &[] };
        &periods[..periods.partition_point(|closed| closed.position <= self.last_position())]
    }

    /// The number of the contract's own statement for `period`, if that is closed.
    pub fn closed_number(&self, contract: &ContractId, period: Period) -> Option<i64> {
        self.closed_from(contract, period)
            .first()
            .filter(|closed| closed.period == period)
            .map(|closed| closed.number)
    }

    /// The contract's closed periods from `first` on.
    pub fn closed_from(&self, contract: &ContractId, first: Period) -> &[ClosedPeriod] {
        let periods = self.closed_periods(contract);
        &periods[periods.partition_point(|closed| closed.period < first)..]
    }

    /// The figures of all the contract's closed statements, in order of period.
    pub fn closed<'a>(
        &'a self,
        contract: &ContractId,
    ) -> impl DoubleEndedIterator<Item = &'a Closed> + use<'a> {
        self.figures_of(contract, self.closed_periods(contract))
    }

    /// The figures of the contract's closed statements from `first` through `last`.
    pub(crate) fn closed_through<'a>(
        &'a self,
        contract: &ContractId,
        first: Period,
        last: Period,
    ) -> impl DoubleEndedIterator<Item = &'a Closed> + use<'a> {
        let periods = self.closed_from(contract, first);
        self.figures_of(contract, &periods[..periods.partition_point(|closed| closed.period <= last)])
    }

    pub fn closed_period(&self, contract: &ContractId, period: Period) -> Option<&Closed> {
        self.closed_through(contract, period, period).next()
    }

    pub(crate) fn last_closed(&self, contract: &ContractId) -> Option<&Closed> {
        self.closed(contract).next_back()
    }

    pub(crate) fn last_closed_period(&self, contract: &ContractId) -> Option<Period> {
        self.closed_periods(contract).last().map(|closed| closed.period)
    }

    /// The figures of `periods`, each read only when the iterator gets to it.
    pub(crate) fn figures_of<'a>(
        &'a self,
        contract: &ContractId,
        periods: &'a [ClosedPeriod],
    ) -> impl DoubleEndedIterator<Item = &'a Closed> + use<'a> {
        let contract = contract.clone();
        periods.iter().filter_map(move |closed| self.figures(&contract, closed))
    }

    fn figures(&self, contract: &ContractId, closed: &ClosedPeriod) -> Option<&Closed> {
        if let Some((_, figures)) = self.recent_figures.get(&(contract.clone(), closed.number)) {
            return Some(figures);
        }
        let saved = self.saved.as_ref()?;
        let known = &self.loaded.closed;
        let read = || known.insert(closed.number, saved.closed(contract, closed.number).into());
        Some(known.get(&closed.number).unwrap_or_else(read))
    }
}
