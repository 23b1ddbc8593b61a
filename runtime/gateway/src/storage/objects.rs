//! The file store: a folder, a bucket or memory.
//!
//! A blob is kept as numbered pieces, each an object. A multipart upload would make it one object,
//! but a process that is killed during one leaves parts that cannot be listed or deleted by name.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use axum::body::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{GetResultPayload, ObjectStore, ObjectStoreExt, PutPayload};
use tokio::sync::OnceCell;
use tokio_util::io::ReaderStream;

use super::bucket;
use crate::database::{Location, create_private_folder, data_folder};
use crate::{Error, ids};

/// The size of every piece but a blob's last. It is part of the stored format.
pub(super) const PIECE_BYTES: usize = 4 << 20;
const READ_BYTES: usize = 256 << 10;

pub(crate) type Body = BoxStream<'static, io::Result<Bytes>>;

pub(crate) enum Objects {
    /// It is made at its first use, so a gateway that stores no file needs no folder.
    Folder(PathBuf, OnceCell<LocalFileSystem>),
    Other(Box<dyn ObjectStore>),
    /// There is no setting, and no place for a default.
    Missing,
}

impl Objects {
    /// A store that the operator names is tried at once.
    pub(crate) async fn open(setting: Option<&str>, database: &Location) -> Result<Self, Error> {
        let Some(setting) = setting else {
            return Ok(Self::default_for(database));
        };
        let failed = |reason: String| Error::Config(format!("cannot use the file store: {reason}"));
        let objects = if setting.contains("://") {
            Self::Other(Box::new(bucket::open(setting).map_err(failed)?))
        } else {
            Self::folder(setting.into())
        };
        let tried = objects.try_out().await;
        tried.map_err(|error| failed(error.to_string()))?;
        Ok(objects)
    }

    fn default_for(database: &Location) -> Self {
        match database {
            Location::Memory => Self::Other(Box::new(InMemory::new())),
            Location::File(path) => {
                let mut beside = path.clone().into_os_string();
                beside.push("-files");
                Self::folder(beside.into())
            }
            Location::Postgres(_) => {
                data_folder().map_or(Self::Missing, |data| Self::folder(data.join("files")))
            }
        }
    }

    /// The inner folder is ours, so it is private even if the operator's is not.
    fn folder(path: PathBuf) -> Self {
        Self::Folder(path.join("blobs"), OnceCell::new())
    }

    async fn try_out(&self) -> io::Result<()> {
        let blob = ids::random("check_");
        self.put(&blob, 0, PutPayload::from_static(b"check"))
            .await?;
        self.remove(&blob).await
    }

    pub(super) async fn put(&self, blob: &str, piece: u64, bytes: PutPayload) -> io::Result<()> {
        self.store().await?.put(&path(blob, piece), bytes).await?;
        Ok(())
    }

    /// The first piece is opened at once, so that a store that is down gives an error and no body.
    pub(super) async fn read(self: Arc<Self>, blob: String, size: u64) -> io::Result<Body> {
        if size == 0 {
            return Ok(stream::empty().boxed());
        }
        let first = self.piece(&blob, 0, size).await?;
        let rest = stream::iter(1..size.div_ceil(PIECE_BYTES as u64)).then(move |piece| {
            let (objects, blob) = (self.clone(), blob.clone());
            async move { objects.piece(&blob, piece, size).await }
        });
        Ok(first.chain(rest.try_flatten()).boxed())
    }

    async fn piece(&self, blob: &str, piece: u64, blob_size: u64) -> io::Result<Body> {
        let found = self.store().await?.get(&path(blob, piece)).await?;
        let rest = blob_size - piece * PIECE_BYTES as u64;
        if found.meta.size != rest.min(PIECE_BYTES as u64) {
            let reason = format!("{blob}/{piece} has the wrong size");
            return Err(io::Error::new(io::ErrorKind::InvalidData, reason));
        }
        Ok(match found.payload {
            // The crate's own stream changes thread for every 8 KiB.
            GetResultPayload::File(file, _) => {
                ReaderStream::with_capacity(tokio::fs::File::from_std(file), READ_BYTES).boxed()
            }
            GetResultPayload::Stream(chunks) => chunks.map_err(io::Error::from).boxed(),
        })
    }

    /// Removes whatever there is of a blob. Two processes may do so at once.
    pub(super) async fn remove(&self, blob: &str) -> io::Result<()> {
        let store = match self {
            // A listing would leave out a piece that was half written.
            Self::Folder(folder, _) => {
                return allow_missing(tokio::fs::remove_dir_all(folder.join(blob)).await);
            }
            Self::Other(store) => store,
            Self::Missing => return Ok(()),
        };
        let pieces = store.list(Some(&Path::from(blob)));
        let mut removals = store.delete_stream(pieces.map_ok(|piece| piece.location).boxed());
        while let Some(removal) = removals.next().await {
            allow_missing(removal.map(drop).map_err(io::Error::from))?;
        }
        Ok(())
    }

    async fn store(&self) -> io::Result<&dyn ObjectStore> {
        match self {
            Self::Folder(folder, store) => {
                Ok(store.get_or_try_init(|| open_folder(folder)).await?)
            }
            Self::Other(store) => Ok(&**store),
            Self::Missing => Err(io::Error::other(
                "this user has no data folder; pass --file-store",
            )),
        }
    }
}

async fn open_folder(folder: &std::path::Path) -> io::Result<LocalFileSystem> {
    create_private_folder(folder)
        .map_err(|error| io::Error::other(format!("{}: {error}", folder.display())))?;
    Ok(LocalFileSystem::new_with_prefix(folder)?.with_fsync(true))
}

fn path(blob: &str, piece: u64) -> Path {
    Path::from(format!("{blob}/{piece}"))
}

fn allow_missing(removal: io::Result<()>) -> io::Result<()> {
    match removal {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removal => removal,
    }
}
