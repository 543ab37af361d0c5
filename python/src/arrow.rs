//! The library's columns as Arrow's, with no copy.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, Float64Array, Int32Array, Int64Array, LargeStringArray, RecordBatch, UInt64Array,
};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer, OffsetBuffer};
use arrow_schema::ArrowError;
use auxtrace::{Column, Values};

pub fn record_batch(columns: Vec<Column>) -> Result<RecordBatch, ArrowError> {
    let named = |column: Column| Ok((column.name, array(column)?, true));
    let arrays = columns.into_iter().map(named).collect::<Result<Vec<_>, ArrowError>>()?;
    RecordBatch::try_from_iter_with_nullable(arrays)
}

fn array(column: Column) -> Result<ArrayRef, ArrowError> {
    let nulls = (!column.unknown.is_empty()).then(|| nulls(&column));
    Ok(match column.values {
        Values::Unsigned(values) => Arc::new(UInt64Array::new(values.into(), nulls)),
        Values::Ids(values) => Arc::new(Int32Array::new(values.into(), nulls)),
        Values::Differences(values) => Arc::new(Int64Array::new(values.into(), nulls)),
        Values::Percents(values) => Arc::new(Float64Array::new(values.into(), nulls)),
        Values::Text { text, offsets } => {
            let offsets = OffsetBuffer::new(offsets.into());
            Arc::new(LargeStringArray::new(offsets, text.into_bytes().into(), nulls))
        }
        _ => return Err(ArrowError::SchemaError(format!("{} has no Arrow type", column.name))),
    })
}

fn nulls(column: &Column) -> NullBuffer {
    let mut is_known = BooleanBufferBuilder::new(column.rows());
    for rows in &column.unknown {
        is_known.append_n(rows.start - is_known.len(), true);
        is_known.append_n(rows.len(), false);
    }
    is_known.append_n(column.rows() - is_known.len(), true);
    is_known.finish().into()
}
