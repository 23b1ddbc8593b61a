//! What a session hands back when its script pauses or ends.

use std::time::Instant;

use pyo3::{prelude::*, types::PyString};

use crate::{call::Call, values};

/// A pause of a cell, or its end.
#[pyclass(frozen, module = "toolcell")]
pub(crate) struct Step {
    /// Without its result.
    inner: toolcell::Step,
    #[pyo3(get)]
    result: Option<Py<CellResult>>,
}

/// A step that has yet to become a Python object.
pub(crate) struct NewStep(pub(crate) toolcell::Step);

impl<'py> IntoPyObject<'py> for NewStep {
    type Target = Step;
    type Output = Bound<'py, Step>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let mut inner = self.0;
        let result = inner
            .result
            .take()
            .map(|result| Py::new(py, CellResult(result)))
            .transpose()?;
        Bound::new(py, Step { inner, result })
    }
}

impl Step {
    pub(crate) fn to_inner(&self) -> toolcell::Step {
        let mut step = self.inner.clone();
        step.result = self.result.as_ref().map(|result| result.get().0.clone());
        step
    }
}

#[pymethods]
impl Step {
    #[getter]
    fn calls(&self) -> Vec<Call> {
        Call::list(&self.inner.calls)
    }

    #[getter]
    fn pending(&self) -> Vec<Call> {
        Call::list(&self.inner.pending)
    }

    #[getter]
    fn cancelled(&self) -> Vec<Call> {
        Call::list(&self.inner.cancelled)
    }

    #[getter]
    fn deadline(&self, py: Python<'_>) -> PyResult<Option<f64>> {
        self.inner
            .deadline
            .map(|instant| values::monotonic(py, instant))
            .transpose()
    }

    #[getter]
    fn timeout(&self) -> Option<f64> {
        Some((self.inner.wake_at()? - Instant::now()).as_secs_f64())
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        if let Some(result) = &self.result {
            return Ok(format!("<Step result={}>", result.get().__repr__(py)?));
        }
        let calls: Vec<String> = self.calls().iter().map(Call::__repr__).collect();
        Ok(format!(
            "<Step calls=[{}] pending={}>",
            calls.join(", "),
            self.inner.pending.len()
        ))
    }
}

/// How a cell ended. `text` is all that the model needs to see.
#[pyclass(frozen, module = "toolcell")]
pub(crate) struct CellResult(pub(crate) toolcell::CellResult);

#[pymethods]
impl CellResult {
    #[getter]
    fn stdout(&self) -> &str {
        &self.0.stdout
    }

    #[getter]
    fn stderr(&self) -> &str {
        &self.0.stderr
    }

    #[getter]
    fn return_code(&self) -> i32 {
        self.0.return_code
    }

    #[getter]
    fn limit(&self) -> Option<&'static str> {
        self.0.limit.map(toolcell::Limit::name)
    }

    #[getter]
    fn calls(&self) -> Vec<Call> {
        Call::list(&self.0.calls)
    }

    #[getter]
    fn usage(&self) -> Usage {
        let toolcell::Usage {
            input_bytes,
            result_bytes,
            cpu,
            ..
        } = self.0.usage;
        Usage {
            input_bytes,
            result_bytes,
            cpu_seconds: cpu.as_secs_f64(),
        }
    }

    #[getter]
    fn value<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::to_python(py, &self.0.value.as_deref())
    }

    #[getter]
    fn text(&self) -> &str {
        &self.0.text
    }

    /// The object that `toolcell run --json` prints.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::to_python(py, &self.0)
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        Ok(format!(
            "<CellResult stdout={} stderr={} return_code={} limit={}>",
            PyString::new(py, self.stdout()).repr()?,
            PyString::new(py, self.stderr()).repr()?,
            self.return_code(),
            self.limit().unwrap_or("None"),
        ))
    }
}

/// What a cell used.
#[derive(Debug)]
#[pyclass(frozen, get_all, module = "toolcell")]
pub(crate) struct Usage {
    input_bytes: u64,
    result_bytes: u64,
    cpu_seconds: f64,
}

#[pymethods]
impl Usage {
    fn __repr__(&self) -> String {
        format!("<{self:?}>")
    }
}
