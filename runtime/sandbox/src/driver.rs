//! The callback driver: the pull API, with the host's tools called concurrently.

use std::{
    collections::HashMap,
    pin::pin,
    time::{Duration, Instant},
};

use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, BoxFuture, abortable},
    stream::FuturesUnordered,
};

use crate::{Call, Catalog, CellResult, Error, Reply, Session, Step, workers::Workers};

/// Tools with their implementations. [`Toolbox`](crate::Toolbox) makes one from closures.
pub trait Tools: Sync {
    /// The definitions.
    fn catalog(&self) -> Catalog;

    /// Runs a tool. The future is dropped if the call expires or the script stops waiting for it.
    fn call<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Reply>;

    /// Decides on a call that the policy wants approved. Unless this is implemented, the answer is no.
    fn approve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool> {
        let _ = call;
        async { false }.boxed()
    }
}

/// Nobody would answer the calls of a cell whose driver has gone.
struct CancelOnDrop<'a>(Option<&'a Session>);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(session) = self.0 {
            session.cancel();
        }
    }
}

impl Session {
    /// Runs a cell to its end with these tools, calling those of each batch concurrently.
    /// Dropping the future cancels the cell and its tools.
    pub async fn run(
        &self,
        code: &str,
        tools: &(impl Tools + ?Sized),
    ) -> Result<CellResult, Error> {
        self.set_tools(&tools.catalog());
        let mut guard = CancelOnDrop(Some(self));
        let step = self.start(code).await;
        guard.0 = None;
        self.finish(step?, tools).await
    }

    /// As [`Session::run`], from a step that `start_with_id`, `resume` or a restore gave.
    pub async fn finish(
        &self,
        mut step: Step,
        tools: &(impl Tools + ?Sized),
    ) -> Result<CellResult, Error> {
        let mut guard = CancelOnDrop(Some(self));
        let workers = Workers::get()?;
        let call_time = Duration::from_secs_f64(self.runtime.policy.limits.call_seconds);
        let mut cancelled = pin!(self.control.cancellation(self.control.last_ticket()));
        let mut timer = pin!(workers.sleep_until(Instant::now() + call_time));
        let mut running = FuturesUnordered::new();
        let mut aborts: HashMap<u64, AbortHandle> = HashMap::new();
        let mut replies = Vec::new();
        step.calls = step.pending.clone();

        loop {
            if let Some(result) = step.result {
                guard.0 = None;
                return Ok(result);
            }
            step.cancelled
                .iter()
                .filter_map(|call| aborts.remove(&call.number))
                .for_each(|abort| abort.abort());
            for call in step.calls.drain(..) {
                let number = call.number;
                let (serving, abort) = abortable(serve(call, tools, workers, call_time));
                aborts.insert(number, abort);
                running.push(serving);
            }

            if replies.is_empty() && !step.pending.is_empty() {
                // Moving a timer later is cheap; only an earlier one wakes the timer's thread.
                let due = step
                    .pending
                    .iter()
                    .filter_map(|call| call.expires)
                    .chain(step.deadline)
                    .min();
                if let Some(due) = due {
                    timer.as_mut().reset(due.into());
                }
                tokio::select! {
                    biased;
                    Some(served) = running.next() => replies.extend(served),
                    () = &mut cancelled => {}
                    () = &mut timer, if due.is_some() => {}
                }
            }
            while let Some(Some(served)) = running.next().now_or_never() {
                replies.extend(served);
            }

            for reply in &replies {
                aborts.remove(&reply.number);
            }
            // Tools go on while the script computes.
            let mut resuming = pin!(self.resume_when_there_is_room(std::mem::take(&mut replies)));
            step = loop {
                tokio::select! {
                    biased;
                    step = &mut resuming => break step?,
                    Some(served) = running.next() => replies.extend(served),
                }
            };
        }
    }

    /// Tools have already run for this cell, so it waits for room rather than fail half-done.
    async fn resume_when_there_is_room(&self, mut replies: Vec<Reply>) -> Result<Step, Error> {
        let deadline =
            Instant::now() + Duration::from_secs_f64(self.runtime.policy.limits.call_seconds);
        loop {
            match self.resume(std::mem::take(&mut replies)).await {
                Err(Error::Busy { .. }) if Instant::now() < deadline => {
                    Workers::get()?
                        .sleep_until(Instant::now() + Duration::from_millis(10))
                        .await;
                }
                other => return other,
            }
        }
    }
}

async fn serve(
    call: Call,
    tools: &(impl Tools + ?Sized),
    workers: &Workers,
    call_time: Duration,
) -> Reply {
    if !call.needs_approval {
        return tools.call(&call).await;
    }
    if !tools.approve(&call).await {
        return call.refuse();
    }
    // The session does not time such a call, since it cannot know when the approval came.
    tokio::select! {
        reply = tools.call(&call) => reply,
        () = workers.sleep_until(Instant::now() + call_time) => call.time_out(),
    }
}
