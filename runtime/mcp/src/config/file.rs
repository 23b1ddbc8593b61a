//! The shape of a servers file, under the names that the various clients give its keys.

use std::collections::HashMap;

use indexmap::IndexMap;
use jsonc_parser::ast::{self, ObjectProp};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

/// The keys that may hold the servers. Keep them the same as the names of [`Servers::servers`].
const SERVER_KEYS: [&str; 5] = [
    "mcpServers",
    "servers",
    "mcp_servers",
    "context_servers",
    "amp.mcpServers",
];

pub(super) struct File<'a> {
    pub(super) servers: IndexMap<String, Entry>,
    /// The defaults of VS Code's `inputs`, by id.
    pub(super) input_defaults: HashMap<String, String>,
    /// The file and its servers once more, with the keys that [`Entry`] skips or that repeat.
    root: ast::Object<'a>,
    entries: ast::Object<'a>,
}

#[derive(Deserialize)]
#[serde(expecting = r#"{"mcpServers": {...}}"#)]
struct Servers {
    #[serde(rename = "mcpServers", alias = "servers", alias = "mcp_servers")]
    #[serde(alias = "context_servers", alias = "amp.mcpServers")]
    servers: IndexMap<String, Entry>,
    #[serde(default)]
    inputs: Value,
}

/// An editor's settings file, which keeps everything about MCP under one key.
#[derive(Deserialize)]
struct UnderMcp<T> {
    mcp: T,
}

/// Other clients keep keys of their own here. Unknown ones are left to the filter.
#[derive(Default, Deserialize)]
#[serde(default, expecting = r#"an object with "command" or "url""#)]
pub(super) struct Entry {
    #[serde(rename = "type")]
    pub(super) kind: Option<String>,
    /// A program, or a list of a program and its arguments.
    pub(super) command: Value,
    pub(super) args: Option<Vec<Value>>,
    #[serde(alias = "environment")]
    pub(super) env: Option<IndexMap<String, Value>>,
    #[serde(rename = "envFile", alias = "env_file")]
    pub(super) env_file: Option<String>,
    pub(super) cwd: Option<String>,
    #[serde(alias = "serverUrl", alias = "httpUrl")]
    pub(super) url: Option<String>,
    #[serde(alias = "http_headers")]
    pub(super) headers: Option<IndexMap<String, Value>>,
    pub(super) oauth: Value,
    /// Cursor's name for `oauth`.
    pub(super) auth: Value,
    pub(super) description: Option<String>,
    pub(super) defer_loading: Option<bool>,
    pub(super) default_config: ToolConfig,
    pub(super) configs: IndexMap<String, ToolConfig>,
    pub(super) startup_seconds: Option<f64>,
}

/// A misspelt `enabled` would leave a tool on, so here unknown keys are refused.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(super) struct ToolConfig {
    pub(super) enabled: Option<bool>,
    pub(super) defer_loading: Option<bool>,
    pub(super) input_examples: Option<Vec<Box<RawValue>>>,
}

impl<'a> File<'a> {
    pub(super) fn parse(json: &'a str) -> Result<Self, String> {
        if json.trim().is_empty() {
            return Err(r#"it is empty: expected {"mcpServers": {...}}"#.into());
        }
        serde_json::from_str::<&RawValue>(json)
            .map_err(|error| format!("it is not JSON: {error}"))?;
        let parsed = jsonc_parser::parse_to_ast(json, &Default::default(), &Default::default());
        let Some(ast::Value::Object(root)) = parsed.map_err(|error| error.to_string())?.value
        else {
            return Err(r#"expected {"mcpServers": {...}}"#.into());
        };

        let servers_in = |object: &ast::Object<'a>| {
            SERVER_KEYS
                .iter()
                .find_map(|key| object.get_object(key))
                .cloned()
        };
        let under_mcp = root
            .get_object("mcp")
            .filter(|_| servers_in(&root).is_none());
        let (Servers { servers, inputs }, entries) = match under_mcp {
            None => (read(json)?, servers_in(&root)),
            Some(mcp) if servers_in(mcp).is_some() => {
                (read::<UnderMcp<_>>(json)?.mcp, servers_in(mcp))
            }
            Some(mcp) => {
                let (servers, inputs) = (read::<UnderMcp<_>>(json)?.mcp, Value::Null);
                (Servers { servers, inputs }, Some(mcp.clone()))
            }
        };
        let default = |input: &Value| {
            let text = |key: &str| input[key].as_str().map(str::to_owned);
            text("id").zip(text("default"))
        };
        Ok(Self {
            servers,
            input_defaults: inputs
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(default)
                .collect(),
            entries: entries.ok_or("expected an object of servers")?,
            root,
        })
    }

    /// The file's keys beside its servers.
    pub(super) fn settings(&self) -> impl Iterator<Item = &ObjectProp<'a>> {
        let settings = self.root.properties.iter();
        settings.filter(|setting| !SERVER_KEYS.contains(&setting.name.as_str()))
    }

    /// The keys of one server's entry.
    pub(super) fn settings_of(&self, server: &str) -> impl Iterator<Item = &ObjectProp<'a>> {
        let entries = self.entries.properties.iter();
        entries
            .filter(move |entry| entry.name.as_str() == server)
            .filter_map(|entry| entry.value.as_object())
            .flat_map(|entry| &entry.properties)
    }
}

fn read<T: DeserializeOwned>(json: &str) -> Result<T, String> {
    let mut reader = serde_json::Deserializer::from_str(json);
    serde_path_to_error::deserialize(&mut reader).map_err(|error| error.to_string())
}
