//! The server: any number of MCP servers behind `search_tools` and `run_python`.

mod approval;
mod cell;
mod media;
mod text;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, JsonObject, ListToolsResult,
        PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities, ServerConfig,
        SubscriptionFilter, Tool, ToolAnnotations,
    },
    service::{NotificationContext, RequestContext, ServerInitializeError, SubscriptionContext},
    transport::async_rw::AsyncRwTransport,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::watch,
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use toolcell::{Catalog, Hit, Policy, Query, Runtime, RuntimeBuilder, Tools};

use self::cell::Cells;
use crate::{McpConfig, McpServers, bounded::Bounded};

/// More hits than this would undo the point of deferring.
const MAX_HITS: usize = 50;
const PROGRESS_INTERVAL: Duration = Duration::from_secs(2);
/// How long a request goes on after the client has closed its end, as one piped in by a shell has.
const LAST_REQUEST_TIMEOUT: Duration = Duration::from_secs(1);

/// The engine did not start, or the client broke the protocol before the connection was set up.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct ServeError(String);

fn connection_failed(error: impl std::fmt::Display) -> ServeError {
    ServeError(format!("the MCP connection failed: {error}"))
}

/// Serves one MCP client on `input` and `output` until it disconnects, then stops the servers.
///
/// Tools are deferred unless `config` says otherwise. Scripts run under `policy`, in one session.
/// This needs a tokio runtime.
pub async fn serve(
    config: &McpConfig,
    policy: Policy,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<(), ServeError> {
    serve_with(config, policy, None, input, output).await
}

/// As [`serve`], on the engine that `engine` describes. `policy` replaces the builder's.
///
/// The engine starts before the handshake, since the tool's description depends on what it has.
pub async fn serve_on(
    config: &McpConfig,
    policy: Policy,
    engine: RuntimeBuilder,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<(), ServeError> {
    let engine = engine.policy(cell::with_extra_output(policy.clone()));
    let runtime = (tokio::task::spawn_blocking(|| engine.build()).await)
        .map_err(|error| ServeError(error.to_string()))?
        .map_err(|error| ServeError(error.to_string()))?;
    serve_with(config, policy, Some(runtime), input, output).await
}

async fn serve_with(
    config: &McpConfig,
    policy: Policy,
    runtime: Option<Runtime>,
    input: impl AsyncRead + Send + Unpin + 'static,
    output: impl AsyncWrite + Send + Unpin + 'static,
) -> Result<(), ServeError> {
    // Neither slow servers nor a first compilation of the interpreter may delay the handshake.
    let servers = McpServers::start(config, true);
    let starting = servers.clone();
    let started = tokio::spawn(async move { starting.wait_for_most_starts().await });
    let warning = servers.clone();
    let _warning = AbortOnDropHandle::new(tokio::spawn(async move {
        warning.wait_for_first_starts().await;
        warning
            .warnings()
            .iter()
            .for_each(|warning| tracing::warn!("{warning}"));
    }));
    let transport = Bounded::new(AsyncRwTransport::new_server(input, output));
    let handler = Arc::new(Handler {
        cells: Cells::new(servers.clone(), policy.clone(), runtime.clone()),
        started: AbortOnDropHandle::new(started).map(drop).boxed().shared(),
        description: watch::Sender::default(),
        announcer: OnceLock::new(),
        client_left: transport.input_ended.clone(),
        servers: servers.clone(),
        policy,
        runtime,
    });

    let connection = async {
        match handler.clone().serve(transport).await {
            Ok(service) => service.waiting().await.map(drop).map_err(connection_failed),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(connection_failed(error)),
        }
    };
    let _following = AbortOnDropHandle::new(tokio::spawn(handler.clone().follow_servers()));
    let outcome = connection.await;
    servers.close().await;
    outcome
}

struct Handler {
    servers: McpServers,
    policy: Policy,
    /// `None` is the default engine, which `cells` loads in the background.
    runtime: Option<Runtime>,
    cells: Cells,
    started: Shared<BoxFuture<'static, ()>>,
    /// Of `run_python`. It is marked as changed only when its text is, to spare prompt caches.
    description: watch::Sender<String>,
    /// One task, however often the client says that it is initialized.
    announcer: OnceLock<AbortOnDropHandle<()>>,
    client_left: CancellationToken,
}

#[derive(Deserialize)]
struct Search {
    query: String,
    limit: Option<usize>,
    regex: Option<bool>,
}

#[derive(Deserialize)]
struct Run {
    code: String,
}

impl Handler {
    fn catalog(&self) -> Catalog {
        let mut catalog = self.servers.catalog();
        if let Some(runtime) = &self.runtime {
            catalog = runtime.catalog(&catalog);
        }
        catalog.with_policy(&self.policy)
    }

    async fn follow_servers(self: Arc<Self>) {
        self.started.clone().await;
        let mut changes = self.servers.changes();
        while changes.changed().await.is_ok() {
            self.describe();
        }
    }

    fn describe(&self) -> String {
        let text = text::run_python(&self.servers.overview(), &self.catalog());
        self.description.send_if_modified(|known| {
            let old = std::mem::replace(known, text.clone());
            !old.is_empty() && old != text
        });
        text
    }

    async fn search(&self, given: JsonObject) -> Result<String, String> {
        let search: Search = arguments(given)?;
        let limit = search.limit.unwrap_or(5).clamp(1, MAX_HITS);
        let query = || Query::new(&search.query, limit).regex(search.regex == Some(true));
        self.started.clone().await;
        let is_named = |server: &str| text::has_words(&search.query, server);
        self.servers.wait_for(is_named).await;
        let mut hits = self.find(query()).await?;
        if hits.is_empty() {
            self.servers.wait_for_first_starts().await;
            hits = self.find(query()).await?;
        }
        Ok(text::hits(&hits, &self.servers.overview(), &self.catalog()))
    }

    /// On another thread, since the first search of a catalog builds its index.
    async fn find(&self, query: Query) -> Result<Vec<Hit>, String> {
        let catalog = self.catalog();
        let searching = tokio::task::spawn_blocking(move || catalog.find(query));
        let hits = searching.await.map_err(|error| error.to_string())?;
        hits.map_err(|error| error.to_string())
    }

    async fn run(
        &self,
        mut request: CallToolRequestParams,
        context: &RequestContext<RoleServer>,
    ) -> CallToolResponse {
        if let Some(state) = request.request_state {
            let answers = request.input_responses.unwrap_or_default();
            return self.cells.resume(&state, answers, context).await;
        }
        let code = match arguments(request.arguments.take().unwrap_or_default()) {
            Ok(Run { code }) => code,
            Err(message) => return text::response(Err(message), []),
        };
        // Such a script may use servers that it does not name.
        if ["tools", "globals", "eval"]
            .iter()
            .any(|word| code.contains(word))
        {
            self.started.clone().await;
        }
        self.cells.run(code, context).await
    }

    /// Lets a client that asked for progress know that its request is alive.
    async fn report_progress(&self, context: &RequestContext<RoleServer>) -> ! {
        for report in 1.. {
            sleep(PROGRESS_INTERVAL).await;
            let Some(token) = context.meta.get_progress_token() else {
                break;
            };
            let mut progress = ProgressNotificationParam::new(token, f64::from(report));
            progress.message = Some(format!(
                "Tool calls answered: {}",
                self.cells.answered_calls()
            ));
            let _ = context.peer.notify_progress(progress).await;
        }
        std::future::pending().await
    }

    /// Ends when nobody is waiting for the request's answer.
    async fn abandoned(&self, context: &RequestContext<RoleServer>) {
        let left = self
            .client_left
            .cancelled()
            .then(|()| sleep(LAST_REQUEST_TIMEOUT));
        context.ct.run_until_cancelled(left).await;
    }
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder()
            .enable_tools()
            .enable_tool_list_changed()
            .build();
        let mut info = ServerConfig::new(capabilities).with_instructions(text::INSTRUCTIONS);
        info.server_info = crate::implementation();
        info
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        tokio::select! {
            () = self.started.clone() => {}
            () = self.abandoned(&context) => {}
        }
        let search = json!({
            "query": {"type": "string", "description": "What you want to do, or a tool's name"},
            "limit": {"type": "integer", "default": 5, "minimum": 1, "maximum": MAX_HITS},
            "regex": {"type": "boolean", "default": false, "description": "Take the query as a regular expression"},
        });
        let run = json!({"code": {"type": "string", "description": "The Python script"}});
        Ok(ListToolsResult::with_all_items(vec![
            Tool::new("search_tools", text::SEARCH_TOOLS, schema(search, "query"))
                .annotate(ToolAnnotations::new().read_only(true).open_world(false)),
            Tool::new("run_python", self.describe(), schema(run, "code")),
        ]))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let answering = async {
            match &*request.name {
                "search_tools" => Ok(text::response(
                    self.search(request.arguments.unwrap_or_default()).await,
                    [],
                )),
                "run_python" => Ok(self.run(request, &context).await),
                name => {
                    let message = format!(
                        "there is no tool {name:?}: find tools with search_tools, and call them in run_python"
                    );
                    Err(ErrorData::invalid_params(message, None))
                }
            }
        };
        tokio::select! {
            biased;
            () = self.abandoned(&context) => Ok(text::response(Err(text::CANCELLED.into()), [])),
            answer = answering => answer,
            never = self.report_progress(&context) => never,
        }
    }

    /// After a handshake, changes are announced unasked.
    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let mut changes = self.description.subscribe();
        let announce = async move {
            while changes.changed().await.is_ok()
                && context.peer.notify_tool_list_changed().await.is_ok()
            {}
        };
        self.announcer
            .get_or_init(|| AbortOnDropHandle::new(tokio::spawn(announce)));
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let mut changes = self.description.subscribe();
        let announce = self.client_left.run_until_cancelled(async {
            while changes.changed().await.is_ok() {
                // It is refused if the client did not ask for this kind.
                let _ = context.sink().notify_tool_list_changed().await;
            }
        });
        context
            .request_context()
            .ct
            .run_until_cancelled(announce)
            .await;
        Ok(())
    }
}

fn schema(properties: Value, required: &str) -> JsonObject {
    rmcp::model::object(json!({"type": "object", "properties": properties, "required": [required]}))
}

/// A bad argument is the model's to fix, so it is a failed call and not a protocol error.
fn arguments<T: DeserializeOwned>(given: JsonObject) -> Result<T, String> {
    serde_path_to_error::deserialize(Value::Object(given))
        .map_err(|error| format!("Invalid arguments: {error}"))
}
