//! One container, held by one request.

use std::collections::HashMap;
use std::time::Duration;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedMutexGuard;
use toolcell::{Call, Catalog, Reply, Session, Step};
use tracing::{Instrument, Span, info_span};

use super::store::{Commit, Head, in_time};
use super::{Containers, cell_alias, latest_alias, now};
use crate::ApiError;
use crate::json::to_text;

const MAXIMUM_AGE: Duration = Duration::from_secs(30 * 24 * 60 * 60);
const DISPLACED_KEPT: usize = 16;

/// What is stored beside the journal. It is rewritten at each step, so it stays small.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    created_at: i64,
    /// The version of the first step of the session's journal, once there is a session.
    journal_from: Option<i64>,
    /// The journal outgrew its budget: the session lasts only as long as the process that has it.
    journal_full: bool,
    has_run: bool,
    /// The cell that is waiting for results.
    cell: Option<String>,
    /// When each pending call was handed out.
    issued: IndexMap<String, i64>,
    /// The latest cells that were cancelled to make way for another.
    displaced: Vec<String>,
    /// The request that made the latest commit.
    last_request: String,
}

/// A session in memory.
pub(super) struct Live {
    session: Session,
    step: Option<Step>,
    /// The stored version that it matches, or `None` while it is ahead of the store.
    version: Option<i64>,
    journal_full: bool,
    tools_digest: String,
    cell_span: Span,
    call_spans: HashMap<String, Span>,
}

impl Live {
    pub(super) fn is_stored(&self) -> bool {
        !self.journal_full
    }
}

pub(crate) struct Container<'a> {
    containers: &'a Containers,
    id: String,
    owner: String,
    request: String,
    live: OwnedMutexGuard<Option<Live>>,
    version: i64,
    expires_at: i64,
    state: State,
    remembered: Option<String>,
    new_aliases: Vec<String>,
    moved_alias: Option<String>,
}

impl<'a> Container<'a> {
    pub(super) fn new(
        containers: &'a Containers,
        id: String,
        owner: &str,
        request: &str,
        live: OwnedMutexGuard<Option<Live>>,
    ) -> Self {
        Self {
            containers,
            id,
            owner: owner.to_owned(),
            request: request.to_owned(),
            live,
            version: 0,
            expires_at: 0,
            state: State {
                created_at: now(),
                ..State::default()
            },
            remembered: None,
            new_aliases: Vec::new(),
            moved_alias: None,
        }
    }

    pub(super) fn at(mut self, head: Head) -> Result<Self, ApiError> {
        self.live.take_if(|live| live.version != Some(head.version));
        self.state = read_stored(&head.state)?;
        (self.version, self.expires_at, self.remembered) =
            (head.version, head.expires_at, head.response);
        Ok(self)
    }

    /// Lets a retry of the request find this container, as of the next commit.
    pub(crate) fn findable_by_request(mut self) -> Self {
        self.moved_alias = Some(latest_alias(&self.owner, &self.request));
        self
    }

    pub(crate) fn was_last_used_by_request(&self) -> bool {
        self.state.last_request == self.request
    }

    pub(crate) fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn is_stored(&self) -> bool {
        self.version > 0
    }

    pub(crate) fn has_session(&self) -> bool {
        self.state.journal_from.is_some()
    }

    pub(crate) fn age(&self) -> Duration {
        Duration::from_millis((now() - self.state.created_at).try_into().unwrap_or(0))
    }

    /// RFC 3339.
    pub(crate) fn expires_at(&self) -> String {
        jiff::Timestamp::from_millisecond(self.expires_at)
            .unwrap_or_default()
            .to_string()
    }

    /// What was last committed for the request that opened the container.
    pub(crate) fn remembered<T: DeserializeOwned>(&self) -> Result<Option<T>, ApiError> {
        self.remembered.as_deref().map(read_stored).transpose()
    }

    /// What was last committed for another request.
    pub(crate) async fn recall<T: DeserializeOwned>(
        &self,
        request: &str,
    ) -> Result<Option<T>, ApiError> {
        let head = in_time(
            self.containers
                .store
                .head(&self.id, &self.owner, request, now()),
        )
        .await?;
        head.and_then(|head| head.response)
            .as_deref()
            .map(read_stored)
            .transpose()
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
        self.live.as_ref().map(|live| &live.session)
    }

    pub(crate) fn step(&self) -> Option<&Step> {
        self.live
            .as_ref()?
            .step
            .as_ref()
            .filter(|_| self.state.has_run)
    }

