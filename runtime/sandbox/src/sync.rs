use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose data is valid at every step, so that a panic elsewhere need not spread.
///
/// `parking_lot` does not poison, but its global table of waiters is unsafe across a fork.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
