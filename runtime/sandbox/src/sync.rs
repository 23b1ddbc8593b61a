//! Helpers for state that threads share.

use std::{
    io,
    sync::{
        Mutex, MutexGuard, OnceLock, PoisonError,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

use crate::Error;

/// Locks a mutex whose data is valid at every step, so that a panic elsewhere need not spread.
///
/// `parking_lot` does not poison, but its global table of waiters is unsafe across a fork.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Higher in a forked child than in its parent. Asking for the process id would cost a system call.
static GENERATION: AtomicU32 = AtomicU32::new(0);

fn count_forks() -> io::Result<()> {
    extern "C" fn in_child() {
        GENERATION.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler only adds to an atomic, which is allowed in a child that has just forked.
    match unsafe { libc::pthread_atfork(None, None, Some(in_child)) } {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(code)),
    }
}

/// A value that owns threads. A fork copies no threads, so each process starts its own.
pub(crate) struct PerProcess<T>(OnceLock<Box<Started<T>>>);

struct Started<T> {
    generation: u32,
    value: Result<T, String>,
    /// A chain needs no lock, which a fork could copy while it is held.
    in_child: PerProcess<T>,
}

impl<T> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(OnceLock::new())
    }

    pub(crate) fn get(&self, start: impl FnOnce() -> io::Result<T>) -> Result<&T, Error> {
        let generation = GENERATION.load(Relaxed);
        match self.0.get() {
            Some(started) if started.generation != generation => started.in_child.get(start),
            _ => {
                let started = self.0.get_or_init(|| {
                    Box::new(Started {
                        generation,
                        value: count_forks()
                            .and_then(|()| start())
                            .map_err(|error| error.to_string()),
                        in_child: Self::new(),
                    })
                });
                (started.value.as_ref()).map_err(|message| Error::Engine(message.clone()))
            }
        }
    }
}
