//! Tool calls and their replies.

use std::hash::{DefaultHasher, Hash, Hasher};

use pyo3::{
    exceptions::PyException,
    prelude::*,
    sync::PyOnceLock,
    types::{PyBytes, PyString},
};

use crate::{errors, plain::Plain, values};

/// A call that has been checked against the catalog and the policy.
#[pyclass(frozen, module = "toolcell")]
pub(crate) struct Call {
    pub(crate) inner: toolcell::Call,
    input: PyOnceLock<Py<PyAny>>,
}

/// The answer to one call.
#[pyclass(frozen, module = "toolcell")]
pub(crate) struct Reply(pub(crate) toolcell::Reply);

impl Call {
    pub(crate) fn new(inner: toolcell::Call) -> Self {
        let input = PyOnceLock::new();
        Self { inner, input }
    }

    pub(crate) fn list(calls: &[toolcell::Call]) -> Vec<Self> {
        calls.iter().cloned().map(Self::new).collect()
    }
}

#[pymethods]
impl Call {
    #[getter]
    fn id(&self) -> &str {
        &self.inner.id
    }

    #[getter]
    fn name(&self) -> &str {
        &self.inner.name
    }

    #[getter]
    fn input(&self, py: Python<'_>) -> PyResult<&Py<PyAny>> {
        self.input.get_or_try_init(py, || {
            values::parse(py, self.input_json()).map(Bound::unbind)
        })
    }

    #[getter]
    fn input_json(&self) -> &str {
        self.inner.input.get()
    }

    #[getter]
    fn caller<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        static CALLER: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        let fields = values::to_python(py, &self.inner.caller)?;
        CALLER
            .import(py, "toolcell._values", "Caller")?
            .call1((fields,))
    }

    #[getter]
    fn needs_approval(&self) -> bool {
        self.inner.needs_approval
    }

    #[getter]
    fn expires(&self, py: Python<'_>) -> PyResult<Option<f64>> {
        self.inner
            .expires
            .map(|instant| values::monotonic(py, instant))
            .transpose()
    }

    #[getter]
    fn outcome(&self) -> &'static str {
        self.inner.outcome.name()
    }

    /// Answers with a value. One that JSON cannot hold fails the call.
    fn reply(&self, py: Python<'_>, value: &Bound<'_, PyAny>) -> PyResult<Reply> {
        static TO_JSON: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if let Ok(Ok(text)) = value.cast_exact::<PyString>().map(|text| text.to_str()) {
            return Ok(self.reply_text(text));
        }
        let plain = self.inner.reply(&Plain::new(value.clone()));
        if !plain.is_error() {
            return Ok(Reply(plain));
        }
        let cause = match TO_JSON
            .import(py, "toolcell._values", "to_json")?
            .call1((value,))
        {
            Ok(json) => match self
                .inner
                .reply_json(str::from_utf8(json.cast::<PyBytes>()?.as_bytes()).unwrap_or_default())
            {
                Ok(reply) => return Ok(Reply(reply)),
                // Nothing else makes the encoder write invalid JSON.
                Err(_) => "it holds NaN or an infinity".to_owned(),
            },
            Err(error) if error.is_instance_of::<PyException>(py) => error.value(py).to_string(),
            Err(interrupt) => return Err(interrupt),
        };
        Ok(Reply(self.inner.unwritable(&cause)))
    }

    /// Answers with JSON text, whose key order and digits reach the script untouched.
    fn reply_json(&self, text: &Bound<'_, PyAny>) -> PyResult<Reply> {
        let text: String = match text.cast::<PyBytes>() {
            Ok(bytes) => bytes.call_method0("decode")?.extract()?,
            Err(_) => text.extract()?,
        };
        self.inner
            .reply_json(text)
            .map(Reply)
            .map_err(errors::runtime)
    }

    /// Answers with text, which is a `str` in the script under every convention.
    fn reply_text(&self, text: &str) -> Reply {
        Reply(self.inner.reply_text(text))
    }

    /// Raises `ToolError(message)` in the script.
    fn fail(&self, message: &Bound<'_, PyAny>) -> PyResult<Reply> {
        Ok(Reply(self.inner.fail(message.str()?.to_string_lossy())))
    }

    /// Raises a `ToolError` which says that approval was refused.
    fn refuse(&self) -> Reply {
        Reply(self.inner.refuse())
    }

    /// Raises `TimeoutError` in the script.
    fn time_out(&self) -> Reply {
        Reply(self.inner.time_out())
    }

    /// The call as a `tool_use` block.
    fn to_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::to_python(py, &self.inner)
    }

    fn __eq__(&self, other: &Self) -> bool {
        self.inner.id == other.inner.id
    }

    fn __hash__(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        self.inner.id.hash(&mut hasher);
        hasher.finish()
    }

    pub(crate) fn __repr__(&self) -> String {
        format!(
            "<Call {} {} {:.200}>",
            self.inner.id,
            self.inner.name,
            self.input_json()
        )
    }
}

#[pymethods]
impl Reply {
    #[getter]
    fn id(&self) -> &str {
        self.0.id()
    }

    #[getter]
    fn text(&self) -> &str {
        self.0.text()
    }

    #[getter]
    fn is_error(&self) -> bool {
        self.0.is_error()
    }

    fn __repr__(&self) -> String {
        let kind = if self.is_error() { " error" } else { "" };
        format!("<Reply {}{kind} {:.200}>", self.id(), self.text())
    }
}
