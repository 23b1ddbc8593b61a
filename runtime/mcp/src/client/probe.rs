//! Finds a stdio server's revision without waiting long for an answer that may never come.
//!
//! rmcp opens with `server/discover`, and waits 10 s before it tries the handshake. Some older
//! servers ignore methods that they do not know, and silence cannot tell those from a newer server
//! that is still starting. So the handshake follows soon, and the answers decide.

use std::time::Duration;

use rmcp::{
    ErrorData, RoleClient,
    model::{
        ClientJsonRpcMessage, ClientRequest, DiscoverResult, ErrorCode, InitializeResult,
        JsonRpcMessage, ProtocolVersion, RequestId, ServerJsonRpcMessage, ServerResult,
    },
    transport::Transport,
};
use tokio::time::{Instant, timeout_at};

const HANDSHAKE_DELAY: Duration = Duration::from_millis(500);

pub(super) struct Probing<T> {
    inner: T,
    state: State,
}

enum State {
    /// Messages pass unchanged.
    Passing,
    /// `server/discover` has been sent.
    Discovering { id: RequestId, until: Instant },
    /// rmcp has been told that it failed, and so has sent `initialize` as well.
    Both {
        discover_id: RequestId,
        discovered: Option<Box<DiscoverResult>>,
        /// The id of `initialize`, if the server has refused it.
        refused: Option<RequestId>,
    },
}

impl<T> Probing<T> {
    pub(super) fn new(inner: T) -> Self {
        let state = State::Passing;
        Self { inner, state }
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for Probing<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        if let JsonRpcMessage::Request(request) = &message
            && let ClientRequest::DiscoverRequest(_) = request.request
        {
            let (id, until) = (request.id.clone(), Instant::now() + HANDSHAKE_DELAY);
            self.state = State::Discovering { id, until };
        }
        self.inner.send(message)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let message = match &mut self.state {
                State::Passing => return self.inner.receive().await,
                State::Discovering { id, until } => {
                    match timeout_at(*until, self.inner.receive()).await {
                        Ok(message) => message?,
                        Err(_) => {
                            let id = id.clone();
                            self.state = State::Both {
                                discover_id: id.clone(),
                                discovered: None,
                                refused: None,
                            };
                            let silence =
                                ErrorData::new(ErrorCode::METHOD_NOT_FOUND, "no answer", None);
                            return Some(JsonRpcMessage::error(silence, Some(id)));
                        }
                    }
                }
                State::Both {
                    discover_id,
                    discovered,
                    refused,
                } => {
                    let is_discover = |id: &RequestId| id.to_string() == discover_id.to_string();
                    match self.inner.receive().await? {
                        JsonRpcMessage::Response(late) if is_discover(&late.id) => {
                            if let ServerResult::DiscoverResult(result) = late.result {
                                *discovered = Some(Box::new(result));
                            }
                        }
                        JsonRpcMessage::Error(late)
                            if late.id.as_ref().is_some_and(is_discover) =>
                        {
                            continue;
                        }
                        JsonRpcMessage::Error(error)
                            if error.error.code == ErrorCode::UNSUPPORTED_PROTOCOL_VERSION =>
                        {
                            *refused = error.id;
                        }
                        other => return Some(self.pass(other)),
                    }
                    let Some(id) = refused.take_if(|_| discovered.is_some()) else {
                        continue;
                    };
                    JsonRpcMessage::response(as_handshake(*discovered.take()?), id)
                }
            };
            return Some(self.pass(message));
        }
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.inner.close().await
    }
}

impl<T> Probing<T> {
    /// The first answer that rmcp gets ends the probe.
    fn pass(&mut self, message: ServerJsonRpcMessage) -> ServerJsonRpcMessage {
        if let JsonRpcMessage::Response(_) | JsonRpcMessage::Error(_) = message {
            self.state = State::Passing;
        }
        message
    }
}

/// rmcp goes on under the stateless revision when the handshake's answer names it.
fn as_handshake(discovered: DiscoverResult) -> ServerResult {
    let server_info = discovered.server_info();
    let mut result = InitializeResult::new(discovered.capabilities);
    result.protocol_version = ProtocolVersion::LATEST;
    result.instructions = discovered.instructions;
    result.server_info = server_info.unwrap_or_else(|| rmcp::model::Implementation::new("", ""));
    ServerResult::InitializeResult(result)
}
