//! The containers that this process has in memory, and the queue of requests for each.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use hashlink::LinkedHashMap;
use tokio::sync::{Mutex as AsyncMutex, OwnedMutexGuard};
use tokio_util::sync::CancellationToken;
use toolcell::lock;

use super::loaded::Loaded;

/// How long an idle container stays in memory, if the store can restore it.
const CACHE_TIME: Duration = Duration::from_secs(600);

pub(super) struct Cache {
    capacity: usize,
    time_to_live: Duration,
    /// Each with the time of its last use, the oldest first.
    slots: Mutex<LinkedHashMap<String, (Arc<Slot>, Instant)>>,
}

struct Slot {
    /// Requests get this lock in the order in which they ask for it.
    loaded: Arc<AsyncMutex<Option<Loaded>>>,
    deleted: CancellationToken,
    /// A child of `deleted`, for the requests that have come since the last cancel.
    interrupted: Mutex<CancellationToken>,
}

/// A request's place in the queue for a container.
pub(super) struct Place {
    slot: Arc<Slot>,
    /// Fires when the container is cancelled or deleted after the request came.
    pub(super) interrupted: CancellationToken,
}

impl Place {
    pub(super) async fn wait(&self) -> OwnedMutexGuard<Option<Loaded>> {
        self.slot.loaded.clone().lock_owned().await
    }

    /// Interrupts every request that is in the queue, and none that joins it later.
    pub(super) fn interrupt_queue(&self) {
        let next = self.slot.deleted.child_token();
        std::mem::replace(&mut *lock(&self.slot.interrupted), next).cancel();
    }

    pub(super) fn is_deleted(&self) -> bool {
        self.slot.deleted.is_cancelled()
    }
}

impl Cache {
    pub(super) fn new(capacity: usize, time_to_live: Duration) -> Self {
        Self {
            capacity,
            time_to_live,
            slots: Mutex::default(),
        }
    }

    pub(super) fn len(&self) -> usize {
        lock(&self.slots).len()
    }

    pub(super) fn join_queue(&self, id: &str, owner: &str) -> Place {
        let (mut slots, key) = (lock(&self.slots), key(id, owner));
        let slot = slots.remove(&key).map_or_else(Slot::new, |(slot, _)| slot);
        slots.insert(key, (slot.clone(), Instant::now()));
        let interrupted = lock(&slot.interrupted).clone();
        Place { slot, interrupted }
    }

    /// The session is freed when the last of the interrupted requests ends.
    pub(super) fn delete(&self, id: &str, owner: &str) {
        let removed = lock(&self.slots).remove(&key(id, owner));
        if let Some((slot, _)) = removed {
            slot.deleted.cancel();
        }
    }

    /// Drops the idle session that was used longest ago and can be restored. False if there is none.
    pub(super) fn evict_one(&self) -> bool {
        let mut slots = lock(&self.slots);
        let oldest = slots
            .iter()
            .find(|(_, (slot, _))| is_idle_and(slot, Loaded::can_be_restored))
            .map(|(key, _)| key.clone());
        let evicted = oldest.and_then(|key| slots.remove(&key));
        // Closing a session takes time, which is not spent under the lock.
        drop(slots);
        evicted.is_some()
    }

    /// Drops the idle sessions that are too old or too many.
    pub(super) fn trim(&self) {
        let mut slots = lock(&self.slots);
        let surplus = slots.len().saturating_sub(self.capacity);
        let mut keys = Vec::new();
        for (position, (key, (slot, used))) in slots.iter().enumerate() {
            let has_expired = used.elapsed() > self.time_to_live;
            let is_unwanted = position < surplus || used.elapsed() > CACHE_TIME;
            if is_idle_and(slot, |it| {
                has_expired || is_unwanted && it.can_be_restored()
            }) {
                keys.push(key.clone());
            }
        }
        let evicted: Vec<_> = keys.iter().map(|key| slots.remove(key)).collect();
        drop(slots);
        drop(evicted);
    }
}

impl Slot {
    fn new() -> Arc<Self> {
        let deleted = CancellationToken::new();
        Arc::new(Self {
            loaded: Arc::default(),
            interrupted: Mutex::new(deleted.child_token()),
            deleted,
        })
    }
}

/// Whether no request has or waits for the slot, and its session, if it has one, passes `test`.
fn is_idle_and(slot: &Arc<Slot>, test: impl FnOnce(&Loaded) -> bool) -> bool {
    Arc::strong_count(slot) == 1
        && (slot.loaded.try_lock()).is_ok_and(|loaded| loaded.as_ref().is_none_or(test))
}

/// With the owner in the key, another client who knows the id can neither queue nor interrupt.
fn key(id: &str, owner: &str) -> String {
    format!("{owner}/{id}")
}
