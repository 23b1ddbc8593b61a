//! Runs the scripts of one connection, one after another, in one session.

use std::sync::Arc;

use futures::{
    FutureExt, StreamExt,
    future::{BoxFuture, Shared},
    stream,
};
use rmcp::{
    RoleServer,
    model::{CallToolResponse, InputRequiredResult, InputResponses},
    service::RequestContext,
};
use tokio::{
    sync::{Mutex, mpsc},
    task::JoinHandle,
};
use tokio_util::sync::{CancellationToken, DropGuard};
use toolcell::{Catalog, CellResult, Policy, Runtime, Session, Tools};

use super::{
    approval::{Approval, ApprovedTools},
    text,
};
use crate::McpServers;

/// A cell holds the lock until it has ended, even after its request has gone.
type SharedSession = Arc<Mutex<Session>>;

pub(super) struct Cells {
    servers: McpServers,
    session: Shared<BoxFuture<'static, Result<SharedSession, String>>>,
    /// Locked by the one request that is running a script.
    awaiting: Mutex<Option<AwaitingApproval>>,
}

/// A running script. Dropping it stops the script.
struct Cell {
    /// Dropped first, so that the script is stopped before its open approvals turn into refusals.
    _stop: DropGuard,
    task: JoinHandle<Result<CellResult, String>>,
    approvals: mpsc::UnboundedReceiver<Approval>,
}

/// A cell whose request was answered with requests for approval. It goes on when the client repeats the
/// request with the answers, so nothing that the script has done is done twice.
struct AwaitingApproval {
    cell: Cell,
    /// Never empty. The id of the first call is the `requestState`.
    asked: Vec<Approval>,
}

impl Cells {
    pub(super) fn new(servers: McpServers, policy: Policy) -> Self {
        let loading = tokio::task::spawn_blocking(|| Runtime::with_policy(policy));
        let session = loading.map(|runtime| {
            let runtime = runtime
                .map_err(|error| error.to_string())?
                .map_err(|error| error.to_string())?;
            Ok(Arc::new(Mutex::new(runtime.session(&Catalog::default()))))
        });
        Self {
            servers,
            session: session.boxed().shared(),
            awaiting: Mutex::default(),
        }
    }

    pub(super) async fn run(
        &self,
        code: String,
        context: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let mut awaiting = self.awaiting.lock().await;
        if context.ct.is_cancelled() {
            return text::response(Err(text::CANCELLED.into()));
        }
        // A client is free never to come back with answers, so a new script cannot wait for them.
        *awaiting = None;
        let (sender, approvals) = mpsc::unbounded_channel();
        let tools = ApprovedTools {
            servers: self.servers.clone(),
            approvals: sender,
        };
        let (session, stop) = (self.session.clone(), CancellationToken::new());
        let guard = stop.clone().drop_guard();
        let task = tokio::spawn(async move {
            execute(&*session.await?.lock().await, &code, &tools, stop).await
        });
        self.attend(
            Cell {
                task,
                approvals,
                _stop: guard,
            },
            &mut awaiting,
            context,
        )
        .await
    }

    pub(super) async fn resume(
        &self,
        state: &str,
        answers: InputResponses,
        context: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let mut awaiting = self.awaiting.lock().await;
        let Some(AwaitingApproval { cell, asked }) =
            awaiting.take_if(|awaiting| awaiting.asked[0].call.id == state)
        else {
            return text::response(Err(text::NO_LONGER_WAITING.into()));
        };
        for approval in asked {
            let response = answers.get(&approval.call.id);
            approval.answer(response);
        }
        self.attend(cell, &mut awaiting, context).await
    }

    /// Asks the user for a cell's approvals, until it ends or the client must repeat the request.
    async fn attend(
        &self,
        mut cell: Cell,
        awaiting: &mut Option<AwaitingApproval>,
        context: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        let elicitation = context
            .client_capabilities()
            .and_then(|client| client.elicitation);
        let can_ask = elicitation.is_some_and(|elicitation| elicitation.supports_form());
        let is_stateless = context
            .protocol_version()
            .is_some_and(|version| !version.has_initialize());
        let mut could_not_ask = false;

        let next_batch = async {
            let approvals = stream::poll_fn(|waker| cell.approvals.poll_recv(waker));
            let mut batches = approvals.ready_chunks(256);
            while let Some(mut batch) = batches.next().await {
                if !can_ask {
                    could_not_ask = true;
                } else if !is_stateless {
                    for approval in batch {
                        if !approval.is_abandoned() {
                            approval.ask(&context.peer).await;
                        }
                    }
                } else {
                    batch.retain(|approval| !approval.is_abandoned());
                    if !batch.is_empty() {
                        return Some(batch);
                    }
                }
            }
            None
        };
        tokio::select! {
            outcome = &mut cell.task => text::response(match outcome {
                Ok(Ok(result)) => text::outcome(&result, &self.servers.overview(), could_not_ask),
                Ok(Err(message)) => Err(message),
                Err(error) => Err(error.to_string()),
            }),
            Some(asked) = next_batch => {
                let requests = asked.iter().map(|approval| (approval.call.id.clone(), approval.to_request()));
                let result = InputRequiredResult::new(Some(requests.collect()), Some(asked[0].call.id.clone()));
                *awaiting = Some(AwaitingApproval { cell, asked });
                result.into()
            }
            () = context.ct.cancelled() => text::response(Err(text::CANCELLED.into())),
        }
    }
}

async fn execute(
    session: &Session,
    code: &str,
    tools: &ApprovedTools,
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
