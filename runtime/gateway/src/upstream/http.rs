//! A model server reached over HTTP.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use eventsource_stream::{EventStreamError, Eventsource};
use futures::StreamExt;
use futures::future::BoxFuture;
use reqwest::header::CONTENT_TYPE;
use reqwest::{Response, Url};

use super::{ModelTurn, Progress, TurnBuilder, anthropic, openai};
use crate::client::Client;
use crate::embedded::Model;
use crate::json::{Object, compact, to_text};
use crate::{ApiError, Config, Error, UpstreamApi, error};

/// Betas for what the gateway does itself.
const OUR_BETAS: [&str; 3] = ["code-execution-", "mcp-client-", "message-threads-"];
const RETRY_HEADERS: [&str; 3] = ["retry-after", "retry-after-ms", "x-should-retry"];

pub(crate) struct HttpUpstream {
    http: reqwest::Client,
    endpoint: Url,
    api: UpstreamApi,
    key: Option<String>,
    /// Learned from a refusal. Local servers know only `max_tokens`; OpenAI's newer models reject it.
    wants_max_completion_tokens: AtomicBool,
}

impl HttpUpstream {
    pub(crate) fn new(url: &str, config: &Config) -> Result<Self, Error> {
        let endpoint = endpoint(url, config.upstream_api).ok_or_else(|| {
            Error::Config("the upstream must be an http:// or https:// URL".into())
        })?;
        // An error means that the program has installed a provider already.
        #[allow(
            deprecated,
            reason = "ring is the one provider that the workspace builds"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let mut http = reqwest::Client::builder()
            // A redirect would take the key to another host.
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(Duration::from_secs(config.upstream_timeout_seconds.into()));
        if endpoint.host_str().is_some_and(crate::client::is_loopback) {
            http = http.no_proxy();
        }
        Ok(Self {
            http: http.build().map_err(|error| {
                Error::Config(format!("cannot set up HTTP: {}", describe(error)))
            })?,
            endpoint,
            api: config.upstream_api,
            key: config.upstream_key.clone(),
            wants_max_completion_tokens: AtomicBool::new(false),
        })
    }

    pub(super) async fn turn(
        &self,
        mut request: Object,
        client: &Client,
        progress: Option<&mut dyn Progress>,
    ) -> Result<ModelTurn, ApiError> {
        request.set_some("stream", progress.is_some().then_some(true));
        let mut turn = TurnBuilder::new(progress);
        if self.api == UpstreamApi::Anthropic {
            let response = self.post(self.endpoint.clone(), &request, client).await?;
            if !is_stream(&response) {
                return anthropic::read_whole(
                    &response.text().await.map_err(transport_error)?,
                    turn,
                );
            }
            let ended = self
                .read_events(response, |event| anthropic::read_event(event, &mut turn))
                .await?;
            return if ended {
                Ok(turn.finish())
            } else {
                Err(cut_short())
            };
        }
        let response = self
            .post_chat(openai::chat_request(&request)?, client)
            .await?;
        let mut reader = openai::Reader::new(&request, turn);
        if is_stream(&response) {
            let read = |chunk: &Object| {
                reader.read(chunk);
                false
            };
            let done = self.read_events(response, read).await?;
            if !done && !reader.has_finish_reason() {
                return Err(cut_short());
            }
        } else {
            let completion =
                Object::parse(&response.text().await.map_err(transport_error)?).unwrap_or_default();
            self.check_inline_error(&completion)?;
            if completion
                .get::<Vec<Object>>("choices")
                .is_none_or(|choices| choices.is_empty())
            {
                return Err(ApiError::bad_upstream(
                    "The upstream's response is not a chat completion.",
                ));
            }
            reader.read(&completion);
        }
        Ok(reader.finish())
    }

