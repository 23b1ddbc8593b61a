//! A model server reached over HTTP, whichever API it speaks.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::body::Bytes;
use futures::future::BoxFuture;
use reqwest::header::{CONNECTION, CONTENT_TYPE};
use reqwest::{RequestBuilder, Response, Url, Version};
use sse_core::{SseDecoder, SseEvent};
use toolcell::lock;
use toolcell_json::{Object, compact, to_text};

use super::api::{Api, Form, Reader};
use super::errors;
use super::model::Model;
use super::remedy::{self, Remedy};
use super::stray::StrayLines;
use super::turn::{ModelTurn, Progress, TurnBuilder};
use crate::client::{Client, select_headers};
use crate::wire::{Invalid, Prompt};
use crate::{ApiError, Config, Error, UpstreamApi, blocking, error};

/// How many models' remedies are remembered. Clients choose the names.
const MAX_MODELS: usize = 256;
/// One event may hold a whole response, or a fetched document.
const MAX_EVENT_BYTES: NonZeroUsize = NonZeroUsize::new(64 << 20).unwrap();
/// How the names start of the response headers that clients are given.
const RELAYED_HEADERS: [&str; 2] = ["anthropic-", "x-ratelimit-"];

pub(crate) struct HttpUpstream {
    http: reqwest::Client,
    /// Opens a new connection for each request.
    unpooled: reqwest::Client,
    /// Whether the server has ever left a connection open after a response.
    keeps_alive: AtomicBool,
    pub(super) endpoint: Url,
    api: &'static dyn Api,
    is_anthropic: bool,
    key: Option<String>,
    /// The operator's values for fields that a request does not set.
    defaults: Object,
    /// By model, the remedies with which the server took a request that it had refused.
    remedies: Mutex<HashMap<String, Vec<Remedy>>>,
}

