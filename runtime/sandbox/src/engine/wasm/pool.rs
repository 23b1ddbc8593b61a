//! The slots that instances live in, and how free ones give their memory back.
//!
//! A free slot keeps the pages that its last script wrote, since resetting them is cheaper than
//! faulting them in again. After a burst that is hundreds of slots, which wasmtime never empties.
//! The next instance in a slot holds those pages without being charged, so that has a limit too.

use std::{
    sync::{
        Arc, LazyLock, Mutex,
        atomic::{AtomicU32, AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use wasmtime::{Enabled, InstancePre, Memory, PoolingAllocationConfig, Store};

use super::{
    host::{Fresh, Host, instantiate},
    system::System,
};
use crate::{budget::INSTANCE_BYTES, workers::Workers};

const MIB: usize = 1 << 20;

/// Room for the default `live_sessions` and for instances that are being reset. Any more are
/// allocated on demand, which is slower but has no fixed count.
const SLOTS: u32 = 544;

/// The address space of one slot's memory.
const SLOT_BYTES: usize = 4096 * MIB;

/// Free slots are emptied once they have held more than this for a second.
const MOST_IDLE_BYTES: usize = 48 * MIB;

/// Of kept pages, how much all instances together may hold beyond their charges.
const MOST_UNCHARGED_BYTES: usize = 32 * MIB;

/// Without the scan, wasmtime would clear and keep a memory's first pages, written or not.
static MOST_KEPT_BYTES: LazyLock<usize> =
    LazyLock::new(|| 16 * MIB * usize::from(PoolingAllocationConfig::is_pagemap_scan_available()));

static UNCHARGED_BYTES: AtomicUsize = AtomicUsize::new(0);

pub(super) fn config() -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_core_instances(SLOTS)
        .total_memories(SLOTS)
        .total_tables(0)
        .total_stacks(SLOTS)
        .max_memory_size(SLOT_BYTES)
        .max_unused_warm_slots(16)
        .pagemap_scan(Enabled::Auto)
        .linear_memory_keep_resident(*MOST_KEPT_BYTES)
        .async_stack_keep_resident(MIB / 16);
    pool
}

/// An instance's share of [`UNCHARGED_BYTES`].
pub(super) struct Slot {
    kept: &'static AtomicUsize,
    uncharged: usize,
}

impl Slot {
    /// As [`instantiate`]. A slot that has kept too much is emptied first.
    pub(super) fn take(
        image: &InstancePre<Host>,
        system: &Arc<Mutex<System>>,
    ) -> wasmtime::Result<(Fresh, Self)> {
        loop {
            let (store, run, memory) = instantiate(image, system.clone())?;
            let kept = kept_bytes(&store, memory);
            let uncharged = kept.load(SeqCst).saturating_sub(INSTANCE_BYTES);
            let total = UNCHARGED_BYTES.fetch_add(uncharged, SeqCst) + uncharged;
            let slot = Self { kept, uncharged };
            if uncharged == 0 || total <= MOST_UNCHARGED_BYTES {
                return Ok(((store, run, memory), slot));
            }
            empty(&store, memory);
        }
    }

    /// Takes what the instance is now charged for its pages.
    pub(super) fn record(&mut self, charged: usize) {
        let kept = self.kept.fetch_max(charged.min(*MOST_KEPT_BYTES), SeqCst);
        self.lower_to(kept.saturating_sub(charged));
    }

    fn lower_to(&mut self, uncharged: usize) {
        if uncharged < self.uncharged {
            UNCHARGED_BYTES.fetch_sub(self.uncharged - uncharged, SeqCst);
            self.uncharged = uncharged;
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.lower_to(0);
    }
}

/// The most that a script has written in this slot since it was last emptied.
fn kept_bytes(store: &Store<Host>, memory: Memory) -> &'static AtomicUsize {
    // Slots lie in a row with smaller guards between them, so each gets an entry of its own.
    static KEPT: [AtomicUsize; 2 * SLOTS as usize] = [const { AtomicUsize::new(0) }; _];
    &KEPT[memory.data_ptr(store).addr() / SLOT_BYTES % KEPT.len()]
}

/// Gives back the pages of a pooled instance that will never run.
fn empty(store: &Store<Host>, memory: Memory) {
    kept_bytes(store, memory).store(0, SeqCst);
    #[cfg(target_os = "linux")]
    // SAFETY: the range is the slot that `store` owns, and no reference into it exists. Its
    // pages fall back to the image or to zero, which is also what a reset leaves.
    let _ = unsafe {
        let advice = rustix::mm::Advice::LinuxDontNeed;
        rustix::mm::madvise(memory.data_ptr(store).cast(), SLOT_BYTES, advice)
    };
}

/// To be called after an instance is dropped.
pub(super) fn trim_when_idle(image: &'static InstancePre<Host>) {
    /// The process in which a trim is under way. A forked child inherits the number but not the task.
    static TRIMMING_IN: AtomicU32 = AtomicU32::new(0);
    let is_due = move || idle_bytes(image) > MOST_IDLE_BYTES;
    if !is_due() || TRIMMING_IN.swap(std::process::id(), SeqCst) == std::process::id() {
        return;
    }
    let watch = async move {
        // Under steady load the slots are taken again meanwhile, and are worth keeping warm.
        let mut samples = 0;
        while is_due() && samples < 10 {
            tokio::time::sleep(Duration::from_millis(100)).await;
            samples += 1;
        }
        if is_due() {
            let _ = Workers::run_blocking(move || trim(image)).await;
        }
        TRIMMING_IN.store(0, SeqCst);
        // For instances that were dropped during the trim.
        trim_when_idle(image);
    };
    if let Ok(workers) = Workers::get() {
        drop(workers.spawn(watch));
    }
}

fn idle_bytes(image: &InstancePre<Host>) -> usize {
    let metrics = image.module().engine().pooling_allocator_metrics();
    metrics.map_or(0, |metrics| metrics.unused_memory_bytes_resident())
}

/// Only a slot's owner may touch it, so this takes each free one with an instance that never runs.
fn trim(image: &InstancePre<Host>) {
    let system = Arc::new(Mutex::new(System::new(0, None)));
    let mut taken = Vec::new();
    while idle_bytes(image) > 0
        && let Ok((store, _, memory)) = instantiate(image, system.clone())
    {
        empty(&store, memory);
        taken.push((store, memory));
    }
    drop(taken);
    // glibc keeps what the burst's journals and files have freed.
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it has no preconditions.
    unsafe {
        libc::malloc_trim(0);
    }
}
