//! Brings a session's guest back by replay, when a cell or the host needs it.

use std::sync::Arc;

use toolcell_checkpoint::{Entry, History, Saved, Snapshot, history, imports};

use super::{
    Machine,
    guest::{CHANGED_VARIABLES, Guest, LOST_VARIABLES, add_note},
    replay::{Replay, Replayed},
    state::KILLED,
};
use crate::{CheckpointError, Error, engine::Scratch, limit::MIB, workers::LARGE_BYTES};

fn has_scripts(entries: &[Entry]) -> bool {
    let is_script = |entry: &Entry| matches!(entry, Entry::Start(start) if !start.is_command());
    entries.iter().any(is_script)
}

impl Machine {
    pub(crate) fn load(&mut self, saved: Saved) -> Result<(), Error> {
        let history = history(&saved.entries);
        if history.is_some() != self.has_disk() {
            return Err(CheckpointError::OtherEngine(history.map_or("wasm", |_| "native")).into());
        }
        let missing = imports(&saved.entries).filter(|it| !self.runtime.engine.has_package(it));
        let missing = Vec::from_iter(missing.map(str::to_owned));
        if !missing.is_empty() {
            return Err(CheckpointError::MissingPackages(missing).into());
        }
        self.snapshot = Snapshot::of(&saved.entries);
        if self.snapshot.bytes() > self.runtime.policy.limits.scratch_mib * MIB {
            let reason = "the checkpoint's files exceed the policy's scratch_mib".into();
            return Err(Error::File {
                path: ".".into(),
                reason,
            });
        }
        if history == Some(History::Afresh) && !has_scripts(&saved.entries) {
            self.untold = Some(LOST_VARIABLES);
        }
        self.journal.restore(saved.entries);
        self.ledger = saved.ledger;
        self.update_memory_charge()
    }

    pub(crate) fn keep_only_files(&mut self) {
        self.journal.lose();
        self.journal.roll_back();
        // Counting from 0 takes a new salt, so no call gets an id that the lost session gave out.
        (self.ledger.next_call, self.ledger.killed) = (0, None);
        self.untold = Some(LOST_VARIABLES);
    }

    /// Whether running a cell may hold up the thread: with a large replay, or with real files.
    pub(crate) fn needs_worker(&mut self) -> bool {
        self.has_disk() || self.guest.is_none() && self.journal.weight() > LARGE_BYTES
    }

    pub(crate) fn has_disk(&mut self) -> bool {
        self.workspace.disk().is_some()
    }

    /// Tells whoever has restored the session. The model is told by its next script.
    pub(super) fn report_on_variables(&mut self) {
        if let Some(note) = self.untold {
            let mut result = self.last_result.take().unwrap_or_default();
            add_note(&mut result.stderr, note);
            self.conclude(result);
        }
    }

    /// Replays if there is no guest. False if the cell with this serial was cancelled first.
    pub(super) async fn ensure_guest(&mut self, serial: u64) -> Result<bool, Error> {
        if self.cell.is_none()
            && let Some(mut dead) = self.guest.take_if(|guest| !guest.instance.is_alive())
            // A replay would start the same job again.
            && dead.instance.has_overrun()
        {
            self.lose_variables();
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
        self.record_files()?;
        if !self.runtime.engine.replays_exactly() {
            match self.replay().await {
                Err(error @ (Error::Diverged { .. } | Error::JournalFull)) => {
                    tracing::debug!(%error, "variables are lost");
                    self.lose_variables();
                }
                other => return other,
            }
        }
        self.replay().await
    }

    async fn replay(&mut self) -> Result<Replayed, Error> {
        let entries = self.journal.replayable().ok_or(Error::JournalFull)?;
        let permit = self.runtime.budget.admit(self.me.clone()).await?;
        let instance = self
            .workspace
            .instantiate(&self.runtime.policy.limits)
            .await?;
        let mut guest = Guest::new(instance, permit);
        let replay = Replay::new(&mut guest, &self.runtime, &self.ledger);
        self.is_on_disk &= !has_scripts(entries);
        let replayed = replay.run(entries, self.workspace.disk()).await?;
        self.bring_back_files()?;
        match (replayed.has_changed, &replayed.paused) {
            (true, Some(_)) => guest.tell(CHANGED_VARIABLES),
            (true, None) => self.untold = Some(CHANGED_VARIABLES),
            (false, _) => {}
        }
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
            self.untold = Some(LOST_VARIABLES);
        }
    }

    /// `None` if a cancel interrupted the replay that the files need, so that the cancelled `start`
    /// or `resume` can have the machine. The caller then tries again.
    pub(crate) async fn files(&mut self) -> Result<Option<&mut dyn Scratch>, Error> {
        if self.workspace.files().is_some() {
            self.bring_back_files()?;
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
        if !self.has_disk() {
            self.journal.record(Entry::File { path, contents });
        }
        // If there is no room, the next cell to grow is stopped.
        let _ = self.guest.as_mut().map(Guest::update_memory_charge);
        let _ = self.update_memory_charge();
        Ok(Some(()))
    }
}
