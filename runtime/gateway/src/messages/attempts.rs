//! This process's attempts at requests that have no container yet, and so none to take turns on.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{Mutex as Lock, OwnedMutexGuard};

use crate::ids;

/// How long a failure waits for its retry. The SDKs pause for a minute at most.
const RETRY_PAUSE: Duration = Duration::from_secs(90);

#[derive(Default)]
pub(crate) struct Attempts(Mutex<HashMap<String, Record>>);

#[derive(Default)]
struct Record {
    latest: Weak<Lock<()>>,
    /// When attempts failed with nothing run. Their retries must not be given the container of
    /// another conversation that began with the same words.
    fruitless: Vec<Instant>,
}

/// Retries wait for as long as this is kept.
pub(super) struct Attempt {
    name: String,
    /// Whether an earlier attempt may have left a container to carry on in.
    pub(super) continues: bool,
    _running: OwnedMutexGuard<()>,
}

impl Attempts {
    /// Only a retry waits: equal requests from separate conversations run side by side.
    pub(super) async fn begin(&self, owner: &str, request: &str, is_retry: bool) -> Attempt {
        let name = ids::digest([owner, request]);
        let continues = is_retry && !self.take_fruitless(&name);
        let lock = {
            let mut records = self.records();
            records.retain(|_, record| {
                record.fruitless.retain(|at| at.elapsed() < RETRY_PAUSE);
                record.latest.strong_count() > 0 || !record.fruitless.is_empty()
            });
            let record = records.entry(name.clone()).or_default();
            let lock = record
                .latest
                .upgrade()
                .filter(|_| continues)
                .unwrap_or_default();
            record.latest = Arc::downgrade(&lock);
            lock
        };
        let running = lock.lock_owned().await;
        Attempt {
            continues: continues && !self.take_fruitless(&name),
            name,
            _running: running,
        }
    }

    pub(super) fn note_fruitless(&self, attempt: &Attempt) {
        let mut records = self.records();
        let record = records.entry(attempt.name.clone()).or_default();
        record.fruitless.push(Instant::now());
    }

    fn take_fruitless(&self, name: &str) -> bool {
        self.records()
            .get_mut(name)
            .and_then(|record| record.fruitless.pop())
            .is_some_and(|at| at.elapsed() < RETRY_PAUSE)
    }

    fn records(&self) -> MutexGuard<'_, HashMap<String, Record>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
