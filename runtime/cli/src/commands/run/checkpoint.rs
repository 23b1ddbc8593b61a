//! `--checkpoint` and `--restore`: a session in a file.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::NamedTempFile;
use toolcell::{Catalog, Convention, Runtime, Session, Step};

use super::Args;
use crate::input;

/// Where the session is saved.
pub(super) struct CheckpointFile(PathBuf);

impl CheckpointFile {
    /// Fails now, not after the script has run, if nothing could be saved there.
    pub(super) fn new(path: &Path) -> Result<Self> {
        let check = || {
            let file = Self(path.canonicalize().or_else(|_| std::path::absolute(path))?);
            // Saving renames over the path, which must not happen to a device or a folder.
            ensure!(
                file.0.is_file() || !file.0.exists(),
                "it is not a regular file"
            );
            file.temporary()?;
            Ok(file)
        };
        check().with_context(|| cannot_save(path))
    }

    /// Replaces the file in one step, so that a crash leaves the old checkpoint or the new one.
    pub(super) async fn save(&self, session: &Session) -> Result<()> {
        let save = async {
            let mut file = self.temporary()?;
            file.write_all(&session.checkpoint().await?)?;
            file.as_file().sync_all()?;
            file.persist(&self.0)?;
            // The calls go out next, so their ids must survive a power cut, and with them the rename.
            #[cfg(unix)]
            std::fs::File::open(self.folder())?.sync_all()?;
            anyhow::Ok(())
        };
        save.await.with_context(|| cannot_save(&self.0))
    }

    /// Only its owner can read it: a checkpoint holds every tool result.
    fn temporary(&self) -> std::io::Result<NamedTempFile> {
        NamedTempFile::with_prefix_in(".toolcell-", self.folder())
    }

    fn folder(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }
}

fn cannot_save(path: &Path) -> String {
    format!("cannot save the checkpoint {}", path.display())
}

/// A checkpoint to go on from.
pub(super) struct Saved {
    path: PathBuf,
    bytes: Vec<u8>,
    pub(super) convention: Convention,
}

impl Saved {
    /// Reads the checkpoint, and checks that the other flags make sense for it.
    pub(super) fn read(path: &Path, args: &Args) -> Result<Self> {
        let (bytes, info) = input::checkpoint(path)?;
        let name = path.display();
        let convention = info
            .convention
            .parse()
            .map_err(|cause| anyhow!("{name}: {cause}"))?;
        ensure!(
            args.convention.is_none_or(|asked| asked == convention),
            "{name} was saved under the {convention} convention, and a session cannot change it"
        );
        if info
            .cells
            .last()
            .is_some_and(|cell| cell.return_code.is_none())
        {
            ensure!(
                args.script.is_none() && args.file.is_empty(),
                "{name} holds a paused script; finish it first, by --restore with no SCRIPT or --file"
            );
            // Without them its calls would fail, and that failure would be saved over the pause.
            ensure!(
                args.tools.is_some(),
                "{name} holds a paused script but not its tools; give --tools or --mcp again"
            );
        }
        Ok(Self {
            path: path.to_owned(),
            bytes,
            convention,
        })
    }

    pub(super) async fn restore(
        &self,
        runtime: &Runtime,
        tools: &Catalog,
    ) -> Result<(Session, Step)> {
        let restored = runtime.restore(&self.bytes, tools).await;
        restored.with_context(|| format!("cannot restore {}", self.path.display()))
    }
}
