//! A model server reached over HTTP, whichever API it speaks.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Response, Url};
use sse_stream::SseStream;
use toolcell_json::{Object, compact, to_text};

use super::api::{Api, Form, Reader};
use super::errors;
use super::model::Model;
use super::turn::{ModelTurn, Progress, TurnBuilder};
use crate::client::Client;
use crate::wire::{Invalid, Prompt};
use crate::{ApiError, Config, Error, blocking, error};

pub(crate) struct HttpUpstream {
    http: reqwest::Client,
    pub(super) endpoint: Url,
    api: &'static dyn Api,
    key: Option<String>,
    /// Set once the server has refused the usual form of a request and taken the alternative.
    needs_alternative: AtomicBool,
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
        let http = toolcell_http::client(&endpoint, |http| {
            // A redirect would take the key to another host.
            http.redirect(reqwest::redirect::Policy::none())
                .connect_timeout(Duration::from_secs(10))
                .read_timeout(Duration::from_secs(config.upstream_timeout_seconds.into()))
        });
        Ok(Self {
            http: http.map_err(|reason| Error::Config(format!("cannot set up HTTP: {reason}")))?,
            endpoint,
            api,
            key: config.upstream_key.clone(),
            needs_alternative: AtomicBool::new(false),
        })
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
            read(response, self.api.read(prompt), TurnBuilder::new(progress)).await
        };
        turn.await.map_err(|error| self.hide_key(error))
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
        match self.post(&url, prompt, Form::default(), client).await {
            Ok(response) => {
                let count = Object::parse(&response.text().await.map_err(errors::transport)?);
                Ok(count.filter(|count| count.has("input_tokens")))
            }
            Err(error) if matches!(error.status(), 404 | 405 | 501) => Ok(None),
            Err(error) => Err(self.hide_key(error)),
        }
    }

    async fn ask(
        &self,
        prompt: &Arc<Prompt>,
        client: &Client,
        stream: bool,
    ) -> Result<Response, ApiError> {
        let post = |alternative| {
            let form = Form {
                stream,
                alternative,
            };
            self.post(&self.endpoint, prompt, form, client)
        };
        if !self.needs_alternative.load(Ordering::Relaxed) {
            match post(false).await {
                Err(refusal) if self.api.asks_for_alternative(&refusal) => {}
                outcome => return outcome,
            }
        }
        let response = post(true).await?;
        self.needs_alternative.store(true, Ordering::Relaxed);
        Ok(response)
    }

    async fn post(
        &self,
        url: &Url,
        prompt: &Arc<Prompt>,
        form: Form,
        client: &Client,
    ) -> Result<Response, ApiError> {
        let (api, prompt) = (self.api, prompt.clone());
        let write = move || {
            api.request(&prompt, form)
                .map(|body| compact(&to_text(&body)))
        };
        let body = blocking::run(write).await??;
        let post = self.http.post(url.clone());
        let post = post.header(CONTENT_TYPE, "application/json").body(body);
        let post = api.headers(post, self.key.as_deref(), client);
        let response = post.send().await.map_err(errors::transport)?;
        if response.status().is_success() {
            return Ok(response);
        }
        Err(errors::refusal(response).await)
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
        read_stream(response, &mut *reader, &mut turn).await?;
    } else {
        let body = errors::object(&response.text().await.map_err(errors::transport)?)?;
        let read = reader.whole(body, &mut turn);
        read.map_err(Invalid::blame_upstream)?;
    }
    let finished = reader.finish(&mut turn).and_then(|()| turn.finish());
    finished.map_err(Invalid::blame_upstream)
}

async fn read_stream(
    response: Response,
    reader: &mut dyn Reader,
    turn: &mut TurnBuilder<'_>,
) -> Result<(), ApiError> {
    let mut events = SseStream::from_bytes_stream(response.bytes_stream());
    while let Some(event) = events.next().await {
        let data = event.map_err(errors::stream)?.data.unwrap_or_default();
        let is_last = match data.trim() {
            "" => false,
            "[DONE]" => true,
            data => {
                let read = reader.event(errors::object(data)?, turn);
                read.map_err(Invalid::blame_upstream)?
            }
        };
        if is_last {
            // Reading to the end of the body lets the connection be used again.
            let _ = tokio::time::timeout(Duration::from_millis(20), events.next()).await;
            return Ok(());
        }
    }
    if reader.has_enough() {
        return Ok(());
    }
    Err(ApiError::bad_upstream(
        "The upstream's stream ended before its message did.",
    ))
}
