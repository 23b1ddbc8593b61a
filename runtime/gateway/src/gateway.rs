//! What all requests share.

use std::sync::Arc;

use toolcell::Runtime;
use toolcell_mcp::McpServers;

use crate::containers::Containers;
use crate::database::{self, Location};
use crate::messages::Attempts;
use crate::metrics::Metrics;
use crate::storage::{Blobs, Files, Objects, Skills};
use crate::upstream::Upstream;
use crate::{Config, Error};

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
        let location = Location::of(config.store.as_deref())?;
        let objects = Objects::open(config.file_store.as_deref(), &location).await?;
        let pool = database::connect(&location).await?;
        let containers = Containers::new(&config, pool.clone(), runtime.clone(), metrics.clone());
        let blobs = Blobs::new(pool, objects, config.file_quota_mib);
        let files = Files::new(blobs.clone(), config.file_ttl_seconds);
        let skills = Skills::new(blobs.clone(), &config.skills).await?;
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
}
