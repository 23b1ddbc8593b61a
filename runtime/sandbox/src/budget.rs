//! What the sessions of one runtime share: a number of live instances, and memory.
//!
//! When either runs out, the session that has been idle longest hibernates: it gives up its
//! instance and keeps its journal.

use std::{
    collections::HashMap,
    pin::pin,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::{Mutex as AsyncMutex, Notify};

use crate::{Error, Limits, RuntimeStats, limit::MIB, lock, machine::Machine};

/// What an instance holds before its memory grows: the pages of the image that it has written to.
pub(crate) const INSTANCE_BYTES: usize = 2 << 20;

pub(crate) struct Budget {
    most_live: usize,
    most_bytes: usize,
    patience: Duration,
    live: Mutex<HashMap<u64, Tenant>>,
    bytes: AtomicUsize,
    /// Counts up, to name leases and to order their use.
    sequence: AtomicU64,
    hibernations: AtomicU64,
    running_cells: AtomicUsize,
    changed: Notify,
}

struct Tenant {
    machine: Weak<AsyncMutex<Machine>>,
    last_used: u64,
}

/// The right to one live instance.
pub(crate) struct Lease {
    budget: Arc<Budget>,
    id: u64,
}

/// Memory that counts against the budget until this is dropped.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

/// Counts a cell as running or paused until this is dropped.
pub(crate) struct RunningCell(Arc<Budget>);

impl Budget {
    pub(crate) fn new(limits: &Limits) -> Arc<Self> {
        Arc::new(Self {
            most_live: limits.live_sessions as usize,
            most_bytes: (limits.runtime_memory_mib * MIB) as usize,
            patience: Duration::from_secs_f64(limits.busy_wait_seconds),
            live: Mutex::default(),
            bytes: AtomicUsize::new(0),
            sequence: AtomicU64::new(0),
            hibernations: AtomicU64::new(0),
            running_cells: AtomicUsize::new(0),
            changed: Notify::new(),
        })
    }

    pub(crate) async fn admit(
        self: &Arc<Self>,
        machine: &Weak<AsyncMutex<Machine>>,
    ) -> Result<Lease, Error> {
        let deadline = tokio::time::Instant::now() + self.patience;
        loop {
            let mut changed = pin!(self.changed.notified());
            changed.as_mut().enable();
            let budget = {
                let mut live = lock(&self.live);
                if self.bytes.load(Relaxed) + INSTANCE_BYTES > self.most_bytes {
                    "runtime_memory_mib"
                } else if live.len() >= self.most_live {
                    "live_sessions"
                } else {
                    let id = self.sequence.fetch_add(1, Relaxed);
                    live.insert(
                        id,
                        Tenant {
                            machine: machine.clone(),
                            last_used: id,
                        },
                    );
                    return Ok(Lease {
                        budget: self.clone(),
                        id,
                    });
                }
            };
            if !self.hibernate_one() && tokio::time::timeout_at(deadline, changed).await.is_err() {
                return Err(Error::Busy { budget });
            }
        }
    }

    fn hibernate_one(&self) -> bool {
        let mut tenants: Vec<_> = lock(&self.live)
            .values()
            .map(|it| (it.last_used, it.machine.clone()))
            .collect();
        tenants.sort_unstable_by_key(|(last_used, _)| *last_used);
        // A machine that is locked is in use.
        let hibernated = tenants
            .iter()
            .filter_map(|(_, machine)| machine.upgrade())
            .any(|machine| {
                machine
                    .try_lock()
                    .is_ok_and(|mut machine| machine.hibernate())
            });
        self.hibernations.fetch_add(hibernated.into(), Relaxed);
        hibernated
    }

    /// Whether three quarters of either budget are in use.
    pub(crate) fn is_crowded(&self) -> bool {
        lock(&self.live).len() * 4 > self.most_live * 3
            || self.bytes.load(Relaxed) * 4 > self.most_bytes * 3
    }

    /// Tells those who wait that a session has become idle.
    pub(crate) fn announce_idle(&self) {
        self.changed.notify_one();
    }

    pub(crate) fn charge(self: &Arc<Self>) -> Charge {
        Charge {
            budget: self.clone(),
            bytes: 0,
        }
    }

    pub(crate) fn start_cell(self: &Arc<Self>) -> RunningCell {
        self.running_cells.fetch_add(1, Relaxed);
        RunningCell(self.clone())
    }

    pub(crate) fn running_cells(&self) -> usize {
        self.running_cells.load(Relaxed)
    }

    pub(crate) fn stats(&self) -> RuntimeStats {
        RuntimeStats {
            live_sessions: lock(&self.live).len(),
            memory_bytes: self.bytes.load(Relaxed),
            hibernations: self.hibernations.load(Relaxed),
        }
    }
}

impl Lease {
    pub(crate) fn mark_used(&self) {
        let now = self.budget.sequence.fetch_add(1, Relaxed);
        lock(&self.budget.live)
            .entry(self.id)
            .and_modify(|tenant| tenant.last_used = now);
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.budget.live).remove(&self.id);
        self.budget.changed.notify_one();
    }
}

impl Charge {
    /// False when the charge grew by more than the budget can be made to hold.
    pub(crate) fn set(&mut self, bytes: usize) -> bool {
        let (budget, before) = (&self.budget, std::mem::replace(&mut self.bytes, bytes));
        if bytes <= before {
            budget.bytes.fetch_sub(before - bytes, Relaxed);
            return true;
        }
        budget.bytes.fetch_add(bytes - before, Relaxed);
        while budget.bytes.load(Relaxed) > budget.most_bytes {
            if !budget.hibernate_one() {
                return false;
            }
        }
        true
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.set(0);
        self.budget.changed.notify_one();
    }
}

impl Drop for RunningCell {
    fn drop(&mut self) {
        self.0.running_cells.fetch_sub(1, Relaxed);
    }
}