impl HttpUpstream {
    pub(super) fn with_api(
        api: &'static dyn Api,
        url: &str,
        config: &Config,
    ) -> Result<Self, Error> {
        let mut endpoint = Url::parse(url)
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                Error::Config("the upstream must be an http:// or https:// URL".into())
            })?;
        endpoint.set_path(&api.endpoint(endpoint.path().trim_end_matches('/')));
        let client = |idle_connections: usize| {
            let built = toolcell_http::client(&endpoint, |http| {
                // A redirect would take the key to another host.
                http.redirect(reqwest::redirect::Policy::none())
                    .pool_max_idle_per_host(idle_connections)
                    .connect_timeout(Duration::from_secs(10))
                    .read_timeout(Duration::from_secs(config.upstream_timeout_seconds.into()))
            });
            built.map_err(Error::Config)
        };
        Ok(Self {
            http: client(usize::MAX)?,
            unpooled: client(0)?,
            keeps_alive: AtomicBool::new(false),
            endpoint,
            api,
            is_anthropic: config.upstream_api == UpstreamApi::Anthropic,
            key: config.upstream_key.clone(),
            defaults: config.upstream_defaults()?,
            remedies: Mutex::default(),
        })
    }

    pub(super) fn is_anthropic(&self) -> bool {
        self.is_anthropic
    }

    /// Whether it is sent each client's own key.
    pub(crate) fn takes_client_keys(&self) -> bool {
        self.is_anthropic && self.key.is_none()
    }

    /// In every API, the list of models is beside the endpoint.
    pub(super) fn models_url(&self) -> Url {
        let (mut url, usual) = (self.endpoint.clone(), self.api.endpoint(""));
        let root = (self.endpoint.path()).trim_end_matches(usual.trim_start_matches("/v1"));
        url.set_path(&format!("{root}/models"));
        url
    }

    pub(super) async fn turn(
        &self,
        prompt: Prompt,
        client: &Client,
        progress: Option<&mut dyn Progress>,
    ) -> Result<ModelTurn, ApiError> {
        let prompt = Arc::new(prompt);
        let turn = async {
            let response = self.ask(&prompt, client, progress.is_some()).await?;
            read(
                response,
                self.api.read(prompt.clone()),
                TurnBuilder::new(progress),
            )
            .await
        };
        let turn = turn.await;
        blocking::discard(prompt);
        turn.map_err(|error| self.hide_key(error))
    }

    /// `None` if this upstream cannot count.
    pub(super) async fn count_tokens(
        &self,
        prompt: &Arc<Prompt>,
        client: &Client,
    ) -> Result<Option<Object>, ApiError> {
        let Some(suffix) = self.api.count_suffix() else {
            return Ok(None);
        };
        let mut url = self.endpoint.clone();
        url.set_path(&format!("{}{suffix}", self.endpoint.path()));
        let form = Form {
            is_count: true,
            ..self.form_for(prompt)
        };
        let body = self.write(prompt, form).await?;
        match self.post(&url, body, client).await {
            Ok(response) => {
                let count = Object::parse(&response.text().await.map_err(errors::transport)?);
                Ok(count.filter(|count| count.has("input_tokens")))
            }
            Err(error) if matches!(error.status(), 404 | 405 | 501) => Ok(None),
            Err(error) => Err(self.hide_key(error)),
        }
    }

    fn form_for(&self, prompt: &Prompt) -> Form {
        let remedies = lock(&self.remedies).get(&prompt.parameters.model).cloned();
        Form {
            remedies: remedies.unwrap_or_default(),
            ..Form::default()
        }
    }

    /// Posts the prompt, and again for as long as a refusal calls for a remedy that changes it.
    async fn ask(
        &self,
        prompt: &Arc<Prompt>,
        client: &Client,
        stream: bool,
    ) -> Result<Response, ApiError> {
        let mut form = Form {
            stream,
            ..self.form_for(prompt)
        };
        let known = form.remedies.len();
        let mut body = self.write(prompt, form.clone()).await?;
        let response = loop {
            let refusal = match self.post(&self.endpoint, body.clone(), client).await {
                Ok(response) => break response,
                Err(refusal) => refusal,
            };
            let mut more = remedy::called_for(self.api.remedies(), &refusal);
            more.retain(|remedy| !form.has(*remedy));
            if more.is_empty() {
                return Err(refusal);
            }
            form.remedies.extend(more);
            let changed = self.write(prompt, form.clone()).await?;
            if changed == body {
                return Err(refusal);
            }
            body = changed;
        };
        if form.remedies.len() > known {
            let (model, remedies) = (&prompt.parameters.model, form.remedies);
            tracing::warn!(
                ?model,
                ?remedies,
                "the upstream takes requests only in another form"
            );
            let mut learned = lock(&self.remedies);
            if learned.len() >= MAX_MODELS {
                learned.clear();
            }
            learned.insert(model.clone(), remedies);
        }
        Ok(response)
    }

    async fn write(&self, prompt: &Arc<Prompt>, form: Form) -> Result<Bytes, ApiError> {
        let (api, prompt, defaults) = (self.api, prompt.clone(), self.defaults.clone());
        let write = move || -> Result<Bytes, ApiError> {
            let mut body = api.request(&prompt, &form)?;
            // The endpoints that count refuse sampling parameters.
            for (key, value) in defaults.entries().filter(|_| !form.is_count) {
                if !body.has(key) {
                    body.set(key, value);
                }
            }
            Ok(compact(&to_text(&body)).into())
        };
        blocking::run(write).await?
    }

    async fn post(&self, url: &Url, body: Bytes, client: &Client) -> Result<Response, ApiError> {
        let post = self.http.post(url.clone());
        let post = post.header(CONTENT_TYPE, "application/json").body(body);
        self.exchange(post, client).await
    }

    pub(super) async fn get(&self, url: Url, client: &Client) -> Result<Response, ApiError> {
        let response = self.exchange(self.http.get(url), client).await;
        response.map_err(|error| self.hide_key(error))
    }

    async fn exchange(
        &self,
        request: RequestBuilder,
        client: &Client,
    ) -> Result<Response, ApiError> {
        let request = self.api.headers(request, self.key.as_deref(), client);
        let response = self.send(request).await.map_err(errors::transport)?;
        *lock(&client.relayed_headers) = select_headers(response.headers(), |name| {
            RELAYED_HEADERS
                .iter()
                .any(|prefix| name.starts_with(prefix))
        });
        if response.status().is_success() {
            return Ok(response);
        }
        Err(errors::refusal(response).await)
    }

    /// A server may close an idle connection just as it is reused. So a request that got no response
    /// at all is sent once more, on a new connection.
    async fn send(&self, request: RequestBuilder) -> reqwest::Result<Response> {
        let request = request.build()?;
        let may_reuse = self.keeps_alive.load(Ordering::Relaxed);
        let spare = request.try_clone().filter(|_| may_reuse);
        let response = match (self.http.execute(request).await, spare) {
            (Err(error), Some(spare))
                if error.is_request() && !error.is_connect() && !error.is_timeout() =>
            {
                self.unpooled.execute(spare).await?
            }
            (outcome, _) => outcome?,
        };
        let keeps_alive = match response.headers().get(CONNECTION) {
            Some(value) => !value.as_bytes().eq_ignore_ascii_case(b"close"),
            None => response.version() >= Version::HTTP_11,
        };
        self.keeps_alive.fetch_or(keeps_alive, Ordering::Relaxed);
        Ok(response)
    }

    /// Some servers quote a key that they refuse.
    fn hide_key(&self, mut error: ApiError) -> ApiError {
        if let Some(key) = &self.key {
            error.message = error.message.replace(key, "[key]");
        }
        error
    }
}

