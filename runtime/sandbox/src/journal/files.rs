//! What a journal says of a session's folders, kept up to date as the journal grows.

use std::collections::HashMap;

use toolcell_checkpoint::{Entry, History, Snapshot, history};

#[derive(Default)]
pub(crate) struct RecordedFiles {
    /// The folders after the last entry.
    pub latest: Snapshot,
    /// The blobs of the files that scripts started on, which a replay reads, and their sizes.
    pub replayed_blobs: HashMap<String, u64>,
    /// How many entries this has taken in.
    pub(super) seen: usize,
}

impl RecordedFiles {
    /// `entries` start with those that it has seen.
    pub(super) fn catch_up(&mut self, entries: &[Entry]) {
        let is_replayed = history(entries) != Some(History::FilesOnly);
        let is_script = |entry: &Entry| matches!(entry, Entry::Start(it) if !it.is_command());
        for stretch in entries[self.seen..].split_inclusive(is_script) {
            self.latest.apply(stretch);
            if is_replayed && stretch.last().is_some_and(is_script) {
                self.replayed_blobs.extend(self.latest.blobs());
            }
        }
        self.seen = entries.len();
    }
}
