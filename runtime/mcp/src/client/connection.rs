//! One connection to one server, from its start to its end.

use std::{collections::HashSet, sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use rmcp::{
    ClientHandler, Peer, RoleClient, ServiceError,
    model::{
        CallToolResponse, ClientConfig, DEFAULT_MRTR_MAX_ROUNDS, PaginatedRequestParams,
        ProtocolVersion, SubscriptionFilter,
    },
    service::{
        ClientCacheConfig, ClientLifecycleMode, NotificationContext,
        serve_client_with_lifecycle_and_ct,
    },
};
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{exact, failure, http, process::Process, stdio::Pipes};
use crate::{bounded::Bounded, config::Endpoint};

/// Ten times the default policy's catalog. A server that lists more is paging for ever.
const MAX_LISTED: usize = 100_000;
/// How long rmcp has to end a session in good order.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub(super) type OnChange = Arc<dyn Fn() + Send + Sync>;

pub(super) struct Connection {
    pub(super) peer: Peer<RoleClient>,
    process: Option<Process>,
    closed: Shared<BoxFuture<'static, ()>>,
    close: DropGuard,
}

struct Handler(OnChange);

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut info = ClientConfig::default();
        info.client_info = crate::implementation();
        info.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        info
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0();
    }
}

impl Connection {
    /// Connects under the newest revision that the server has. `on_change` hears of new tool lists.
    pub(super) async fn open(endpoint: &Endpoint, on_change: OnChange) -> Result<Self, String> {
        let newest = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        };
        let connection = match Self::open_as(newest, endpoint, &on_change).await {
            Ok(connection) => connection,
            // Some older servers crash on the probe for the stateless revision.
            Err(_) => Self::open_as(ClientLifecycleMode::Initialize, endpoint, &on_change).await?,
        };
        connection
            .peer
            .set_response_cache_config(ClientCacheConfig::disabled())
            .await;
        connection.subscribe(on_change).await;
        Ok(connection)
    }

    async fn open_as(
        mode: ClientLifecycleMode,
        endpoint: &Endpoint,
        on_change: &OnChange,
    ) -> Result<Self, String> {
        let (handler, token) = (Handler(on_change.clone()), CancellationToken::new());
        let close = token.clone().drop_guard();
        let (service, process) = match endpoint {
            Endpoint::Stdio(launch) => {
                let place = launch
                    .cwd
                    .as_ref()
                    .map(|cwd| format!(" in {cwd:?}"))
                    .unwrap_or_default();
                let (process, stdout, stdin) = Process::spawn(launch)
                    .map_err(|error| format!("cannot run {:?}{place}: {error}", launch.command))?;
                match serve_client_with_lifecycle_and_ct(
                    handler,
                    Bounded::new(Pipes::new(stdout, stdin)),
                    mode,
                    token,
                )
                .await
                {
                    Ok(service) => (service, Some(process)),
                    Err(error) => {
                        let ending = process.stop().await.map(|how| format!(", and {how}"));
                        return Err(failure::of_start(&error) + &ending.unwrap_or_default());
                    }
                }
            }
            Endpoint::Http { url, headers } => {
                let service = serve_client_with_lifecycle_and_ct(
                    handler,
                    Bounded::new(http::transport(url, headers)?),
                    mode,
                    token,
                );
                (
                    service.await.map_err(|error| failure::of_start(&error))?,
                    None,
                )
            }
        };
        let peer = service.peer().clone();
        Ok(Self {
            peer,
            process,
            closed: service.waiting().map(drop).boxed().shared(),
            close,
        })
    }

    /// Under the stateless revision a server tells of changes only when asked to.
    async fn subscribe(&self, on_change: OnChange) {
        let announces = self.peer.peer_info().is_some_and(|info| {
            let tools = info.capabilities.tools.as_ref();
            !info.protocol_version.has_initialize()
                && tools.is_some_and(|tools| tools.list_changed == Some(true))
        });
        if !announces {
            return;
        }
        let mut filter = SubscriptionFilter::default();
        filter.tools_list_changed = Some(true);
        let peer = self.peer.clone();
        let listen = async move || {
            timeout(Duration::from_secs(5), peer.listen(filter.clone()))
                .await
                .ok()?
                .ok()
        };
        let mut subscription = listen().await;
        tokio::spawn(async move {
            while let Some(mut changes) = subscription {
                while let Ok(Some(_)) = changes.next().await {
                    on_change();
                }
                // Proxies cut idle streams. Whatever changed in the gap was not announced.
                sleep(Duration::from_secs(1)).await;
                subscription = listen().await;
                on_change();
            }
        });
    }

    /// What the server says that it is.
    pub(super) fn about(&self) -> String {
        let Some(info) = self.peer.peer_info() else {
            return String::new();
        };
        let server = info.server_info.as_ref();
        let candidates = [
            server.and_then(|server| server.description.as_ref()),
            info.instructions.as_ref(),
            server.and_then(|server| server.title.as_ref()),
            server.map(|server| &server.name),
        ];
        candidates
            .into_iter()
            .flatten()
            .find(|text| !text.is_empty())
            .cloned()
            .unwrap_or_default()
    }

    /// Waits until the server goes away, and says how.
    pub(super) async fn lost(&mut self) -> String {
        let ended = async {
            let Some(process) = &mut self.process else {
                return std::future::pending().await;
            };
            let ending = process.ended().await;
            // Its last answers may still be in the pipe, which a child of its own may keep open.
            sleep(Duration::from_millis(500)).await;
            ending
        };
        tokio::select! {
            ending = ended => ending,
            () = self.closed.clone() => "it closed the connection".into(),
        }
    }

    pub(super) async fn close(self) {
        drop(self.close);
        let _ = timeout(CLOSE_TIMEOUT, self.closed).await;
        if let Some(process) = self.process {
            process.stop().await;
        }
    }
}

