//! The library's driver, for `lib/driver.js`, which runs the tools.

use std::{
    collections::HashMap,
    task::{Context, Poll},
    time::Instant,
};

use futures::{FutureExt, future::BoxFuture};
use napi::{Env, Result};
use napi_derive::napi;
use toolcell::Action;

use crate::{
    call::{Call, Reply, answer, milliseconds_until, row},
    errors,
    event_loop::{EventLoop, called_from},
    session::Session,
    step::Step,
};

type Resumed = std::result::Result<toolcell::Step, toolcell::Error>;

#[napi]
pub struct Driver {
    inner: toolcell::Driver,
    resuming: Option<BoxFuture<'static, Result<Resumed>>>,
    /// The calls that JavaScript is working on, by id.
    open: HashMap<String, toolcell::Call>,
    ending: Option<toolcell::CellResult>,
}

#[napi]
impl Driver {
    #[napi(constructor)]
    pub fn new(env: &Env, session: &Session, step: &Step) -> Result<Self> {
        let mut inner = session.inner.driver();
        called_from(env, || inner.step(Ok(step.inner.clone()), Instant::now()))
            .map_err(errors::runtime)?;
        Ok(Self {
            inner,
            resuming: None,
            open: HashMap::new(),
            ending: None,
        })
    }

    /// Resumes the script if it is time to, and gives a `Progress` of `lib/native.d.ts`. While the
    /// script runs on another thread, `token` is woken when this should be called again.
    #[napi]
    pub fn advance(
        &mut self,
        env: &Env,
        session: &Session,
        event_loop: &EventLoop,
        token: u32,
    ) -> Result<String> {
        if (self.inner.wake_at()).is_some_and(|time| time <= Instant::now()) {
            self.inner.wake();
        }
        if let Some(replies) = self.inner.next_resume() {
            let session = session.inner.clone();
            let step = errors::catching_panics(async move { session.resume(replies).await });
            self.resuming = Some(step.boxed());
        }
        called_from(env, || self.poll_step(event_loop, token))?;
        self.take_progress()
    }

    /// The step with the result, once `advance` has said that there is one.
    #[napi]
    pub fn take_ending(&mut self) -> Option<Step> {
        self.ending.take().map(Step::ended)
    }

    #[napi]
    pub fn call(&self, id: String) -> Result<Call> {
        Call::of(self.open.get(&id))
    }

    /// Makes a started call need approval. False if the script no longer waits for it.
    #[napi]
    pub fn hold(&mut self, id: String) -> bool {
        self.open.get_mut(&id).is_some_and(|call| {
            call.needs_approval = true;
            self.inner.hold(call)
        })
    }

    /// After a yes, the next `advance` starts the call.
    #[napi]
    pub fn decide(&mut self, env: &Env, id: String, approved: bool, by: String) {
        if let Some(call) = self.open.remove(&id) {
            called_from(env, || {
                self.inner.decide(&call, approved, &by, Instant::now())
            });
        }
    }

    /// As `deliver`, with no object for the garbage collector to finalise.
    #[napi]
    pub fn reply(&mut self, id: String, kind: String, text: String) {
        if let Some(call) = self.open.remove(&id) {
            self.inner.reply(answer(&call, &kind, text), Instant::now());
        }
    }

    #[napi]
    pub fn deliver(&mut self, reply: &Reply) {
        self.open.remove(reply.inner.id());
        self.inner.reply(reply.inner.clone(), Instant::now());
    }

    #[napi]
    pub fn wake(&mut self) {
        self.inner.wake();
    }

    /// As `Operation::abandon`.
    #[napi]
    pub fn abandon(&mut self) {
        self.resuming = None;
    }
}

impl Driver {
    fn poll_step(&mut self, event_loop: &EventLoop, token: u32) -> Result<()> {
        let Some(future) = &mut self.resuming else {
            return Ok(());
        };
        let waker = event_loop.waker(token);
        let Poll::Ready(step) = future.poll_unpin(&mut Context::from_waker(&waker)) else {
            return Ok(());
        };
        self.resuming = None;
        (self.inner.step(step?, Instant::now())).map_err(errors::runtime)
    }

    fn take_progress(&mut self) -> Result<String> {
        let mut actions = Vec::new();
        while let Some(action) = self.inner.next_action() {
            match action {
                Action::Ask(call) => actions.push(("ask", call)),
                Action::Start(call) => actions.push(("start", call)),
                Action::Stop { call, timed_out } => {
                    actions.push((if timed_out { "expire" } else { "stop" }, call));
                }
                Action::End(result) => self.ending = Some(result),
            }
        }
        let now = Instant::now();
        let timeout = match self.inner.can_resume() {
            true => Some(0),
            false => (self.inner.wake_at()).map(|time| milliseconds_until(time, now)),
        };
        let rows = Vec::from_iter(actions.iter().map(|(name, call)| (name, row(call, now))));
        let progress = errors::to_json(&(rows, timeout, self.ending.is_some()));
        for (name, call) in actions {
            match name {
                "ask" | "start" => self.open.insert(call.id.clone(), call),
                _ => self.open.remove(&call.id),
            };
        }
        progress
    }
}
