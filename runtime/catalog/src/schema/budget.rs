//! Counts the steps of a check, so that no schema and input can take unbounded time.
//!
//! A step is about one look at one value. The count is kept for each thread, since jsonschema has
//! no way to pass it along.

use std::cell::Cell;

/// Bytes that are compared, hashed or copied in one step.
const BYTES_PER_STEP: usize = 16;

thread_local! {
    static STEPS_LEFT: Cell<usize> = const { Cell::new(0) };
}

/// Runs `work`, and takes the steps that it spends from `budget`. At 0, its result means nothing.
pub(super) fn within<T>(budget: &mut usize, work: impl FnOnce() -> T) -> T {
    STEPS_LEFT.set(*budget);
    let result = work();
    *budget = STEPS_LEFT.get();
    result
}

/// Returns whether any are left.
pub(super) fn spend(steps: usize) -> bool {
    let left = STEPS_LEFT.get().saturating_sub(steps);
    STEPS_LEFT.set(left);
    left > 0
}

/// Spends the steps that reading `text` takes.
pub(super) fn spend_on(text: &str) -> bool {
    spend(1 + text.len() / BYTES_PER_STEP)
}
