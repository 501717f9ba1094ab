//! One seed's fleet, ready to be reconciled.

use gpuledger_core::reconcile::{Reconciler, Statement};
use gpuledger_core::{Book, DAY, MemoryTelemetry, Series};

use super::{Dice, beginning, months};

/// One seed's facts and samples, ready to be reconciled.
pub struct World {
    pub seed: u64,
    pub book: Book,
    pub series: Vec<Series>,
}

impl World {
    pub fn new(seed: u64) -> Self {
        let mut dice = Dice::new(seed);
        let mut book = Book::default();
        dice.facts().iter().for_each(|change| book.apply(change, 1, 0));
        Self { seed, book, series: (0..15).map(|_| dice.series()).collect() }
    }

    /// Reconciles the world's facts with `series`, which need not be its own.
    pub fn with<T>(&self, series: &[Series], work: impl FnOnce(&Reconciler<'_>) -> T) -> T {
        let mut telemetry = MemoryTelemetry::default();
        series.iter().for_each(|series| telemetry.record(&series.gpu, &series.samples));
        // Some worlds are in their last month, and some past it.
        work(&Reconciler::new(&self.book, &telemetry, beginning() + (70 + self.seed as i64 % 40) * DAY))
    }

    pub fn each_statement(&self, series: &[Series], mut look: impl FnMut(&Statement)) {
        let (first, last) = months();
        self.with(series, |reconciler| {
            for contract in self.book.contracts() {
                reconciler.statements(contract, first, last).unwrap().iter().for_each(&mut look);
            }
        });
    }
}
