//! Who sent a request.

use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use axum::http::header::USER_AGENT;

use crate::telemetry::Tracer;

/// The `User-Agent` products of programs that run tools by themselves, and never read `needs_approval`.
const RUNNERS: [&str; 4] = ["ai-sdk", "claude-cli", "langchain-anthropic", "pydantic-ai"];

/// What the headers of a request say about its sender.
#[derive(Clone, Default)]
pub(crate) struct Client {
    /// A digest of the key that was presented, or of a token's account. Containers belong to it.
    pub(crate) owner: String,
    /// The key itself, when it is meant for the upstream rather than for us.
    pub(crate) upstream_key: Option<String>,
    /// Whether the key came as a bearer token, and not in `x-api-key`.
    pub(crate) is_bearer: bool,
    pub(crate) api_version: Option<String>,
    pub(crate) betas: Vec<String>,
    /// Its other `anthropic-*` headers.
    pub(crate) anthropic_headers: HeaderMap,
    pub(crate) request_id: String,
    /// Whether it has sent this request before, if its SDK says.
    pub(crate) is_retry: Option<bool>,
    /// Whether it runs every call that it is given.
    pub(crate) is_runner: bool,
    /// The headers of the upstream's latest response that go on ours.
    pub(crate) relayed_headers: Arc<Mutex<HeaderMap>>,
    /// Puts spans under the one in its `traceparent`.
    pub(crate) tracer: Tracer,
}

impl Client {
    /// The key, if it is one of Anthropic's access tokens, which clients renew as they go.
    pub(crate) fn access_token(&self) -> Option<&str> {
        let key = self.upstream_key.as_deref();
        key.filter(|key| key.starts_with("sk-ant-oat"))
    }
}

/// Whether the headers name an SDK's tool runner or an agent framework.
pub(crate) fn is_runner(headers: &HeaderMap) -> bool {
    let values = |name: &str| {
        let values = headers.get_all(name).iter();
        let values = values.map(|value| String::from_utf8_lossy(value.as_bytes()).to_lowercase());
        values.collect::<Vec<_>>().join(" ")
    };
    let agent = values(USER_AGENT.as_str());
    let mut products = agent.split(' ').filter_map(|word| word.split('/').next());
    values("x-stainless-helper").contains("runner") || products.any(|name| RUNNERS.contains(&name))
}

/// The headers whose names `keep` selects.
pub(crate) fn select_headers(headers: &HeaderMap, keep: impl Fn(&str) -> bool) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| keep(name.as_str()));
    kept.map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

impl Client {
    pub(crate) fn has_beta(&self, name: &str) -> bool {
        self.betas.iter().any(|beta| beta == name)
    }
}
