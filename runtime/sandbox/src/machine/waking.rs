//! Brings a session's guest back by replay, when a cell or the host needs it.

use std::sync::Arc;

use toolcell_checkpoint::{Entry, Saved};

use super::{
    Machine,
    guest::Guest,
    replay::{Replay, Replayed},
    state::KILLED,
};
use crate::{Error, engine::Scratch, workers::LARGE_BYTES};

impl Machine {
    pub(crate) fn load(&mut self, saved: Saved) -> Result<(), Error> {
        self.journal.restore(saved.entries);
        self.ledger = saved.ledger;
        self.update_memory_charge()
    }

    pub(crate) fn needs_large_replay(&self) -> bool {
        self.guest.is_none() && self.journal.weight() > LARGE_BYTES
    }

    /// Replays if there is no guest. False if the cell with this serial was cancelled first.
    pub(super) async fn ensure_guest(&mut self, serial: u64) -> Result<bool, Error> {
        if self.cell.is_none() {
            self.guest.take_if(|guest| !guest.instance.is_alive());
        }
        if self.guest.is_some() {
            return Ok(true);
        }
        let control = self.control.clone();
        let rebuilt = control.unless_cancelled(serial, self.rebuild()).await;
        if rebuilt.is_none() {
            self.obey_control()?;
        }
        Ok(rebuilt.transpose()?.is_some())
    }

    pub(super) async fn rebuild(&mut self) -> Result<Replayed, Error> {
        let is_cell = |entry: &Entry| matches!(entry, Entry::Start(_));
        let has_cells = || {
            self.journal
                .entries()
                .is_none_or(|it| it.iter().any(is_cell))
        };
        if !self.runtime.engine.replays() && has_cells() {
            self.lose_variables();
        }
        if !self.runtime.engine.replays_exactly() {
            match self.replay().await {
                Err(Error::Diverged { .. } | Error::JournalFull) => self.lose_variables(),
                other => return other,
            }
        }
        self.replay().await
    }

    async fn replay(&mut self) -> Result<Replayed, Error> {
        let entries = self.journal.entries().ok_or(Error::JournalFull)?;
        let permit = self.runtime.budget.admit(self.me.clone()).await?;
        let instance = self
            .workspace
            .instantiate(&self.runtime.policy.limits)
            .await?;
        let mut guest = Guest::new(instance, permit);
        let replay = Replay::new(&mut guest, &self.runtime, &self.ledger);
        let replayed = replay.run(entries).await?;
        (self.guest, self.names_digest) = (Some(guest), replayed.names_digest);
        Ok(replayed)
    }

    /// Starts afresh, and tells the unfinished cell or else the next one.
    fn lose_variables(&mut self) {
        self.journal.lose();
        if self.journal.calls_in_open_cell().is_some() {
            let reason = "the paused script could not be brought back.";
            self.discard(KILLED, None, Some(reason));
        } else {
            self.journal.roll_back();
            self.has_lost_variables = true;
        }
    }

    /// `None` if a cancel interrupted the replay that the files need, so that the cancelled `start`
    /// or `resume` can have the machine. The caller then tries again.
    pub(crate) async fn files(&mut self) -> Result<Option<&mut dyn Scratch>, Error> {
        if self.workspace.files().is_some() {
            return Ok(self.workspace.files());
        }
        self.ensure_guest(self.control.first_uncancelled()).await?;
        Ok(self.guest.as_mut().map(|guest| guest.instance.files()))
    }

    /// `None` as for [`Machine::files`].
    pub(crate) async fn write_file(
        &mut self,
        path: String,
        contents: Arc<[u8]>,
    ) -> Result<Option<()>, Error> {
        if self.cell.is_some() {
            return Err(Error::CellRunning);
        }
        let Some(files) = self.files().await? else {
            return Ok(None);
        };
        files.put(&path, &contents)?;
        self.journal.record(Entry::File { path, contents });
        // If there is no room, the next cell to grow is stopped.
        let _ = self.guest.as_mut().map(Guest::update_memory_charge);
        let _ = self.update_memory_charge();
        Ok(Some(()))
    }
}
