//! One container, held by one request.

mod approvals;
mod cells;
mod commit;
mod files;
mod outputs;
mod restore;
mod spans;
mod supplies;

use std::time::Duration;

use tokio::sync::OwnedMutexGuard;
use toolcell::{Runtime, Session, Step};
use toolcell_json::Object;

use super::aliases;
use super::cache::Place;
use super::loaded::Loaded;
use super::request_spans::RequestSpans;
use super::shared::Shared;
use super::state::{State, StoredPending, Upload, now, read_stored, time_since};
use crate::ApiError;
use crate::approvals::Approver;
use crate::storage::SkillVersion;
pub(crate) use outputs::Generated;
pub(crate) use spans::EDITOR_COMMAND;

pub(crate) struct Container<'a> {
    shared: &'a Shared,
    id: String,
    owner: String,
    request: String,
    approver: Approver,
    spans: RequestSpans,
    loaded: OwnedMutexGuard<Option<Loaded>>,
    place: Place,
    version: i64,
    expires_at: i64,
    state: State,
    /// What the request wants the session to have.
    wanted_uploads: Vec<Upload>,
    wanted_skills: Vec<SkillVersion>,
    remembered: Option<String>,
    /// Whether the store has a response for the request.
    has_response: bool,
    new_aliases: Vec<String>,
    moved_alias: Option<String>,
    /// Dropped after `loaded` and `place`, so that the session is idle by then.
    _announce: AnnounceIdle<'a>,
}

/// What a request does when a cancel interrupts the replay that it waits for.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum IfInterrupted {
    /// It fails as a lost race does, to be tried again after the cancel.
    Retry,
    /// It goes on with a session whose waiting cell is cancelled, which takes no replay.
    CancelCell,
}

/// Tells scripts that wait for memory that there may be a session to evict.
struct AnnounceIdle<'a>(&'a Runtime);

impl Drop for AnnounceIdle<'_> {
    fn drop(&mut self) {
        self.0.announce_idle();
    }
}

impl<'a> Container<'a> {
    pub(super) async fn new(
        shared: &'a Shared,
        id: &str,
        owner: &str,
        request: &str,
        place: Place,
    ) -> Self {
        Self {
            shared,
            id: id.to_owned(),
            owner: owner.to_owned(),
            request: request.to_owned(),
            approver: shared
                .approvals
                .approver(shared.runtime.audit(), owner, false),
            spans: RequestSpans::default(),
            loaded: place.wait().await,
            place,
            version: 0,
            expires_at: 0,
            state: State {
                created_at: now(),
                ..State::default()
            },
            wanted_uploads: Vec::new(),
            wanted_skills: Vec::new(),
            remembered: None,
            has_response: false,
            new_aliases: Vec::new(),
            moved_alias: None,
            _announce: AnnounceIdle(&shared.runtime),
        }
    }

    /// Lets a retry of the request find this container, as of the next commit.
    pub(crate) fn findable_by_request(mut self) -> Self {
        self.moved_alias = Some(aliases::latest(&self.owner, &self.request));
        self
    }

    pub(crate) fn was_last_used_by_request(&self) -> bool {
        self.state.last_request == self.request
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    /// How many commits it has.
    pub(crate) fn version(&self) -> i64 {
        self.version
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.version > 0
    }

    pub(crate) fn has_session(&self) -> bool {
        self.state.journal_from.is_some()
    }

    /// Whether only the process that has the session in memory can go on with it.
    pub(crate) fn has_outgrown_journal(&self) -> bool {
        self.state.journal_full
    }

    pub(crate) fn age(&self) -> Duration {
        time_since(self.state.created_at)
    }

    /// RFC 3339.
    pub(crate) fn expires_at(&self) -> String {
        jiff::Timestamp::from_millisecond(self.expires_at)
            .unwrap_or_default()
            .to_string()
    }

    /// What was last committed for the request that opened the container.
    pub(crate) fn remembered<T: serde::de::DeserializeOwned>(&self) -> Result<Option<T>, ApiError> {
        self.remembered.as_deref().map(read_stored).transpose()
    }

    /// As [`Self::remembered`], but not parsed.
    pub(crate) fn take_remembered(&mut self) -> Option<String> {
        self.remembered.take()
    }

    /// The responses that are stored for these versions, in order.
    pub(crate) async fn responses(&self, first: i64, last: i64) -> Result<Vec<String>, ApiError> {
        Ok(self.shared.store.responses(&self.id, first, last).await?)
    }

    /// The latest response that is stored for a version from `first` on.
    pub(crate) async fn last_response(&self, first: i64) -> Result<Option<String>, ApiError> {
        let store = &self.shared.store;
        Ok(store.last_response(&self.id, first, self.version).await?)
    }

    /// A change to it is stored by the next commit.
    pub(crate) fn stored_pending(&mut self) -> &mut Option<StoredPending> {
        &mut self.state.pending
    }

    /// A change to it is stored by the next commit.
    pub(crate) fn open_calls(&mut self) -> &mut Option<Object> {
        &mut self.state.open_calls
    }

    pub(crate) fn waiting_cell(&self) -> Option<&str> {
        self.state.cell.as_deref()
    }

    /// The ids of the calls that were handed out and are not yet answered.
    pub(crate) fn issued(&self) -> impl Iterator<Item = &str> {
        self.state.issued.keys().map(String::as_str)
    }

    /// The session, if it is in memory already.
    pub(crate) fn session(&self) -> Option<&Session> {
        self.loaded.as_ref().map(|loaded| &loaded.session)
    }

    pub(crate) fn step(&self) -> Option<&Step> {
        let step = self.loaded.as_ref()?.step.as_ref();
        step.filter(|_| self.state.has_run)
    }

    fn loaded(&mut self) -> &mut Loaded {
        let loaded = self.loaded.as_mut();
        loaded.expect("the session is loaded before it is used")
    }

    /// Marks the session as ahead of the store, so that it is dropped unless a commit follows.
    /// Returns what [`Self::end_change`] needs to take that back.
    fn begin_change(&mut self) -> Option<i64> {
        self.loaded().version.take()
    }

    /// A refusal has changed nothing. After another error the store's copy is safer, if there is one.
    fn end_change<T>(
        &mut self,
        version_before: Option<i64>,
        outcome: Result<T, toolcell::Error>,
    ) -> Result<T, ApiError> {
        use toolcell::Error::{CellRunning, File, NoCell, TooManyTools};
        let error = match outcome {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        if self.state.journal_full
            || matches!(
                error,
                CellRunning | File { .. } | NoCell | TooManyTools { .. }
            )
        {
            self.loaded().version = version_before;
        }
        Err(error.into())
    }
}
