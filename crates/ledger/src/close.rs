//! Closed statements: numbered without gaps, written all together, and never changed.

use gpuledger_api::v1;
use gpuledger_core::{Closed, Instant};

use crate::journal::{self, Record};
use crate::{AsOf, Error, Ledger, Result, Snapshot};

impl Ledger {
    /// Freezes the statements that `prepare` works out from the latest snapshot, given the number
    /// that the first of them must have. Closes take turns, while other writes go on: those are
    /// later facts to the statements, and `prepare` is run again only if one changed a currency.
    pub fn close<T, E: From<Error>>(
        &self,
        actor: &str,
        clock: impl Fn() -> Instant,
        prepare: impl Fn(&Snapshot, i64) -> std::result::Result<(Vec<v1::Statement>, T), E>,
    ) -> std::result::Result<T, E> {
        let _only_one = self.closing.lock();
        loop {
            let snapshot = self.snapshot(AsOf::default(), clock())?;
            let (statements, answer) = prepare(&snapshot, snapshot.statement_count() + 1)?;
            if statements.is_empty() || self.freeze_statements(statements, (actor, clock()))? {
                return Ok(answer);
            }
        }
    }

    fn freeze_statements(&self, statements: Vec<v1::Statement>, author: (&str, Instant)) -> Result<bool> {
        let mut writers = self.writers.lock();
        writers.check()?;
        let mut book = self.state.read().book.clone();
        let mut records = Vec::new();
        for (index, statement) in statements.into_iter().enumerate() {
            let closed =
                Closed::try_from(statement.clone()).map_err(|fault| Error::Invalid { index, fault })?;
            book.close(closed.clone());
            if book.billed_contract(&closed.contract).is_some_and(|it| it.currency != closed.currency) {
                return Ok(false);
            }
            records.push(Record::Statement(Box::new((statement, closed))));
        }
        self.commit(&mut writers, records, Some(book), author)?;
        Ok(true)
    }
}

impl Snapshot<'_> {
    /// Which is also the highest number issued.
    pub fn statement_count(&self) -> i64 {
        self.ledger.state.read().statements.partition_point(|(position, _)| *position <= self.position) as i64
    }

    pub fn closed_statement(&self, number: i64) -> Result<Option<v1::Statement>> {
        if !(1..=self.statement_count()).contains(&number) {
            return Ok(None);
        }
        let (_, location) = self.ledger.state.read().statements[number as usize - 1];
        Ok(match journal::read(&self.ledger.folder.journal(), location)?.records.pop() {
            Some((Record::Statement(closed), _)) => Some(closed.0),
            _ => None,
        })
    }
}
