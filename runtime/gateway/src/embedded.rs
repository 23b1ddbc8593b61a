//! The gateway's loop without HTTP, for the token-savings harness. Not a stable API.

use std::sync::Arc;

use toolcell::Runtime;
use toolcell_json::to_text;

use crate::client::Client;
use crate::gateway::Gateway;
use crate::messages::{self, Recipient, Request, Search};
use crate::upstream::{HttpUpstream, Upstream};
use crate::{ApiError, Config, Error, UpstreamApi, blocking};

pub use crate::upstream::Model;

/// A model server as a [`Model`].
pub fn http_model(url: &str, api: UpstreamApi, key: Option<&str>) -> Result<Arc<dyn Model>, Error> {
    let config = Config {
        upstream_api: api,
        upstream_key: key.map(Into::into),
        ..Config::default()
    };
    configured_model(url, &config)
}

/// As [`http_model`], with all of the `upstream_` settings that concern HTTP.
pub fn configured_model(url: &str, config: &Config) -> Result<Arc<dyn Model>, Error> {
    Ok(Arc::new(HttpUpstream::new(url, config)?))
}

/// The JSON of the keyword search tool, as a model is shown it.
pub fn search_tool() -> String {
    to_text(&Search::Keywords.definition())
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
        let body = request.to_owned();
        let request = blocking::run_if_large(body.len(), move || Request::parse(&body)).await??;
        let message =
            messages::create(&self.0, &Client::default(), request, &Recipient::default()).await?;
        Ok(to_text(&message))
    }
}
