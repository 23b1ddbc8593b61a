//! The library's descriptions of spans, for `toolcell/_telemetry.py`, which makes the spans.

use pyo3::{prelude::*, types::PyString};

use crate::{
    call::{Call, Reply},
    step::CellResult,
    values::to_python,
};

type Description<'py> = PyResult<Bound<'py, PyAny>>;

#[pyclass(frozen, module = "toolcell._native")]
pub(crate) struct SpanFormat(toolcell::SpanFormat);

#[pymethods]
impl SpanFormat {
    #[new]
    fn new() -> Self {
        Self(toolcell::SpanFormat::from_env())
    }

    fn cell<'py>(
        &self,
        tool: &str,
        id: Option<&str>,
        code: &Bound<'py, PyString>,
        is_command: bool,
    ) -> Description<'py> {
        let start = self.0.cell(tool, id, &code.to_string_lossy(), is_command);
        to_python(code.py(), &start)
    }

    fn restored_cell<'py>(
        &self,
        py: Python<'py>,
        tool: &str,
        id: Option<&str>,
    ) -> Description<'py> {
        to_python(py, &self.0.restored_cell(tool, id))
    }

    fn call<'py>(&self, py: Python<'py>, call: &Call) -> Description<'py> {
        to_python(py, &self.0.call(&call.inner))
    }

    fn cell_end<'py>(&self, py: Python<'py>, result: &CellResult) -> Description<'py> {
        to_python(py, &self.0.cell_end(&result.0))
    }

    fn call_end<'py>(
        &self,
        py: Python<'py>,
        call: &Call,
        reply: Option<PyRef<'py, Reply>>,
    ) -> Description<'py> {
        let reply = reply.as_ref().map(|reply| &reply.0);
        to_python(py, &self.0.call_end(&call.inner, reply))
    }

    fn failure<'py>(&self, kind: &str, message: &Bound<'py, PyString>) -> Description<'py> {
        let end = self.0.end(Some(kind), &message.to_string_lossy());
        to_python(message.py(), &end)
    }
}
