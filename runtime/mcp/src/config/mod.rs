//! The servers file.

pub(crate) mod endpoint;
mod file;
mod filter;
mod keys;
mod secrets;
#[cfg(test)]
mod tests;
mod variables;

use std::{
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use indexmap::IndexMap;
use serde_json::value::RawValue;

use self::{
    endpoint::Endpoint,
    file::{Entry, File, ToolConfig},
    filter::Filter,
    secrets::Secrets,
    variables::{Context, Expander},
};

const DEFAULT_STARTUP_SECONDS: f64 = 15.0;

/// Holds a hash of the configuration of each toolcell that this process descends from.
const ANCESTORS: &str = "TOOLCELL_MCP_ANCESTORS";

/// The servers of an `{"mcpServers": {...}}` file, with `${VAR}` taken from the environment.
#[derive(Clone, Default)]
pub struct McpConfig {
    pub(crate) servers: Vec<Arc<ServerConfig>>,
}

/// A file that cannot be used at all. What is wrong with one server is a warning of
/// [`McpServers`](crate::McpServers) instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The file cannot be read.
    #[error("cannot read {path}: {cause}")]
    #[non_exhaustive]
    Read {
        /// The path as it was given.
        path: String,
        /// What the system said.
        cause: std::io::Error,
    },
    /// The text is not JSON of the right shape.
    #[error("{0}")]
    Invalid(String),
}

pub(crate) struct ServerConfig {
    pub(crate) name: String,
    /// The servers file, if there is one.
    pub(crate) source: Option<PathBuf>,
    pub(crate) description: Option<String>,
    /// How to reach the server, or why it must not be started.
    pub(crate) endpoint: Result<Endpoint, String>,
    pub(crate) startup: Duration,
    defaults: ToolConfig,
    tools: IndexMap<String, ToolConfig>,
    filter: Filter,
    secrets: Secrets,
}

impl McpConfig {
    /// Reads the text of an `mcpServers` file.
    pub fn from_json(text: &str) -> Result<Self, ConfigError> {
        Self::parse(text, &Context::of_process(None)).map_err(ConfigError::Invalid)
    }

    /// Reads an `mcpServers` file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let context = Context::of_process(Some(path.as_ref()));
        let text = std::fs::read_to_string(&path);
        let path = path.as_ref().display().to_string();
        match text {
            Ok(text) => Self::parse(&text, &context)
                .map_err(|error| ConfigError::Invalid(format!("{path}: {error}"))),
            Err(cause) => Err(ConfigError::Read { path, cause }),
        }
    }

    fn parse(text: &str, context: &Context) -> Result<Self, String> {
        // A client's own file lists toolcell too, which would then start itself without end.
        let hash = BuildHasherDefault::<DefaultHasher>::new()
            .hash_one(text)
            .to_string();
        let ancestors = (context.environment)(ANCESTORS).unwrap_or_default();
        if ancestors.split(' ').any(|ancestor| ancestor == hash) {
            return Err("this file starts toolcell with itself: keep the servers behind toolcell in a file of their own".into());
        }
        let ancestors = format!("{ancestors} {hash}");

        let json = toolcell_json::from_jsonc(text);
        let mut file = File::parse(&json)?;
        let mut servers = Vec::new();
        for (name, mut entry) in std::mem::take(&mut file.servers) {
            let filter = Filter::new(&name, file.settings(), file.settings_of(&name));
            if !filter.is_server_off {
                let env = entry.env.get_or_insert_default();
                env.insert(ANCESTORS.into(), ancestors.as_str().into());
                let expander = Expander::new(context, &file.input_defaults);
                servers.push(Arc::new(ServerConfig::new(name, entry, filter, expander)?));
            }
        }
        Ok(Self { servers })
    }
}

/// Only the names, since the rest holds credentials.
impl fmt::Debug for McpConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_list()
            .entries(self.servers.iter().map(|server| &server.name))
            .finish()
    }
}

impl ServerConfig {
    fn new(
        name: String,
        entry: Entry,
        filter: Filter,
        mut expander: Expander,
    ) -> Result<Self, String> {
        let startup = entry.startup_seconds.unwrap_or(DEFAULT_STARTUP_SECONDS);
        if !(0.0..=3600.0).contains(&startup) {
            return Err(format!(
                "mcpServers.{name}.startup_seconds: expected 0 to 3600, not {startup}"
            ));
        }
        let endpoint = match &filter.refusal {
            Some(refusal) => Err(refusal.clone()),
            None => Endpoint::new(&entry, &mut expander),
        };
        let mut defaults = entry.default_config;
        defaults.defer_loading = defaults.defer_loading.or(entry.defer_loading);
        Ok(Self {
            name,
            source: expander.context.file.clone(),
            description: entry.description,
            endpoint,
            startup: Duration::from_secs_f64(startup),
            defaults,
            tools: entry.configs,
            filter,
            secrets: expander.secrets,
        })
    }

    pub(crate) fn is_enabled(&self, tool: &str) -> bool {
        let own = self.tools.get(tool).and_then(|config| config.enabled);
        own.or(self.defaults.enabled).unwrap_or(true) && self.filter.allows(tool)
    }

    /// To single out some tools for deferral says that the others are not deferred.
    pub(crate) fn is_deferred(&self, tool: &str, by_default: bool) -> bool {
        let own = self.tools.get(tool).and_then(|config| config.defer_loading);
        let singles_out = || {
            self.tools
                .values()
                .any(|config| config.defer_loading == Some(true))
        };
        own.or(self.defaults.defer_loading)
            .unwrap_or_else(|| by_default && !singles_out())
    }

    pub(crate) fn examples(&self, tool: &str) -> Option<&Vec<Box<RawValue>>> {
        self.tools.get(tool)?.input_examples.as_ref()
    }

    /// What seems wrong in the entry, given the names of the server's tools.
    pub(crate) fn warnings(&self, listed: &[String]) -> Vec<String> {
        let configured = self.tools.keys().filter(|name| !listed.contains(name));
        let unknown = configured.map(|name| (name.as_str(), "configs"));
        let unknown = unknown.chain(self.filter.unmatched(listed));
        let unknown =
            unknown.map(|(name, key)| format!("it has no tool {name:?}, which {key:?} names"));
        let none = "its entry has an empty list of tools to allow, so it has none";
        unknown
            .chain(self.filter.has_empty_list().then(|| none.to_owned()))
            .collect()
    }

    /// `text` under the server's name, and without its credentials.
    pub(crate) fn message(&self, text: &str) -> String {
        format!(
            "MCP server {:?}: {}",
            self.name,
            self.redact(text.to_owned())
        )
    }

    /// Errors like to quote URLs and rejected tokens, and scripts read errors.
    pub(crate) fn redact(&self, message: String) -> String {
        self.secrets.redact(message)
    }
}
