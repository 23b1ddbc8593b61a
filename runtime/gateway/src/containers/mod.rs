//! Containers: sandbox sessions that are kept in the store.
//!
//! A container is its commits; a session in memory is only a cache of them. A script has no
//! effect but the calls in a response, and a response is sent only once it is committed under the
//! next version number. So two processes may both compute a step, but only one can report it.

mod aliases;
mod cache;
mod container;
mod loaded;
mod request_spans;
mod shared;
mod state;
mod store;

use std::sync::Arc;
use std::time::Duration;

use toolcell::Runtime;

use cache::Cache;
pub(crate) use container::{Container, EDITOR_COMMAND, Generated, IfInterrupted};
use shared::Shared;
use state::now;
pub(crate) use state::{ChosenSkill, StoredPending, Upload, read_stored};
use store::Store;

use crate::approvals::Approvals;
use crate::catalogs::Catalogs;
use crate::database::Pool;
use crate::ids::is_id;
use crate::metrics::Metrics;
use crate::storage::{Blobs, Files, Skills};
use crate::{ApiError, Config, blocking, ids};

pub(crate) struct Containers(Arc<Shared>);

impl Containers {
    pub(crate) fn new(
        config: &Config,
        pool: Pool,
        (blobs, files, skills): (Blobs, Files, Skills),
        runtime: Runtime,
        metrics: Arc<Metrics>,
        approvals: Approvals,
    ) -> Self {
        let time_to_live = Duration::from_secs(config.container_ttl_seconds.into());
        let shared = Arc::new(Shared {
            store: Store::new(pool),
            blobs,
            files,
            skills,
            cache: Cache::new(config.cached_containers as usize, time_to_live),
            catalogs: Catalogs::new(runtime.clone()),
            runtime,
            metrics,
            time_to_live,
            approvals,
        });
        let reclaimer = Arc::downgrade(&shared);
        shared.runtime.add_reclaimer(reclaimer);
        Self(shared)
    }

    pub(crate) fn catalogs(&self) -> &Catalogs {
        &self.0.catalogs
    }

    pub(crate) fn approvals(&self) -> &Approvals {
        &self.0.approvals
    }

    pub(crate) async fn has_any(&self, owner: &str) -> Result<bool, ApiError> {
        Ok(self.0.store.has_any(owner, now()).await?)
    }

    /// A new container, which exists for others once it is committed.
    pub(crate) async fn create(&self, prefix: &str, owner: &str, request: &str) -> Container<'_> {
        let id = ids::random(prefix);
        let place = self.0.cache.join_queue(&id, owner);
        Container::new(&self.0, &id, owner, request, place).await
    }

    /// Waits until no other request has the container. `request` is the key under which responses
    /// are remembered. `None` if the container is unknown, expired or another owner's: a client
    /// cannot tell which.
    pub(crate) async fn open(
        &self,
        id: &str,
        owner: &str,
        request: &str,
    ) -> Result<Option<Container<'_>>, ApiError> {
        if !is_id(id) {
            return Ok(None);
        }
        let place = self.0.cache.join_queue(id, owner);
        let container = Container::new(&self.0, id, owner, request, place).await;
        container.read_head().await
    }

    /// As [`Self::open`], but interrupts the requests that are ahead of this one, and this one too.
    pub(crate) async fn open_to_cancel(
        &self,
        id: &str,
        owner: &str,
        request: &str,
    ) -> Result<Option<Container<'_>>, ApiError> {
        if !is_id(id) {
            return Ok(None);
        }
        let place = self.0.cache.join_queue(id, owner);
        place.interrupt_queue();
        let container = Container::new(&self.0, id, owner, request, place).await;
        container.read_head().await
    }

    /// Deletes a container and stops its script, without waiting for a request that has it open.
    /// False if [`Self::open`] would not have found it.
    pub(crate) async fn delete(&self, id: &str, owner: &str) -> Result<bool, ApiError> {
        Ok(is_id(id) && self.0.delete(id, owner).await?)
    }

    /// The container in which a cell was started.
    pub(crate) async fn find_by_cell(
        &self,
        owner: &str,
        cell: &str,
    ) -> Result<Option<String>, ApiError> {
        Ok(self.0.store.find_alias(&aliases::cell(owner, cell)).await?)
    }

    /// The container of an earlier attempt at a request that names none. Any attempt claims one that
    /// a failure left behind. Only a retry is given one whose response was sent.
    pub(crate) async fn find_by_request(
        &self,
        owner: &str,
        request: &str,
        is_retry: bool,
    ) -> Result<Option<String>, ApiError> {
        let (store, latest) = (&self.0.store, aliases::latest(owner, request));
        if let Some(id) = store
            .take_alias(&aliases::abandoned(owner, request))
            .await?
        {
            store.move_alias(&latest, &id).await?;
            return Ok(Some(id));
        }
        let found = store.find_alias(&latest).await?;
        if found.is_some() && !is_retry {
            // Later retries are of this attempt, not of that one.
            store.take_alias(&latest).await?;
            return Ok(None);
        }
        Ok(found)
    }

    /// Leaves a container whose id its client never learned for the next attempt at the request.
    pub(crate) async fn abandon(
        &self,
        id: &str,
        owner: &str,
        request: &str,
    ) -> Result<(), ApiError> {
        let alias = aliases::abandoned(owner, request);
        Ok(self.0.store.add_alias(&alias, id).await?)
    }

    /// Trims the cache and deletes expired containers, for as long as it is polled.
    pub(crate) async fn maintain(&self) {
        loop {
            tokio::time::sleep(self.0.time_to_live.min(Duration::from_secs(5))).await;
            let shared = self.0.clone();
            let _ = blocking::run(move || shared.cache.trim()).await;
            let cutoff = now();
            loop {
                match self.0.store.delete_expired(cutoff).await {
                    Ok(true) => continue,
                    Ok(false) => break,
                    Err(error) => break tracing::warn!(%error, "cannot delete expired containers"),
                }
            }
        }
    }

    /// Fails if a commit would.
    pub(crate) async fn check_store(&self) -> Result<(), ApiError> {
        Ok(self.0.store.check_writing().await?)
    }

    pub(crate) fn cached(&self) -> usize {
        self.0.cache.len()
    }

    pub(crate) async fn close(&self) {
        self.0.store.close().await;
    }
}
