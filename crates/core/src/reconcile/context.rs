//! The inputs that every stage of reconciliation reads.

use crate::book::Book;
use crate::derive::Inventory;
use crate::telemetry::{Telemetry, TelemetryError};
use crate::values::{Instant, Span};

/// Reading samples is the only thing in reconciliation that can fail.
pub(super) type Result<T> = std::result::Result<T, TelemetryError>;

/// The facts, the samples and the present moment. Nothing that a stage works out is kept here.
pub(crate) struct Context<'a> {
    pub(super) book: &'a Book,
    pub(super) telemetry: &'a dyn Telemetry,
    /// The present moment. Nothing accrues from here on.
    pub(super) now: Instant,
    pub(super) inventory: Inventory<'a>,
}

impl<'a> Context<'a> {
    pub(super) fn new(book: &'a Book, telemetry: &'a dyn Telemetry, now: Instant) -> Self {
        Self { book, telemetry, now, inventory: Inventory::new(book, telemetry, now) }
    }

    /// All time up to the present moment.
    pub(super) fn past(&self) -> Span {
        Span::new(Instant::EPOCH, self.now)
    }
}