/// Every definition, from all pages.
pub(super) async fn list_tools(
    peer: &Peer<RoleClient>,
) -> Result<Vec<Box<RawValue>>, ServiceError> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Page {
        tools: Vec<Box<RawValue>>,
        next_cursor: Option<String>,
    }
    let (mut tools, mut cursors) = (Vec::new(), HashSet::new());
    let mut params = PaginatedRequestParams::default();
    let mut bytes = 0;
    while tools.len() + cursors.len() < MAX_LISTED && bytes < exact::MAX_MESSAGE_BYTES {
        let page = exact::unwrap(peer.list_tools(Some(params.clone())).await?.meta);
        bytes += page.len();
        let page: Page =
            serde_json::from_str(&page).map_err(|_| ServiceError::UnexpectedResponse)?;
        tools.extend(page.tools);
        params.cursor = page
            .next_cursor
            .filter(|cursor| !cursor.is_empty() && cursors.insert(cursor.clone()));
        if params.cursor.is_none() {
            return Ok(tools);
        }
    }
    Err(ServiceError::ListPaginationExceeded {
        max_pages: cursors.len(),
    })
}

/// The text of the call's `result`. Dropping the future tells the server to cancel.
pub(super) async fn call_tool(
    peer: &Peer<RoleClient>,
    tool: &str,
    input: &RawValue,
) -> Result<String, ServiceError> {
    let mut params = exact::call_params(tool, input);
    for _ in 0..DEFAULT_MRTR_MAX_ROUNDS {
        match peer.call_tool_once(params.clone()).await? {
            CallToolResponse::Complete(result) => return Ok(exact::unwrap(result.meta)),
            // We declare nothing that a server could ask for, but it may ask to be called again.
            CallToolResponse::InputRequired(more)
                if more
                    .input_requests
                    .as_ref()
                    .is_none_or(|asks| asks.is_empty()) =>
            {
                params.request_state = more.request_state;
                sleep(Duration::from_millis(100)).await;
            }
            _ => return Err(ServiceError::UnexpectedResponse),
        }
    }
    Err(ServiceError::InputRequiredRoundsExceeded {
        max_rounds: DEFAULT_MRTR_MAX_ROUNDS,
    })
}
