//! What is stored for a container beside its journal and its responses.

use std::time::Duration;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use toolcell_json::Object;

use crate::ApiError;
use crate::telemetry::OpenSpan;

/// It is rewritten at each commit, so it stays small. A replica of an earlier release drops the
/// fields that it does not know, so the default of each must be safe.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct State {
    pub(super) created_at: i64,
    /// The version at which the session's checkpoint starts, once there is a session.
    pub(super) journal_from: Option<i64>,
    /// The journal outgrew its budget: its variables last only as long as the process that has them.
    pub(super) journal_full: bool,
    /// A result has said that the files are too many to store, and they still are.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(super) has_told_of_size: bool,
    pub(super) has_run: bool,
    /// A session was lost, and no result has told the model yet.
    pub(super) has_untold_loss: bool,
    /// The cell that is waiting for results.
    pub(super) cell: Option<String>,
    /// That cell's OpenTelemetry span, if it has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) span: Option<OpenSpan>,
    /// When each pending call was handed out.
    pub(super) issued: IndexMap<String, i64>,
    /// The gateway's decision on each pending call that needs approval.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub(super) approved: IndexMap<String, bool>,
    pub(super) pending: Option<StoredPending>,
    /// What the Messages API needs to put the latest paused script back in a history that lacks it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) open_calls: Option<Object>,
    /// The latest cells that were cancelled so that another could run.
    pub(super) displaced: Vec<String>,
    /// The request that made the latest commit.
    pub(super) last_request: String,
    /// Those that the session has been given.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) uploads: Vec<Upload>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(super) skills: Vec<ChosenSkill>,
}

/// A file in `$INPUT_DIR`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Upload {
    pub(crate) file_id: String,
    pub(crate) name: String,
    pub(crate) size: u64,
    /// Whether the session has only a link, to a read-only copy that is not in its journal.
    pub(crate) is_linked: bool,
}

/// An item of `container.skills`, as requests and responses have it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ChosenSkill {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) skill_id: String,
    pub(crate) version: String,
}

/// Where the sessions API has stored the calls that its latest response lists as pending.
#[derive(Serialize, Deserialize)]
pub(crate) struct StoredPending {
    /// The version of the last response that is stored whole. Those after it hold only changes.
    pub(crate) since: i64,
    /// Of the list that they add up to.
    pub(crate) digest: String,
}

/// Milliseconds since 1970.
pub(super) fn now() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

pub(super) fn time_since(milliseconds: i64) -> Duration {
    Duration::from_millis((now() - milliseconds).try_into().unwrap_or(0))
}

pub(crate) fn read_stored<T: DeserializeOwned>(text: &str) -> Result<T, ApiError> {
    serde_json::from_str(text)
        .map_err(|_| ApiError::new(500, "This container's stored state is damaged."))
}
