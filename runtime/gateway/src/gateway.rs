//! What all requests share.

use std::sync::Arc;

use toolcell::Runtime;
use toolcell_mcp::McpServers;

use crate::containers::Containers;
use crate::messages::Attempts;
use crate::metrics::Metrics;
use crate::upstream::Upstream;
use crate::{Config, Error};

pub(crate) struct Gateway {
    pub(crate) config: Config,
    pub(crate) runtime: Runtime,
    pub(crate) upstream: Option<Upstream>,
    pub(crate) mcp: Option<McpServers>,
    pub(crate) containers: Containers,
    pub(crate) attempts: Attempts,
    pub(crate) metrics: Arc<Metrics>,
}

impl Gateway {
    pub(crate) async fn new(
        config: Config,
        runtime: Runtime,
        upstream: Option<Upstream>,
        mcp: Option<McpServers>,
    ) -> Result<Self, Error> {
        let metrics = Arc::new(Metrics::new());
        let containers = Containers::new(&config, runtime.clone(), metrics.clone()).await?;
        Ok(Self {
            config,
            runtime,
            upstream,
            mcp,
            containers,
            attempts: Attempts::default(),
            metrics,
        })
    }
}
