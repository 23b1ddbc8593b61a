//! What the sessions of one runtime share: a number of live instances, and memory.
//!
//! When either runs out, the session that has been idle longest hibernates: it gives up its
//! instance and keeps its journal. When none can, the embedder is asked to free memory.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, Weak,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::sync::{Mutex as AsyncMutex, Notify};

use crate::{Error, Limits, limit::MIB, lock};

/// The least that an instance is charged: about what a small script writes to.
pub(crate) const INSTANCE_BYTES: usize = 2 << 20;

pub(crate) const OUT_OF_MEMORY: Error = Error::Busy {
    budget: "runtime_memory_mib",
};

/// Something that holds part of a budget and can do without it.
pub trait Reclaim: Send + Sync {
    /// Frees one idle thing before it returns, or returns false.
    ///
    /// It is called on any thread, perhaps in the middle of a session's step, and must not wait.
    fn reclaim(&self) -> bool;
}

/// How much of a runtime's budgets is in use.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RuntimeStats {
    /// Sessions that hold an instance.
    pub live_sessions: usize,
    /// What counts against `runtime_memory_mib`.
    pub memory_bytes: usize,
    /// How often a session has given up its instance to make room.
    pub hibernations: u64,
}

pub(crate) struct Budget {
    most_live: usize,
    most_bytes: usize,
    longest_wait: Duration,
    /// By permit.
    live: Mutex<HashMap<u64, LiveSession>>,
    bytes: AtomicUsize,
    /// By the id of the memory that they are for.
    shared: Mutex<HashMap<usize, Weak<SharedCharge>>>,
    reclaimers: Mutex<Vec<Weak<dyn Reclaim>>>,
    /// Counts up, to name permits and to order their use.
    sequence: AtomicU64,
    hibernations: AtomicU64,
    computing: AtomicUsize,
    /// Those who wait for room queue here, and only the first listens to `changed`.
    queue: AsyncMutex<()>,
    changed: Notify,
}

struct LiveSession {
    /// Reclaiming it makes it hibernate.
    session: Weak<dyn Reclaim>,
    last_used: u64,
}

/// The right to one live instance.
pub(crate) struct Permit {
    id: u64,
    /// For the instance's memory.
    pub charge: Charge,
}

/// Memory that counts against the budget until this is dropped.
pub(crate) struct Charge {
    budget: Arc<Budget>,
    bytes: usize,
}

/// The one charge for memory that several holders share, such as a catalog.
pub(crate) struct SharedCharge {
    id: usize,
    charge: Mutex<Charge>,
}

/// Counts a cell as taking one slice after another until this is dropped.
pub(crate) struct Computing(Arc<Budget>);

impl Budget {
    pub(crate) fn new(limits: &Limits) -> Arc<Self> {
        Arc::new(Self {
            most_live: limits.live_sessions as usize,
            most_bytes: (limits.runtime_memory_mib * MIB) as usize,
            longest_wait: Duration::from_secs_f64(limits.busy_wait_seconds),
            live: Mutex::default(),
            bytes: AtomicUsize::new(0),
            shared: Mutex::default(),
            reclaimers: Mutex::default(),
            sequence: AtomicU64::new(0),
            hibernations: AtomicU64::new(0),
            computing: AtomicUsize::new(0),
            queue: AsyncMutex::default(),
            changed: Notify::new(),
        })
    }

    /// Waits up to `busy_wait_seconds` for room for one more instance.
    pub(crate) async fn admit(
        self: &Arc<Self>,
        session: Weak<dyn Reclaim>,
    ) -> Result<Permit, Error> {
        if let Ok(permit) = self.try_admit(&session) {
            return Ok(permit);
        }
        let waiting = async {
            let _first = self.queue.lock().await;
            loop {
                match self.try_admit(&session) {
                    Ok(permit) => return permit,
                    // A notice that came since the attempt is kept for this wait.
                    Err(_) => self.changed.notified().await,
                }
            }
        };
        (tokio::time::timeout(self.longest_wait, waiting).await)
            .or_else(|_| self.try_admit(&session))
    }

    fn try_admit(self: &Arc<Self>, session: &Weak<dyn Reclaim>) -> Result<Permit, Error> {
        loop {
            let mut live = lock(&self.live);
            if self.bytes.load(Relaxed) + INSTANCE_BYTES > self.most_bytes {
                drop(live);
                if !self.free_some_memory() {
                    return Err(OUT_OF_MEMORY);
                }
            } else if live.len() >= self.most_live {
                drop(live);
                if !self.hibernate_one() {
                    return Err(Error::Busy {
                        budget: "live_sessions",
                    });
                }
            } else {
                let (id, session) = (self.sequence.fetch_add(1, Relaxed), session.clone());
                let last_used = id;
                live.insert(id, LiveSession { session, last_used });
                let mut charge = self.charge();
                charge.record(INSTANCE_BYTES);
                return Ok(Permit { id, charge });
            }
        }
    }

