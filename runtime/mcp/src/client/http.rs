//! The streamable HTTP transport, with tool JSON kept [exact](super::exact).

use std::{collections::HashMap, io, sync::Arc};

use futures::{StreamExt, TryStreamExt, stream::BoxStream};
use reqwest::{
    StatusCode,
    header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue, WWW_AUTHENTICATE},
    redirect,
};
use rmcp::{
    model::{ClientJsonRpcMessage, ClientRequest, ServerJsonRpcMessage},
    transport::{
        StreamableHttpClientTransport,
        auth::WWWAuthenticateParams,
        common::http_header::{EVENT_STREAM_MIME_TYPE, HEADER_SESSION_ID, JSON_MIME_TYPE},
        streamable_http_client::{
            AuthRequiredError, InsufficientScopeError, SseError, StreamableHttpClient,
            StreamableHttpClientTransportConfig, StreamableHttpError, StreamableHttpPostResponse,
        },
    },
};
use sse_stream::{Sse, SseStream};

use super::exact;
use crate::{config::endpoint::Remote, oauth::Tokens};

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
type Outcome<T> = Result<T, StreamableHttpError<reqwest::Error>>;

/// The default policy's calls in flight.
const MAX_CONCURRENT_REQUESTS: usize = 256;

pub(super) fn transport(remote: &Remote) -> Result<StreamableHttpClientTransport<Client>, String> {
    let Remote { url, headers, .. } = remote;
    let header = |(name, value): &(String, String)| {
        let parsed = name.parse().ok().zip(value.trim().parse().ok());
        parsed
            .ok_or_else(|| format!("its header {name:?} has a character that HTTP does not allow"))
    };
    let config = StreamableHttpClientTransportConfig::with_uri(url.as_str())
        .custom_headers(headers.iter().map(header).collect::<Result<_, _>>()?)
        .max_concurrent_requests(MAX_CONCURRENT_REQUESTS)
        .max_sse_event_size(exact::MAX_MESSAGE_BYTES);

    let http = toolcell_http::client(url, |builder| builder.redirect(within_origin()))?;
    Ok(StreamableHttpClientTransport::with_client(
        Client {
            http,
            tokens: Tokens::of(remote),
        },
        config,
    ))
}

/// The headers are credentials for one origin, so a redirect may not leave it.
fn within_origin() -> redirect::Policy {
    redirect::Policy::custom(|attempt| match attempt.previous() {
        [first, rest @ ..] if rest.len() < 5 && first.origin() == attempt.url().origin() => {
            attempt.follow()
        }
        _ => attempt.stop(),
    })
}

/// rmcp's own client, except for the requests that list and call tools.
#[derive(Clone)]
pub(super) struct Client {
    http: reqwest::Client,
    tokens: Option<Tokens>,
}

impl Client {
    /// Sends with the user's token, if there is one, and once more with a new one if it is refused.
    /// A server does nothing for a request that it refuses so.
    async fn with_token<T, F: Future<Output = Outcome<T>>>(
        &self,
        send: impl Fn(Option<String>) -> F,
    ) -> Outcome<T> {
        let Some(tokens) = &self.tokens else {
            return send(None).await;
        };
        let Some(token) = tokens.current().await.map_err(io::Error::other)? else {
            return send(None).await;
        };
        match send(Some(token.clone())).await {
            Err(StreamableHttpError::AuthRequired(_)) => {}
            outcome => return outcome,
        }
        match tokens.replace(&token).await.map_err(io::Error::other)? {
            Some(renewed) => send(Some(renewed)).await,
            None => Err(authorization_required()),
        }
    }

