//! Counts what each thread allocates: a measure of work that covers our libraries too, and that
//! does not depend on the machine's load.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
};

thread_local! {
    static ALLOCATED: Cell<usize> = const { Cell::new(0) };
    static FREED: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every request goes to the system's allocator unchanged, and counting allocates nothing.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATED.set(ALLOCATED.get() + layout.size());
        // SAFETY: our caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        FREED.set(FREED.get() + layout.size());
        // SAFETY: our caller keeps the same contract.
        unsafe { System.dealloc(pointer, layout) }
    }
}

pub(super) struct Measured<T> {
    pub(super) value: T,
    pub(super) allocated: usize,
    /// Allocated and not yet freed.
    pub(super) held: usize,
}

pub(super) fn measure<T>(work: impl FnOnce() -> T) -> Measured<T> {
    let (allocated, freed) = (ALLOCATED.get(), FREED.get());
    let value = work();
    let (allocated, freed) = (ALLOCATED.get() - allocated, FREED.get() - freed);
    Measured {
        value,
        allocated,
        held: allocated.saturating_sub(freed),
    }
}
