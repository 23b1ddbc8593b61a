//! Rust futures that Node's event loop polls.

use std::{
    task::{Context, Poll},
    thread,
};

use futures::{FutureExt, executor::block_on, future::BoxFuture};
use napi::{
    Env, Result,
    bindgen_prelude::{ToNapiValue, Unknown},
};
use napi_derive::napi;

use crate::{
    errors,
    event_loop::{EventLoop, called_from},
};

/// Work on more bytes than this would hold up the event loop.
const LARGE_BYTES: usize = 128 << 10;
/// As much as a main thread has, since schemas are read by recursion.
const STACK_BYTES: usize = 8 << 20;

/// A future's output, which can become a JavaScript value only on JavaScript's thread.
trait Output: Send {
    fn into_js(self: Box<Self>, env: &Env) -> Result<Unknown<'_>>;
}

impl<T: ToNapiValue + Send> Output for T {
    fn into_js(self: Box<Self>, env: &Env) -> Result<Unknown<'_>> {
        ToNapiValue::into_unknown((*self,), env)
    }
}

#[napi]
pub struct Operation {
    future: Option<BoxFuture<'static, Result<Box<dyn Output>>>>,
}

impl Operation {
    /// For work that never holds its thread for long.
    pub(crate) fn new<T: ToNapiValue + Send + 'static>(
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Self {
        let future = errors::catching_panics(work)
            .map(|output| output?.map(|value| Box::new(value) as Box<dyn Output>));
        let future = Some(future.boxed());
        Self { future }
    }

    /// Starts `work` on a thread of its own. Node's pool would keep the process alive, and has only
    /// four threads for all its files and look-ups.
    pub(crate) fn on_thread<T: ToNapiValue + Send + 'static>(
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Self {
        let (work, output) = work.remote_handle();
        let builder = thread::Builder::new().stack_size(STACK_BYTES);
        let started = builder.spawn(|| block_on(work)).map(drop);
        Self::new(async move {
            started.map_err(|error| errors::of_class("ToolcellError", error))?;
            output.await
        })
    }

    /// For work that takes time in proportion to `bytes`.
    pub(crate) fn sized<T: ToNapiValue + Send + 'static>(
        bytes: usize,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Self {
        match bytes > LARGE_BYTES {
            true => Self::on_thread(work),
            false => Self::new(work),
        }
    }
}

#[napi]
impl Operation {
    /// `[output]` when it has finished. Otherwise `token` is woken when it should be polled again.
    #[napi]
    pub fn poll<'env>(
        &mut self,
        env: &'env Env,
        event_loop: &EventLoop,
        token: u32,
    ) -> Result<Option<Unknown<'env>>> {
        let Some(future) = &mut self.future else {
            return Ok(None);
        };
        let waker = event_loop.waker(token);
        match called_from(env, || future.poll_unpin(&mut Context::from_waker(&waker))) {
            Poll::Ready(output) => {
                self.future = None;
                output?.into_js(env).map(Some)
            }
            Poll::Pending => Ok(None),
        }
    }

    /// Drops the future, which may hold its session's lock, without waiting for the garbage collector.
    #[napi]
    pub fn abandon(&mut self) {
        self.future = None;
    }
}