    /// Brings the session into memory with these tools. If it cannot be restored, an empty one takes
    /// its place and the reason is returned.
    pub(crate) async fn load(
        &mut self,
        tools: &Catalog,
        tools_digest: &str,
    ) -> Result<Option<String>, ApiError> {
        if let Some(live) = self.live.as_mut() {
            if live.tools_digest != tools_digest {
                live.session.set_tools(tools);
                tools_digest.clone_into(&mut live.tools_digest);
            }
            return Ok(None);
        }
        let (session, step, loss) = match self.restore(tools).await? {
            Ok((session, step)) => (session, Some(step), None),
            Err(loss) => {
                let created_at = self.state.created_at;
                self.state = State {
                    created_at,
                    journal_from: Some(self.version + 1),
                    ..State::default()
                };
                (self.containers.runtime.session(tools), None, loss)
            }
        };
        *self.live = Some(Live {
            session,
            version: step.is_some().then_some(self.version),
            step,
            journal_full: false,
            tools_digest: tools_digest.to_owned(),
            cell_span: self.waiting_cell().map_or_else(Span::none, cell_span),
            call_spans: HashMap::new(),
        });
        Ok(loss)
    }

    /// The inner error is why a session that existed is gone.
    async fn restore(
        &self,
        tools: &Catalog,
    ) -> Result<Result<(Session, Step), Option<String>>, ApiError> {
        use toolcell::Error::{Checkpoint, Diverged};
        let Some(first) = self.state.journal_from else {
            return Ok(Err(None));
        };
        if self.state.journal_full {
            return Ok(Err(Some(
                "it had grown too large to store, and its process is gone".into(),
            )));
        }
        let checkpoint = in_time(
            self.containers
                .store
                .checkpoint(&self.id, first, self.version),
        )
        .await?;
        self.containers.metrics.restores.inc();
        match self.containers.runtime.restore(&checkpoint, tools).await {
            Ok(restored) => Ok(Ok(restored)),
            // A replica of a newer release may be able to read it, so it is left as it is.
            Err(Checkpoint(error)) => Err(ApiError::new(
                500,
                format!("This container cannot be read: {error}"),
            )),
            Err(Diverged { .. }) => {
                tracing::warn!("a container diverged on replay and was reset");
                Ok(Err(Some("replaying it took another course".into())))
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The loaded session, about to be changed: until the next commit the cache may not be trusted.
    pub(crate) fn change(&mut self) -> &Session {
        &self.changing().session
    }

    fn changing(&mut self) -> &mut Live {
        let live = self
            .live
            .as_mut()
            .expect("the session is loaded before it is used");
        live.version = None;
        live
    }

    pub(crate) async fn start(&mut self, cell: &str, code: &str) -> Result<&Step, ApiError> {
        self.new_aliases.push(cell_alias(&self.owner, cell));
        (self.state.has_run, self.state.cell) = (true, Some(cell.to_owned()));
        let live = self.changing();
        live.cell_span = cell_span(cell);
        let step = live
            .session
            .start_with_id(code, cell)
            .instrument(live.cell_span.clone())
            .await?;
        Ok(self.record(step))
    }

    /// Gives the script the replies that `answer` has, and a timeout for each call that is overdue.
    pub(crate) async fn resume(
        &mut self,
        answer: impl Fn(&Call) -> Option<Reply>,
    ) -> Result<&Step, ApiError> {
        let allowed = Duration::from_secs_f64(self.containers.runtime.policy().limits.call_seconds);
        let overdue_before = now() - milliseconds(allowed);
        let is_overdue = |call: &Call| {
            !call.needs_approval
                && self
                    .state
                    .issued
                    .get(&call.id)
                    .is_some_and(|issued| *issued < overdue_before)
        };
        let pending = self.step().into_iter().flat_map(|step| &step.pending);
        let replies: Vec<Reply> = pending
            .filter_map(|call| {
                if is_overdue(call) {
                    Some(call.time_out())
                } else {
                    answer(call)
                }
            })
            .collect();
        let live = self.changing();
        let step = live
            .session
            .resume(replies)
            .instrument(live.cell_span.clone())
            .await?;
        Ok(self.record(step))
    }

    pub(crate) async fn cancel(&mut self) -> Result<&Step, ApiError> {
        let session = self.change();
        session.cancel();
        let step = session.resume([]).await?;
        Ok(self.record(step))
    }

    /// Cancels the waiting cell to make way for another.
    pub(crate) async fn displace(&mut self) -> Result<(), ApiError> {
        self.state.displaced.splice(..0, self.state.cell.clone());
        self.state.displaced.truncate(DISPLACED_KEPT);
        self.cancel().await.map(drop)
    }

    pub(crate) fn was_displaced(&self, cell: &str) -> bool {
        self.state.displaced.iter().any(|id| id == cell)
    }

    fn record(&mut self, step: Step) -> &Step {
        let metrics = &self.containers.metrics;
        let live = self
            .live
            .as_mut()
            .expect("a step comes from a loaded session");
        let (issued, mut spans) = (
            std::mem::take(&mut self.state.issued),
            std::mem::take(&mut live.call_spans),
        );
        for call in &step.pending {
            self.state.issued.insert(
                call.id.clone(),
                issued.get(&call.id).copied().unwrap_or_else(now),
            );
            let span =
                || info_span!(parent: &live.cell_span, "call", id = call.id, tool = call.name);
            live.call_spans
                .insert(call.id.clone(), spans.remove(&call.id).unwrap_or_else(span));
        }
        metrics.calls.inc_by(step.calls.len() as u64);
        if let Some(result) = &step.result
            && self.state.cell.take().is_some()
        {
            let unlimited = if result.return_code == 0 {
                "ok"
            } else {
                "error"
            };
            let outcome = result
                .limit
                .as_ref()
                .map_or(unlimited, |limit| limit.name());
            metrics
                .cells
                .get_or_create(&[("outcome", outcome.to_owned())])
                .inc();
            std::mem::replace(&mut live.cell_span, Span::none()).record("outcome", outcome);
        }
        live.step.insert(step)
    }

    /// Moves the expiry forward, as of the next commit.
    pub(crate) fn renew(&mut self) {
        let idle_limit = now() + milliseconds(self.containers.time_to_live);
        self.expires_at = idle_limit.min(self.state.created_at + milliseconds(MAXIMUM_AGE));
    }

    /// Stores what has happened since the last commit, and the response to remember for the request.
    pub(crate) async fn commit(
        &mut self,
        response: Option<&(impl Serialize + Sync)>,
    ) -> Result<(), ApiError> {
        let mut journal = Vec::new();
        if let Some(live) = self.live.as_mut().filter(|live| !live.journal_full) {
            live.version = None;
            match live.session.checkpoint_increment().await {
                Ok(increment) => journal = increment,
                Err(toolcell::Error::JournalFull) => {
                    tracing::warn!(
                        "a container outgrew its journal and now lives in this process only"
                    );
                    (live.journal_full, self.state.journal_full) = (true, true);
                }
                Err(error) => return Err(error.into()),
            }
        }
        self.state.last_request.clone_from(&self.request);
        let started = std::time::Instant::now();
        let (state, response) = (
            to_text(&self.state),
            response.map(to_text).unwrap_or_default(),
        );
        let step = Commit {
            container: &self.id,
            owner: &self.owner,
            version: self.version + 1,
            expires_at: self.expires_at,
            state: &state,
            request: &self.request,
            response: &response,
            journal: &journal,
            aliases: &self.new_aliases,
            moved_alias: self.moved_alias.as_deref(),
        };
        if !in_time(self.containers.store.commit(step)).await? {
            return Err(ApiError::lost_race());
        }
        self.containers
            .metrics
            .store_seconds
            .observe(started.elapsed().as_secs_f64());
        self.version += 1;
        self.new_aliases.clear();
        self.moved_alias = None;
        if let Some(live) = self.live.as_mut() {
            live.version = Some(self.version);
        }
        Ok(())
    }

    pub(crate) async fn delete(mut self) -> Result<(), ApiError> {
        *self.live = None;
        Ok(in_time(self.containers.store.delete(&self.id)).await?)
    }
}

fn cell_span(id: &str) -> Span {
    // A cell outlasts the request that starts it, so it has no parent.
    info_span!(parent: None, "cell", id, outcome = tracing::field::Empty)
}

fn milliseconds(duration: Duration) -> i64 {
    duration.as_millis().try_into().unwrap_or(i64::MAX)
}

fn read_stored<T: DeserializeOwned>(text: &str) -> Result<T, ApiError> {
    serde_json::from_str(text)
        .map_err(|_| ApiError::new(500, "This container's stored state is damaged."))
}
