//! What all requests share.

use std::sync::Arc;

use toolcell::Runtime;
use toolcell_mcp::McpServers;

use crate::containers::Containers;
use crate::messages::ToolsetCache;
use crate::metrics::Metrics;
use crate::upstream::Upstream;
use crate::{Config, Error};

pub(crate) struct Gateway {
    pub(crate) config: Config,
    pub(crate) runtime: Runtime,
    pub(crate) upstream: Option<Upstream>,
    pub(crate) mcp: Option<McpServers>,
    pub(crate) containers: Containers,
    pub(crate) toolsets: ToolsetCache,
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
            toolsets: ToolsetCache::default(),
            metrics,
        })
    }
}

/// Who sent a request.
#[derive(Clone, Default)]
pub(crate) struct Client {
    /// A digest of the key that was presented. Containers belong to it.
    pub(crate) owner: String,
    /// The key itself, when it is meant for the upstream rather than for us.
    pub(crate) upstream_key: Option<String>,
    pub(crate) api_version: Option<String>,
    pub(crate) betas: Vec<String>,
    pub(crate) request_id: String,
    /// Whether its SDK says that it has sent this request before.
    pub(crate) is_retry: bool,
}
