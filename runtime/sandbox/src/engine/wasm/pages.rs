//! Counts the pages that an instance has made its own, in the image and on its stack.
//!
//! Writing to a page of the shared image copies it, and no hook reports that. The kernel's page map
//! has the facts, but reading it takes as long as a small script. So it is read only when the process
//! has had more page faults than the growth of the guest's memory explains. Only Linux has either.

use std::{
    fs::File,
    io,
    ops::Range,
    os::unix::fs::FileExt,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use rustix::param::page_size;

use crate::budget::INSTANCE_BYTES;

/// CPython guards its recursion by the C stack in linear memory, and cannot see this one. It must
/// be large enough that the guard fires first. Pages are committed only when they are touched.
pub(super) const STACK_BYTES: usize = 128 << 20;

/// Even counting the faults is left until the guest has run this long, in which it can write to
/// about as much as it is charged for anyway.
const UNCOUNTED: Duration = Duration::from_micros(300);

/// The latest count that any instance took.
static PROCESS_FAULTS: AtomicUsize = AtomicUsize::new(0);

pub(super) struct WrittenPages {
    image: Range<usize>,
    bytes: usize,
    /// How long the guest has run since the faults were counted.
    uncounted: Duration,
    faults_at_last_read: usize,
    grown_at_last_read: usize,
}

impl WrittenPages {
    pub(super) fn new(image: Range<*const u8>) -> Self {
        Self {
            image: image.start.addr()..image.end.addr(),
            bytes: 0,
            uncounted: Duration::ZERO,
            faults_at_last_read: PROCESS_FAULTS.load(Relaxed),
            grown_at_last_read: 0,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes.max(INSTANCE_BYTES)
    }

    /// `grown` is the memory beyond the image, and `stack_address` is near the top of the stack.
    pub(super) fn end_slice(&mut self, took: Duration, grown: usize, stack_address: usize) {
        self.uncounted += took;
        if self.uncounted < UNCOUNTED {
            return;
        }
        self.uncounted = Duration::ZERO;
        let faults = process_faults();
        PROCESS_FAULTS.store(faults, Relaxed);
        // A forked child counts from zero again.
        let faulted = faults.abs_diff(self.faults_at_last_read) * page_size();
        if faulted > grown - self.grown_at_last_read + INSTANCE_BYTES {
            (self.faults_at_last_read, self.grown_at_last_read) = (faults, grown);
            self.bytes = self.read(stack_address).unwrap_or(self.bytes);
        }
    }

    fn read(&self, stack_address: usize) -> io::Result<usize> {
        const STEP: usize = 1 << 20;
        let map = File::open("/proc/self/pagemap")?;
        let mut total = private_bytes(&map, self.image.clone())?;
        // A stack is used from the top down.
        for top in (stack_address.saturating_sub(STACK_BYTES) + STEP..=stack_address)
            .rev()
            .step_by(STEP)
        {
            match private_bytes(&map, top - STEP..top)? {
                0 => break,
                bytes => total += bytes,
            }
        }
        Ok(total)
    }
}

/// The page map has a word for each page: see the kernel's `admin-guide/mm/pagemap`.
fn private_bytes(map: &File, addresses: Range<usize>) -> io::Result<usize> {
    const SWAPPED: u64 = 1 << 62;
    const OF_A_FILE: u64 = 1 << 61;
    const EXCLUSIVE: u64 = 1 << 56;
    let mut words = vec![[0; 8]; addresses.len() / page_size()];
    let offset = addresses.start / page_size() * 8;
    map.read_exact_at(words.as_flattened_mut(), offset as u64)?;
    let private = (words.into_iter().map(u64::from_ne_bytes))
        .filter(|word| word & (EXCLUSIVE | SWAPPED) != 0 && word & OF_A_FILE == 0);
    Ok(private.count() * page_size())
}

#[cfg(target_os = "linux")]
fn process_faults() -> usize {
    // SAFETY: `rusage` is plain integers, for which zero is valid, and `getrusage` writes only to it.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_SELF, &mut usage);
        usage
    };
    (usage.ru_minflt + usage.ru_majflt) as usize
}

#[cfg(not(target_os = "linux"))]
fn process_faults() -> usize {
    0
}
