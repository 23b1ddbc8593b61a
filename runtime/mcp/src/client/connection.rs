//! One connection to one server, from its start to its end.

use std::{sync::Arc, time::Duration};

use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use rmcp::{
    ClientHandler, Peer, RoleClient,
    model::{ClientConfig, ProtocolVersion, SubscriptionFilter},
    service::{
        ClientCacheConfig, ClientLifecycleMode, NotificationContext,
        serve_client_with_lifecycle_and_ct,
    },
};
use tokio::time::{sleep, timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{failure, http, listing::Introduction, probe::Probing, process::Process, stdio::Pipes};
use crate::{
    bounded::Bounded,
    config::{ServerConfig, endpoint::Endpoint},
};

/// An HTTP server that has not answered `server/discover` by then is also tried with the handshake.
const HTTP_HANDSHAKE_DELAY: Duration = Duration::from_secs(2);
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
    pub(super) async fn open(config: &ServerConfig, on_change: OnChange) -> Result<Self, String> {
        let newest = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::LATEST],
            legacy_version: None,
        };
        let handshake = || Self::open_as(ClientLifecycleMode::Initialize, config, &on_change);
        let probing = async {
            match Self::open_as(newest, config, &on_change).await {
                // Some older servers crash on the probe for the stateless revision.
                Err(_) => handshake().await,
                opened => opened,
            }
        };
        let overtaking = async {
            sleep(HTTP_HANDSHAKE_DELAY).await;
            handshake().await
        };
        let connection = tokio::select! {
            opened = probing => opened?,
            Ok(opened) = overtaking, if matches!(config.endpoint, Ok(Endpoint::Http(_))) => opened,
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
        config: &ServerConfig,
        on_change: &OnChange,
    ) -> Result<Self, String> {
        let (handler, token) = (Handler(on_change.clone()), CancellationToken::new());
        let close = token.clone().drop_guard();
        let (service, process) = match config.endpoint.as_ref()? {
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
                    Bounded::new(Probing::new(Pipes::new(stdout, stdin))),
                    mode,
                    token,
                )
                .await
                {
                    Ok(service) => (service, Some(process)),
                    Err(error) => {
                        let ending = process.stop().await.map(|how| format!(", and {how}"));
                        return Err(failure::of_start(&error, config) + &ending.unwrap_or_default());
                    }
                }
            }
            Endpoint::Http(remote) => {
                let service = serve_client_with_lifecycle_and_ct(
                    handler,
                    Bounded::new(http::transport(remote)?),
                    mode,
                    token,
                );
                (
                    service
                        .await
                        .map_err(|error| failure::of_start(&error, config))?,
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

    pub(super) fn introduction(&self) -> Introduction {
        let Some(info) = self.peer.peer_info() else {
            return Introduction::default();
        };
        let server = info.server_info.as_ref();
        let candidates = [
            server.and_then(|server| server.description.as_ref()),
            info.instructions.as_ref(),
            server.and_then(|server| server.title.as_ref()),
            server.map(|server| &server.name),
        ];
        let about = candidates
            .into_iter()
            .flatten()
            .find(|text| !text.is_empty());
        Introduction {
            about: about.cloned().unwrap_or_default(),
            instructions: info
                .instructions
                .as_deref()
                .unwrap_or_default()
                .trim()
                .to_owned(),
        }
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
