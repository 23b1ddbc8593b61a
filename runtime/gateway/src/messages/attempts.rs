//! Makes a retry wait for its original request when there is no container to lock yet.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use tokio::sync::{Mutex as Lock, OwnedMutexGuard};
use toolcell::lock;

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
    failed_before_running: Vec<Instant>,
}

/// One try at a request. Its retries wait for as long as this is kept.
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
        let continues = is_retry && !self.take_failure(&name);
        let gate = {
            let mut records = lock(&self.0);
            records.retain(|_, record| {
                record
                    .failed_before_running
                    .retain(|at| at.elapsed() < RETRY_PAUSE);
                record.latest.strong_count() > 0 || !record.failed_before_running.is_empty()
            });
            let record = records.entry(name.clone()).or_default();
            let gate = record
                .latest
                .upgrade()
                .filter(|_| continues)
                .unwrap_or_default();
            record.latest = Arc::downgrade(&gate);
            gate
        };
        let running = gate.lock_owned().await;
        Attempt {
            continues: continues && !self.take_failure(&name),
            name,
            _running: running,
        }
    }

    /// Records that an attempt failed before anything had run.
    pub(super) fn note_failure(&self, attempt: &Attempt) {
        let mut records = lock(&self.0);
        let record = records.entry(attempt.name.clone()).or_default();
        record.failed_before_running.push(Instant::now());
    }

    fn take_failure(&self, name: &str) -> bool {
        lock(&self.0)
            .get_mut(name)
            .and_then(|record| record.failed_before_running.pop())
            .is_some_and(|at| at.elapsed() < RETRY_PAUSE)
    }
}