    /// Fails if the charges exceed the budget even after all that is idle has been freed.
    pub(crate) fn make_room(&self) -> Result<(), Error> {
        while self.bytes.load(Relaxed) > self.most_bytes {
            if !self.free_some_memory() {
                return Err(OUT_OF_MEMORY);
            }
        }
        Ok(())
    }

    fn free_some_memory(&self) -> bool {
        self.hibernate_one() || {
            let reclaimers = lock(&self.reclaimers).clone();
            reclaim_first(&reclaimers)
        }
    }

    fn hibernate_one(&self) -> bool {
        let mut sessions: Vec<_> = (lock(&self.live).values())
            .map(|live| (live.last_used, live.session.clone()))
            .collect();
        sessions.sort_unstable_by_key(|(last_used, _)| *last_used);
        let hibernated = reclaim_first(sessions.iter().map(|(_, session)| session));
        self.hibernations.fetch_add(hibernated.into(), Relaxed);
        hibernated
    }

    pub(crate) fn add_reclaimer(&self, reclaimer: Weak<dyn Reclaim>) {
        let mut reclaimers = lock(&self.reclaimers);
        reclaimers.retain(|other| other.strong_count() > 0);
        reclaimers.push(reclaimer);
    }

    /// Whether three quarters of either budget are in use.
    pub(crate) fn is_crowded(&self) -> bool {
        lock(&self.live).len() * 4 > self.most_live * 3
            || self.bytes.load(Relaxed) * 4 > self.most_bytes * 3
    }

    /// Tells those who wait for room that something has become idle, or has been freed.
    pub(crate) fn announce_idle(&self) {
        self.changed.notify_one();
    }

    pub(crate) fn charge(self: &Arc<Self>) -> Charge {
        Charge {
            budget: self.clone(),
            bytes: 0,
        }
    }

    /// `id` must stand for the same memory for as long as the result is held.
    pub(crate) fn shared_charge(self: &Arc<Self>, id: usize) -> Arc<SharedCharge> {
        let mut shared = lock(&self.shared);
        shared.get(&id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let charge = Mutex::new(self.charge());
            let new = Arc::new(SharedCharge { id, charge });
            shared.insert(id, Arc::downgrade(&new));
            new
        })
    }

    pub(crate) fn start_computing(self: &Arc<Self>) -> Computing {
        self.computing.fetch_add(1, Relaxed);
        Computing(self.clone())
    }

    pub(crate) fn is_computing(&self) -> bool {
        self.computing.load(Relaxed) > 0
    }

    pub(crate) fn stats(&self) -> RuntimeStats {
        RuntimeStats {
            live_sessions: lock(&self.live).len(),
            memory_bytes: self.bytes.load(Relaxed),
            hibernations: self.hibernations.load(Relaxed),
        }
    }
}

fn reclaim_first<'a>(holders: impl IntoIterator<Item = &'a Weak<dyn Reclaim>>) -> bool {
    (holders.into_iter().filter_map(Weak::upgrade)).any(|holder| holder.reclaim())
}

impl Permit {
    pub(crate) fn mark_used(&self) {
        let budget = &self.charge.budget;
        let now = budget.sequence.fetch_add(1, Relaxed);
        (lock(&budget.live).entry(self.id)).and_modify(|live| live.last_used = now);
    }
}

impl Drop for Permit {
    /// Dropping the charge then tells those who wait.
    fn drop(&mut self) {
        lock(&self.charge.budget.live).remove(&self.id);
    }
}

impl Charge {
    /// Fails if the charge has grown and no room can be made for it. It counts even so.
    pub(crate) fn set(&mut self, bytes: usize) -> Result<(), Error> {
        let has_grown = bytes > self.bytes;
        self.record(bytes);
        if has_grown {
            self.budget.make_room()
        } else {
            Ok(())
        }
    }

    /// As [`Charge::set`], but makes no room.
    pub(crate) fn record(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        if bytes > before {
            self.budget.bytes.fetch_add(bytes - before, Relaxed);
        } else if bytes < before {
            self.budget.bytes.fetch_sub(before - bytes, Relaxed);
            self.budget.announce_idle();
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.record(0);
    }
}

impl SharedCharge {
    /// Makes no room: the next charge to grow does, or the next instance.
    pub(crate) fn record(&self, bytes: usize) {
        lock(&self.charge).record(bytes);
    }
}

impl Drop for SharedCharge {
    fn drop(&mut self) {
        let charge = lock(&self.charge);
        let mut shared = lock(&charge.budget.shared);
        // A new holder may have replaced the entry already.
        if shared
            .get(&self.id)
            .is_some_and(|entry| entry.strong_count() == 0)
        {
            shared.remove(&self.id);
        }
    }
}

impl Drop for Computing {
    fn drop(&mut self) {
        self.0.computing.fetch_sub(1, Relaxed);
    }
}

#[cfg(test)]
mod tests;
