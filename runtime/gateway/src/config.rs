//! What an operator can set.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::str::FromStr;

use reqwest::Url;
use serde::Deserialize;
use toolcell::Engine;
use toolcell_json::Object;

use crate::Error;

const MODEL_TURNS: u32 = 10;
/// Work with bash and the editor takes many small steps: the service has made 32 in one response.
const NATIVE_MODEL_TURNS: u32 = 100;

/// The gateway's settings. A TOML file has the same keys.
// Not `Debug`: it holds secrets.
#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Config {
    /// Where to listen. Any address but loopback needs `api_keys`.
    pub listen: SocketAddr,
    /// The model server's base URL. Without it only the sessions API works.
    pub upstream: Option<String>,
    /// The protocol that the model server speaks.
    pub upstream_api: UpstreamApi,
    /// The model server's key. Without it, and without `api_keys`, an Anthropic upstream is
    /// sent each client's own key.
    pub upstream_key: Option<String>,
    /// The model to ask for, whichever one a request names.
    pub upstream_model: Option<String>,
    /// A JSON object, whose fields go into each upstream request that does not set them itself.
    pub upstream_body: Option<String>,
    /// Whether the upstream understands `defer_loading` and `tool_reference`, which lets a
    /// search load direct tools without changing the cached prompt prefix.
    pub upstream_defers_tools: bool,
    /// How long the upstream may stay silent.
    pub upstream_timeout_seconds: u32,
    /// A `sqlite:` or `postgres:` URL. The default is a SQLite file in the user's data folder.
    pub store: Option<String>,
    /// A folder or an `s3://` URL for the bytes of files and skills. The default is a folder
    /// beside the SQLite file.
    pub file_store: Option<String>,
    /// How much the files and skills of one key may take.
    pub file_quota_mib: u32,
    /// How long a file is kept at most. Without it, a file that has no expiry of its own stays.
    pub file_ttl_seconds: Option<u32>,
    /// Skill folders, or folders of them, which every key may use.
    pub skills: Vec<PathBuf>,
    /// The keys that clients must present. Empty accepts any client.
    pub api_keys: Vec<String>,
    /// A preset's name or a policy file, for the program that builds the runtime.
    pub policy: Option<PathBuf>,
    /// What runs scripts. This and the next three are also for the program that builds the runtime.
    pub engine: Engine,
    /// The native engine's Python.
    pub python: Option<PathBuf>,
    /// The modules that the native engine imports once.
    pub preload: Vec<String>,
    /// The wasm engine's folders of packages.
    pub packages: Vec<PathBuf>,
    /// Who decides on a call that needs approval: `client`, `refuse`, or a webhook's URL.
    pub approvals: String,
    /// How long the webhook may take, after which its answer is no.
    pub approval_timeout_seconds: u32,
    /// Patterns for the names of tools that scripts may call although they have no `allowed_callers`.
    pub code_tools: Vec<String>,
    /// An `mcpServers` file, for the program that connects to them.
    pub mcp: Option<PathBuf>,
    /// The file of the audit trail, for the program that builds the runtime.
    pub audit: Option<PathBuf>,
    /// How long an unused container is kept.
    pub container_ttl_seconds: u32,
    /// How many idle containers stay in memory. The others are read back from the store.
    pub cached_containers: u32,
    /// Model turns in one request, after which it stops with `pause_turn`. On the native engine,
    /// the default counts as 100.
    pub max_model_turns: u32,
    /// Whether a flag or a file gave `max_model_turns`, which may equal the default.
    #[doc(hidden)]
    #[serde(skip)]
    pub has_own_turn_limit: bool,
    /// The largest request body.
    pub max_body_mib: u32,
    /// Requests in progress, past which new ones get 529.
    pub max_concurrent_requests: u32,
    /// How long a shutdown waits for requests in progress.
    pub shutdown_seconds: u32,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            listen: ([127, 0, 0, 1], 8787).into(),
            upstream: None,
            upstream_api: UpstreamApi::Anthropic,
            upstream_key: None,
            upstream_model: None,
            upstream_body: None,
            upstream_defers_tools: false,
            upstream_timeout_seconds: 600,
            store: None,
            file_store: None,
            file_quota_mib: 10 << 10,
            file_ttl_seconds: None,
            skills: Vec::new(),
            api_keys: Vec::new(),
            policy: None,
            engine: Engine::Wasm,
            python: None,
            preload: Vec::new(),
            packages: Vec::new(),
            approvals: "client".into(),
            approval_timeout_seconds: 30,
            code_tools: Vec::new(),
            mcp: None,
            audit: None,
            container_ttl_seconds: 24 * 60 * 60,
            cached_containers: 10_000,
            max_model_turns: MODEL_TURNS,
            has_own_turn_limit: false,
            max_body_mib: 32,
            max_concurrent_requests: 1024,
            shutdown_seconds: 30,
        }
    }
}

