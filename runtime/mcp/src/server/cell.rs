//! Runs the scripts of one connection, one after another, in one session.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use rmcp::{
    RoleServer,
    model::{CallToolResponse, InputResponses},
    service::RequestContext,
};
use tokio::{
    sync::{Mutex, mpsc, oneshot},
    task::JoinHandle,
};
use tokio_util::sync::{CancellationToken, DropGuard};
use toolcell::{Call, Catalog, CellResult, Policy, Reply, Runtime, Session, Tools, lock};

use super::{
    approval::{Approval, Approvals},
    media::{EXTRA_OUTPUT_KIB, Media},
    text,
};
use crate::McpServers;

/// A cell holds the lock until it has ended, even after its request has gone.
type SharedSession = Arc<Mutex<Session>>;

pub(super) struct Cells {
    servers: McpServers,
    session: Shared<BoxFuture<'static, Result<SharedSession, String>>>,
    output_bytes: usize,
    replies: Arc<Replies>,
    /// A cell whose request was answered with a round of approvals. It goes on when the client
    /// repeats the request with the answers, so nothing that the script has done is done twice.
    /// Locked by the one request that is running a script.
    awaiting: Mutex<Option<Cell>>,
}

/// What is remembered of the tools' replies.
#[derive(Default)]
struct Replies {
    /// Those to the current script.
    count: AtomicU64,
    media: std::sync::Mutex<Media>,
}

/// A running script. Dropping it stops the script.
struct Cell {
    /// Dropped first, so that the script is stopped before its open approvals turn into refusals.
    _stop: DropGuard,
    task: JoinHandle<Result<CellResult, String>>,
    approvals: Approvals,
}

/// The policy that the runtime of [`Cells`] must have.
pub(super) fn with_extra_output(mut policy: Policy) -> Policy {
    if policy.limits.output_kib < EXTRA_OUTPUT_KIB {
        policy.limits.output_kib += EXTRA_OUTPUT_KIB;
    }
    policy
}

impl Cells {
    pub(super) fn new(servers: McpServers, policy: Policy, runtime: Option<Runtime>) -> Self {
        let output_kib = policy.limits.output_kib;
        let loading = tokio::task::spawn_blocking(|| {
            runtime.map_or_else(|| Runtime::with_policy(with_extra_output(policy)), Ok)
        });
        let session = loading.map(|runtime| {
            let runtime = runtime
                .map_err(|error| error.to_string())?
                .map_err(|error| error.to_string())?;
            Ok(Arc::new(Mutex::new(runtime.session(&Catalog::default()))))
        });
        Self {
            servers,
            session: session.boxed().shared(),
            output_bytes: output_kib as usize * 1024,
            replies: Arc::default(),
            awaiting: Mutex::default(),
        }
    }

    /// How many of the current script's calls have been answered.
    pub(super) fn answered_calls(&self) -> u64 {
        self.replies.count.load(Relaxed)
    }

    /// Dropping the future stops the script.
    pub(super) async fn run(
        &self,
        code: String,
        context: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let mut awaiting = self.awaiting.lock().await;
        // A client is free never to come back with answers, so a new script cannot wait for them.
        *awaiting = None;
        self.replies.count.store(0, Relaxed);
        self.servers
            .wait_for(|server| text::mentions(&code, server))
            .await;
        let (sender, approvals) = mpsc::unbounded_channel();
        let tools = CellTools {
            servers: self.servers.clone(),
            replies: self.replies.clone(),
            approvals: sender,
            was_answered: AtomicBool::new(false),
        };
        let (session, stop) = (self.session.clone(), CancellationToken::new());
        let cell = Cell {
            _stop: stop.clone().drop_guard(),
            task: tokio::spawn(async move {
                execute(&*session.await?.lock().await, &code, &tools, stop).await
            }),
            approvals: Approvals::new(approvals),
        };
        self.attend(cell, &mut awaiting, context).await
    }

    pub(super) async fn resume(
        &self,
        state: &str,
        answers: InputResponses,
        context: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let mut awaiting = self.awaiting.lock().await;
        let Some(mut cell) = awaiting.take_if(|cell| cell.approvals.request_state() == Some(state))
        else {
            return text::response(Err(text::NO_LONGER_WAITING.into()), []);
        };
        cell.approvals.answer(&answers);
        self.attend(cell, &mut awaiting, context).await
    }

    /// Asks the user for a cell's approvals, until it ends or the client must repeat the request.
    async fn attend(
        &self,
        mut cell: Cell,
        awaiting: &mut Option<Cell>,
        context: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let ended = tokio::select! {
            ended = &mut cell.task => ended.map_err(|error| error.to_string()).flatten(),
            round = cell.approvals.ask(context) => {
                *awaiting = Some(cell);
                return round.into();
            }
        };
        let mut result = match ended {
            Ok(result) => result,
            Err(message) => return text::response(Err(message), []),
        };
        let attachments = lock(&self.replies.media).extract(result.output_mut());
        result.cut_output(self.output_bytes);
        let outcome = text::outcome(&result, &self.servers.overview(), cell.approvals.note);
        text::response(outcome, attachments)
    }
}

/// The servers' tools, as one script gets them.
struct CellTools {
    servers: McpServers,
    replies: Arc<Replies>,
    approvals: mpsc::UnboundedSender<Approval>,
    /// Whether the client was asked for the latest decision.
    was_answered: AtomicBool,
}

impl Tools for CellTools {
    fn catalog(&self) -> Catalog {
        self.servers.catalog()
    }

    fn call<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Reply> {
        let note = |reply: &Reply| {
            self.replies.count.fetch_add(1, Relaxed);
            lock(&self.replies.media).note(reply.text());
        };
        self.servers.call(call).inspect(note).boxed()
    }

    fn approve<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, bool> {
        let (call, (verdict, answered)) = (call.clone(), oneshot::channel());
        let _ = self.approvals.send(Approval { call, verdict });
        let decide = |verdict: Result<bool, _>| {
            self.was_answered.store(verdict.is_ok(), Relaxed);
            verdict.unwrap_or(false)
        };
        answered.map(decide).boxed()
    }

    fn decided_by(&self, _: &Call) -> String {
        match self.was_answered.load(Relaxed) {
            true => "mcp client".to_owned(),
            false => "nobody".to_owned(),
        }
    }
}

async fn execute(
    session: &Session,
    code: &str,
    tools: &CellTools,
    stop: CancellationToken,
) -> Result<CellResult, String> {
    let mut changes = tools.servers.changes();
    let follow_tools = async {
        while changes.changed().await.is_ok() {
            session.set_tools(&tools.catalog());
        }
        std::future::pending().await
    };
    tokio::select! {
        biased;
        () = stop.cancelled() => {}
        () = follow_tools => {}
        result = session.run(code, tools) => return result.map_err(|error| error.to_string()),
    }
    // Dropping the run has cancelled the cell. The next one can start once its end is collected.
    let _ = session.resume([]).await;
    Err(text::CANCELLED.into())
}
