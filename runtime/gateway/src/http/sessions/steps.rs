//! Steps as the sessions API reports them, and as it stores them for retries.
//!
//! Every step lists all pending calls. Stored so, a batch that is answered one call at a time would
//! take space in proportion to its square. So most steps are stored as a [`Change`].

use std::time::Instant;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use toolcell::{Call, Step};
use toolcell_json::{Object, object};

use crate::containers::{Container, StoredPending, read_stored};
use crate::{ApiError, blocking, ids};

/// Version 1 holds the session's tools.
const FIRST_STEP_VERSION: i64 = 2;
const NO_CALLS: &[Object] = &[];

/// A step whose pending calls are those of the step before, less some, and then its new calls.
///
/// It is stored as an array, so a replica of an earlier release cannot take it for a whole step.
#[derive(Serialize, Deserialize)]
struct Change(
    /// The versions from the last step that is stored whole to this one.
    (i64, i64),
    /// The step, with `pending` empty.
    Object,
    /// The ids of the calls that stopped being pending.
    Vec<String>,
);

#[derive(Serialize)]
struct CallBlock<'a> {
    #[serde(flatten)]
    call: &'a Call,
    needs_approval: bool,
}

/// The container's step, without the news that an earlier response has reported.
pub(super) async fn show(container: &Container<'_>) -> Result<Object, ApiError> {
    Ok(without_news(describe(container).await?))
}

/// As [`show`], from the store, so it takes no replay. Its `deadline_seconds` is out of date.
pub(super) async fn show_stored(container: &Container<'_>) -> Result<Object, ApiError> {
    let Some(stored) = container.last_response(FIRST_STEP_VERSION).await? else {
        return show(container).await;
    };
    let step = without_news(expand(container, stored).await?);
    Ok(step.with("expires_at", &container.expires_at()))
}

fn without_news(step: Object) -> Object {
    step.with("calls", NO_CALLS).with("cancelled", NO_CALLS)
}

pub(super) async fn describe(container: &Container<'_>) -> Result<Object, ApiError> {
    let (id, expires_at) = (container.id().to_owned(), container.expires_at());
    let step = container.step().cloned().unwrap_or_default();
    blocking::run_if_large(text_bytes(&step), move || {
        let wait = step
            .wake_at()
            .map(|time| time.saturating_duration_since(Instant::now()));
        object! {
            "id": id,
            "expires_at": expires_at,
            "calls": blocks(&step.calls),
            "pending": blocks(&step.pending),
            "cancelled": blocks(&step.cancelled),
            "deadline_seconds": wait.map(|wait| wait.as_secs_f64()),
            "result": step.result,
        }
    })
    .await
}

fn blocks(calls: &[Call]) -> Vec<CallBlock<'_>> {
    let blocks = calls.iter().map(|call| CallBlock {
        call,
        needs_approval: call.needs_approval,
    });
    blocks.collect()
}

fn text_bytes(step: &Step) -> usize {
    let made = step.result.iter().flat_map(|result| &result.calls);
    let output = (step.result.iter()).map(|result| {
        2 * result.text.len() + result.value.as_ref().map_or(0, |value| value.get().len())
    });
    let inputs = step
        .pending
        .iter()
        .chain(made)
        .map(|call| call.input.get().len());
    inputs.chain(output).sum()
}

/// Commits the container's step, which is `described`. `before` were pending in the step before.
pub(super) async fn commit(
    container: &mut Container<'_>,
    before: &[Call],
    described: &Object,
) -> Result<(), ApiError> {
    let version = container.version() + 1;
    let step = container.step().expect("a cell has run");
    let after: IndexMap<&str, &Call> = step.pending.iter().map(|it| (&*it.id, it)).collect();
    let (kept, closed): (Vec<&Call>, Vec<&Call>) =
        before.iter().partition(|it| after.contains_key(&*it.id));
    let closed = closed.into_iter().map(|call| call.id.clone()).collect();
    let digest = digest_of(&step.pending);
    // A restore under another policy can change the list in ways that a `Change` cannot express.
    let is_change = !kept.is_empty() && digest_of(kept.into_iter().chain(&step.calls)) == digest;
    let stored = container.stored_pending();
    let since = (stored.take())
        .filter(|stored| is_change && stored.digest == digest_of(before))
        .map_or(version, |stored| stored.since);
    *stored = Some(StoredPending { since, digest });
    if since == version {
        return container.commit(Some(described)).await;
    }
    let step = described.clone().with("pending", NO_CALLS);
    container
        .commit(Some(&Change((since, version), step, closed)))
        .await
}

fn digest_of<'a>(calls: impl IntoIterator<Item = &'a Call>) -> String {
    let parts = |call: &'a Call| [&*call.id, if call.needs_approval { "ask" } else { "" }];
    ids::digest(calls.into_iter().flat_map(parts))
}

/// A step as it was reported, from what [`commit`] stored for it.
pub(super) async fn expand(container: &Container<'_>, stored: String) -> Result<Object, ApiError> {
    if stored.starts_with('{') {
        return blocking::run_if_large(stored.len(), move || read_stored(&stored)).await?;
    }
    let reading = blocking::run_if_large(stored.len(), move || read_stored(&stored));
    let Change((first, last), step, _) = reading.await??;
    let responses = container.responses(first, last).await?;
    blocking::run(move || {
        let (whole, changes) = responses.split_first().ok_or_else(ApiError::lost_race)?;
        let by_id = |step: Object, key| {
            let calls: Vec<Object> = step.get(key).unwrap_or_default();
            (calls.into_iter()).map(|call| (call.text("id").into_owned(), call))
        };
        let mut pending: IndexMap<_, _> = by_id(read_stored(whole)?, "pending").collect();
        for change in changes {
            let Change(_, step, closed) = read_stored(change)?;
            closed.iter().for_each(|id| drop(pending.shift_remove(id)));
            pending.extend(by_id(step, "calls"));
        }
        Ok(step.with("pending", &pending.values().collect::<Vec<_>>()))
    })
    .await?
}
