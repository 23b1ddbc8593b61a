//! What all requests share.

use std::sync::Arc;

use toolcell::Runtime;
use toolcell_mcp::McpServers;

use crate::accounts::Accounts;
use crate::approvals::Approvals;
use crate::containers::Containers;
use crate::database::{self, Location};
use crate::messages::{Attempts, CodeTools};
use crate::metrics::Metrics;
use crate::storage::{Blobs, Files, Objects, Skills};
use crate::upstream::{HttpUpstream, Upstream};
use crate::{ApiError, Config, Error};

pub(crate) struct Gateway {
    pub(crate) config: Config,
    pub(crate) runtime: Runtime,
    pub(crate) upstream: Option<Upstream>,
    pub(crate) mcp: Option<McpServers>,
    pub(crate) containers: Containers,
    pub(crate) blobs: Blobs,
    pub(crate) files: Files,
    pub(crate) skills: Skills,
    pub(crate) attempts: Attempts,
    pub(crate) accounts: Accounts,
    pub(crate) code_tools: CodeTools,
    pub(crate) metrics: Arc<Metrics>,
}

impl Gateway {
    pub(crate) async fn new(
        config: Config,
        runtime: Runtime,
        upstream: Option<Upstream>,
        mcp: Option<McpServers>,
    ) -> Result<Self, Error> {
        let code_tools = CodeTools::new(&config)?;
        let approvals = Approvals::new(&config)?;
        let metrics = Arc::new(Metrics::new());
        let location = Location::of(config.store.as_deref())?;
        let objects = Objects::open(config.file_store.as_deref(), &location).await?;
        let pool = database::connect(&location).await?;
        let blobs = Blobs::new(pool.clone(), objects, config.file_quota_mib);
        let files = Files::new(blobs.clone(), config.file_ttl_seconds);
        let skills = Skills::new(blobs.clone(), &config.skills).await?;
        let storage = (blobs.clone(), files.clone(), skills.clone());
        let containers = Containers::new(
            &config,
            pool,
            storage,
            runtime.clone(),
            metrics.clone(),
            approvals,
        );
        Ok(Self {
            config,
            runtime,
            upstream,
            mcp,
            containers,
            blobs,
            files,
            skills,
            attempts: Attempts::default(),
            accounts: Accounts::default(),
            code_tools,
            metrics,
        })
    }

    /// Deletes what has expired, for as long as it is polled.
    pub(crate) async fn maintain(&self) {
        tokio::join!(
            self.containers.maintain(),
            self.blobs.maintain(),
            self.files.maintain()
        );
    }

    pub(crate) fn upstream(&self) -> Result<&Upstream, ApiError> {
        self.upstream.as_ref().ok_or_else(no_model)
    }

    pub(crate) fn http_upstream(&self) -> Result<&HttpUpstream, ApiError> {
        match &self.upstream {
            Some(Upstream::Http(upstream)) => Ok(upstream),
            _ => Err(no_model()),
        }
    }
}

fn no_model() -> ApiError {
    let message = "This gateway has no model. Start it with --upstream, or use the sessions API under /v1/sessions.";
    ApiError::new(404, message)
}
