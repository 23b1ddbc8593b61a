//! One worker that is started ahead, because forking and jailing take longer than most first cells.
//!
//! It is bound to its folder. So a new session is given that folder, and takes the worker when it
//! first runs a script.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use crate::{Folder, lock, unused_worker::UnusedWorker};

/// A session may be given files and never run. After this long it loses its worker to the others.
const LONGEST_CLAIM: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(crate) struct Spare(Mutex<Option<Waiting>>);

struct Waiting {
    worker: UnusedWorker,
    claimed_at: Option<Instant>,
}

impl Spare {
    /// The worker's folder, unless a session has it already.
    pub(crate) fn claim(&self) -> Option<Arc<Folder>> {
        let mut slot = lock(&self.0);
        let waiting = slot.as_mut().filter(|it| it.claimed_at.is_none())?;
        waiting.claimed_at = Some(Instant::now());
        Some(waiting.worker.folder().clone())
    }

    /// The worker, if it is in `folder`.
    pub(crate) fn take(&self, folder: &Arc<Folder>) -> Option<UnusedWorker> {
        let waiting = lock(&self.0).take_if(|it| Arc::ptr_eq(it.worker.folder(), folder));
        waiting.map(|it| it.worker)
    }

    /// Calls `start` if there is no worker, or one that was claimed too long ago.
    pub(crate) fn refill(&self, start: impl FnOnce() -> Option<UnusedWorker>) {
        let mut slot = lock(&self.0);
        // It is ended with the lock held, so that its session cannot close before it is gone.
        slot.take_if(|it| it.claimed_at.is_some_and(|at| at.elapsed() > LONGEST_CLAIM));
        if slot.is_none() {
            let claimed_at = None;
            *slot = start().map(|worker| Waiting { worker, claimed_at });
        }
    }
}
