//! Policies, with limits set by keyword.

use std::path::PathBuf;

use pyo3::{
    prelude::*,
    types::{PyBool, PyDict},
};

use crate::{errors, values};

/// What scripts may use and which tools they may call: a preset, a file or another policy, with
/// any limits replaced by keyword.
#[derive(PartialEq)]
#[pyclass(frozen, eq, module = "toolcell")]
pub(crate) struct Policy(pub(crate) toolcell::Policy);

impl Policy {
    /// Going through the file format gives limits their names and checks from one place.
    fn table(&self) -> PyResult<toml::Table> {
        self.0.to_toml().parse().map_err(errors::policy)
    }

    fn with_limits(&self, limits: &Bound<'_, PyDict>) -> PyResult<Self> {
        let mut table = self.table()?;
        if let Some(toml::Value::Table(section)) = table.get_mut("limits") {
            for (name, value) in limits {
                let number = match (value.extract::<i64>(), value.extract::<f64>()) {
                    _ if value.is_instance_of::<PyBool>() => None,
                    (Ok(whole), _) => Some(whole.into()),
                    (_, real) => real.ok().map(toml::Value::from),
                };
                let refusal = || errors::policy(format!("{name} must be a number, not {value:?}"));
                section.insert(name.extract()?, number.ok_or_else(refusal)?);
            }
        }
        match toolcell::Policy::from_toml(&table.to_string()) {
            // The line and column are of a text that the caller never saw.
            Err(toolcell::PolicyError::Invalid { cause, .. }) => Err(errors::policy(cause)),
            policy => policy.map(Self).map_err(errors::policy),
        }
    }
}

#[pymethods]
impl Policy {
    #[new]
    #[pyo3(signature = (extends = None, **limits))]
    fn new(
        extends: Option<&Bound<'_, PyAny>>,
        limits: Option<&Bound<'_, PyDict>>,
    ) -> PyResult<Self> {
        let base = Self(match extends {
            None => toolcell::Policy::default(),
            Some(source) => match source.cast::<Self>() {
                Ok(policy) => policy.get().0.clone(),
                Err(_) => {
                    let path: PathBuf = source.extract()?;
                    if let Some(warning) = toolcell::Policy::warning_about(&path) {
                        let warnings = source.py().import("warnings")?;
                        warnings.call_method1("warn", (warning,))?;
                    }
                    toolcell::Policy::load(path).map_err(errors::policy)?
                }
            },
        });
        match limits {
            Some(limits) => base.with_limits(limits),
            None => Ok(base),
        }
    }

    /// Reads the text of a policy file.
    #[staticmethod]
    fn from_toml(text: &str) -> PyResult<Self> {
        toolcell::Policy::from_toml(text)
            .map(Self)
            .map_err(errors::policy)
    }

    /// A file that gives this policy, with every limit and rule written out.
    fn to_toml(&self) -> String {
        self.0.to_toml()
    }

    #[getter]
    fn limits<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::to_python(py, &self.table()?.get("limits"))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (String,))> {
        Ok((
            py.get_type::<Self>().getattr("from_toml")?,
            (self.to_toml(),),
        ))
    }
}
