//! JSON and times as Python values.

use std::time::Instant;

use pyo3::{exceptions::PyValueError, prelude::*, sync::PyOnceLock};
use serde::Serialize;

/// Python's own parser keeps key order and integers of any size.
pub(crate) fn parse<'py>(py: Python<'py>, json: &str) -> PyResult<Bound<'py, PyAny>> {
    static LOADS: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    LOADS.import(py, "json", "loads")?.call1((json,))
}

pub(crate) fn to_python<'py>(
    py: Python<'py>,
    value: &(impl Serialize + ?Sized),
) -> PyResult<Bound<'py, PyAny>> {
    let json = serde_json::to_string(value);
    parse(
        py,
        &json.map_err(|error| PyValueError::new_err(error.to_string()))?,
    )
}

/// What `time.monotonic()` reads at `instant`.
pub(crate) fn monotonic(py: Python<'_>, instant: Instant) -> PyResult<f64> {
    static ORIGIN: PyOnceLock<(Instant, f64)> = PyOnceLock::new();
    // Python's clock is read second, so that a time comes out a little late rather than early.
    let &(origin, seconds) = ORIGIN.get_or_try_init(py, || {
        let clock = py.import("time")?;
        PyResult::Ok((Instant::now(), clock.call_method0("monotonic")?.extract()?))
    })?;
    Ok(seconds + (instant - origin).as_secs_f64() - (origin - instant).as_secs_f64())
}
