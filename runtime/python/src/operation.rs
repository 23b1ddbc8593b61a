//! Rust futures that an asyncio loop polls.
//!
//! A waker only writes to a socket that the loop watches. So the library's threads never wait for
//! the GIL, and a wake-up that comes after the loop or the interpreter has gone is harmless.

use std::{
    io::{Read, Write},
    os::{
        fd::{AsRawFd, RawFd},
        unix::net::UnixStream,
    },
    sync::{Arc, Mutex},
    task::{Context, Poll, Wake, Waker},
};

use futures::{FutureExt, future::BoxFuture};
use pyo3::{IntoPyObjectExt, exceptions::PyRuntimeError, prelude::*};
use toolcell::lock;

/// A finished future's output, which becomes a Python object once the GIL is held.
type Output = Box<dyn FnOnce(Python<'_>) -> PyResult<Py<PyAny>> + Send>;

enum State {
    Running(BoxFuture<'static, Output>),
    Finished(Output),
    Spent,
}

#[pyclass(frozen, generic, module = "toolcell._native")]
pub(crate) struct Operation(Mutex<State>);

impl Operation {
    pub(crate) fn new<T>(future: impl Future<Output = PyResult<T>> + Send + 'static) -> Self
    where
        T: for<'py> IntoPyObject<'py> + Send + 'static,
    {
        let future =
            future.map(|output| Box::new(|py: Python<'_>| output?.into_py_any(py)) as Output);
        Self(Mutex::new(State::Running(future.boxed())))
    }

    fn take(&self) -> State {
        std::mem::replace(&mut lock(&self.0), State::Spent)
    }
}

#[pymethods]
impl Operation {
    /// True when it has finished. Otherwise `wakeups` reports `token` when to poll again.
    fn poll(&self, py: Python<'_>, wakeups: &Wakeups, token: usize) -> bool {
        let waker = wakeups.waker(token);
        // A poll can run a slice of the script.
        py.detach(|| {
            let mut state = lock(&self.0);
            if let State::Running(future) = &mut *state {
                match future.poll_unpin(&mut Context::from_waker(&waker)) {
                    Poll::Ready(output) => *state = State::Finished(output),
                    Poll::Pending => return false,
                }
            }
            true
        })
    }

    fn result(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        match self.take() {
            State::Finished(output) => output(py),
            _ => Err(PyRuntimeError::new_err("the operation has no result")),
        }
    }

    /// Drops the future, which may hold its session's lock, without waiting for the garbage collector.
    fn abandon(&self) {
        self.take();
    }
}

/// Tells one event loop which of its operations to poll.
#[pyclass(frozen, module = "toolcell._native")]
pub(crate) struct Wakeups(Arc<Channel>);

struct Channel {
    tokens: Mutex<Vec<usize>>,
    // Wakers keep both ends open, so a late one never writes to a closed or reused descriptor.
    reader: UnixStream,
    writer: UnixStream,
}

impl Wakeups {
    pub(crate) fn waker(&self, token: usize) -> Waker {
        let channel = self.0.clone();
        Waker::from(Arc::new(TokenWaker { channel, token }))
    }
}

#[pymethods]
impl Wakeups {
    #[new]
    fn new() -> PyResult<Self> {
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        Ok(Self(Arc::new(Channel {
            tokens: Mutex::default(),
            reader,
            writer,
        })))
    }

    fn fileno(&self) -> RawFd {
        self.0.reader.as_raw_fd()
    }

    /// The tokens that were woken since the last call.
    fn take(&self) -> Vec<usize> {
        // Read first: a wake-up between these two lines then leaves a spare byte, not a token without one.
        let _ = (&self.0.reader).read(&mut [0; 64]);
        std::mem::take(&mut lock(&self.0.tokens))
    }
}

struct TokenWaker {
    channel: Arc<Channel>,
    token: usize,
}

impl Wake for TokenWaker {
    fn wake(self: Arc<Self>) {
        let mut tokens = lock(&self.channel.tokens);
        let is_first = tokens.is_empty();
        tokens.push(self.token);
        drop(tokens);
        if is_first {
            // This fails only when the socket is full, and so is readable already.
            let _ = (&self.channel.writer).write(&[0]);
        }
    }
}
