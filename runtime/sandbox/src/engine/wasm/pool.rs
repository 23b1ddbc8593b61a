//! The slots that instances live in, and how free ones give their memory back.
//!
//! A free slot keeps the pages that its last script wrote, since resetting them is cheaper than
//! faulting them in again. After a burst that is hundreds of slots, which wasmtime never empties.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::SeqCst},
    },
    time::Duration,
};

use wasmtime::{Enabled, InstancePre, PoolingAllocationConfig};

use super::{
    host::{Host, instantiate},
    system::System,
};
use crate::workers::Workers;

const MIB: usize = 1 << 20;

/// Room for the default `live_sessions` and for instances that are being reset. Any more are
/// allocated on demand, which is slower but has no fixed count.
const SLOTS: u32 = 544;

/// The address space of one slot's memory.
const SLOT_BYTES: usize = 4096 * MIB;

/// Free slots are emptied once they have held more than this for a second.
const MOST_IDLE_BYTES: usize = 48 * MIB;

pub(super) fn config() -> PoolingAllocationConfig {
    // Without the scan, wasmtime would clear and keep a memory's first pages, written or not.
    let can_find_written_pages = PoolingAllocationConfig::is_pagemap_scan_available();
    let mut pool = PoolingAllocationConfig::new();
    pool.total_core_instances(SLOTS)
        .total_memories(SLOTS)
        .total_tables(0)
        .total_stacks(SLOTS)
        .max_memory_size(SLOT_BYTES)
        .max_unused_warm_slots(16)
        .pagemap_scan(Enabled::Auto)
        .linear_memory_keep_resident(if can_find_written_pages { 16 * MIB } else { 0 })
        .async_stack_keep_resident(MIB / 16);
    pool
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
        #[cfg(target_os = "linux")]
        // SAFETY: the range is the slot that `store` owns, and no reference into it exists. Its
        // pages fall back to the image or to zero, which is also what a reset leaves.
        let _ = unsafe {
            let advice = rustix::mm::Advice::LinuxDontNeed;
            rustix::mm::madvise(memory.data_ptr(&store).cast(), SLOT_BYTES, advice)
        };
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
