//! Tool definitions. `toolcell/_catalog.py` pairs them with their implementations.

use pyo3::{exceptions::PyValueError, prelude::*};
use toolcell::{Convention, Fused, Query, RankerError, Tool};

use crate::{errors, policy::Policy, values};

#[pyclass(frozen, module = "toolcell._native")]
pub(crate) struct Catalog(pub(crate) toolcell::Catalog);

#[pymethods]
impl Catalog {
    #[new]
    fn new(py: Python<'_>, json: &str) -> PyResult<Self> {
        py.detach(|| toolcell::Catalog::from_json(json))
            .map(Self)
            .map_err(errors::catalog)
    }

    /// Joins catalogs. Each tool keeps the callers that it has in its own.
    #[staticmethod]
    fn merge(parts: Vec<PyRef<'_, Self>>) -> PyResult<Self> {
        toolcell::Catalog::merge(parts.iter().map(|part| &part.0))
            .map(|merged| Self(merged.with_convention(Convention::default())))
            .map_err(errors::catalog)
    }

    fn with_convention(&self, convention: &str) -> PyResult<Self> {
        let convention = convention.parse().map_err(PyValueError::new_err)?;
        Ok(Self(self.0.with_convention(convention)))
    }

    fn with_policy(&self, policy: &Policy) -> Self {
        Self(self.0.with_policy(&policy.0))
    }

    fn with_shapes_of(&self, other: &Self) -> Self {
        Self(self.0.with_shapes_of(&other.0))
    }

    fn with_new_shapes(&self, is_brief: bool) -> Self {
        Self(self.0.with_new_shapes(is_brief))
    }

    fn output_schemas<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::to_python(py, &self.0.output_schemas())
    }

    /// `rank(query)` gives names. A script's search calls it on one of the library's threads.
    fn with_ranker(&self, rank: Py<PyAny>, fuse: bool) -> Self {
        let ranker = move |query: &str, _: &[Tool]| -> Result<Vec<String>, RankerError> {
            let names =
                Python::try_attach(|py| rank.call1(py, (query,))?.extract::<Vec<String>>(py));
            Ok(names.ok_or("Python is shutting down")??)
        };
        Self(match fuse {
            true => self.0.with_ranker(Fused::new(ranker)),
            false => self.0.with_ranker(ranker),
        })
    }

    /// The name, Python name and definition of each hit.
    fn search(
        &self,
        py: Python<'_>,
        query: &str,
        limit: usize,
        regex: bool,
    ) -> PyResult<Vec<(String, Option<String>, String)>> {
        let hits = py.detach(|| self.0.find(Query::new(query, limit).regex(regex)));
        let hits = hits.map_err(errors::search)?.into_iter();
        Ok(hits
            .map(|hit| (hit.tool.name().to_owned(), hit.python_name, hit.definition))
            .collect())
    }

    fn names(&self) -> Vec<&str> {
        self.0.tools().iter().map(Tool::name).collect()
    }

    fn tools<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::to_python(py, self.0.tools())
    }

    fn get<'py>(&self, py: Python<'py>, name: &str) -> PyResult<Bound<'py, PyAny>> {
        values::to_python(py, &self.0.get(name))
    }

    fn code_tool<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        values::to_python(py, &py.detach(|| self.0.code_tool()))
    }

    fn prompt(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.prompt())
    }

    fn pyi(&self, py: Python<'_>) -> String {
        py.detach(|| self.0.pyi())
    }

    fn warnings(&self, py: Python<'_>) -> &[String] {
        py.detach(|| self.0.warnings())
    }

    fn __contains__(&self, name: &str) -> bool {
        self.0.get(name).is_some()
    }

    fn __len__(&self) -> usize {
        self.0.tools().len()
    }
}
