//! The closed statements, by number.

use gpuledger_api::v1;
use gpuledger_samples::Position;

use super::current::History;
use crate::error::Result;
use crate::journal::StatementLocation;

impl History {
    pub(crate) fn locate_statement(&self, number: i64) -> Option<StatementLocation> {
        let statements = &self.state.read().statements;
        let index = statements.binary_search_by_key(&number, |statement| statement.number).ok()?;
        Some(statements[index].clone())
    }

    /// `None` unless the statement had been closed by `position`.
    pub(crate) fn statement(&self, number: i64, position: Position) -> Result<Option<v1::Statement>> {
        let Some(found) = self.locate_statement(number).filter(|found| found.position <= position) else {
            return Ok(None);
        };
        Ok(Some(self.contents().saved.journal().statement(found.location)?.statement))
    }

    /// The lowest number above `number` that had been issued by `position`.
    pub(crate) fn number_after(&self, number: i64, position: Position) -> Option<i64> {
        let statements = &self.state.read().statements;
        let next = statements.get(statements.partition_point(|statement| statement.number <= number))?;
        (next.position <= position).then_some(next.number)
    }

    /// The highest number that had been issued, or lost in a restore, by `position`.
    pub(crate) fn last_number_at(&self, position: Position) -> i64 {
        let state = self.state.read();
        let issued_count = state.statements.partition_point(|statement| statement.position <= position);
        let last_issued = state.statements[..issued_count].last().map(|statement| statement.number);
        let losses = state.admin.losses.iter().filter(|loss| loss.position <= position);
        losses.map(|loss| loss.numbers.last_number).chain(last_issued).max().unwrap_or(0)
    }
}
