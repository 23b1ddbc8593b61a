//! What all the containers of a process share.

use std::sync::Arc;
use std::time::Duration;

use toolcell::{Reclaim, Runtime};

use super::cache::Cache;
use super::state::now;
use super::store::Store;
use crate::approvals::Approvals;
use crate::catalogs::Catalogs;
use crate::metrics::Metrics;
use crate::storage::{Blobs, Files, Skills};

pub(super) struct Shared {
    pub(super) store: Store,
    pub(super) blobs: Blobs,
    pub(super) files: Files,
    pub(super) skills: Skills,
    pub(super) cache: Cache,
    pub(super) catalogs: Catalogs,
    pub(super) runtime: Runtime,
    pub(super) metrics: Arc<Metrics>,
    pub(super) time_to_live: Duration,
    pub(super) approvals: Approvals,
}

impl Shared {
    /// The store goes first, so that a script is not stopped for a deletion that fails.
    pub(super) async fn delete(&self, id: &str, owner: &str) -> sqlx::Result<bool> {
        let existed = self.store.delete(id, owner, now()).await?;
        self.cache.delete(id, owner);
        Ok(existed)
    }
}

impl Reclaim for Shared {
    /// Catalogs go first, as reading one again costs less than a replay.
    fn reclaim(&self) -> bool {
        self.catalogs.evict_one() || self.cache.evict_one()
    }
}