    /// `None` if this upstream cannot count.
    pub(super) async fn count_tokens(
        &self,
        request: &Object,
        client: &Client,
    ) -> Result<Option<Object>, ApiError> {
        if self.api != UpstreamApi::Anthropic {
            return Ok(None);
        }
        let mut url = self.endpoint.clone();
        url.set_path(&format!("{}/count_tokens", self.endpoint.path()));
        match self.post(url, request, client).await {
            Ok(response) => {
                let count = Object::parse(&response.text().await.map_err(transport_error)?);
                Ok(count.filter(|count| count.has("input_tokens")))
            }
            Err(error) if matches!(error.status(), 404 | 405 | 501) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn post_chat(&self, mut chat: Object, client: &Client) -> Result<Response, ApiError> {
        if !self.wants_max_completion_tokens.load(Ordering::Relaxed) {
            match self.post(self.endpoint.clone(), &chat, client).await {
                Err(error)
                    if error.status() == 400 && error.message.contains("max_completion_tokens") => {
                }
                other => return other,
            }
        }
        let limit = chat.remove("max_tokens");
        chat.set_some("max_completion_tokens", limit);
        let response = self.post(self.endpoint.clone(), &chat, client).await?;
        self.wants_max_completion_tokens
            .store(true, Ordering::Relaxed);
        Ok(response)
    }

    async fn post(&self, url: Url, body: &Object, client: &Client) -> Result<Response, ApiError> {
        let mut request = self
            .http
            .post(url)
            .header(CONTENT_TYPE, "application/json")
            .body(compact(&to_text(body)));
        if self.api == UpstreamApi::Anthropic {
            request = request.header(
                "anthropic-version",
                client.api_version.as_deref().unwrap_or("2023-06-01"),
            );
            let is_theirs = |beta: &&str| !OUR_BETAS.iter().any(|ours| beta.starts_with(ours));
            let betas: Vec<&str> = client
                .betas
                .iter()
                .map(String::as_str)
                .filter(is_theirs)
                .collect();
            if !betas.is_empty() {
                request = request.header("anthropic-beta", betas.join(","));
            }
            if let Some(key) = self.key.as_ref().or(client.upstream_key.as_ref()) {
                // Anthropic takes either header, and compatible servers only one of the two.
                request = request.header("x-api-key", key).bearer_auth(key);
            }
        } else if let Some(key) = &self.key {
            request = request.bearer_auth(key);
        }
        let response = request.send().await.map_err(transport_error)?;
        if response.status().is_success() {
            return Ok(response);
        }
        let status = response.status();
        let hint = |name: &&'static str| {
            Some((
                *name,
                response.headers().get(*name)?.to_str().ok()?.to_owned(),
            ))
        };
        let headers = RETRY_HEADERS.iter().filter_map(hint).collect();
        let body = Object::parse(&response.text().await.unwrap_or_default()).unwrap_or_default();
        let message = self
            .error_message(&body)
            .unwrap_or_else(|| format!("The upstream answered {status}."));
        let mut error = ApiError::new(
            if status.is_redirection() {
                502
            } else {
                status.as_u16()
            },
            message,
        );
        (error.headers, error.details) = (headers, body.object("error").get("details"));
        Err(error)
    }

    /// Feeds events to `read` until it returns true. False if the stream ended without an end mark.
    async fn read_events(
        &self,
        response: Response,
        mut read: impl FnMut(&Object) -> bool,
    ) -> Result<bool, ApiError> {
        let mut events = response.bytes_stream().eventsource();
        let mut ended = false;
        while let Some(event) = events.next().await {
            let data = match event {
                Ok(event) => event.data,
                Err(EventStreamError::Transport(error)) => return Err(transport_error(error)),
                Err(_) => {
                    return Err(ApiError::bad_upstream(
                        "The upstream's stream is malformed.",
                    ));
                }
            };
            if data.trim() == "[DONE]" {
                ended = true;
            } else if !data.trim().is_empty() {
                let event = Object::parse(&data).ok_or_else(|| {
                    ApiError::bad_upstream("The upstream sent an event that is not JSON.")
                })?;
                self.check_inline_error(&event)?;
                ended = read(&event);
            }
            if ended {
                // Reading to the end of the body lets the connection be used again.
                let _ = tokio::time::timeout(Duration::from_millis(20), events.next()).await;
                break;
            }
        }
        Ok(ended)
    }

    /// Some errors come under status 200.
    fn check_inline_error(&self, body: &Object) -> Result<(), ApiError> {
        if !body.has("error") && body.text("object") != "error" {
            return Ok(());
        }
        let message = self
            .error_message(body)
            .unwrap_or_else(|| "The upstream reported an error.".into());
        let error = body.get::<Object>("error").unwrap_or_else(|| body.clone());
        Err(match error.get("code") {
            Some(status @ 400..600) => ApiError::new(status, message),
            _ => ApiError::of_kind(&error.kind(), message),
        })
    }

    fn error_message(&self, body: &Object) -> Option<String> {
        let message: String = body
            .object("error")
            .get("message")
            .or_else(|| body.get("error"))
            .or_else(|| body.get("message"))?;
        // Some servers quote a key that they refuse.
        Some(
            self.key
                .iter()
                .fold(message, |message, key| message.replace(key, "[key]")),
        )
    }
}

impl Model for HttpUpstream {
    fn complete<'a>(&'a self, request: &'a str) -> BoxFuture<'a, Result<String, ApiError>> {
        Box::pin(async move {
            let turn = self
                .turn(error::parse(request, "")?, &Client::default(), None)
                .await?;
            Ok(to_text(&turn.message.with("content", &turn.content)))
        })
    }
}

/// Takes the base URL as each vendor's SDK does, with or without `/v1`, or the full endpoint.
fn endpoint(base: &str, api: UpstreamApi) -> Option<Url> {
    let mut url = Url::parse(base)
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https"))?;
    let path = url.path().trim_end_matches('/');
    let path = match api {
        UpstreamApi::Anthropic => format!(
            "{}/v1/messages",
            path.trim_end_matches("/messages").trim_end_matches("/v1")
        ),
        UpstreamApi::OpenAi if path.is_empty() => "/v1/chat/completions".to_owned(),
        UpstreamApi::OpenAi => format!(
            "{}/chat/completions",
            path.trim_end_matches("/chat/completions")
        ),
    };
    url.set_path(&path);
    Some(url)
}

fn is_stream(response: &Response) -> bool {
    response
        .headers()
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"))
}

fn cut_short() -> ApiError {
    ApiError::bad_upstream("The upstream's stream ended before its message did.")
}

fn transport_error(error: reqwest::Error) -> ApiError {
    let status = if error.is_timeout() { 504 } else { 502 };
    let reason = describe(error);
    tracing::warn!(reason, "the connection to the upstream failed");
    ApiError::new(
        status,
        format!("The connection to the upstream failed: {reason}"),
    )
}

/// The innermost cause, without the URL, which may hold a secret.
fn describe(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| {
        error.source()
    });
    causes.last().map(ToString::to_string).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn base_urls_reach_the_endpoint() {
        for (api, base, path) in [
            (UpstreamApi::Anthropic, "", "/v1/messages"),
            (UpstreamApi::Anthropic, "/v1/", "/v1/messages"),
            (UpstreamApi::Anthropic, "/proxy", "/proxy/v1/messages"),
            (UpstreamApi::Anthropic, "/v1/messages", "/v1/messages"),
            (UpstreamApi::OpenAi, "/", "/v1/chat/completions"),
            (UpstreamApi::OpenAi, "/api/v2", "/api/v2/chat/completions"),
            (
                UpstreamApi::OpenAi,
                "/v1/chat/completions",
                "/v1/chat/completions",
            ),
        ] {
            assert_eq!(
                endpoint(&format!("http://localhost:1{base}"), api)
                    .unwrap()
                    .path(),
                path
            );
        }
        assert!(endpoint("localhost:8000", UpstreamApi::OpenAi).is_none());
    }
}
