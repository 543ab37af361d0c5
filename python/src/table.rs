//! Tables, through Arrow's C stream interface.

use std::ffi::CStr;
use std::sync::{Arc, OnceLock};

use arrow_array::ffi::FFI_ArrowSchema;
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::{ArrowError, SchemaRef};
use auxtrace::{Column, View};
use pyo3::exceptions::PyKeyboardInterrupt;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::arrow::record_batch;
use crate::capture::Capture;
use crate::error::{Error, exception};
use crate::findings::Findings;
use crate::worker::Worker;

const STREAM: &CStr = c"arrow_array_stream";

/// Rows for any reader of Arrow streams, such as DuckDB, Polars, pandas or pyarrow.
///
/// A view's rows are not kept: each reader decodes the capture anew, no faster than it reads.
#[pyclass(frozen, module = "auxtrace")]
pub struct Table {
    schema: SchemaRef,
    rows: Rows,
    findings: Arc<OnceLock<Findings>>,
}

enum Rows {
    Ready(RecordBatch),
    Decoded(Capture, Box<View>),
}

impl Table {
    pub fn of_columns(columns: Vec<Column>) -> PyResult<Self> {
        let batch = record_batch(columns).map_err(unexpected)?;
        Ok(Self { schema: batch.schema(), rows: Rows::Ready(batch), findings: Arc::default() })
    }

    pub fn of_view(capture: Capture, view: View) -> PyResult<Self> {
        let empty = Self::of_columns(view.columns())?;
        Ok(Self { rows: Rows::Decoded(capture, Box::new(view)), ..empty })
    }
}

#[pymethods]
impl Table {
    /// The names of its columns.
    #[getter]
    fn fields(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| field.name().as_str()).collect()
    }

    /// A view's totals and gaps, once a reader has come to its end.
    #[getter]
    fn summary<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.findings.get().map(|it| it.to_dict(py)).transpose()
    }

    fn __repr__(&self) -> String {
        format!("<auxtrace.Table of {}>", self.fields().join(", "))
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        let schema = FFI_ArrowSchema::try_from(&*self.schema).map_err(unexpected)?;
        PyCapsule::new_with_value(py, schema, c"arrow_schema")
    }

    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The interface leaves it to the reader to cast what it gets.
        drop(requested_schema);
        let (first, rest) = match &self.rows {
            Rows::Ready(batch) => (Some(batch.clone()), None),
            // An error before the first row keeps its class, which one within the stream loses.
            Rows::Decoded(capture, view) => py.detach(|| {
                let mut batches =
                    Batches::start(capture.clone(), View::clone(view), &self.findings)?;
                PyResult::Ok((batches.try_next()?, Some(batches)))
            })?,
        };
        let batches = first.map(Ok).into_iter().chain(rest.into_iter().flatten());
        let reader = RecordBatchIterator::new(batches, self.schema.clone());
        PyCapsule::new_with_value(py, FFI_ArrowArrayStream::new(Box::new(reader)), STREAM)
    }
}

/// One decoding of a view.
struct Batches {
    /// Until it ends or fails.
    worker: Option<Worker<Message>>,
    findings: Arc<OnceLock<Findings>>,
}

enum Message {
    Rows(Vec<Column>),
    End(PyResult<Box<Findings>>),
}

impl Batches {
    fn start(capture: Capture, view: View, findings: &Arc<OnceLock<Findings>>) -> PyResult<Self> {
        let worker = Worker::start(move |outlet| {
            let progress = |_| outlet.stop_if_unwanted();
            let send = |columns| outlet.send(Message::Rows(columns));
            let listed = capture.decoder().progress(&progress).for_each_columns(&view, send);
            let findings =
                listed.map_err(exception).and_then(|it| capture.findings(it.report, it.is_empty));
            Message::End(findings.map(Box::new))
        })?;
        Ok(Self { worker: Some(worker), findings: findings.clone() })
    }

    fn try_next(&mut self) -> PyResult<Option<RecordBatch>> {
        let Some(mut worker) = self.worker.take() else { return Ok(None) };
        match worker.next()? {
            Message::Rows(columns) => {
                self.worker = Some(worker);
                record_batch(columns).map(Some).map_err(unexpected)
            }
            Message::End(findings) => {
                let findings = findings?;
                let findings = self.findings.get_or_init(|| *findings);
                Python::try_attach(|py| findings.warn(py)).transpose().map(|_| None)
            }
        }
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.try_next().map_err(|error| Python::attach(|py| pass_on(py, error))).transpose()
    }
}

/// The stream can carry only a message, so Ctrl-C is raised again for when the reader returns.
fn pass_on(py: Python, error: PyErr) -> ArrowError {
    let message = error.to_string();
    if error.is_instance_of::<PyKeyboardInterrupt>(py) {
        let _ = py.import("_thread").and_then(|thread| thread.call_method0("interrupt_main"));
    }
    ArrowError::ExternalError(message.into())
}

fn unexpected(error: ArrowError) -> PyErr {
    Error::new_err(error.to_string())
}
