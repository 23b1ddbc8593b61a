//! The HTTP server.

mod files;
mod form;
mod guard;
mod messages;
mod models;
mod query;
mod sessions;
mod skills;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::serve::ListenerExt;
use axum::{Json, Router, middleware};
use tokio::net::{TcpListener, TcpSocket};
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use toolcell::Runtime;
use toolcell_json::{Object, object};
use toolcell_mcp::McpServers;

use guard::App;

use crate::gateway::Gateway;
use crate::telemetry::Tracer;
use crate::upstream::{HttpUpstream, Upstream};
use crate::{ApiError, Config, Error, ids};

/// A gateway that has opened its store and is listening.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    app: App,
}

impl Server {
    /// Opens the store and the listening socket. Requests may use the tools of `mcp` through `mcp_toolset`.
    ///
    /// If the `OTEL_*` variables name an OTLP endpoint, it is sent spans for cells and their calls.
    pub async fn bind(
        config: Config,
        runtime: Runtime,
        mcp: Option<McpServers>,
    ) -> Result<Self, Error> {
        config.validate()?;
        let upstream = config
            .upstream
            .as_deref()
            .map(|url| HttpUpstream::new(url, &config))
            .transpose()?;
        let (listener, address) = listen(config.listen).map_err(|source| Error::Listen {
            address: config.listen,
            source,
        })?;
        let owners = config
            .api_keys
            .iter()
            .map(|key| ids::digest([key.as_str()]))
            .collect();
        let permits = Arc::new(Semaphore::new(config.max_concurrent_requests as usize));
        let gateway = Arc::new(
            Gateway::new(
                config,
                runtime,
                upstream.map(|http| Upstream::Http(Box::new(http))),
                mcp,
            )
            .await?,
        );
        Ok(Self {
            listener,
            address,
            app: App {
                gateway,
                owners,
                permits,
                tracer: Tracer::from_env(),
            },
        })
    }

    /// The address in use, which tells the port when 0 was asked for.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    /// What the operator should know about these settings.
    #[doc(hidden)]
    pub fn warning(&self) -> Option<&'static str> {
        let gateway = &self.app.gateway;
        let relies_on_clients =
            gateway.config.approvals == "client" && gateway.runtime.policy().asks_for_approval();
        relies_on_clients.then_some(
            "the policy holds calls for approval, and that is left to clients: one that ignores `needs_approval` runs them, unless it is a known automatic runner. To enforce it here, use --approvals refuse or --approvals URL",
        )
    }

    /// Serves until `shutdown` completes, then lets requests in progress finish.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        let Self { listener, app, .. } = self;
        let stopping = CancellationToken::new();
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        let serve = axum::serve(listener, router(app.clone()))
            .with_graceful_shutdown(stopping.clone().cancelled_owned());
        let config = &app.gateway.config;
        let drained = async {
            let _ = serve.await;
            // Work outlives its connection when the client has left.
            let _ = app
                .permits
                .acquire_many(config.max_concurrent_requests)
                .await;
            app.gateway.containers.close().await;
        };
        let out_of_time = async {
            shutdown.await;
            stopping.cancel();
            tokio::time::sleep(Duration::from_secs(config.shutdown_seconds.into())).await;
            tracing::warn!("stopping with requests in progress");
        };
        tokio::select! {
            () = drained => {}
            () = out_of_time => {}
            () = app.gateway.maintain() => {}
        }
        app.tracer.close().await;
    }
}

fn listen(address: SocketAddr) -> std::io::Result<(TcpListener, SocketAddr)> {
    let socket = if address.is_ipv4() {
        TcpSocket::new_v4()
    } else {
        TcpSocket::new_v6()
    }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    // The default backlog drops connections when hundreds of clients arrive at once.
    let listener = socket.listen(4096)?;
    let address = listener.local_addr()?;
    Ok((listener, address))
}

fn router(app: App) -> Router {
    let openapi = (
        [(CONTENT_TYPE, "application/json")],
        include_str!("../../openapi.json"),
    );
    Router::new()
        .route("/v1/messages", post(messages::create))
        .route("/v1/messages/count_tokens", post(messages::count_tokens))
        .route("/v1/models", get(models::list))
        .route("/v1/models/{*id}", get(models::show))
        .merge(sessions::routes())
        .merge(files::routes())
        .merge(skills::routes())
        .route("/health", get(health))
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(openapi))
        .fallback(ApiError::new(404, "This gateway has no such endpoint."))
        .method_not_allowed_fallback(ApiError::new(
            405,
            "This endpoint does not take that method.",
        ))
        .layer(axum::extract::DefaultBodyLimit::disable())
        .layer(middleware::from_fn_with_state(app.clone(), guard::guard))
        .with_state(app)
}

async fn health(State(app): State<App>) -> Result<Json<Object>, ApiError> {
    app.gateway.containers.check_store().await?;
    Ok(Json(object! {"status": "ok"}))
}

async fn metrics(
    State(App {
        gateway, permits, ..
    }): State<App>,
) -> Response {
    let (metrics, stats) = (&gateway.metrics, gateway.runtime.stats());
    metrics.requests_in_flight.set(
        i64::from(gateway.config.max_concurrent_requests) - permits.available_permits() as i64,
    );
    metrics
        .cached_containers
        .set(gateway.containers.cached() as i64);
    metrics.live_sessions.set(stats.live_sessions as i64);
    metrics.session_memory_bytes.set(stats.memory_bytes as i64);
    (
        [(
            CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        metrics.render(),
    )
        .into_response()
}
