//! Keeps a copy of a session's folders in its journal, where a replay alone would not give them back.
//!
//! If the session has a store for blobs, the journal has only the first small files, and refers to the rest.

use std::{collections::HashSet, sync::Arc};

use toolcell_checkpoint::{BlobStore, Extension, History};

use super::{Machine, guest::LOST_VARIABLES};
use crate::{Error, limit::MIB};

/// Beside a store, a journal takes no more files once it holds this, or a quarter of its limit.
const SMALL_JOURNAL_BYTES: u64 = 4 * MIB;

impl Machine {
    /// Journals what has changed on disk. Called before each cell, replay and checkpoint, so a
    /// session that has only one cell pays nothing.
    pub(crate) fn record_files(&mut self) -> Result<(), Error> {
        let Some(disk) = self.workspace.disk() else {
            return Ok(());
        };
        self.is_on_disk &= disk.exists();
        let is_between_cells = self.journal.calls_in_open_cell().is_none();
        if self.journal.entries().is_none() && !is_between_cells {
            return Ok(());
        }
        if self.is_on_disk {
            let limits = &self.runtime.policy.limits;
            let most = match disk.blob_store() {
                Some(_) => limits.scratch_mib * MIB,
                None => limits.journal_mib * MIB,
            };
            let small = SMALL_JOURNAL_BYTES.min(limits.journal_mib * MIB / 4);
            let room = (self.journal.entries())
                .map_or(0, |_| small.saturating_sub(self.journal.weight() as u64));
            match disk.read(&self.snapshot, most, room)? {
                Some(snapshot) => self.snapshot = snapshot,
                // They are over `scratch_mib` only until the jail notices. The last copy stands.
                None if disk.blob_store().is_some() => {}
                None => {
                    self.journal.give_up();
                    return Ok(());
                }
            }
        }
        if self.journal.entries().is_some_and(<[_]>::is_empty) {
            self.begin_journal(match self.untold == Some(LOST_VARIABLES) {
                true => History::Afresh,
                false => History::Whole,
            });
        }
        self.record_changes();
        if is_between_cells && self.has_too_many_old_versions() {
            self.journal.give_up();
        }
        // A journal that has outgrown its limits may still have room for the files as they are.
        if self.journal.entries().is_none() && is_between_cells {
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
        for change in self.snapshot.changes_since(&self.journal.files().latest) {
            self.journal.record(change);
        }
    }

    /// Bounds the blobs that only a replay needs, as `journal_mib` bounds the journal.
    fn has_too_many_old_versions(&mut self) -> bool {
        let (limits, current) = (&self.runtime.policy.limits, self.snapshot.blobs());
        let replayed = self.journal.files().replayed_blobs.iter();
        let old = replayed.filter(|(name, _)| !current.contains_key(*name));
        old.map(|(_, size)| size).sum::<u64>() > limits.scratch_mib.max(limits.journal_mib) * MIB
    }

    pub(crate) fn set_blob_store(&mut self, store: Arc<dyn BlobStore>) {
        if let Some(disk) = self.workspace.disk() {
            *disk.blob_store() = Some(store);
        }
    }

    /// A rollback keeps the files as they are, so it needs no others.
    pub(crate) fn needed_blobs(&mut self) -> HashSet<String> {
        let replayed = self.journal.files().replayed_blobs.keys().cloned();
        replayed.chain(self.snapshot.blobs().into_keys()).collect()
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
