//! One copy of each set of tools, shared by the requests and sessions that use it.

use std::any::Any;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use hashlink::LinkedHashMap;
use tokio::sync::OnceCell;
use toolcell::{Catalog, Hit, Query, Reservation, Runtime, SearchError, lock};

use crate::{ApiError, blocking};

/// Unused entries are dropped while the cache holds more JSON than this.
const CACHE_BYTES: usize = 32 << 20;
const SMALLEST_ENTRY: usize = 32 << 10;

/// A value that holds a catalog, and counts against `runtime_memory_mib` for as long as it lives.
pub(crate) struct Cached<T> {
    value: T,
    _memory: [Reservation; 2],
}

impl<T> Deref for Cached<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// A [`Cached`] of any type. Its entry stays in the cache while this is held.
pub(crate) type AnyCached = Arc<dyn Any + Send + Sync>;

struct Entry {
    /// Requests that bring the same new tools at the same time wait for one build.
    built: Arc<OnceCell<AnyCached>>,
    json_bytes: usize,
}

pub(crate) struct Catalogs {
    runtime: Runtime,
    /// By digest, the least recently used first.
    entries: Mutex<LinkedHashMap<String, Entry>>,
}

impl Catalogs {
    pub(crate) fn new(runtime: Runtime) -> Self {
        Self {
            runtime,
            entries: Mutex::default(),
        }
    }

    /// The value with this digest. If there is none, `build` makes it on another thread.
    pub(crate) async fn get<T: AsRef<Catalog> + Send + Sync + 'static>(
        &self,
        digest: &str,
        json_bytes: usize,
        build: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
    ) -> Result<Arc<Cached<T>>, ApiError> {
        let built = {
            let mut entries = lock(&self.entries);
            let entry = entries.entry(digest.to_owned()).or_insert_with(|| Entry {
                built: Arc::default(),
                json_bytes: json_bytes.max(SMALLEST_ENTRY),
            });
            entry.built.clone()
        };
        let cached = built.get_or_try_init(|| self.build(json_bytes, build));
        let cached = cached.await?.clone().downcast();
        Ok(cached.expect("each type has digests of its own"))
    }

    async fn build<T: AsRef<Catalog> + Send + Sync + 'static>(
        &self,
        json_bytes: usize,
        build: impl FnOnce() -> Result<T, ApiError> + Send + 'static,
    ) -> Result<AnyCached, ApiError> {
        let (runtime, surplus) = (self.runtime.clone(), self.take_surplus());
        blocking::run(move || {
            drop(surplus);
            let value = build()?;
            let limit = runtime.policy().limits.runtime_memory_mib;
            // Such a catalog would evict every session, and still not fit.
            if (value.as_ref().memory_bytes() + json_bytes) as u64 > limit << 20 {
                return Err(ApiError::invalid(format!(
                    "tools: they need more memory than the policy's runtime_memory_mib of {limit}"
                )));
            }
            let _memory = [
                runtime.reserve_catalog(value.as_ref())?,
                // For the prompt and the definitions that are kept beside the catalog.
                runtime.reserve(json_bytes)?,
            ];
            Ok(Arc::new(Cached { value, _memory }) as AnyCached)
        })
        .await?
    }

    /// Keeps an entry that [`Self::get`] gave, so that later sessions with these tools share it.
    pub(crate) fn hold(&self, digest: &str) -> Option<AnyCached> {
        lock(&self.entries).get(digest)?.built.get().cloned()
    }

    /// Searches on another thread. A catalog's first search builds its index, which is then counted.
    pub(crate) async fn search(
        &self,
        catalog: &Catalog,
        query: Query,
    ) -> Result<Result<Vec<Hit>, SearchError>, ApiError> {
        let (runtime, catalog) = (self.runtime.clone(), catalog.clone());
        blocking::run(move || {
            let hits = catalog.find(query);
            // This updates the size in the reservation that the catalog already has.
            drop(runtime.reserve_catalog(&catalog));
            hits
        })
        .await
    }

    /// Drops the unused entry that was used longest ago. False if there is none.
    pub(crate) fn evict_one(&self) -> bool {
        let evicted = take_unused(&mut lock(&self.entries));
        evicted.is_some()
    }

    fn take_surplus(&self) -> Vec<Entry> {
        let (mut entries, mut surplus) = (lock(&self.entries), Vec::new());
        let mut bytes: usize = entries.values().map(|entry| entry.json_bytes).sum();
        while bytes > CACHE_BYTES
            && let Some(entry) = take_unused(&mut entries)
        {
            bytes -= entry.json_bytes;
            surplus.push(entry);
        }
        surplus
    }
}

fn take_unused(entries: &mut LinkedHashMap<String, Entry>) -> Option<Entry> {
    let (digest, _) = entries.iter().find(|(_, Entry { built, .. })| {
        Arc::strong_count(built) == 1 && built.get().is_none_or(|it| Arc::strong_count(it) == 1)
    })?;
    let digest = digest.clone();
    entries.remove(&digest)
}