impl Config {
    /// Reads settings from TOML. Keys that are absent keep their defaults.
    pub fn from_toml(text: &str) -> Result<Self, Error> {
        let config: Self = toml::from_str(text).map_err(|error| {
            // The error's own rendering quotes the line, and its message the value: either may be a key.
            let before = error
                .span()
                .and_then(|span| text.get(..span.start))
                .unwrap_or_default();
            let reason = error.message();
            let reason = match reason.rsplit_once(", expected ") {
                Some((_, wanted)) if reason.starts_with("invalid type") => {
                    format!("expected {wanted}")
                }
                _ => reason.to_owned(),
            };
            Error::Config(format!(
                "line {}: {reason}",
                before.matches('\n').count() + 1
            ))
        })?;
        let keys: toml::Table = toml::from_str(text).unwrap_or_default();
        Ok(Self {
            has_own_turn_limit: keys.contains_key("max_model_turns"),
            ..config
        })
    }

    pub(crate) fn model_turns(&self, is_native: bool) -> u32 {
        match self.max_model_turns {
            MODEL_TURNS if is_native && !self.has_own_turn_limit => NATIVE_MODEL_TURNS,
            given => given,
        }
    }

    pub(crate) fn upstream_defaults(&self) -> Result<Object, Error> {
        Object::parse(self.upstream_body.as_deref().unwrap_or("{}")).ok_or_else(|| {
            Error::Config(
                r#"the upstream body must be a JSON object, such as {"temperature": 0}"#.into(),
            )
        })
    }

    /// `None` for `client` and `refuse`.
    pub(crate) fn approval_webhook(&self) -> Result<Option<Url>, Error> {
        if matches!(self.approvals.as_str(), "client" | "refuse") {
            return Ok(None);
        }
        let url = Url::parse(&self.approvals).ok();
        let url = url.filter(|url| matches!(url.scheme(), "http" | "https"));
        let message = "approvals must be `client`, `refuse`, or an http:// or https:// URL";
        url.map(Some).ok_or_else(|| Error::Config(message.into()))
    }

    /// Checks the settings against each other, without touching the network or the store.
    pub fn validate(&self) -> Result<(), Error> {
        let refuse = |message: String| Err(Error::Config(message));
        if self.api_keys.is_empty() && !self.listen.ip().is_loopback() {
            return refuse(format!(
                "{} is not a loopback address, so API keys are required: set TOOLCELL_API_KEYS, --api-key or api_keys",
                self.listen
            ));
        }
        let is_token =
            |key: &String| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_graphic());
        if !self.api_keys.iter().chain(&self.upstream_key).all(is_token) {
            return refuse(
                "a key is empty, or holds a space or a character that is not ASCII".into(),
            );
        }
        if self.upstream_defers_tools && self.upstream_api != UpstreamApi::Anthropic {
            return refuse("upstream_defers_tools needs an Anthropic upstream".into());
        }
        self.upstream_defaults()?;
        self.approval_webhook()?;
        let counts = [
            ("approval_timeout_seconds", self.approval_timeout_seconds),
            ("upstream_timeout_seconds", self.upstream_timeout_seconds),
            ("container_ttl_seconds", self.container_ttl_seconds),
            ("max_model_turns", self.max_model_turns),
            ("file_ttl_seconds", self.file_ttl_seconds.unwrap_or(1)),
            ("max_body_mib", self.max_body_mib),
            ("max_concurrent_requests", self.max_concurrent_requests),
        ];
        match counts.iter().find(|(_, count)| *count == 0) {
            Some((name, _)) => refuse(format!("{name} must be at least 1")),
            None => Ok(()),
        }
    }
}

/// The protocol of a model server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum UpstreamApi {
    /// Anthropic's Messages API.
    Anthropic,
    /// OpenAI's chat completions, as vLLM, llama.cpp and Ollama serve them.
    OpenAi,
    /// OpenAI's Responses API.
    Responses,
}

impl FromStr for UpstreamApi {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        match name {
            "anthropic" => Ok(Self::Anthropic),
            "openai" => Ok(Self::OpenAi),
            "responses" => Ok(Self::Responses),
            _ => Err(Error::Config(
                "expected `anthropic`, `openai` or `responses`".into(),
            )),
        }
    }
}
