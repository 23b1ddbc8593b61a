//! The `mcpServers` file.

use std::{
    fmt,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    path::Path,
    sync::Arc,
    time::Duration,
};

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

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
    pub(crate) description: Option<String>,
    /// How to reach the server, or why that cannot be known.
    pub(crate) endpoint: Result<Endpoint, String>,
    pub(crate) startup: Duration,
    defaults: ToolConfig,
    tools: IndexMap<String, ToolConfig>,
    /// Longest first, so that one which contains another is removed whole.
    secrets: Vec<String>,
}

pub(crate) enum Endpoint {
    Stdio(Launch),
    Http {
        url: reqwest::Url,
        headers: Vec<(String, String)>,
    },
}

pub(crate) struct Launch {
    pub(crate) command: String,
    pub(crate) args: Vec<String>,
    pub(crate) env: Vec<(String, String)>,
    pub(crate) cwd: Option<String>,
}

#[derive(Deserialize)]
#[serde(expecting = r#"{"mcpServers": {...}}"#)]
struct File {
    #[serde(rename = "mcpServers", alias = "servers")]
    servers: IndexMap<String, Entry>,
}

/// Other clients keep keys of their own here, so unknown ones are ignored.
#[derive(Default, Deserialize)]
#[serde(default, expecting = r#"an object with "command" or "url""#)]
struct Entry {
    #[serde(rename = "type")]
    kind: Option<String>,
    command: Option<String>,
    args: Option<Vec<Value>>,
    env: Option<IndexMap<String, Value>>,
    cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    url: Option<String>,
    headers: Option<IndexMap<String, Value>>,
    description: Option<String>,
    disabled: bool,
    enabled: Option<bool>,
    defer_loading: Option<bool>,
    default_config: ToolConfig,
    configs: IndexMap<String, ToolConfig>,
    startup_seconds: Option<f64>,
}

/// A misspelt `enabled` would leave a tool on, so here unknown keys are refused.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct ToolConfig {
    enabled: Option<bool>,
    defer_loading: Option<bool>,
    input_examples: Option<Vec<Box<RawValue>>>,
}

impl McpConfig {
    /// Reads the text of an `mcpServers` file.
    pub fn from_json(text: &str) -> Result<Self, ConfigError> {
        Self::parse(text, &|name| std::env::var(name).ok()).map_err(ConfigError::Invalid)
    }

    /// Reads an `mcpServers` file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let text = std::fs::read_to_string(&path);
        let path = path.as_ref().display().to_string();
        match text {
            Ok(text) => Self::from_json(&text)
                .map_err(|error| ConfigError::Invalid(format!("{path}: {error}"))),
            Err(cause) => Err(ConfigError::Read { path, cause }),
        }
    }

    fn parse(text: &str, environment: &dyn Fn(&str) -> Option<String>) -> Result<Self, String> {
        // A client's own file lists toolcell too, which would then start itself without end.
        let hash = BuildHasherDefault::<DefaultHasher>::new()
            .hash_one(text)
            .to_string();
        let ancestors = environment(ANCESTORS).unwrap_or_default();
        if ancestors.split(' ').any(|ancestor| ancestor == hash) {
            return Err("this file starts toolcell with itself: keep the servers behind toolcell in a file of their own".into());
        }
        let ancestors = format!("{ancestors} {hash}");

        let mut reader = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}'));
        let file: File =
            serde_path_to_error::deserialize(&mut reader).map_err(|error| error.to_string())?;
        reader.end().map_err(|error| error.to_string())?;
        let servers = file
            .servers
            .into_iter()
            .filter(|(_, entry)| !entry.disabled && entry.enabled != Some(false));
        let servers = servers.map(|(name, mut entry)| {
            entry
                .env
                .get_or_insert_default()
                .insert(ANCESTORS.into(), ancestors.as_str().into());
            ServerConfig::new(name, entry, environment).map(Arc::new)
        });
        Ok(Self {
            servers: servers.collect::<Result<_, _>>()?,
        })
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
        environment: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, String> {
        let startup = entry.startup_seconds.unwrap_or(DEFAULT_STARTUP_SECONDS);
        if !(0.0..=3600.0).contains(&startup) {
            return Err(format!(
                "mcpServers.{name}.startup_seconds: expected 0 to 3600, not {startup}"
            ));
        }
        let mut expander = Expander {
            environment,
            secrets: Vec::new(),
        };
        let endpoint = expander.endpoint(&entry);
        let mut secrets = expander.secrets;
        // Shorter values, such as a port or "true", would be found in innocent text.
        secrets.retain(|secret| secret.len() >= 6);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let mut defaults = entry.default_config;
        defaults.defer_loading = defaults.defer_loading.or(entry.defer_loading);
        Ok(Self {
            name,
            description: entry.description,
            endpoint,
            startup: Duration::from_secs_f64(startup),
            defaults,
            tools: entry.configs,
            secrets,
        })
    }

    pub(crate) fn is_enabled(&self, tool: &str) -> bool {
        let own = self.tools.get(tool).and_then(|config| config.enabled);
        own.or(self.defaults.enabled).unwrap_or(true)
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

    pub(crate) fn configured_tools(&self) -> impl Iterator<Item = &String> {
        self.tools.keys()
    }

    /// Errors like to quote URLs and rejected tokens, and scripts read errors.
    pub(crate) fn redact(&self, message: String) -> String {
        self.secrets.iter().fold(message, |message, secret| {
            message.replace(secret, "[hidden]")
        })
    }
}

