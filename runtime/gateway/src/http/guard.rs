//! What every request goes through: who may ask, how much at once, and how errors look.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Json;
use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, MatchedPath, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use toolcell::lock;
use toolcell_http::is_loopback;
use tracing::Instrument;

use crate::client::{self, Client};
use crate::gateway::Gateway;
use crate::telemetry::Tracer;
use crate::upstream::Upstream;
use crate::{ApiError, blocking, ids};

/// How long a client may take to send its body while it holds a permit.
const BODY_TIME: Duration = Duration::from_secs(120);

/// The state of the router.
#[derive(Clone)]
pub(super) struct App {
    pub(super) gateway: Arc<Gateway>,
    /// Digests of the accepted keys. Comparing digests tells a guesser nothing by its timing.
    pub(super) owners: Arc<[String]>,
    /// One permit for each request in progress.
    pub(super) permits: Arc<Semaphore>,
    pub(super) tracer: Tracer,
}

pub(super) async fn guard(State(app): State<App>, mut request: Request, next: Next) -> Response {
    let (id, started) = (ids::random("req_"), Instant::now());
    // The pattern, not the path, which holds container ids and file names.
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map_or("other", MatchedPath::as_str)
        .to_owned();
    let span = tracing::info_span!("request", id, route);
    let is_probe = route == "/health";
    let mut client = identify(&app, request.headers(), &id);
    // Only these routes reach what a client owns.
    if route.starts_with("/v1/") && !route.starts_with("/v1/models") {
        client = with_account(&app.gateway, client).await;
    }
    let relayed = client.as_ref().ok().map(|it| it.relayed_headers.clone());
    let mut response = match client {
        Err(error) if !is_probe => error.into_response(),
        client => {
            request.extensions_mut().insert(client.unwrap_or_default());
            next.run(request).instrument(span.clone()).await
        }
    };
    if let Some(error) = response.extensions_mut().remove::<ApiError>() {
        response = (response.status(), Json(error.body(&id))).into_response();
        let hints = error
            .headers
            .iter()
            .filter_map(|(name, value)| Some((*name, value.parse().ok()?)));
        hints.for_each(|(name, value)| drop(response.headers_mut().insert(name, value)));
    }
    if let Some(relayed) = relayed {
        let relayed = std::mem::take(&mut *lock(&relayed));
        response.headers_mut().extend(relayed);
    }
    response.headers_mut().insert(
        "request-id",
        HeaderValue::from_str(&id).expect("ids are ASCII"),
    );
    if !is_probe {
        let (metrics, status) = (&app.gateway.metrics, response.status().as_u16());
        metrics
            .requests
            .get_or_create(&[("route", route), ("status", status.to_string())])
            .inc();
        metrics
            .request_seconds
            .observe(started.elapsed().as_secs_f64());
        // An error's message may quote the request, so only its status is logged.
        tracing::info!(parent: &span, status, milliseconds = started.elapsed().as_millis(), "answered");
    }
    response
}

/// The guard writes the body, since it has the request's id.
impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = StatusCode::from_u16(self.status())
            .unwrap_or(StatusCode::BAD_GATEWAY)
            .into_response();
        response.extensions_mut().insert(self);
        response
    }
}

fn identify(app: &App, headers: &HeaderMap, request_id: &str) -> Result<Client, ApiError> {
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    if headers.contains_key(ORIGIN) || header("sec-fetch-site").is_some_and(|site| site != "none") {
        return Err(ApiError::new(
            403,
            "This gateway does not take requests from web pages.",
        ));
    }
    // A page can point its own domain at 127.0.0.1, but it cannot change the name that it sends.
    let host = header(HOST.as_str()).and_then(|host| host.parse::<Authority>().ok());
    if app.owners.is_empty() && !host.is_some_and(|host| is_loopback(host.host())) {
        return Err(ApiError::new(
            403,
            "A gateway without API keys answers only to localhost and loopback addresses.",
        ));
    }
    let bearer = header(AUTHORIZATION.as_str()).and_then(|value| value.split_once(' '));
    let bearer = bearer
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, key)| key.trim());
    let key = header("x-api-key").or(bearer);
    let owner = ids::digest([key.unwrap_or_default()]);
    if !app.owners.is_empty() && !app.owners.contains(&owner) {
        return Err(ApiError::new(
            401,
            "A valid API key is required, in x-api-key or as a bearer token.",
        ));
    }
    let betas = headers
        .get_all("anthropic-beta")
        .iter()
        .filter_map(|value| value.to_str().ok());
    Ok(Client {
        owner,
        upstream_key: key.filter(|_| app.owners.is_empty()).map(Into::into),
        is_bearer: header("x-api-key").is_none(),
        anthropic_headers: client::select_headers(headers, |name| {
            name.strip_prefix("anthropic-")
                .is_some_and(|rest| !matches!(rest, "beta" | "version"))
        }),
        is_runner: client::is_runner(headers),
        relayed_headers: Arc::default(),
        api_version: header("anthropic-version").map(Into::into),
        betas: betas
            .flat_map(|list| list.split(','))
            .map(|beta| beta.trim().to_owned())
            .collect(),
        request_id: request_id.to_owned(),
        is_retry: header("x-stainless-retry-count").map(|count| count != "0"),
        tracer: app.tracer.for_request(headers),
    })
}