impl Model for HttpUpstream {
    fn complete<'a>(&'a self, request: &'a str) -> BoxFuture<'a, Result<String, ApiError>> {
        Box::pin(async move {
            let prompt = Prompt::new(error::parse(request, "")?)?;
            let turn = self.turn(prompt, &Client::default(), None).await?;
            let message = turn.summary.fields().clone();
            Ok(to_text(&message.with("content", &turn.content)))
        })
    }
}

/// Goes by the response's content type, since a server may stream unasked or not stream when asked.
async fn read(
    response: Response,
    mut reader: Box<dyn Reader>,
    mut turn: TurnBuilder<'_>,
) -> Result<ModelTurn, ApiError> {
    let kind = response.headers().get(CONTENT_TYPE);
    if kind.is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream")) {
        let mut stray = StrayLines::default();
        let read = read_stream(response, &mut *reader, &mut turn, &mut stray).await;
        stray.failure().map_or(read, Err)?;
    } else {
        let body = errors::object(&response.text().await.map_err(errors::transport)?)?;
        let read = reader.whole(body, &mut turn);
        read.map_err(Invalid::blame_upstream)?;
    }
    let finished = reader.finish(&mut turn).and_then(|()| turn.finish());
    finished.map_err(Invalid::blame_upstream)
}

async fn read_stream(
    mut response: Response,
    reader: &mut dyn Reader,
    turn: &mut TurnBuilder<'_>,
    stray: &mut StrayLines,
) -> Result<(), ApiError> {
    let too_large = |_| ApiError::bad_upstream("The upstream sent an event of more than 64 MiB.");
    let mut decoder = SseDecoder::with_limit(MAX_EVENT_BYTES);
    while let Some(mut bytes) = response.chunk().await.map_err(errors::transport)? {
        stray.push(&bytes);
        while let Some(event) = decoder.next(&mut bytes) {
            let SseEvent::Message(event) = event.map_err(too_large)? else {
                continue;
            };
            let is_last = match event.data.trim() {
                data if &*event.event == "error" => return Err(errors::reported(data)),
                "" => false,
                "[DONE]" => true,
                data => {
                    let read = reader.event(errors::object(data)?, turn);
                    read.map_err(Invalid::blame_upstream)?
                }
            };
            if is_last {
                // Reading to the end of the body lets the connection be used again.
                let rest = async { while let Ok(Some(_)) = response.chunk().await {} };
                let _ = tokio::time::timeout(Duration::from_millis(20), rest).await;
                return Ok(());
            }
        }
    }
    if reader.has_enough() {
        return Ok(());
    }
    Err(ApiError::bad_upstream(
        "The upstream's stream ended before its message did.",
    ))
}