/// Expands variables, and notes the values that may be credentials.
struct Expander<'a> {
    environment: &'a dyn Fn(&str) -> Option<String>,
    secrets: Vec<String>,
}

impl Expander<'_> {
    fn endpoint(&mut self, entry: &Entry) -> Result<Endpoint, String> {
        match (&entry.command, &entry.url) {
            _ if entry.kind.as_deref() == Some("sse") => Err(
                r#"it has "type": "sse", but only stdio and streamable HTTP are supported"#.into(),
            ),
            (Some(command), None) => {
                let args = entry.args.iter().flatten().map(|arg| self.scalar(arg));
                Ok(Endpoint::Stdio(Launch {
                    args: args.collect::<Result<_, _>>()?,
                    command: self.expand(command)?,
                    env: self.pairs(&entry.env)?,
                    cwd: entry
                        .cwd
                        .as_deref()
                        .map(|cwd| self.expand(cwd))
                        .transpose()?,
                }))
            }
            (None, Some(url)) => {
                let url = self.expand(url)?;
                let parsed = reqwest::Url::parse(&url)
                    .ok()
                    .filter(|url| matches!(url.scheme(), "http" | "https"));
                let parsed = parsed.ok_or(r#"its "url" is not an http or https URL"#)?;
                let parts = [Some(parsed.as_str()), parsed.query(), parsed.password()];
                self.secrets
                    .extend(parts.into_iter().flatten().map(str::to_owned));
                self.secrets
                    .extend(parsed.query_pairs().map(|(_, value)| value.into_owned()));
                Ok(Endpoint::Http {
                    url: parsed,
                    headers: self.pairs(&entry.headers)?,
                })
            }
            _ => Err(r#"it needs either "command" or "url""#.into()),
        }
    }

    fn pairs(
        &mut self,
        pairs: &Option<IndexMap<String, Value>>,
    ) -> Result<Vec<(String, String)>, String> {
        let pair = |(name, value): (&String, _)| {
            let value = self.scalar(value)?;
            self.note(name, &value);
            Ok((name.clone(), value))
        };
        pairs.iter().flatten().map(pair).collect()
    }

    fn note(&mut self, name: &str, value: &str) {
        let name = name.to_ascii_uppercase();
        let marks = [
            "AUTH",
            "COOKIE",
            "CREDENTIAL",
            "DSN",
            "KEY",
            "PASS",
            "SECRET",
            "TOKEN",
            "URI",
            "URL",
        ];
        if marks.iter().any(|mark| name.contains(mark)) {
            // The last word is the token of "Bearer ...".
            self.secrets.extend(
                [value]
                    .into_iter()
                    .chain(value.rsplit(' ').next())
                    .map(str::to_owned),
            );
        }
    }

    /// People write ports and flags without quotes.
    fn scalar(&mut self, value: &Value) -> Result<String, String> {
        match value {
            Value::String(text) => self.expand(text),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => Err(r#"the values of its "args", "env" and "headers" must be strings"#.into()),
        }
    }

    /// Replaces `${VAR}`, `${env:VAR}` and `${VAR:-default}`.
    fn expand(&mut self, mut text: &str) -> Result<String, String> {
        let mut expanded = String::new();
        while let Some((before, rest)) = text.split_once("${")
            && let Some((reference, after)) = rest.split_once('}')
        {
            let (name, default) = reference
                .split_once(":-")
                .map_or((reference, None), |(n, d)| (n, Some(d)));
            let name = name.strip_prefix("env:").unwrap_or(name);
            let value =
                (self.environment)(name).filter(|value| default.is_none() || !value.is_empty());
            let value = value.as_deref().or(default);
            let value =
                value.ok_or_else(|| format!("the environment variable {name} is not set"))?;
            self.note(name, value);
            expanded.extend([before, value]);
            text = after;
        }
        Ok(expanded + text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn server(entry: &str) -> Result<Arc<ServerConfig>, String> {
        let environment = |name: &str| (name == "TOKEN").then(|| "s3cret${X}".to_owned());
        let text = format!("\u{feff}{{\"mcpServers\":\r\n{{\"s\": {entry}}}}}");
        Ok(McpConfig::parse(&text, &environment)?.servers.remove(0))
    }

    #[test]
    fn variables_expand_once() {
        let config = server(
            r#"{"command": "x", "args": ["-${TOKEN}-${env:TOKEN}", "${NO:-é}", "$HOME ${", 80]}"#,
        )
        .unwrap();
        let Ok(Endpoint::Stdio(launch)) = &config.endpoint else {
            panic!()
        };
        assert_eq!(
            launch.args,
            ["-s3cret${X}-s3cret${X}", "é", "$HOME ${", "80"]
        );
    }

    #[test]
    fn a_fault_of_one_server_is_not_a_fault_of_the_file() {
        let fault = |entry| {
            server(entry)
                .unwrap()
                .endpoint
                .as_ref()
                .err()
                .unwrap()
                .clone()
        };
        assert_eq!(
            fault(r#"{"command": "${NO}"}"#),
            "the environment variable NO is not set"
        );
        assert_eq!(fault("{}"), r#"it needs either "command" or "url""#);
        assert_eq!(
            fault(r#"{"url": "localhost:80"}"#),
            r#"its "url" is not an http or https URL"#
        );
    }

    #[test]
    fn errors_name_the_place() {
        let error = server(r#"{"configs": {"rm": {"enable": false}}}"#)
            .err()
            .unwrap();
        assert!(
            error.starts_with("mcpServers.s.configs.rm.enable: unknown field"),
            "{error}"
        );
        assert!(
            McpConfig::from_json("{}")
                .unwrap_err()
                .to_string()
                .contains("mcpServers")
        );
        assert!(server(r#"{"startup_seconds": -1}"#).is_err());
    }

    #[test]
    fn a_tools_own_config_beats_the_default() {
        let config = server(
            r#"{"default_config": {"enabled": false, "defer_loading": true},
                "configs": {"a": {"enabled": true}, "b": {"defer_loading": false}}}"#,
        )
        .unwrap();
        let settings = |tool| (config.is_enabled(tool), config.is_deferred(tool, false));
        assert_eq!(
            ["a", "b", "c"].map(settings),
            [(true, true), (false, false), (false, true)]
        );

        assert!(server("{}").unwrap().is_deferred("a", true));
        assert!(
            !server(r#"{"configs": {"b": {"defer_loading": true}}}"#)
                .unwrap()
                .is_deferred("a", true)
        );
    }

    #[test]
    fn credentials_are_hidden() {
        let config = server(
            r#"{"url": "http://h/?k=abcdefg", "headers": {"Authorization": "Bearer 1234567"}}"#,
        )
        .unwrap();
        let message = config.redact("http://h/?k=abcdefg refused 1234567 and abcdefg".into());
        assert_eq!(message, "[hidden] refused [hidden] and [hidden]");
    }
}
