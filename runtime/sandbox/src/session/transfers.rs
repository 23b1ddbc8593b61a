//! How the gateway's uploads, skills and generated files enter and leave a session, and how its own
//! files reach the file store.
//!
//! `_toolcell/folders.py` gives scripts the variables that name these folders.

use std::{collections::HashSet, path::PathBuf, sync::Arc};

use futures::FutureExt;

use super::Session;
use crate::{BlobStore, Error, engine::OutputFile};

#[doc(hidden)]
impl Session {
    /// Puts a file in `$INPUT_DIR`, between cells.
    pub async fn write_input(&self, name: &str, contents: &[u8]) -> Result<(), Error> {
        let path = format!("/files/input/{name}");
        self.write_file(&path, contents).await
    }

    /// The first `most` files, by name, that the last cell left at the top of `$OUTPUT_DIR`.
    pub async fn take_outputs(&self, most: usize) -> Result<Vec<OutputFile>, Error> {
        self.retry_on_worker(move |machine| machine.take_outputs(most).boxed())
            .await
    }

    /// From now on a native session keeps most of its files in `store`, and its checkpoints only
    /// refer to them. One that is loaded from such a checkpoint needs the store before its replay.
    pub async fn set_blob_store(&self, store: Arc<dyn BlobStore>) -> Result<(), Error> {
        self.lock().await?.set_blob_store(store);
        Ok(())
    }

    /// The blobs that the session, or a restore of its last increment, may still read.
    pub async fn needed_blobs(&self) -> Result<HashSet<String>, Error> {
        self.retry_on_worker(|machine| async { Ok(Some(machine.needed_blobs())) }.boxed())
            .await
    }

    /// Where the host has `/skills` and `/uploads` of a native session. The caller fills them, and
    /// must do so again after a restore, since no checkpoint holds them.
    pub async fn read_only_folders(&self) -> Result<[PathBuf; 2], Error> {
        self.retry_on_worker(|machine| async { machine.read_only_folders().map(Some) }.boxed())
            .await
    }
}
