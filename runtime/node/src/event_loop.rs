//! How the library's threads reach the event loop of one Node thread.
//!
//! Nothing here keeps the process alive, and a message that comes after the loop has gone is harmless.

use std::{
    cell::Cell,
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicU32, Ordering::Relaxed},
        mpsc,
    },
    task::{Wake, Waker},
    thread::{self, ThreadId},
};

use napi::{
    Env, Result, Status,
    bindgen_prelude::{Function, FunctionRef},
    threadsafe_function::{
        ThreadsafeFunction, ThreadsafeFunctionCallMode::NonBlocking, UnknownReturnValue,
    },
};
use napi_derive::napi;
use toolcell::lock;

/// A JavaScript function that any thread can queue a call of.
type Queued<T> = ThreadsafeFunction<T, UnknownReturnValue, T, Status, false, true>;
/// Its own number, the number of the callback, and the argument.
type Question = (u32, u32, String);
type Answer = std::result::Result<String, String>;

const GONE: &str = "the JavaScript thread has ended";

thread_local! {
    /// Set while JavaScript is calling into the library.
    static CALLER: Cell<Option<Env>> = const { Cell::new(None) };
}

/// Runs `work` so that it can ask questions of the thread that it runs on.
pub(crate) fn called_from<T>(env: &Env, work: impl FnOnce() -> T) -> T {
    let outer = CALLER.replace(Some(*env));
    let output = work();
    CALLER.set(outer);
    output
}

#[napi]
pub struct EventLoop {
    shared: Arc<Shared>,
}

struct Shared {
    thread: ThreadId,
    wake: Queued<u32>,
    ask_later: Queued<Question>,
    ask_now: FunctionRef<Question, UnknownReturnValue>,
    next_question: AtomicU32,
    /// `None` once the loop has gone.
    waiting: Mutex<Option<HashMap<u32, mpsc::Sender<Answer>>>>,
}

#[napi]
impl EventLoop {
    #[napi(constructor)]
    pub fn new(
        wake: Function<'_, u32, UnknownReturnValue>,
        ask: Function<'_, (u32, u32, String), UnknownReturnValue>,
    ) -> Result<Self> {
        let shared = Arc::new(Shared {
            thread: thread::current().id(),
            wake: (wake.build_threadsafe_function::<u32>().weak::<true>()).build()?,
            ask_later: (ask.build_threadsafe_function::<Question>().weak::<true>()).build()?,
            ask_now: ask.create_ref()?,
            next_question: AtomicU32::new(0),
            waiting: Mutex::new(Some(HashMap::new())),
        });
        Ok(Self { shared })
    }

    #[napi]
    pub fn answer(&self, question: u32, is_error: bool, text: String) {
        if let Some(asker) = self.shared.forget(question) {
            let _ = asker.send(if is_error { Err(text) } else { Ok(text) });
        }
    }
}

impl EventLoop {
    /// Has the loop call `wake(token)`.
    pub(crate) fn waker(&self, token: u32) -> Waker {
        let shared = self.shared.clone();
        Waker::from(Arc::new(TokenWaker { shared, token }))
    }

    /// A function that blocks until JavaScript's callback of this number has answered.
    pub(crate) fn callback(&self, number: u32) -> impl Fn(&str) -> Answer + Send + Sync + use<> {
        let shared = self.shared.clone();
        move |argument: &str| shared.ask(number, argument)
    }
}

impl Drop for EventLoop {
    /// A worker that was terminated must not leave the library's threads waiting for it.
    fn drop(&mut self) {
        lock(&self.shared.waiting).take();
    }
}

impl Shared {
    fn ask(&self, callback: u32, argument: &str) -> Answer {
        let number = self.next_question.fetch_add(1, Relaxed);
        let (asker, answers) = mpsc::channel();
        (lock(&self.waiting).as_mut().ok_or(GONE)?).insert(number, asker);
        let question = (number, callback, argument.to_owned());

        let mut answer = None;
        if thread::current().id() == self.thread {
            // This thread cannot wait for its own loop.
            if let Some(env) = CALLER.get() {
                let _ = (self.ask_now.borrow_back(&env)).and_then(|ask| ask.call(question));
                answer = answers.try_recv().ok();
            }
        } else if self.ask_later.call(question, NonBlocking) == Status::Ok {
            answer = answers.recv().ok();
        }
        self.forget(number);
        answer.ok_or(GONE)?
    }

    fn forget(&self, question: u32) -> Option<mpsc::Sender<Answer>> {
        lock(&self.waiting).as_mut()?.remove(&question)
    }
}

struct TokenWaker {
    shared: Arc<Shared>,
    token: u32,
}

impl Wake for TokenWaker {
    fn wake(self: Arc<Self>) {
        self.shared.wake.call(self.token, NonBlocking);
    }
}
