//! The server: any number of MCP servers behind `search_tools` and `run_python`.

mod approval;
mod cell;
mod text;

use std::sync::{Arc, OnceLock};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CallToolRequestParams, CallToolResponse, JsonObject, ListToolsResult,
        PaginatedRequestParams, ServerCapabilities, ServerConfig, SubscriptionFilter, Tool,
        ToolAnnotations,
    },
    service::{NotificationContext, RequestContext, ServerInitializeError, SubscriptionContext},
    transport::async_rw::AsyncRwTransport,
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::watch,
};
use tokio_util::task::AbortOnDropHandle;
use toolcell::{Catalog, Policy, Query, Tools};

use self::cell::Cells;
use crate::{McpConfig, McpServers, bounded::Bounded};

/// More hits than this would undo the point of deferring.
const MAX_HITS: usize = 50;

/// The client broke the protocol before the connection was set up.
#[derive(Debug, thiserror::Error)]
#[error("the MCP connection failed: {0}")]
pub struct ServeError(String);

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
    // Neither slow servers nor a first compilation of the interpreter may delay the handshake.
    let servers = McpServers::start(config, true);
    let starting = servers.clone();
    let started = tokio::spawn(async move {
        starting.wait_for_first_starts().await;
        starting
            .warnings()
            .iter()
            .for_each(|warning| tracing::warn!("{warning}"));
    });
    let handler = Arc::new(Handler {
        cells: Cells::new(servers.clone(), policy.clone()),
        started: AbortOnDropHandle::new(started).map(drop).boxed().shared(),
        description: watch::Sender::default(),
        announcer: OnceLock::new(),
        servers: servers.clone(),
        policy,
    });

    let connection = async {
        let transport = Bounded::new(AsyncRwTransport::new_server(input, output));
        match handler.clone().serve(transport).await {
            Ok(service) => service
                .waiting()
                .await
                .map(drop)
                .map_err(|error| ServeError(error.to_string())),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(ServeError(error.to_string())),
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
    cells: Cells,
    started: Shared<BoxFuture<'static, ()>>,
    /// Of `run_python`. It is marked as changed only when its text is, to spare prompt caches.
    description: watch::Sender<String>,
    /// One task, however often the client says that it is initialized.
    announcer: OnceLock<AbortOnDropHandle<()>>,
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
        self.servers.catalog().with_policy(&self.policy)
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
        let query = Query::new(search.query, limit).regex(search.regex == Some(true));
        let (catalog, servers) = (self.catalog(), self.servers.overview());
        // The first search of a catalog builds its index.
        let searching = tokio::task::spawn_blocking(move || {
            let hits = catalog.find(query).map_err(|error| error.to_string())?;
            Ok(text::hits(&hits, &servers, &catalog))
        });
        searching.await.map_err(|error| error.to_string())?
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
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        self.started.clone().await;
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
        mut request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        self.started.clone().await;
        let given = request.arguments.take().unwrap_or_default();
        Ok(match (&*request.name, request.request_state) {
            ("search_tools", _) => text::response(self.search(given).await),
            ("run_python", Some(state)) => {
                self.cells
                    .resume(
                        &state,
                        request.input_responses.unwrap_or_default(),
                        &context,
                    )
                    .await
            }
            ("run_python", None) => match arguments(given) {
                Ok(Run { code }) => self.cells.run(code, &context).await,
                Err(message) => text::response(Err(message)),
            },
            (name, _) => {
                let message = format!(
                    "there is no tool {name:?}: find tools with search_tools, and call them in run_python"
                );
                return Err(ErrorData::invalid_params(message, None));
            }
        })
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
        let announce = async {
            while changes.changed().await.is_ok() {
                // It is refused if the client did not ask for this kind.
                let _ = context.sink().notify_tool_list_changed().await;
            }
        };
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
