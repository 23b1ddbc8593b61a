//! Runs computation on other threads, so that it does not hold up the requests on the executor.

use tracing::Span;

use crate::ApiError;

/// Input under this size takes about a millisecond to read, which is not worth a change of thread.
const SMALL_BYTES: usize = 64 << 10;

/// Runs `work` on the blocking pool. If it panics, the request gets a 500.
pub(crate) async fn run<T: Send + 'static>(
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ApiError> {
    let span = Span::current();
    let task = tokio::task::spawn_blocking(move || span.in_scope(work));
    task.await.map_err(|_| ApiError::panicked())
}

/// Frees `value` on the blocking pool. A long history is a great many small allocations.
pub(crate) fn discard(value: impl Send + 'static) {
    tokio::task::spawn_blocking(move || drop(value));
}

/// As [`run`], for work that takes time in proportion to `bytes`. Small work is done in place.
pub(crate) async fn run_if_large<T: Send + 'static>(
    bytes: usize,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<T, ApiError> {
    if bytes < SMALL_BYTES {
        return Ok(work());
    }
    run(work).await
}
