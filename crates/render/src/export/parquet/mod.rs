//! The tables of `gpuledger export`. Each is written message by message, in bounded memory.

mod file;

use std::fs::File;
use std::marker::PhantomData;

use gpuledger_api::fields::optional_instant;
use gpuledger_api::v1;
use parquet::errors::Result;

use super::rows::{hours_or_units, lines_by_part};
use crate::text::heading::label_key;
use file::{Kind, ParquetFile, Value};

const HOURS: Kind = Kind::Decimal(6);

/// A Parquet file whose rows come from messages of type `M`.
pub struct ParquetTable<M> {
    file: ParquetFile,
    message: PhantomData<M>,
}

impl<M> ParquetTable<M> {
    fn with_columns(file: File, columns: &[(&str, Kind)]) -> Result<Self> {
        Ok(Self { file: ParquetFile::new(file, columns)?, message: PhantomData })
    }

    /// Syncs the file, and returns its count of rows.
    pub fn finish(self) -> Result<usize> {
        self.file.finish()
    }
}

impl ParquetTable<v1::Statement> {
    pub fn of_lines(file: File) -> Result<Self> {
        let columns = [
            ("contract", Kind::Text),
            ("customer", Kind::Text),
            ("period", Kind::Text),
            ("currency", Kind::Text),
            ("line_id", Kind::Text),
            ("kind", Kind::Text),
            ("description", Kind::Text),
            ("model", Kind::Text),
            ("gpu_hours", HOURS),
            ("rate", Kind::Decimal(18)),
            ("amount", Kind::Decimal(4)),
            ("statement_number", Kind::Whole),
            ("item", Kind::Text),
            ("quantity", HOURS),
            ("unit", Kind::Text),
            ("site", Kind::Text),
            ("label_key", Kind::Text),
            ("label_value", Kind::Text),
        ];
        Self::with_columns(file, &columns)
    }

    pub fn push(&mut self, statement: &v1::Statement) -> Result<()> {
        for (part, lines) in lines_by_part(statement) {
            self.push_lines(statement, &lines, part.map_or("", |part| &part.value))?;
        }
        Ok(())
    }

    fn push_lines(&mut self, statement: &v1::Statement, lines: &[v1::Line], label_value: &str) -> Result<()> {
        for line in lines {
            let (hours, units) = hours_or_units(line.quantity(), line.unit.as_ref());
            self.file.push(&[
                Value::Text(&statement.contract),
                Value::Text(&statement.customer),
                Value::Text(&statement.period),
                Value::Text(&statement.currency_code),
                Value::Text(&line.id),
                Value::Text(&line.kind),
                Value::Text(&line.description),
                Value::Text(line.model()),
                Value::Text(hours),
                Value::Text(line.rate()),
                Value::Text(&line.amount),
                Value::Whole(statement.number),
                Value::Text(line.item()),
                Value::Text(units),
                Value::Text(line.unit()),
                Value::Text(line.site()),
                Value::Text(label_key(statement)),
                Value::Text(label_value),
            ])?;
        }
        Ok(())
    }
}

impl ParquetTable<v1::Usage> {
    pub fn of_usage(file: File) -> Result<Self> {
        let columns = [
            ("start_time", Kind::Time),
            ("end_time", Kind::Time),
            ("contract", Kind::Text),
            ("period", Kind::Text),
            ("available", HOURS),
            ("reserved", HOURS),
            ("billable", HOURS),
            ("allocated", HOURS),
            ("active", HOURS),
            ("idle", HOURS),
            ("down", HOURS),
            ("unobserved", HOURS),
        ];
        Self::with_columns(file, &columns)
    }

    /// `usage` is one hour of the statement's contract and period.
    pub fn push(&mut self, statement: &v1::Statement, usage: &v1::Usage) -> Result<()> {
        let time = |stamp| Value::Whole(optional_instant("", stamp).ok().flatten().map(|time| time.millis()));
        self.file.push(&[
            time(usage.start_time),
            time(usage.end_time),
            Value::Text(&statement.contract),
            Value::Text(&statement.period),
            Value::Text(&usage.available),
            Value::Text(usage.reserved()),
            Value::Text(usage.billable()),
            Value::Text(&usage.allocated),
            Value::Text(&usage.active),
            Value::Text(&usage.idle),
            Value::Text(&usage.down),
            Value::Text(&usage.unobserved),
        ])
    }
}

impl ParquetTable<v1::ExportSamplesResponse> {
    pub fn of_samples(file: File) -> Result<Self> {
        let columns = [
            ("gpu", Kind::Text),
            ("method", Kind::Text),
            ("start_time", Kind::Time),
            ("duration_ms", Kind::Whole),
            ("counted_ms", Kind::Whole),
            ("utilization_basis_points", Kind::Whole),
            ("sm_activity_basis_points", Kind::Whole),
            ("tensor_activity_basis_points", Kind::Whole),
            ("memory_used_mib", Kind::Whole),
            ("energy_joules", Kind::Whole),
        ];
        Self::with_columns(file, &columns)
    }

    pub fn push(&mut self, part: &v1::ExportSamplesResponse) -> Result<()> {
        for (sample, counted_ms) in part.samples.iter().zip(&part.counted_ms) {
            self.file.push(&[
                Value::Text(&part.gpu),
                Value::Text(sample.method().as_str_name().trim_start_matches("SAMPLE_METHOD_")),
                Value::Whole(Some(sample.start_time_ms)),
                Value::Whole(Some(sample.duration_ms)),
                Value::Whole(Some(*counted_ms)),
                Value::Whole(sample.utilization_basis_points.map(i64::from)),
                Value::Whole(sample.sm_activity_basis_points.map(i64::from)),
                Value::Whole(sample.tensor_activity_basis_points.map(i64::from)),
                Value::Whole(sample.memory_used_mib.map(i64::from)),
                Value::Whole(sample.energy_joules),
            ])?;
        }
        Ok(())
    }
}
