//! `--checkpoint` and `--restore`: a session in a file.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};
use tempfile::NamedTempFile;
use toolcell::{Catalog, Convention, Runtime, Session, Step};

use super::args::Args;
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
    /// Those that the paused script has called, if there is one.
    tools_in_use: Vec<String>,
    pub(super) convention: Convention,
}

impl Saved {
    /// Reads the checkpoint, and checks that the other flags make sense for it.
    pub(super) fn read(path: &Path, args: &Args) -> Result<Self> {
        let (bytes, mut info) = input::checkpoint(path)?;
        let name = path.display();
        let convention = info
            .convention
            .parse()
            .map_err(|cause| anyhow!("{name}: {cause}"))?;
        ensure!(
            args.convention.is_none_or(|asked| asked == convention),
            "{name} was saved under the {convention} convention, and a session cannot change it"
        );
        let paused = info.cells.pop_if(|cell| cell.return_code.is_none());
        ensure!(
            paused.is_none() || (args.script.is_none() && args.file.is_empty()),
            "{name} holds a paused script; finish it first, by --restore with no SCRIPT or --file"
        );
        Ok(Self {
            path: path.to_owned(),
            bytes,
            tools_in_use: paused.map(|cell| cell.calls).unwrap_or_default(),
            convention,
        })
    }

    pub(super) async fn restore(
        &self,
        runtime: &Runtime,
        tools: &Catalog,
    ) -> Result<(Session, Step)> {
        // A forgotten flag or a server that is down would fail the pending calls, and that failure
        // would be saved over the pause.
        if let Some(tool) = self
            .tools_in_use
            .iter()
            .find(|tool| tools.get(tool).is_none())
        {
            bail!(
                "the script paused in {} uses the tool {tool:?}, which is missing; give --tools or --mcp as before",
                self.path.display()
            );
        }
        let restored = runtime.restore(&self.bytes, tools).await;
        restored.with_context(|| format!("cannot restore {}", self.path.display()))
    }
}
