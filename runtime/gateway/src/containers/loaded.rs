//! A container's session while it is in memory.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use toolcell::{Call, Session, Step};
use tracing::Span;

use super::state::State;
use super::store::{Commit, Head};
use crate::catalogs::AnyCached;
use crate::storage::ContainerBlobs;

pub(super) struct Loaded {
    pub(super) session: Session,
    /// Where a native session keeps its files.
    pub(super) blobs: Option<Arc<ContainerBlobs>>,
    /// Those that its last stored checkpoint needs.
    pub(super) stored_blobs: HashSet<String>,
    pub(super) step: Option<Step>,
    /// Calls that are kept out of `step`, and whose refusal goes with the next resume.
    pub(super) refused: Vec<Call>,
    /// The stored version that it matches, or `None` while it has changes that are not committed.
    pub(super) version: Option<i64>,
    /// Set when the store cannot restore it, to the `journal_from` that tells it from a session
    /// that another replica has started in its place.
    pub(super) only_copy: Option<i64>,
    /// A commit that the store failed to take, kept because the only copy cannot go back.
    pub(super) failed_commit: Option<Commit>,
    /// The skills that the session's folder has. `None` if filling it failed.
    pub(super) skill_versions: Option<Vec<String>>,
    pub(super) tools_digest: String,
    pub(super) cached_tools: Option<AnyCached>,
    pub(super) cell_span: Span,
    pub(super) call_spans: HashMap<String, Span>,
}

impl Loaded {
    /// Whether it is still the container's session, given what the store says.
    pub(super) fn is_current(&self, head: &Head, state: &State) -> bool {
        match (self.version, self.only_copy) {
            (None, _) => false,
            (Some(version), None) => version == head.version,
            // Other replicas may have made commits that did not need the session.
            (Some(_), from) => state.journal_full && state.journal_from == from,
        }
    }

    pub(super) fn can_be_restored(&self) -> bool {
        self.only_copy.is_none() && self.failed_commit.is_none()
    }
}
