//! The model behind the gateway. Prompts and turns are in the shape of Anthropic's Messages API;
//! the module of each other API translates them.

mod anthropic;
mod api;
mod errors;
mod estimate;
mod http;
mod model;
mod models;
mod openai;
mod remedy;
mod stray;
mod turn;

use std::sync::Arc;

use toolcell_json::{Object, compact, object, to_text};

pub(crate) use http::HttpUpstream;
pub use model::Model;
pub(crate) use models::{Page, described};
pub(crate) use turn::{ModelTurn, Progress};

use crate::client::Client;
use crate::wire::{Invalid, Prompt};
use crate::{ApiError, Config, Error, UpstreamApi, blocking};
use api::Api;
use turn::TurnBuilder;

impl HttpUpstream {
    pub(crate) fn new(url: &str, config: &Config) -> Result<Self, Error> {
        let api: &dyn Api = match config.upstream_api {
            UpstreamApi::Anthropic => &anthropic::Messages,
            UpstreamApi::OpenAi => &openai::ChatCompletions,
            UpstreamApi::Responses => &openai::Responses,
        };
        Self::with_api(api, url, config)
    }
}

pub(crate) enum Upstream {
    Http(Box<HttpUpstream>),
    Embedded(Arc<dyn Model>),
}

impl Upstream {
    /// Asks for one turn. With `progress`, its leading blocks are reported as they arrive.
    pub(crate) async fn complete(
        &self,
        prompt: Prompt,
        client: &Client,
        progress: Option<&mut dyn Progress>,
    ) -> Result<ModelTurn, ApiError> {
        let model = match self {
            Self::Http(upstream) => return upstream.turn(prompt, client, progress).await,
            Self::Embedded(model) => model,
        };
        let request = blocking::run(move || compact(&to_text(&prompt.to_object()))).await?;
        let response = errors::object(&model.complete(&request).await?)?;
        let mut turn = TurnBuilder::new(progress);
        let read = anthropic::read_whole(response, &mut turn).and_then(|()| turn.finish());
        read.map_err(Invalid::blame_upstream)
    }

    /// The body of a `count_tokens` response, and whether it is an estimate.
    pub(crate) async fn count_tokens(
        &self,
        prompt: Prompt,
        client: &Client,
    ) -> Result<(Object, bool), ApiError> {
        let prompt = Arc::new(prompt);
        if let Self::Http(upstream) = self
            && let Some(count) = upstream.count_tokens(&prompt, client).await?
        {
            return Ok((count, false));
        }
        let estimate = blocking::run(move || estimate::tokens(&prompt)).await?;
        Ok((object! {"input_tokens": estimate}, true))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn base_urls_reach_the_endpoint() {
        let endpoint = |url: &str, upstream_api| {
            let config = Config {
                upstream_api,
                ..Config::default()
            };
            HttpUpstream::new(url, &config).map(|upstream| upstream.endpoint)
        };
        for (api, base, path) in [
            (UpstreamApi::Anthropic, "", "/v1/messages"),
            (UpstreamApi::Anthropic, "/v1/", "/v1/messages"),
            (UpstreamApi::Anthropic, "/proxy", "/proxy/v1/messages"),
            (UpstreamApi::Anthropic, "/v1/messages", "/v1/messages"),
            (UpstreamApi::Responses, "", "/v1/responses"),
            (UpstreamApi::OpenAi, "/", "/v1/chat/completions"),
            (UpstreamApi::OpenAi, "/api/v2", "/api/v2/chat/completions"),
            (
                UpstreamApi::OpenAi,
                "/v1/chat/completions",
                "/v1/chat/completions",
            ),
        ] {
            let url = endpoint(&format!("http://localhost:1{base}"), api);
            assert_eq!(url.unwrap().path(), path);
        }
        assert!(endpoint("localhost:8000", UpstreamApi::OpenAi).is_err());
    }
}
