//! Brings a container's session into memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use toolcell::{Catalog, Session, Step};
use tracing::Span;

use super::approvals::{clear_approved, hide_refused};
use super::cells::cell_span;
use super::{Container, IfInterrupted};
use crate::ApiError;
use crate::containers::loaded::Loaded;
use crate::containers::state::{State, now, time_since};
use crate::storage::ContainerBlobs;

/// Only a replay can tell what a cancelled cell had printed, so a cancel waits this long for one.
const REPLAY_BEFORE_CANCEL: Duration = Duration::from_millis(250);

const OUTGROWN: &str = "it had grown too large to store, and this process does not have it";

enum Restored {
    Replayed(Session, Step),
    Cancelled(Session, Step),
    /// The reason that a session which existed is gone.
    Lost(&'static str),
    /// One that had outgrown its journal is gone, and this has the files that it last stored.
    Files(Session),
    NoSession,
}

impl Container<'_> {
    /// Brings the session into memory with these tools, which the cache of catalogs has under
    /// `tools_digest`. If it cannot be restored, a new one takes its place and the reason is returned.
    pub(crate) async fn load(
        &mut self,
        tools: &Catalog,
        tools_digest: &str,
    ) -> Result<Option<&'static str>, ApiError> {
        let loss = self
            .load_or(IfInterrupted::Retry, tools, tools_digest)
            .await?;
        let was_lost_earlier = std::mem::take(&mut self.state.has_untold_loss);
        Ok(loss.or(was_lost_earlier.then_some("it was lost earlier")))
    }

    /// Makes the next [`Self::load`] report a loss, for a caller that has no result to put it in.
    pub(crate) fn postpone_loss(&mut self) {
        self.state.has_untold_loss = true;
    }

    pub(crate) async fn load_or(
        &mut self,
        if_interrupted: IfInterrupted,
        tools: &Catalog,
        tools_digest: &str,
    ) -> Result<Option<&'static str>, ApiError> {
        // All keys share a catalog, but not what its tools have returned.
        let (shared, tools) = (self.shared, &tools.for_owner(&self.owner));
        if let Some(loaded) = self.loaded.as_mut() {
            if loaded.tools_digest != tools_digest {
                loaded.session.set_tools(tools);
                loaded.cached_tools = shared.catalogs.hold(tools_digest);
                tools_digest.clone_into(&mut loaded.tools_digest);
            }
            return Ok(None);
        }
        let blobs = (shared.runtime.jail()).map(|_| ContainerBlobs::new(&shared.blobs, &self.id));
        let restored = Box::pin(self.restore(tools, blobs.as_ref(), if_interrupted)).await?;
        let (session, mut step, version, loss) = match restored {
            Restored::Replayed(session, step) => (session, Some(step), Some(self.version), None),
            Restored::Cancelled(session, step) => (session, Some(step), None, None),
            Restored::Files(session) => {
                // A copied upload may be newer than those files, so it is copied again.
                let mut linked = std::mem::take(&mut self.state.uploads);
                linked.retain(|upload| upload.is_linked);
                self.reset_state();
                self.state.uploads = linked;
                Box::pin(self.refill(&session)).await?;
                (session, None, None, Some(OUTGROWN))
            }
            Restored::Lost(reason) => (self.start_anew(tools), None, None, Some(reason)),
            Restored::NoSession => (self.start_anew(tools), None, None, None),
        };
        give_blobs(&session, blobs.as_ref()).await?;
        let stored_blobs = match blobs {
            Some(_) => session.needed_blobs().await?,
            None => HashSet::new(),
        };
        session.set_owner(&self.id, &self.owner);
        let refused = step.as_mut().map(|step| hide_refused(&self.state, step));
        // Only a replay has filled the session's folders.
        let skill_versions = version.map_or_else(Vec::new, |_| self.wanted_versions());
        *self.loaded = Some(Loaded {
            session,
            blobs,
            stored_blobs,
            step,
            refused: refused.unwrap_or_default(),
            version,
            only_copy: None,
            failed_commit: None,
            skill_versions: Some(skill_versions),
            tools_digest: tools_digest.to_owned(),
            cached_tools: shared.catalogs.hold(tools_digest),
            cell_span: self.waiting_cell().map_or_else(Span::none, cell_span),
            call_spans: HashMap::new(),
        });
        Ok(loss)
    }

    fn start_anew(&mut self, tools: &Catalog) -> Session {
        self.reset_state();
        self.shared.runtime.session(tools)
    }

    fn reset_state(&mut self) {
        self.lose_span();
        self.state = State {
            created_at: self.state.created_at,
            journal_from: Some(self.version + 1),
            skills: std::mem::take(&mut self.state.skills),
            ..State::default()
        };
    }

    async fn restore(
        &self,
        tools: &Catalog,
        blobs: Option<&Arc<ContainerBlobs>>,
        if_interrupted: IfInterrupted,
    ) -> Result<Restored, ApiError> {
        let (store, runtime) = (&self.shared.store, &self.shared.runtime);
        let Some(first) = self.state.journal_from else {
            return Ok(Restored::NoSession);
        };
        if self.state.journal_full && blobs.is_none() {
            return Ok(Restored::Lost(OUTGROWN));
        }
        let checkpoint = store.checkpoint(&self.id, first, self.version).await?;
        if self.state.journal_full {
            return match runtime.load(&checkpoint, tools).await {
                Ok(session) => {
                    session.keep_only_files().await?;
                    Ok(Restored::Files(session))
                }
                // It may have outgrown its journal before its first commit.
                Err(toolcell::Error::Checkpoint(_)) => Ok(Restored::Lost(OUTGROWN)),
                Err(error) => Err(error.into()),
            };
        }
        if checkpoint.is_empty() {
            // Since the head was read, the container was deleted or its increments were replaced.
            return Err(ApiError::lost_race());
        }
        self.shared.metrics.restores.inc();
        let interrupted = async {
            self.place.interrupted.cancelled().await;
            if if_interrupted == IfInterrupted::CancelCell && self.waiting_cell().is_some() {
                tokio::time::sleep(REPLAY_BEFORE_CANCEL).await;
            }
        };
        let replay = async {
            let session = match runtime.load(&checkpoint, tools).await {
                Ok(session) => session,
                Err(error) => return Ok(Err(error)),
            };
            give_blobs(&session, blobs).await?;
            // Boxed, like the other large futures on this path: a debug build would overflow its stack.
            Box::pin(self.refill(&session)).await?;
            let step = session.replay_loaded().await;
            Ok::<_, ApiError>(step.map(|step| (session, step)))
        };
        // Dropping a restore stops its replay.
        let replayed = tokio::select! {
            biased;
            () = interrupted => None,
            replayed = replay => Some(replayed?),
        };
        let restored = match (replayed, if_interrupted) {
            (Some(replayed), _) => replayed.map(|(session, mut step)| {
                clear_approved(&self.state, &mut step);
                let issued = &self.state.issued;
                session.backdate(&mut step, |call| {
                    issued.get(&call.id).copied().map(time_since)
                });
                Restored::Replayed(session, step)
            }),
            (None, IfInterrupted::CancelCell) => {
                let restored = runtime.restore_cancelled(&checkpoint, tools).await;
                restored.map(|(session, step)| Restored::Cancelled(session, step))
            }
            (None, IfInterrupted::Retry) => return Err(ApiError::lost_race()),
        };
        if matches!(restored, Err(toolcell::Error::Blobs(_))) {
            // A commit on another replica frees the blobs that it replaces.
            let head = store.head(&self.id, &self.owner, "", now()).await?;
            if head.is_none_or(|head| head.version != self.version) {
                return Err(ApiError::lost_race());
            }
        }
        restored.or_else(|error| match error {
            // A replica of a newer release may be able to read it, so it is left as it is.
            toolcell::Error::Checkpoint(error) => Err(ApiError::new(
                500,
                format!("This container cannot be read: {error}"),
            )),
            toolcell::Error::Diverged { .. } => {
                tracing::warn!("a container diverged on replay and was reset");
                Ok(Restored::Lost("replaying it took another course"))
            }
            error => Err(error.into()),
        })
    }
}

async fn give_blobs(
    session: &Session,
    blobs: Option<&Arc<ContainerBlobs>>,
) -> Result<(), ApiError> {
    if let Some(blobs) = blobs {
        session.set_blob_store(blobs.clone()).await?;
    }
    Ok(())
}
