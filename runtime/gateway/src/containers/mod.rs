//! Containers: sandbox sessions that live in the store.
//!
//! A container is its stored steps; a session in memory is only a cache of them. A script has no
//! effect but the calls in a response, and a response is sent only once its step is stored under
//! the next version number. So two processes may both compute a step, but only one publishes it.

mod container;
mod database;
mod store;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use toolcell::Runtime;

pub(crate) use container::Container;
use container::Live;
use store::{Store, in_time};

use crate::metrics::Metrics;
use crate::{ApiError, Config, Error, ids};

/// How long an idle container stays in memory.
const CACHE_TIME: Duration = Duration::from_secs(600);

/// Its lock makes the requests of one process take turns on a container.
type Slot = Arc<tokio::sync::Mutex<Option<Live>>>;

pub(crate) struct Containers {
    store: Store,
    runtime: Runtime,
    metrics: Arc<Metrics>,
    time_to_live: Duration,
    capacity: usize,
    cache: Mutex<HashMap<String, (Slot, Instant)>>,
}

impl Containers {
    pub(crate) async fn new(
        config: &Config,
        runtime: Runtime,
        metrics: Arc<Metrics>,
    ) -> Result<Self, Error> {
        Ok(Self {
            store: Store::open(config.store.as_deref()).await?,
            runtime,
            metrics,
            time_to_live: Duration::from_secs(config.container_ttl_seconds.into()),
            capacity: config.cached_containers as usize,
            cache: Mutex::default(),
        })
    }

    /// A new container, which exists for others once it is committed.
    pub(crate) async fn create(&self, prefix: &str, owner: &str, request: &str) -> Container<'_> {
        let id = ids::random(prefix);
        let live = self.slot(&id, owner).lock_owned().await;
        Container::new(self, id, owner, request, live)
    }

    /// Waits for its turn on a container. `request` is the key under which responses are remembered.
    /// `None` if the container is unknown, expired or another owner's: a client cannot tell which.
    pub(crate) async fn open(
        &self,
        id: &str,
        owner: &str,
        request: &str,
    ) -> Result<Option<Container<'_>>, ApiError> {
        if id.len() > 64 || !id.chars().all(ids::is_name_character) {
            return Ok(None);
        }
        let live = self.slot(id, owner).lock_owned().await;
        let head = in_time(self.store.head(id, owner, request, now())).await?;
        head.map(|head| Container::new(self, id.to_owned(), owner, request, live).at(head))
            .transpose()
    }

    /// The container in which a cell was started.
    pub(crate) async fn find_by_cell(
        &self,
        owner: &str,
        cell: &str,
    ) -> Result<Option<String>, ApiError> {
        Ok(in_time(self.store.find_alias(&cell_alias(owner, cell))).await?)
    }

    /// The container of an earlier attempt at a request that names none. Any attempt claims one that
    /// a failure left behind. Only a retry is given one whose response was sent.
    pub(crate) async fn find_by_request(
        &self,
        owner: &str,
        request: &str,
        is_retry: bool,
    ) -> Result<Option<String>, ApiError> {
        let latest = latest_alias(owner, request);
        if let Some(id) = in_time(self.store.take_alias(&request_alias(owner, request))).await? {
            in_time(self.store.move_alias(&latest, &id)).await?;
            return Ok(Some(id));
        }
        let found = in_time(self.store.find_alias(&latest)).await?;
        if found.is_some() && !is_retry {
            // Retries from now on are of this attempt, not of that one.
            in_time(self.store.take_alias(&latest)).await?;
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
        Ok(in_time(self.store.add_alias(&request_alias(owner, request), id)).await?)
    }

    /// Trims the cache and deletes expired containers, for as long as it is polled.
    pub(crate) async fn maintain(&self) {
        loop {
            tokio::time::sleep(self.time_to_live.min(Duration::from_secs(5))).await;
            self.trim_cache();
            let cutoff = now();
            loop {
                match in_time(self.store.delete_expired(cutoff)).await {
                    Ok(true) => continue,
                    Ok(false) => break,
                    Err(error) => break tracing::warn!(%error, "cannot delete expired containers"),
                }
            }
        }
    }

    pub(crate) async fn check_store(&self) -> Result<(), ApiError> {
        Ok(in_time(self.store.ping()).await?)
    }

    pub(crate) fn cached(&self) -> usize {
        self.cache().len()
    }

    pub(crate) async fn close(&self) {
        self.store.close().await;
    }

    fn slot(&self, id: &str, owner: &str) -> Slot {
        let mut cache = self.cache();
        // With the owner in the key, a stranger who knows the id cannot even queue for it.
        let (slot, used) = cache
            .entry(format!("{owner}/{id}"))
            .or_insert_with(|| (Slot::default(), Instant::now()));
        *used = Instant::now();
        slot.clone()
    }

    fn trim_cache(&self) {
        let mut cache = self.cache();
        let mut uses: Vec<Instant> = cache.values().map(|(_, used)| *used).collect();
        uses.sort_unstable_by(|a, b| b.cmp(a));
        let overflow = uses.get(self.capacity).copied();
        let evicted: Vec<_> = cache
            .extract_if(|_, (slot, used)| {
                let unused = (Arc::strong_count(slot) == 1)
                    .then(|| slot.try_lock().ok())
                    .flatten();
                match unused.as_deref() {
                    None => false,
                    Some(None) => true,
                    Some(Some(_)) if used.elapsed() > self.time_to_live => true,
                    Some(Some(live)) => {
                        live.is_stored() && (used.elapsed() > CACHE_TIME || Some(*used) <= overflow)
                    }
                }
            })
            .collect();
        // Closing sessions takes time, which is not spent under the lock.
        drop(cache);
        drop(evicted);
    }

    fn cache(&self) -> MutexGuard<'_, HashMap<String, (Slot, Instant)>> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn cell_alias(owner: &str, cell: &str) -> String {
    ids::digest(["cell", owner, cell])
}

fn request_alias(owner: &str, request: &str) -> String {
    ids::digest(["request", owner, request])
}

fn latest_alias(owner: &str, request: &str) -> String {
    ids::digest(["latest", owner, request])
}

/// Milliseconds since 1970.
fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}
