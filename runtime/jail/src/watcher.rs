//! The thread that samples every session, and ends those that exceed a limit.
//!
//! It does not depend on the host's attention: a script's threads and commands go on while the
//! script is paused, and between its cells.

use std::{
    io,
    sync::{Arc, Mutex, Weak},
    thread::{self, Thread},
    time::Duration,
};

use crate::{Resource, lock, sampler::Sampler, server::JsonSocket};

const PERIOD: Duration = Duration::from_millis(10);
/// While no session has run.
const QUIET_PERIOD: Duration = Duration::from_millis(40);
const NICENESS: i32 = -10;

type Sessions = Mutex<Vec<Weak<Watched>>>;

pub(crate) struct Watcher {
    sessions: Arc<Sessions>,
    thread: Thread,
}

pub(crate) struct Watched {
    pub socket: JsonSocket,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub(crate) struct State {
    /// `None` before the worker is put to use. Also once the processes have been told to end,
    /// since their ids may be given to others.
    pub sampler: Option<Sampler>,
    pub usage: crate::Usage,
    pub exceeded: Option<Resource>,
}

impl Watcher {
    pub(crate) fn start() -> io::Result<Self> {
        let sessions = Arc::default();
        let watched = Arc::downgrade(&sessions);
        let thread = thread::Builder::new()
            .name("toolcell-watcher".into())
            .spawn(move || run(&watched))?;
        Ok(Self {
            sessions,
            thread: thread.thread().clone(),
        })
    }

    pub(crate) fn watch(&self, watched: &Arc<Watched>, sampler: Sampler) {
        lock(&watched.state).sampler = Some(sampler);
        let mut sessions = lock(&self.sessions);
        if sessions.is_empty() {
            self.thread.unpark();
        }
        sessions.push(Arc::downgrade(watched));
    }
}

fn run(sessions: &Weak<Sessions>) {
    // Only root may, and only root's sessions can start processes without the kernel's limit.
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
    let mut period = PERIOD;
    loop {
        thread::sleep(period);
        let Some(sessions) = sessions.upgrade() else {
            return;
        };
        let watched: Vec<_> = {
            let mut sessions = lock(&sessions);
            sessions.retain(|session| session.strong_count() > 0);
            sessions.iter().filter_map(Weak::upgrade).collect()
        };
        drop(sessions);
        let sampled = watched.iter().filter(|it| it.sample(false)).count();
        period = if sampled > 0 { PERIOD } else { QUIET_PERIOD };
        if watched.is_empty() {
            thread::park_timeout(Duration::from_secs(1));
            period = PERIOD;
        }
    }
}

impl Watched {
    pub(crate) fn new(socket: JsonSocket) -> Arc<Self> {
        let state = Mutex::default();
        Arc::new(Self { socket, state })
    }

    /// Ends the session if it exceeds a limit. False if there was nothing new to measure.
    pub(crate) fn sample(&self, thoroughly: bool) -> bool {
        let state = &mut *lock(&self.state);
        let sampler = state.sampler.as_mut();
        let Some(sampler) = sampler.filter(|sampler| thoroughly || sampler.is_outdated()) else {
            return false;
        };
        let outcome = sampler.sample(thoroughly);
        state.usage = sampler.usage;
        if let Err(resource) = outcome {
            (state.exceeded, state.sampler) = (Some(resource), None);
            self.socket.hang_up();
        }
        true
    }
}
