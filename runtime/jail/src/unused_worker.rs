//! A worker that has been asked for, and has been given no script yet.

use std::{sync::Arc, time::Duration};

use crate::{
    Error, Folder, Limits, Streams, Tree,
    sampler::Sampler,
    server::{JsonSocket, Report},
    watcher::{Watched, Watcher},
};

const LONGEST_FORK: Duration = Duration::from_secs(60);

/// Dropping it ends its processes, as dropping a [`Tree`] does.
pub(crate) struct UnusedWorker {
    tree: Tree,
    streams: Streams,
    /// The fork server's memory, which the worker starts with.
    inherited_bytes: u64,
    supervisor: Option<u32>,
    is_jailed: bool,
}

impl UnusedWorker {
    pub(crate) fn new(
        reports: JsonSocket,
        streams: Streams,
        folder: Arc<Folder>,
        inherited_bytes: u64,
    ) -> Self {
        Self {
            tree: Tree::new(Watched::new(reports), folder),
            streams,
            inherited_bytes,
            supervisor: None,
            is_jailed: false,
        }
    }

    pub(crate) fn folder(&self) -> &Arc<Folder> {
        &self.tree.folder
    }

    /// Gives the supervisor's process id.
    pub(crate) fn wait_until_jailed(&mut self) -> Result<u32, Error> {
        loop {
            if let (Some(pid), true) = (self.supervisor, self.is_jailed) {
                return Ok(pid);
            }
            match self.tree.watched.socket.receive(LONGEST_FORK) {
                Ok(Report::Forked(pid)) => self.supervisor = Some(pid),
                Ok(Report::Ready(_)) => self.is_jailed = true,
                Ok(Report::Failed(reason)) => return Err(Error::Kernel(reason)),
                Ok(Report::Ended(_)) | Err(_) => return Err(Error::ServerStopped(String::new())),
            }
        }
    }

    /// `None` if it could not be jailed, or has ended since.
    pub(crate) fn if_usable(mut self) -> Option<Self> {
        (self.wait_until_jailed().is_ok() && self.tree.ending().is_none()).then_some(self)
    }

    /// The only way to its streams, so no script runs outside the jail or unsampled.
    pub(crate) fn put_to_use(
        mut self,
        watcher: &Watcher,
        limits: Limits,
    ) -> Result<(Tree, Streams), Error> {
        let (supervisor, folder) = (self.wait_until_jailed()?, self.folder().clone());
        let sampler = Sampler::new(supervisor, folder, limits, self.inherited_bytes);
        watcher.watch(&self.tree.watched, sampler);
        Ok((self.tree, self.streams))
    }
}
