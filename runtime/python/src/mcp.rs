//! MCP servers as tools.

use pyo3::prelude::*;
use toolcell::Tools;
use toolcell_mcp::McpConfig;

use crate::{
    call::{Call, Reply},
    catalog::Catalog,
    errors,
    operation::Operation,
};

#[pyclass(frozen, module = "toolcell._native")]
pub(crate) struct Config(McpConfig);

#[pymethods]
impl Config {
    #[staticmethod]
    fn from_json(text: &str) -> PyResult<Self> {
        McpConfig::from_json(text).map(Self).map_err(errors::config)
    }

    #[staticmethod]
    fn load(path: std::path::PathBuf) -> PyResult<Self> {
        McpConfig::load(path).map(Self).map_err(errors::config)
    }

    fn connect(&self) -> Operation {
        let config = self.0.clone();
        Operation::new(async move { Ok(Servers(toolcell_mcp::McpServers::connect(&config).await)) })
    }
}

#[pyclass(frozen, module = "toolcell._native")]
pub(crate) struct Servers(toolcell_mcp::McpServers);

#[pymethods]
impl Servers {
    /// The tools as the servers list them now, or `None` if `known` still has them.
    fn changed_catalog(&self, known: &Catalog) -> Option<Catalog> {
        let current = self.0.catalog();
        (!std::ptr::eq(current.tools(), known.0.tools())).then_some(Catalog(current))
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings()
    }

    fn instructions(&self) -> Vec<(String, String)> {
        self.0.instructions()
    }

    fn call(&self, call: &Call) -> Operation {
        let (servers, call) = (self.0.clone(), call.inner.clone());
        Operation::new(async move { Ok(Reply(servers.call(&call).await)) })
    }

    fn close(&self) -> Operation {
        let servers = self.0.clone();
        Operation::new(async move {
            servers.close().await;
            Ok(())
        })
    }
}
