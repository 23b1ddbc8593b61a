//! A session's folder, and the instances that run in it.

use std::{fmt::Display, io, path::PathBuf, sync::Arc, time::Duration};

use futures::future::BoxFuture;
use tokio::task::block_in_place;
use toolcell_checkpoint::{BlobError, BlobStore, Snapshot};
use toolcell_jail::{Folder, Jail, Setup};

use super::{files::Files, instance::Jailed};
use crate::{
    Error, Limits,
    engine::{Disk, FileInfo, Instance, OutputFile, Scratch, Workspace},
    sync::PerProcess,
    workers::Workers,
};

pub(super) const READ_ONLY_FOLDERS: [&str; 2] = ["skills", "uploads"];

/// The runtime's jail. A fork of the host starts another, and leaves its parent's alone.
pub(super) struct Jails {
    setup: Setup,
    started: PerProcess<Jail>,
}

impl Jails {
    pub(super) fn new(setup: Setup) -> Self {
        let started = PerProcess::new();
        Self { setup, started }
    }

    pub(super) fn get(&self) -> Result<&Jail, Error> {
        let start = || Jail::start(self.setup.clone()).map_err(io::Error::other);
        self.started.get(start)
    }
}

pub(super) struct NativeWorkspace {
    /// Made at its first use.
    folder: Option<Arc<Folder>>,
    blob_store: Option<Arc<dyn BlobStore>>,
    jails: Arc<Jails>,
}

impl NativeWorkspace {
    pub(super) fn new(jails: Arc<Jails>) -> Self {
        Self {
            folder: None,
            blob_store: None,
            jails,
        }
    }

    fn open(&mut self) -> Result<Files, Error> {
        self.folder.take_if(|folder| folder.is_inherited());
        let folder = match &self.folder {
            Some(folder) => folder,
            None => (self.folder).insert(self.jails.get()?.folder().map_err(failed)?),
        };
        Ok(Files {
            folder: folder.clone(),
            quota: self.jails.setup.limits.disk_bytes,
        })
    }
}

impl Drop for NativeWorkspace {
    fn drop(&mut self) {
        if let Some(folder) = self.folder.take().filter(|it| !it.is_inherited())
            && let Ok(jail) = self.jails.get()
        {
            jail.release(&folder);
        }
    }
}

impl Workspace for NativeWorkspace {
    fn instantiate<'a>(
        &'a mut self,
        limits: &'a Limits,
    ) -> BoxFuture<'a, Result<Box<dyn Instance>, Error>> {
        Box::pin(async move {
            let (was_used, files, jails) =
                (self.folder.is_some(), self.open()?, self.jails.clone());
            let sleep = Duration::from_secs_f64(limits.sleep_seconds);
            Workers::run_blocking(move || {
                // The last instance may have been ended between two samples.
                if was_used {
                    files.folder.shrink(files.quota).map_err(failed)?;
                }
                let (tree, streams) = jails.get()?.spawn(&files.folder).map_err(failed)?;
                let jailed = Jailed::new(tree, streams, files, sleep).map_err(failed)?;
                Ok(Box::new(jailed) as Box<dyn Instance>)
            })
            .await?
        })
    }

    fn files(&mut self) -> Option<&mut dyn Scratch> {
        Some(self)
    }

    fn read_only_folders(&mut self) -> Result<[PathBuf; 2], Error> {
        let folder = self.open()?.folder;
        Ok(READ_ONLY_FOLDERS.map(|name| folder.path().join(name)))
    }

    fn disk(&mut self) -> Option<&mut dyn Disk> {
        Some(self)
    }
}

impl Disk for NativeWorkspace {
    fn exists(&self) -> bool {
        self.folder.as_ref().is_some_and(|it| !it.is_inherited())
    }

    fn blob_store(&mut self) -> &mut Option<Arc<dyn BlobStore>> {
        &mut self.blob_store
    }

    fn read(
        &mut self,
        earlier: &Snapshot,
        most: u64,
        room: u64,
    ) -> Result<Option<Snapshot>, Error> {
        let (folder, store) = (self.open()?.folder, self.blob_store.as_deref());
        block_in_place(|| folder.snapshot(earlier, most, store, room)).map_err(copy_failed)
    }

    fn write(&mut self, snapshot: &Snapshot) -> Result<(), Error> {
        let (folder, store) = (self.open()?.folder, self.blob_store.as_deref());
        block_in_place(|| folder.restore(snapshot, store)).map_err(copy_failed)
    }
}

impl Scratch for NativeWorkspace {
    fn put(&mut self, path: &str, contents: &[u8]) -> Result<(), Error> {
        self.open()?.put(path, contents)
    }

    fn get(&mut self, path: &str) -> Result<Vec<u8>, Error> {
        self.open()?.get(path)
    }

    fn list(&mut self) -> Result<Vec<FileInfo>, Error> {
        self.open()?.list()
    }

    fn take_outputs(&mut self, most: usize) -> Result<Vec<OutputFile>, Error> {
        self.open()?.take_outputs(most)
    }
}

fn copy_failed(error: io::Error) -> Error {
    error
        .downcast::<BlobError>()
        .map_or_else(failed, Error::Blobs)
}

fn failed(error: impl Display) -> Error {
    Error::Engine(error.to_string())
}
