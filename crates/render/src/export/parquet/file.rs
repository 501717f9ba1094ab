//! Writes a Parquet file row by row, in bounded memory. Every column may be null.

use std::fs::File;
use std::sync::Arc;

use gpuledger_core::exact;
use parquet::basic::Compression;
use parquet::data_type::{ByteArray, ByteArrayType, FixedLenByteArray, FixedLenByteArrayType, Int64Type};
use parquet::errors::{ParquetError, Result};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

/// How many rows are held in memory before they are written as one row group.
const GROUP_ROWS: usize = 1 << 18;

#[derive(Clone, Copy)]
pub(super) enum Kind {
    Text,
    Whole,
    /// Milliseconds since 1970, in UTC.
    Time,
    /// A decimal of 38 digits, of which this many follow the point.
    Decimal(u32),
}

pub(super) enum Value<'a> {
    /// The value of a text or decimal column. Empty text is null.
    Text(&'a str),
    Whole(Option<i64>),
}

/// One column's values in the row group that is being filled.
struct Column {
    kind: Kind,
    /// Parquet's definition levels: 1 for a row that has a value, and 0 for a null.
    levels: Vec<i16>,
    wholes: Vec<i64>,
    /// The values of a text column, or the big-endian bytes of a decimal column's.
    texts: Vec<ByteArray>,
}

pub(super) struct ParquetFile {
    writer: SerializedFileWriter<File>,
    columns: Vec<Column>,
    row_count: usize,
}

impl Column {
    fn push(&mut self, cell: &Value) -> Result<()> {
        let is_null = matches!(cell, Value::Text("") | Value::Whole(None));
        match (self.kind, cell) {
            _ if is_null => {}
            (Kind::Whole | Kind::Time, Value::Whole(Some(number))) => self.wholes.push(*number),
            (Kind::Text, Value::Text(text)) => {
                // A GPU's name comes in row after row, and a clone of the last value shares its bytes.
                let same = self.texts.last().filter(|last| last.data() == text.as_bytes()).cloned();
                self.texts.push(same.unwrap_or_else(|| (*text).into()));
            }
            (Kind::Decimal(scale), Value::Text(text)) => {
                let number =
                    exact::parse_decimal(text).map_err(|invalid| ParquetError::External(invalid.into()))?;
                let units = exact::round(&exact::from_decimal(number), scale);
                self.texts.push(units.to_be_bytes().to_vec().into());
            }
            _ => return Err(ParquetError::General("a value is not of its column's type".to_owned())),
        }
        self.levels.push(if is_null { 0 } else { 1 });
        Ok(())
    }
}

impl ParquetFile {
    pub(super) fn new(file: File, columns: &[(&str, Kind)]) -> Result<Self> {
        let field = |(name, kind): &(&str, Kind)| match kind {
            Kind::Text => format!("optional binary {name} (STRING);"),
            Kind::Whole => format!("optional int64 {name};"),
            Kind::Time => format!("optional int64 {name} (TIMESTAMP(MILLIS,true));"),
            Kind::Decimal(scale) => {
                format!("optional fixed_len_byte_array(16) {name} (DECIMAL(38,{scale}));")
            }
        };
        let fields: String = columns.iter().map(field).collect();
        let schema = parse_message_type(&format!("message gpuledger {{ {fields} }}"))?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        let column = |(_, kind): &(&str, Kind)| Column {
            kind: *kind,
            levels: Vec::new(),
            wholes: Vec::new(),
            texts: Vec::new(),
        };
        Ok(Self {
            writer: SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties))?,
            columns: columns.iter().map(column).collect(),
            row_count: 0,
        })
    }

    pub(super) fn push(&mut self, row: &[Value]) -> Result<()> {
        for (column, cell) in self.columns.iter_mut().zip(row) {
            column.push(cell)?;
        }
        self.row_count += 1;
        if self.row_count.is_multiple_of(GROUP_ROWS) { self.write_group() } else { Ok(()) }
    }

    fn write_group(&mut self) -> Result<()> {
        let mut group = self.writer.next_row_group()?;
        for Column { kind, levels, wholes, texts } in &mut self.columns {
            let Some(mut writer) = group.next_column()? else { break };
            match kind {
                Kind::Whole | Kind::Time => {
                    writer.typed::<Int64Type>().write_batch(wholes, Some(levels), None)?
                }
                Kind::Text => writer.typed::<ByteArrayType>().write_batch(texts, Some(levels), None)?,
                Kind::Decimal(_) => {
                    let values: Vec<FixedLenByteArray> = texts.iter().cloned().map(Into::into).collect();
                    writer.typed::<FixedLenByteArrayType>().write_batch(&values, Some(levels), None)?
                }
            };
            writer.close()?;
            *levels = Vec::new();
            *wholes = Vec::new();
            *texts = Vec::new();
        }
        group.close()?;
        Ok(())
    }

    /// Writes the last rows, syncs the file, and returns its count of rows.
    pub(super) fn finish(mut self) -> Result<usize> {
        if !self.row_count.is_multiple_of(GROUP_ROWS) {
            self.write_group()?;
        }
        self.writer.into_inner()?.sync_all()?;
        Ok(self.row_count)
    }
}
