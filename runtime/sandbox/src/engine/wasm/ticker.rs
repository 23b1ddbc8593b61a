//! The thread that ends guests' slices. It sleeps while no guest runs.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    thread::{self, Thread},
};

use super::interpreter::Interpreter;
use crate::{Error, engine::SLICE, sync::PerProcess};

/// Ticks in a row with no guest running, after which the thread sleeps. Waking it is a system call.
const IDLE_TICKS: u32 = 50;

pub(super) struct Ticker {
    state: Arc<State>,
    thread: Thread,
}

#[derive(Default)]
struct State {
    running: AtomicUsize,
    asleep: AtomicBool,
}

/// Keeps the ticks coming while it lives.
pub(super) struct Ticking(&'static State);

impl Ticker {
    pub(super) fn get(interpreter: &'static Interpreter) -> Result<&'static Self, Error> {
        static TICKER: PerProcess<Ticker> = PerProcess::new();
        TICKER.get(|| Self::start(interpreter))
    }

    fn start(interpreter: &'static Interpreter) -> io::Result<Self> {
        let state = Arc::new(State::default());
        let shared = state.clone();
        let ticks = move || {
            loop {
                let mut idle = 0;
                while idle < IDLE_TICKS {
                    thread::sleep(SLICE);
                    interpreter.tick();
                    idle = if shared.running.load(SeqCst) == 0 {
                        idle + 1
                    } else {
                        0
                    };
                }
                shared.asleep.store(true, SeqCst);
                if shared.running.load(SeqCst) == 0 {
                    thread::park();
                }
                shared.asleep.store(false, SeqCst);
            }
        };
        let thread = thread::Builder::new()
            .name("toolcell-ticker".into())
            .spawn(ticks)?;
        Ok(Self {
            state,
            thread: thread.thread().clone(),
        })
    }

    pub(super) fn ticking(&'static self) -> Ticking {
        self.state.running.fetch_add(1, SeqCst);
        if self.state.asleep.load(SeqCst) {
            self.thread.unpark();
        }
        Ticking(&self.state)
    }
}

impl Drop for Ticking {
    fn drop(&mut self) {
        self.0.running.fetch_sub(1, SeqCst);
    }
}
