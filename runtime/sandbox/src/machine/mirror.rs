//! Keeps a copy of a session's folders in its journal, where a replay alone would not give them back.

use toolcell_checkpoint::{Extension, History, Snapshot};

use super::{Machine, guest::LOST_VARIABLES};
use crate::{Error, limit::MIB};

impl Machine {
    /// Journals what has changed on disk. Called before each cell, replay and checkpoint, so a
    /// session that has only one cell pays nothing.
    pub(crate) fn record_files(&mut self) -> Result<(), Error> {
        let Some(disk) = self.workspace.disk() else {
            return Ok(());
        };
        self.is_on_disk &= disk.exists();
        if self.is_on_disk {
            let most = self.runtime.policy.limits.journal_mib * MIB;
            let Some(snapshot) = disk.read(&self.snapshot, most)? else {
                self.journal.give_up();
                return Ok(());
            };
            self.snapshot = snapshot;
        }
        if self.journal.entries().is_some_and(<[_]>::is_empty) {
            self.begin_journal(match self.untold == Some(LOST_VARIABLES) {
                true => History::Afresh,
                false => History::Whole,
            });
        }
        self.record_changes();
        // A journal that has outgrown its limits may still have room for the files as they are.
        if self.journal.entries().is_none() && self.journal.calls_in_open_cell().is_none() {
            self.journal.roll_back();
            self.begin_journal(History::FilesOnly);
            self.record_changes();
        }
        // If there is no room, the next cell to grow is stopped.
        let _ = self.update_memory_charge();
        Ok(())
    }

    fn begin_journal(&mut self, history: History) {
        self.journal.record(Extension::Native(history).entry());
    }

    /// A rollback drops what was recorded during its cell, so the journal is asked what it has.
    fn record_changes(&mut self) {
        if let Some(recorded) = self.journal.entries().map(Snapshot::of) {
            for change in self.snapshot.changes_since(&recorded) {
                self.journal.record(change);
            }
        }
    }

    /// Puts the files on disk after a restore, or after a replay has changed them.
    pub(super) fn bring_back_files(&mut self) -> Result<(), Error> {
        if let Some(disk) = self.workspace.disk()
            && !(self.is_on_disk && disk.exists())
        {
            disk.write(&self.snapshot)?;
            self.is_on_disk = true;
        }
        Ok(())
    }
}
