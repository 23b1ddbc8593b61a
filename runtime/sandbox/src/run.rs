//! Runs a cell with [`Tools`]: the [`Driver`], with each tool as a future.

use std::{
    collections::HashMap,
    pin::pin,
    time::{Duration, Instant},
};

use futures::{
    FutureExt, StreamExt,
    future::{AbortHandle, Aborted, Fuse, abortable},
    stream::FuturesUnordered,
};

use crate::{
    Action, Call, CellResult, Driver, Error, Reply, Session, Step, Tools, workers::Workers,
};

/// Nobody would answer the calls of a cell whose `run` was dropped.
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
        step: Step,
        tools: &(impl Tools + ?Sized),
    ) -> Result<CellResult, Error> {
        let mut guard = CancelOnDrop(Some(self));
        let mut cancelled = pin!(self.control.cancellation(self.control.last_serial()).fuse());
        let mut timer = pin!(Workers::get()?.sleep_until(Instant::now()));
        let mut resuming = pin!(Fuse::terminated());
        let mut running = FuturesUnordered::new();
        let mut aborts: HashMap<u64, AbortHandle> = HashMap::new();
        let mut driver = self.driver();
        driver.step(Ok(step), Instant::now())?;

        loop {
            while let Some(action) = driver.next_action() {
                let (call, is_asking) = match action {
                    Action::Ask(call) => (call, true),
                    Action::Start(call) => (call, false),
                    Action::Stop { call, .. } => {
                        aborts.remove(&call.number).inspect(AbortHandle::abort);
                        continue;
                    }
                    Action::End(result) => {
                        guard.0 = None;
                        return Ok(result);
                    }
                };
                let number = call.number;
                let (work, abort) = abortable(serve(call, is_asking, tools));
                aborts.insert(number, abort);
                running.push(work);
            }
            // All that is ready goes into the same resume.
            if let Some(Some(answer)) = running.next().now_or_never() {
                report(answer, &mut driver, &mut aborts);
                continue;
            }
            if let Some(replies) = driver.next_resume() {
                resuming.set(self.resume(replies).fuse());
            }

            let wake_at = driver.wake_at();
            if let Some(time) = wake_at {
                // Moving a timer later is cheap; only an earlier one wakes the timer's thread.
                timer.as_mut().reset(time.into());
            }
            // Tools go on while the script computes.
            tokio::select! {
                biased;
                step = &mut resuming => driver.step(step, Instant::now())?,
                Some(answer) = running.next() => report(answer, &mut driver, &mut aborts),
                () = &mut cancelled => driver.wake(),
                () = &mut timer, if wake_at.is_some() => driver.wake(),
            }
        }
    }

    /// A driver for this session's next or paused cell.
    #[doc(hidden)]
    pub fn driver(&self) -> Driver {
        Driver::new(&self.policy().limits).with_audit(self.audit())
    }

    /// For a host that stores when it handed calls out. After a restore, this counts the time that
    /// each pending call has already `waited`. Calls that need approval are not timed.
    #[doc(hidden)]
    pub fn backdate(&self, step: &mut Step, waited: impl Fn(&Call) -> Option<Duration>) {
        let (limits, now) = (&self.policy().limits, Instant::now());
        let timed = step.pending.iter_mut().filter(|call| !call.needs_approval);
        self.control.post(timed.filter_map(|call| {
            let since = now.checked_sub(waited(call)?)?;
            Some(call.start_timer(limits, since))
        }));
    }
}

enum Answer {
    Decision(Call, bool, String),
    Reply(Reply),
}

async fn serve(call: Call, is_asking: bool, tools: &(impl Tools + ?Sized)) -> Answer {
    if is_asking {
        let approved = tools.approve(&call).await;
        let by = tools.decided_by(&call);
        return Answer::Decision(call, approved, by);
    }
    Answer::Reply(tools.call(&call).await)
}

fn report(
    answer: Result<Answer, Aborted>,
    driver: &mut Driver,
    aborts: &mut HashMap<u64, AbortHandle>,
) {
    match answer {
        Ok(Answer::Decision(call, approved, by)) => {
            aborts.remove(&call.number);
            driver.decide(&call, approved, &by, Instant::now());
        }
        Ok(Answer::Reply(reply)) => {
            aborts.remove(&reply.number);
            driver.reply(reply, Instant::now());
        }
        Err(Aborted) => {}
    }
}
