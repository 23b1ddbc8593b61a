//! The library's driver, for `toolcell/_driver.py`, which runs the tools as tasks.

use std::{
    sync::Mutex,
    task::{Context, Poll},
    time::Instant,
};

use futures::{FutureExt, future::BoxFuture};
use pyo3::prelude::*;
use toolcell::{Action, Error, lock};

use crate::{
    call::{Call, Reply},
    errors,
    operation::Wakeups,
    session::Session,
    step::{CellResult, Step},
};

#[pyclass(frozen, module = "toolcell._native")]
pub(crate) struct Driver(Mutex<State>);

struct State {
    driver: toolcell::Driver,
    resuming: Option<BoxFuture<'static, Result<toolcell::Step, Error>>>,
}

/// The actions, the seconds until `wake` is due, and the result once the cell has ended.
type Progress = (Vec<(&'static str, Call)>, Option<f64>, Option<CellResult>);

#[pymethods]
impl Driver {
    #[new]
    fn new(session: &Session) -> Self {
        Self(Mutex::new(State {
            driver: session.inner.driver(),
            resuming: None,
        }))
    }

    fn begin(&self, step: &Step) -> PyResult<()> {
        let driver = &mut lock(&self.0).driver;
        let begun = driver.step(Ok(step.to_inner()), Instant::now());
        begun.map_err(errors::runtime)
    }

    /// Resumes the script if it is time to, and says what to do. While the script runs on another
    /// thread, `wakeups` reports `token` when this should be called again.
    fn advance(
        &self,
        py: Python<'_>,
        session: &Session,
        wakeups: &Wakeups,
        token: usize,
    ) -> PyResult<Progress> {
        let waker = wakeups.waker(token);
        // A poll can run a slice of the script.
        let progress = py.detach(|| {
            let State { driver, resuming } = &mut *lock(&self.0);
            if let Some(replies) = driver.next_resume() {
                *resuming = Some(session.resuming(replies).boxed());
            }
            if let Some(future) = resuming
                && let Poll::Ready(step) = future.poll_unpin(&mut Context::from_waker(&waker))
            {
                *resuming = None;
                driver.step(step, Instant::now())?;
            }
            Ok(take_progress(driver))
        });
        progress.map_err(errors::runtime)
    }

    /// The call to run, if it was approved and the script still waits for it.
    fn decide(&self, call: &Call, approved: bool, by: &str) -> Option<Call> {
        let driver = &mut lock(&self.0).driver;
        if driver.decide(&call.inner, approved, by, Instant::now())
            && approved
            && let Some(Action::Start(call)) = driver.next_action()
        {
            return Some(Call::new(call));
        }
        None
    }

    fn reply(&self, reply: &Reply) {
        lock(&self.0).driver.reply(reply.0.clone(), Instant::now());
    }

    fn wake(&self) {
        lock(&self.0).driver.wake();
    }

    /// As `Operation.abandon`.
    fn abandon(&self) {
        lock(&self.0).resuming = None;
    }
}

fn take_progress(driver: &mut toolcell::Driver) -> Progress {
    let mut actions = Vec::new();
    while let Some(action) = driver.next_action() {
        let (name, call) = match action {
            Action::Ask(call) => ("ask", call),
            Action::Start(call) => ("start", call),
            Action::Stop { call, .. } => ("stop", call),
            Action::End(result) => return (actions, None, Some(CellResult(result))),
        };
        actions.push((name, Call::new(call)));
    }
    let timeout = match driver.can_resume() {
        true => Some(0.0),
        false => driver
            .wake_at()
            .map(|at| (at - Instant::now()).as_secs_f64()),
    };
    (actions, timeout, None)
}