async fn with_account(
    gateway: &Gateway,
    client: Result<Client, ApiError>,
) -> Result<Client, ApiError> {
    let (mut client, containers) = (client?, &gateway.containers);
    if let Some(Upstream::Http(upstream)) = &gateway.upstream
        && let Some(owner) = (gateway.accounts.owner(&client, upstream, containers)).await?
    {
        client.owner = owner;
    }
    Ok(client)
}

/// A request that has been let in and read.
pub(super) struct Admitted {
    pub(super) gateway: Arc<Gateway>,
    pub(super) client: Client,
    pub(super) body: Bytes,
    permit: Arc<OwnedSemaphorePermit>,
}

impl FromRequest<App> for Admitted {
    type Rejection = ApiError;

    async fn from_request(request: Request, app: &App) -> Result<Self, ApiError> {
        let busy = |_| ApiError::retry_soon(529, "The gateway has too many requests in progress.");
        let permit = Arc::new(app.permits.clone().try_acquire_owned().map_err(busy)?);
        let (mut parts, body) = request.into_parts();
        let header = |name| {
            parts
                .headers
                .get(name)
                .and_then(|value| value.to_str().ok())
        };
        let limit = app.gateway.config.max_body_mib;
        let declared = header(CONTENT_LENGTH).and_then(|length| length.parse().ok());
        let body = tokio::time::timeout(BODY_TIME, read_body(body, declared, limit)).await;
        let body =
            body.map_err(|_| ApiError::new(408, "The request body took too long to arrive."))??;
        let is_json = header(CONTENT_TYPE)
            .is_some_and(|kind| kind.to_ascii_lowercase().starts_with("application/json"));
        if parts.method == Method::POST && !body.is_empty() && !is_json {
            return Err(ApiError::new(
                415,
                "The content type must be application/json.",
            ));
        }
        let client = parts
            .extensions
            .remove()
            .expect("the guard has identified the client");
        Ok(Self {
            gateway: app.gateway.clone(),
            client,
            body,
            permit,
        })
    }
}

impl Admitted {
    pub(super) fn text(&self) -> Result<&str, ApiError> {
        text(&self.body)
    }

    /// Gives the body's text to `parse`, off the executor if it is large.
    pub(super) async fn read<T: Send + 'static>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, ApiError> + Send + 'static,
    ) -> Result<T, ApiError> {
        let body = self.body.clone();
        blocking::run_if_large(body.len(), move || parse(text(&body)?)).await?
    }

    /// Runs the work in a task of its own, so that it finishes and is stored even if the client leaves.
    pub(super) fn spawn<T: Send + 'static, F>(
        self,
        work: impl FnOnce(Self) -> F,
    ) -> impl Future<Output = Result<T, ApiError>> + 'static
    where
        F: Future<Output = Result<T, ApiError>> + Send + 'static,
    {
        let permit = self.permit.clone();
        let work = work(self).in_current_span();
        let task = tokio::spawn(async move {
            let _permit = permit;
            work.await
        });
        async { task.await.map_err(|_| ApiError::panicked())? }
    }
}

fn text(body: &[u8]) -> Result<&str, ApiError> {
    let text =
        str::from_utf8(body).map_err(|_| ApiError::invalid("The request body is not UTF-8."))?;
    Ok(text.trim_start_matches('\u{feff}'))
}

async fn read_body(body: Body, declared: Option<u64>, limit_mib: u32) -> Result<Bytes, ApiError> {
    let limit = u64::from(limit_mib) << 20;
    let mut too_large = declared.is_some_and(|length| length > limit);
    let (mut chunks, mut read) = (body.into_data_stream(), Vec::new());
    while !too_large && let Some(chunk) = chunks.next().await {
        read.extend_from_slice(
            &chunk.map_err(|_| ApiError::invalid("The request body was cut short."))?,
        );
        too_large = read.len() as u64 > limit;
    }
    if too_large {
        // A client that is still sending would meet a reset instead of the answer.
        tokio::spawn(tokio::time::timeout(Duration::from_secs(2), chunks.count()));
        return Err(ApiError::new(
            413,
            format!("The request body is larger than {limit_mib} MiB."),
        ));
    }
    Ok(read.into())
}