    async fn post(
        &self,
        url: &Arc<str>,
        message: &ClientJsonRpcMessage,
        session: &Option<Arc<str>>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<StreamableHttpPostResponse> {
        let request = match message {
            ClientJsonRpcMessage::Request(request) => Some(&request.request),
            _ => None,
        };
        if let Some(ClientRequest::CallToolRequest(_) | ClientRequest::ListToolsRequest(_)) =
            request
        {
            return self
                .post_exact(url, message, session.as_deref(), token, headers)
                .await;
        }
        let posting = self.http.post_message(
            url.clone(),
            message.clone(),
            session.clone(),
            token,
            headers,
        );
        Ok(match posting.await? {
            // Only a request has an answer. rmcp would keep every other such stream open.
            StreamableHttpPostResponse::Sse(..) if request.is_none() => {
                StreamableHttpPostResponse::Accepted
            }
            response => response,
        })
    }

    async fn post_exact(
        &self,
        url: &str,
        message: &ClientJsonRpcMessage,
        session: Option<&str>,
        token: Option<String>,
        headers: Headers,
    ) -> Outcome<StreamableHttpPostResponse> {
        let mut request = self
            .http
            .post(url)
            .header(
                ACCEPT,
                format!("{JSON_MIME_TYPE}, {EVENT_STREAM_MIME_TYPE}"),
            )
            .header(CONTENT_TYPE, JSON_MIME_TYPE)
            .headers(headers.into_iter().collect());
        if let Some(session) = session {
            request = request.header(HEADER_SESSION_ID, session);
        }
        if let Some(token) = token {
            request = request.bearer_auth(token);
        }
        let response = request.body(exact::encode(message)?).send().await?;
        let status = response.status();
        match status {
            StatusCode::ACCEPTED => return Ok(StreamableHttpPostResponse::Accepted),
            StatusCode::NOT_FOUND if session.is_some() => {
                return Err(StreamableHttpError::SessionExpired);
            }
            StatusCode::UNAUTHORIZED => return Err(authorization_required()),
            StatusCode::FORBIDDEN => {
                let challenge = response
                    .headers()
                    .get(WWW_AUTHENTICATE)
                    .and_then(|value| value.to_str().ok());
                let challenge = challenge.unwrap_or_default();
                if let scope @ Some(_) =
                    WWWAuthenticateParams::parse(challenge, response.url()).scope
                {
                    let refusal = InsufficientScopeError::new(challenge.to_owned(), scope);
                    return Err(StreamableHttpError::InsufficientScope(refusal));
                }
            }
            _ => {}
        }

        let content_type = response
            .headers()
            .get(CONTENT_TYPE)
            .map(|value| value.as_bytes().to_ascii_lowercase());
        let mut size = 0;
        let body = response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(io::Error::other)?;
            size += chunk.len();
            match size > exact::MAX_MESSAGE_BYTES {
                true => Err(io::Error::other("the response is too large")),
                false => Ok(chunk),
            }
        });
        if status.is_success()
            && content_type.is_some_and(|kind| kind.starts_with(EVENT_STREAM_MIME_TYPE.as_bytes()))
        {
            let events = SseStream::from_bytes_stream(body).boxed();
            return Ok(StreamableHttpPostResponse::Sse(wrap_events(events), None));
        }

        let body = body.try_collect::<Vec<_>>().await?.concat();
        let body = String::from_utf8_lossy(&body);
        let answer = match serde_json::from_str(&exact::decode(&body).unwrap_or_default()) {
            // An error without an id is about the session, and would leave the request waiting.
            Ok(ServerJsonRpcMessage::Error(error)) if error.id.is_none() => {
                Err(format!(": {}", error.error.message))
            }
            Ok(answer) => Ok(answer),
            Err(_) => Err(" without an MCP message".to_owned()),
        };
        let fault = |detail| {
            StreamableHttpError::UnexpectedServerResponse(format!("HTTP {status}{detail}").into())
        };
        Ok(StreamableHttpPostResponse::Json(
            answer.map_err(fault)?,
            None,
        ))
    }
}

fn authorization_required() -> StreamableHttpError<reqwest::Error> {
    StreamableHttpError::AuthRequired(AuthRequiredError::new(String::new()))
}

fn wrap_events(events: Events) -> Events {
    let wrap = |mut event: Sse| {
        event.data = event
            .data
            .map(|data| exact::decode(&data).map(String::from).unwrap_or(data));
        event
    };
    events.map_ok(wrap).boxed()
}

/// rmcp passes no token of its own, since its configuration has none.
impl StreamableHttpClient for Client {
    type Error = reqwest::Error;

    async fn post_message(
        &self,
        url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<StreamableHttpPostResponse> {
        self.with_token(|token| self.post(&url, &message, &session, token, headers.clone()))
            .await
    }

    async fn delete_session(
        &self,
        url: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<()> {
        let delete = |token| {
            self.http
                .delete_session(url.clone(), session.clone(), token, headers.clone())
        };
        // It fails if the server has gone, which is harmless, and rmcp would log the URL.
        let _ = self.with_token(delete).await;
        Ok(())
    }

    /// A response that was interrupted arrives on this stream.
    async fn get_stream(
        &self,
        url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<Events> {
        let get = |token| {
            let (url, session, last_event) = (url.clone(), session.clone(), last_event.clone());
            let (headers, limit) = (headers.clone(), exact::MAX_MESSAGE_BYTES);
            self.http
                .get_stream_with_max_sse_event_size(url, session, last_event, token, headers, limit)
        };
        Ok(wrap_events(self.with_token(get).await?))
    }
}
