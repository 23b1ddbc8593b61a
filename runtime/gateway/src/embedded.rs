//! The gateway's loop without HTTP, for the token-savings harness. Not a stable API.

use std::sync::Arc;

use futures::future::BoxFuture;
use toolcell::Runtime;

use crate::client::Client;
use crate::gateway::Gateway;
use crate::json::to_text;
use crate::messages::{self, Listener, Request};
use crate::upstream::{HttpUpstream, Upstream};
use crate::{ApiError, Config, Error, UpstreamApi};

/// A model that takes and gives the JSON of Anthropic's Messages API.
pub trait Model: Send + Sync {
    /// Answers one request with a whole message.
    fn complete<'a>(&'a self, request: &'a str) -> BoxFuture<'a, Result<String, ApiError>>;
}

/// A model server as a [`Model`].
pub fn http_model(url: &str, api: UpstreamApi, key: Option<&str>) -> Result<Arc<dyn Model>, Error> {
    let config = Config {
        upstream_api: api,
        upstream_key: key.map(Into::into),
        ..Config::default()
    };
    Ok(Arc::new(HttpUpstream::new(url, &config)?))
}

/// The JSON of the keyword search tool, as a model is shown it.
pub fn search_tool() -> String {
    to_text(&messages::keyword_search_tool())
}

/// A gateway whose store is in memory.
#[derive(Clone)]
pub struct Conversations(Arc<Gateway>);

impl Conversations {
    /// A gateway in front of `model`.
    pub async fn new(runtime: Runtime, model: Arc<dyn Model>) -> Result<Self, Error> {
        let config = Config {
            store: Some("sqlite::memory:".into()),
            ..Config::default()
        };
        let gateway = Gateway::new(config, runtime, Some(Upstream::Embedded(model)), None).await?;
        Ok(Self(Arc::new(gateway)))
    }

    /// Takes the body of `POST /v1/messages` and gives the body of its response.
    pub async fn create_message(&self, request: &str) -> Result<String, ApiError> {
        let request = Request::parse(request)?;
        let message =
            messages::create(&self.0, &Client::default(), request, &Listener::default()).await?;
        Ok(to_text(&message))
    }
}
