//! Reads a container's latest commit, and writes the next.

use std::time::{Duration, Instant};

use serde::Serialize;
use toolcell_json::to_text;

use super::Container;
use crate::ApiError;
use crate::containers::state::{now, read_stored};
use crate::containers::store::Commit;
use crate::storage::Holding;

const MAXIMUM_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);

impl Container<'_> {
    /// Takes on the stored state, and drops a session in memory that does not match it.
    pub(in crate::containers) async fn read_head(mut self) -> Result<Option<Self>, ApiError> {
        let store = &self.shared.store;
        if let Some(commit) = (self.loaded.as_ref()).and_then(|it| it.failed_commit.as_ref()) {
            // False if it did reach the store the first time, or another did. The head tells which.
            store.commit(commit).await?;
        }
        let Some(head) = store
            .head(&self.id, &self.owner, &self.request, now())
            .await?
        else {
            *self.loaded = None;
            return Ok(None);
        };
        self.state = read_stored(&head.state)?;
        if let Some(loaded) = self.loaded.as_mut()
            && let Some(commit) = loaded.failed_commit.take()
            && (commit.version, &commit.state) == (head.version, &head.state)
        {
            loaded.version = Some(head.version);
        }
        self.loaded.take_if(|it| !it.is_current(&head, &self.state));
        self.has_response = head.response.is_some();
        (self.version, self.expires_at, self.remembered) =
            (head.version, head.expires_at, head.response);
        Ok(Some(self))
    }

    /// Moves the expiry forward, as of the next commit.
    pub(crate) fn renew(&mut self) {
        let after = |time: i64, wait: Duration| time + wait.as_millis() as i64;
        self.expires_at =
            after(now(), self.shared.time_to_live).min(after(self.state.created_at, MAXIMUM_AGE));
    }

    /// Stores what has happened since the last commit, and the response to remember for the request.
    pub(crate) async fn commit(
        &mut self,
        response: Option<&(impl Serialize + Sync + ?Sized)>,
    ) -> Result<(), ApiError> {
        let (request, response) = (self.request.clone(), response.map(to_text));
        let has_response = response.is_some();
        self.commit_under(&request, response.unwrap_or_default())
            .await?;
        self.has_response = has_response;
        Ok(())
    }

    pub(super) async fn commit_under(
        &mut self,
        request: &str,
        response: String,
    ) -> Result<(), ApiError> {
        let (version, was_full) = (self.version + 1, self.state.journal_full);
        let journal = self.save_journal().await?;
        let blobs = self.holding().await?;
        self.state.last_request.clone_from(&self.request);
        let commit = Commit {
            container: self.id.clone(),
            owner: self.owner.clone(),
            version,
            expires_at: self.expires_at,
            state: to_text(&self.state),
            request: request.to_owned(),
            response,
            replaces_response: self.has_response,
            journal,
            blobs,
            starts_checkpoint: self.state.journal_from == Some(version),
            aliases: std::mem::take(&mut self.new_aliases),
            moved_alias: self.moved_alias.take(),
        };
        let started = Instant::now();
        match self.shared.store.commit(&commit).await {
            Ok(true) => {}
            Ok(false) if self.place.is_deleted() => {
                return Err(ApiError::new(404, "The container was deleted."));
            }
            Ok(false) => {
                self.loaded.take_if(|it| it.version.is_none());
                return Err(ApiError::lost_race());
            }
            Err(error) => {
                let may_be_only_copy = version > 1 && (was_full || self.state.journal_full);
                if let Some(loaded) = self.loaded.as_mut().filter(|_| may_be_only_copy) {
                    loaded.failed_commit = Some(commit);
                }
                return Err(error.into());
            }
        }
        let seconds = started.elapsed().as_secs_f64();
        self.shared.metrics.store_seconds.observe(seconds);
        self.version = version;
        self.spans.send_committed();
        if let Some(loaded) = self.loaded.as_mut() {
            loaded.version = Some(version);
        }
        Ok(())
    }

    /// What the next commit adds to the session's checkpoint, or starts a new one with.
    async fn save_journal(&mut self) -> Result<Vec<u8>, ApiError> {
        let Some(loaded) = self.loaded.as_mut().filter(|it| it.version.is_none()) else {
            return Ok(Vec::new());
        };
        match loaded.session.increment().await {
            Ok(increment) => {
                // A journal that was full has room again once its last cell is rolled back.
                (self.state.journal_full, loaded.only_copy) = (false, None);
                self.state.has_told_of_size = false;
                if increment.replaces_earlier {
                    self.state.journal_from = Some(self.version + 1);
                }
                Ok(increment.bytes)
            }
            // An error would drop the only copy. The next commit tries again.
            Err(toolcell::Error::Blobs(_)) if self.state.journal_full => Ok(Vec::new()),
            Err(toolcell::Error::JournalFull) => {
                if !std::mem::replace(&mut self.state.journal_full, true) {
                    tracing::warn!(
                        "a container outgrew the policy's journal_mib or replay_seconds, so it is no longer stored"
                    );
                }
                loaded.only_copy = self.state.journal_from;
                Ok(Vec::new())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The blobs that a native session needs, if it has changed since the last commit.
    async fn holding(&mut self) -> Result<Option<Holding>, ApiError> {
        let Some(loaded) = self.loaded.as_mut().filter(|it| it.version.is_none()) else {
            return Ok(None);
        };
        let Some(blobs) = &loaded.blobs else {
            return Ok(None);
        };
        let mut needed = loaded.session.needed_blobs().await?;
        match self.state.journal_full {
            // If the session is lost, the next one starts from those files.
            true => needed.extend(loaded.stored_blobs.iter().cloned()),
            false => loaded.stored_blobs.clone_from(&needed),
        }
        Ok(Some(blobs.holding(needed)))
    }

    /// For the result of the cell that has just ended, once its outputs are taken: a line that says
    /// that the files can no longer be stored, unless an earlier result has said so.
    pub(crate) async fn note_on_size(&mut self) -> Result<Option<String>, ApiError> {
        if self.state.has_told_of_size {
            return Ok(None);
        }
        match self.loaded().session.has_too_much_on_disk().await {
            Ok(true) => {}
            Ok(false) => return Ok(None),
            Err(toolcell::Error::Blobs(_)) if self.state.journal_full => return Ok(None),
            Err(error) => return Err(error.into()),
        }
        self.state.has_told_of_size = true;
        let most = self.shared.runtime.policy().limits.journal_mib;
        Ok(Some(format!(
            "the container has too many files to store: the list of them is over {most} MiB (the policy's journal_mib). They can still be used, but a restart of the server would lose the changes from here on. Delete some to have the rest stored again."
        )))
    }

    pub(crate) async fn delete(mut self) -> Result<(), ApiError> {
        self.shared.delete(&self.id, &self.owner).await?;
        self.spans.send_committed();
        Ok(())
    }
}
