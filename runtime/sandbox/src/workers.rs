//! The threads that scripts run on. They start at the first cell, and again in a forked child.

use std::{
    cell::Cell,
    pin::Pin,
    sync::OnceLock,
    task::{Context, Poll, Waker},
    time::Instant,
};

use tokio::{runtime, task::JoinHandle, time::Sleep};

use crate::{
    Error,
    engine::{Interpreter, Ticker},
};

thread_local! {
    static IS_WORKER: Cell<bool> = const { Cell::new(false) };
}

pub(crate) struct Workers {
    process: u32,
    executor: runtime::Runtime,
    pub ticker: Ticker,
    /// A fork copies this struct but not its threads. The child's are chained here, which needs no
    /// lock that the fork could have copied while it was held.
    child: OnceLock<Result<Box<Workers>, String>>,
}

impl Workers {
    pub(crate) fn get() -> Result<&'static Self, Error> {
        static FIRST: OnceLock<Result<Box<Workers>, String>> = OnceLock::new();
        let process = std::process::id();
        let mut slot = &FIRST;
        loop {
            let started =
                slot.get_or_init(|| Self::start(process).map_err(|error| error.to_string()));
            let workers = started
                .as_ref()
                .map_err(|message| Error::Engine(message.clone()))?;
            if workers.process == process {
                return Ok(workers);
            }
            slot = &workers.child;
        }
    }

    fn start(process: u32) -> Result<Box<Self>, Box<dyn std::error::Error>> {
        let executor = runtime::Builder::new_multi_thread()
            .thread_name("toolcell-worker")
            .on_thread_start(|| IS_WORKER.set(true))
            .enable_time()
            // A task here may hold its thread for a whole tick, so look for new work after each.
            .global_queue_interval(1)
            .build()?;
        Ok(Box::new(Self {
            process,
            executor,
            ticker: Ticker::start(Interpreter::get()?)?,
            child: OnceLock::new(),
        }))
    }

    pub(crate) fn spawn<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> JoinHandle<T> {
        self.executor.spawn(task)
    }

    /// Polls a task on this thread, before it is spawned.
    pub(crate) fn poll_once<F: Future>(&self, task: Pin<&mut F>) -> Poll<F::Output> {
        let _entered = self.executor.enter();
        task.poll(&mut Context::from_waker(Waker::noop()))
    }

    pub(crate) fn is_current() -> bool {
        IS_WORKER.get()
    }

    /// A timer that can be awaited on any executor.
    pub(crate) fn sleep_until(&self, instant: Instant) -> Sleep {
        let _entered = self.executor.enter();
        tokio::time::sleep_until(instant.into())
    }
}
