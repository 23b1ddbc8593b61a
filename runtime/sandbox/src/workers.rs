//! The threads that scripts run on. They start at the first cell, and again in a forked child.

use std::{
    cell::Cell,
    pin::Pin,
    task::{Context, Poll, Waker},
    time::Instant,
};

use futures::TryFutureExt;
use tokio::{runtime, task::JoinError, time::Sleep};

use crate::{Error, sync::PerProcess};

/// Work on more bytes than this may outlast a slice, so it stays off the caller's thread.
pub(crate) const LARGE_BYTES: usize = 128 << 10;

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

pub(crate) struct Workers(runtime::Runtime);

impl Workers {
    pub(crate) fn get() -> Result<&'static Self, Error> {
        static WORKERS: PerProcess<Workers> = PerProcess::new();
        WORKERS.get(|| {
            runtime::Builder::new_multi_thread()
                .thread_name("toolcell-worker")
                .on_thread_start(|| IS_WORKER.set(true))
                .enable_all()
                // A task here may hold its thread for a whole slice, so look for new work after each.
                .global_queue_interval(1)
                .build()
                .map(Self)
        })
    }

    /// The task goes on if the returned future is dropped.
    pub(crate) fn spawn<T: Send + 'static, F: Future<Output = T> + Send + 'static>(
        &self,
        task: F,
    ) -> impl Future<Output = Result<T, Error>> + use<T, F> {
        self.0.spawn(task).map_err(panicked)
    }

    /// Does long work on a thread of its own, where it holds up neither the caller nor a script.
    pub(crate) async fn run_blocking<T: Send + 'static>(
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Error> {
        Self::get()?.0.spawn_blocking(work).await.map_err(panicked)
    }

    /// Does work that nobody waits for: at once on a worker, and otherwise soon.
    pub(crate) fn off_caller(work: impl FnOnce() + Send + 'static) {
        match Self::get() {
            Ok(workers) if !Self::is_current() => drop(workers.0.spawn(async { work() })),
            _ => work(),
        }
    }

    /// Polls a task on this thread, before it is spawned.
    pub(crate) fn poll_once<F: Future>(&self, task: Pin<&mut F>) -> Poll<F::Output> {
        let _entered = self.0.enter();
        task.poll(&mut Context::from_waker(Waker::noop()))
    }

    pub(crate) fn is_current() -> bool {
        IS_WORKER.get()
    }

    /// A timer that can be awaited on any executor.
    pub(crate) fn sleep_until(&self, instant: Instant) -> Sleep {
        let _entered = self.0.enter();
        tokio::time::sleep_until(instant.into())
    }
}

fn panicked(error: JoinError) -> Error {
    Error::Engine(error.to_string())
}
