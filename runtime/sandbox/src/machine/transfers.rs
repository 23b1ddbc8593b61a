//! The folders through which a front end gives a session files, and takes those that it made.

use std::path::PathBuf;

use super::Machine;
use crate::{Error, engine::OutputFile};

impl Machine {
    /// `None` as for [`Machine::files`].
    pub(crate) async fn take_outputs(
        &mut self,
        most: usize,
    ) -> Result<Option<Vec<OutputFile>>, Error> {
        // On wasm a rollback has brought back the files of the cell before.
        if self.ledger.killed.is_some() && !self.has_disk() {
            return Ok(Some(Vec::new()));
        }
        let files = self.files().await?;
        files.map(|it| it.take_outputs(most)).transpose()
    }

    pub(crate) fn read_only_folders(&mut self) -> Result<[PathBuf; 2], Error> {
        self.workspace.read_only_folders()
    }
}
