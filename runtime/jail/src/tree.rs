//! The running processes of one session.

use std::{
    io::{self, PipeReader},
    os::{
        fd::{AsFd, AsRawFd, RawFd},
        unix::net::UnixStream,
    },
    sync::Arc,
    time::Duration,
};

use crate::{Folder, Resource, Usage, lock, server::Report, watcher::Watched};

/// A process that waits for a dead disk cannot be ended, and must not hold up the host for ever.
const LONGEST_END: Duration = Duration::from_secs(10);

/// The host's ends of what a worker has open.
pub struct Streams {
    /// The socket that the guest's `serve` is given.
    pub channel: UnixStream,
    /// stdout and stderr.
    pub output: [PipeReader; 2],
}

/// Why a session's processes are gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// The worker exited with this code.
    Exited(i32),
    /// A signal ended the worker or its supervisor.
    Crashed,
    /// They were ended for exceeding this limit.
    Exceeded(Resource),
}

/// A worker and all that it starts. Dropping it ends them, and waits until they are gone.
///
/// Its descriptor becomes readable when there is an [`Ending`].
pub struct Tree {
    pub(crate) watched: Arc<Watched>,
    ending: Option<Ending>,
    pub(crate) folder: Arc<Folder>,
}

impl Tree {
    pub(crate) fn new(watched: Arc<Watched>, folder: Arc<Folder>) -> Self {
        Self {
            watched,
            ending: None,
            folder,
        }
    }

    /// As of the last sample.
    pub fn usage(&self) -> Usage {
        lock(&self.watched.state).usage
    }

    /// Samples now. False if the processes have ended, or are being ended for exceeding a limit.
    pub fn is_within_limits(&self) -> bool {
        self.watched.sample(true);
        lock(&self.watched.state).sampler.is_some()
    }

    /// False once the processes have ended, or are being ended.
    pub fn is_alive(&mut self) -> bool {
        self.ending().is_none() && lock(&self.watched.state).sampler.is_some()
    }

    /// Starts a new allowance of CPU time, and gives the time used so far.
    pub fn renew_cpu(&self) -> Duration {
        let mut state = lock(&self.watched.state);
        if let Some(sampler) = &mut state.sampler {
            sampler.renew_cpu();
        }
        state.usage.cpu
    }

    /// Whether every thread has been waiting, with no timeout, for another thread or for the host.
    pub fn is_at_a_standstill(&self) -> bool {
        let state = lock(&self.watched.state);
        let sampler = state.sampler.as_ref();
        sampler.is_some_and(|sampler| sampler.is_at_a_standstill())
    }

    /// Sends the worker a signal.
    pub fn signal(&self, number: i32) {
        // If this fails the supervisor has gone, which `ending` reports.
        let _ = self.watched.socket.send(&number, &[]);
    }

    /// Never blocks.
    pub fn ending(&mut self) -> Option<Ending> {
        if self.ending.is_none() {
            let ending = match self.watched.socket.receive(Duration::ZERO) {
                Err(error) if error.kind() == io::ErrorKind::TimedOut => return None,
                Ok(Report::Ended(code @ 0..)) => Ending::Exited(code),
                _ => Ending::Crashed,
            };
            // The files may have grown since the last sample.
            self.watched.sample(true);
            let mut state = lock(&self.watched.state);
            state.sampler = None;
            self.ending = Some(state.exceeded.map_or(ending, Ending::Exceeded));
        }
        self.ending
    }
}

impl AsRawFd for Tree {
    fn as_raw_fd(&self) -> RawFd {
        self.watched.socket.as_fd().as_raw_fd()
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        if !self.folder.is_inherited() {
            lock(&self.watched.state).sampler = None;
            self.watched.socket.hang_up();
            while self.watched.socket.receive(LONGEST_END).is_ok() {}
        }
    }
}
