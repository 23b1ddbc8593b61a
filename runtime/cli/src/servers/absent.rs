//! Stands in for the MCP client in a build without it. Loading fails, so no value of these types exists.

use std::convert::Infallible;
use std::path::Path;
use std::pin::Pin;

use anyhow::{Result, bail};
use toolcell::{Call, Catalog, Reply, Tools};

pub(crate) enum McpConfig {}

impl McpConfig {
    pub(crate) fn load(_: &Path) -> Result<Self> {
        bail!("--mcp needs a toolcell that was built with the cargo feature `mcp`")
    }
}

#[derive(Clone)]
pub(crate) struct McpServers(Infallible);

impl McpServers {
    pub(crate) async fn connect(config: &McpConfig) -> Self {
        match *config {}
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        match self.0 {}
    }

    pub(crate) async fn close(&self) {
        match self.0 {}
    }
}

impl Tools for McpServers {
    fn catalog(&self) -> Catalog {
        match self.0 {}
    }

    fn call<'a>(&'a self, _: &'a Call) -> Pin<Box<dyn Future<Output = Reply> + Send + 'a>> {
        match self.0 {}
    }
}
