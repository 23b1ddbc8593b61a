//! `mcp_toolset`: the tools of MCP servers that the operator configured. A URL in a request is never used.

use std::collections::{HashMap, HashSet};
use std::time::Instant;

use serde_json::value::RawValue;
use toolcell::{Audit, Outcome, Policy, Runtime};
use toolcell_json::{Object, object, to_raw};
use toolcell_mcp::McpServers;

use crate::approvals::{Approver, REFUSED};
use crate::telemetry::Tracer;
use crate::wire::{Block, Fields, Invalid, Kind, Read, Tool};
use crate::{ApiError, blocking, ids};

pub(crate) const RESULT: &str = "mcp_tool_result";

pub(crate) struct McpTool {
    server: String,
    /// The server's own name for it.
    name: String,
    tool: toolcell::Tool,
}

impl McpTool {
    /// Whether it is this server's and, if a name is given, has that name there.
    pub(crate) fn is(&self, server: &str, name: Option<&str>) -> bool {
        self.server == server && name.is_none_or(|name| name == self.name)
    }

    /// A call of it, as the client sees one.
    pub(crate) fn tool_use(&self, input: &Object) -> Block {
        let id = ids::random("mcptoolu_");
        Block::ours(
            object! {"type": "mcp_tool_use", "id": id, "name": self.name, "server_name": self.server, "input": input},
        )
    }
}

/// The name by which the model, and a search result, know a server's tool.
fn model_name(server: &str, tool: &str) -> String {
    ids::portable_name(&format!("{server}__{tool}"))
}

/// The model's name for the tool that an `mcp_tool_use` calls.
pub(super) fn name_called_by(block: &Block) -> Option<String> {
    target(block).map(|(server, tool)| model_name(server, tool))
}

fn target(block: &Block) -> Option<(&str, &str)> {
    match &**block {
        Kind::McpToolUse { call, server } => Some((server, &call.name)),
        _ => None,
    }
}

/// An entry of a request's `mcp_servers`.
pub(crate) struct NamedServer {
    name: String,
    /// What its `tool_configuration` leaves on. `None` is every tool.
    allowed: Option<Vec<String>>,
}

impl Read for NamedServer {
    fn read(json: &RawValue) -> Result<Self, Invalid> {
        let entry = Object::read(json)?;
        refuse_unknown(&entry, |key| {
            key == "tool_configuration" || !is_about_tools(key)
        })?;
        let allowed = entry.within("tool_configuration", |config| {
            refuse_unknown(config, |key| matches!(key, "enabled" | "allowed_tools"))?;
            match config.optional("enabled")? {
                Some(false) => Ok(Some(Vec::new())),
                _ => config.optional("allowed_tools"),
            }
        })?;
        let name = entry.required("name")?;
        Ok(Self { name, allowed })
    }
}

impl NamedServer {
    fn hides(&self, server: &str, tool: &str) -> bool {
        let lacks_it = |allowed: &Vec<String>| !allowed.iter().any(|name| name == tool);
        self.name == server && self.allowed.as_ref().is_some_and(lacks_it)
    }
}

/// A misspelt restriction must not leave a tool on.
fn refuse_unknown(fields: &Object, is_known: impl Fn(&str) -> bool) -> Result<(), Invalid> {
    let mut keys = fields.entries().map(|(key, _)| key);
    match keys.find(|key| !is_known(key) && fields.has(key)) {
        Some(key) => {
            Err(Invalid::new("unknown field, which may be meant to restrict tools").at(key))
        }
        None => Ok(()),
    }
}

fn is_about_tools(key: &str) -> bool {
    let key = key.to_ascii_lowercase();
    key.contains("tool") || key.contains("abled")
}

/// Replaces each `mcp_toolset` entry by ordinary tools, and says which server has each.
pub(crate) fn expand(
    servers: Option<&McpServers>,
    policy: &Policy,
    named: &[NamedServer],
    mut entries: Vec<Tool>,
) -> Result<(Vec<Tool>, HashMap<String, McpTool>), Invalid> {
    for (index, NamedServer { name, .. }) in named.iter().enumerate() {
        listing(servers, name).map_err(|invalid| invalid.at(index).at("mcp_servers"))?;
        // The connector's first version has no toolsets, and offers every server that is named.
        let is_its_toolset = |entry: &Tool| entry.fields().text("mcp_server_name") == **name;
        if !entries.iter().any(is_its_toolset) {
            let toolset = object! {"type": "mcp_toolset", "mcp_server_name": name};
            entries.push(Tool::ours(toolset));
        }
    }
    let (mut expanded, mut origins) = (Vec::new(), HashMap::new());
    for (index, entry) in entries.into_iter().enumerate() {
        if entry.kind != "mcp_toolset" {
            expanded.push(entry);
            continue;
        }
        let enabled = enabled_tools(servers, policy, named, entry.fields());
        for (definition, origin) in enabled.map_err(|invalid| invalid.at(index).at("tools"))? {
            origins.insert(definition.name.clone(), origin);
            expanded.push(definition);
        }
        if let Some(last) = expanded.iter_mut().rfind(|tool| !tool.defer_loading) {
            last.take_cache_control(&entry);
        }
    }
    Ok((expanded, origins))
}

fn enabled_tools(
    servers: Option<&McpServers>,
    policy: &Policy,
    named: &[NamedServer],
    entry: &Object,
) -> Result<Vec<(Tool, McpTool)>, Invalid> {
    if entry.has("allowed_callers") {
        return Err(Invalid::new("an `mcp_toolset` takes no allowed_callers"));
    }
    refuse_unknown(entry, |key| key == "tools" || !is_about_tools(key))?;
    let server: String = entry.required("mcp_server_name")?;
    let names = |tools: Vec<Tool>| tools.iter().map(|tool| tool.name.clone()).collect();
    let pinned: Option<HashSet<String>> = entry.optional("tools")?.map(names);
    let settings = |config: &Object| {
        refuse_unknown(config, |key| matches!(key, "enabled" | "defer_loading"))?;
        Ok((
            config.optional("enabled")?,
            config.optional("defer_loading")?,
        ))
    };
    let (enabled_by_default, deferred_by_default) = entry.within("default_config", settings)?;
    let (configs, prefix) = (
        entry.or_default::<Object>("configs")?,
        format!("{server}__"),
    );
    let mut tools = Vec::new();
    for tool in listing(servers, &server)? {
        let name = tool.name().strip_prefix(&prefix).unwrap_or(tool.name());
        let config = configs.within(name, settings);
        let (enabled, deferred): (Option<bool>, Option<bool>) =
            config.map_err(|invalid| invalid.at("configs"))?;
        let is_offered = enabled.or(enabled_by_default).unwrap_or(true)
            && pinned.as_ref().is_none_or(|pinned| pinned.contains(name))
            && !named.iter().any(|entry| entry.hides(&server, name))
            && policy
                .access(tool.name(), tool.read_only(), tool.destructive())
                .allowed;
        if is_offered {
            let definition = Tool::ours(object! {
                "name": model_name(&server, name),
                "description": tool.description(),
                "input_schema": tool.input_schema(),
                "defer_loading": deferred.or(deferred_by_default).unwrap_or(false),
                "annotations": object! {"readOnlyHint": tool.read_only(), "destructiveHint": tool.destructive()},
            });
            let (server, name) = (server.clone(), name.to_owned());
            tools.push((definition, McpTool { server, name, tool }));
        }
    }
    Ok(tools)
}

fn listing(servers: Option<&McpServers>, server: &str) -> Result<Vec<toolcell::Tool>, Invalid> {
    let tools = servers.and_then(|servers| servers.server_tools(server));
    tools.ok_or_else(|| {
        Invalid::new(format!(
            "the MCP server `{server}` is not configured on this gateway, which never connects to a URL from a request"
        ))
    })
}

/// How many of the conversation's `blocks` call the same tool before `call` does.
pub(crate) fn earlier_calls<'a>(
    blocks: impl Iterator<Item = &'a Block>,
    id: &str,
    call: &Block,
) -> u64 {
    let earlier = blocks.take_while(|block| block.as_call().is_none_or(|call| call.id != id));
    earlier
        .filter(|block| target(block) == target(call))
        .count() as u64
}

/// The result block of an `mcp_tool_use`.
#[expect(clippy::too_many_arguments)]
pub(crate) async fn run(
    runtime: &Runtime,
    approver: &Approver,
    audit: &Audit,
    tracer: &Tracer,
    servers: Option<&McpServers>,
    tools: &HashMap<String, McpTool>,
    id: &str,
    call: &Block,
    earlier_calls: u64,
) -> Result<Block, ApiError> {
    let origin = name_called_by(call).and_then(|name| tools.get(&name));
    let outcome = match servers.zip(origin) {
        Some((servers, McpTool { tool, .. })) => {
            let check = {
                let (runtime, tool, call) = (runtime.clone(), tool.clone(), call.clone());
                move || authorise(runtime.policy(), &tool, &call, earlier_calls)
            };
            match blocking::run(check).await? {
                Ok((input, needs_approval)) => {
                    let caller = object! {"type": "direct"};
                    let call =
                        object! {"id": id, "name": tool.name(), "input": input, "caller": caller};
                    audit.direct_call(id, tool.name(), &input)?;
                    let span = tracer.start(|format| format.direct_call(id, tool.name(), &input));
                    let mut recorded = Outcome::Unknown;
                    let mut record = |outcome| {
                        audit.outcome(id, tool.name(), outcome);
                        recorded = outcome;
                    };
                    let value = if needs_approval && !approver.approves(call, None).await {
                        record(Outcome::Refused);
                        Err(REFUSED.into())
                    } else {
                        call_tool(servers, runtime.policy(), tool.name(), &input, record).await
                    };
                    let text = value
                        .as_ref()
                        .map_or_else(String::as_str, |json| json.get());
                    tracer.finish(span, |format| format.outcome(recorded, text));
                    value
                }
                Err(refusal) => Err(refusal),
            }
        }
        None => Err("The tool is not available.".into()),
    };
    let id = id.to_owned();
    blocking::run(move || result(&id, outcome)).await
}

/// The input, and whether the call needs approval.
fn authorise(
    policy: &Policy,
    tool: &toolcell::Tool,
    call: &Block,
    earlier_calls: u64,
) -> Result<(Box<RawValue>, bool), String> {
    let input = to_raw(&call.input().unwrap_or_default());
    match toolcell::authorise(policy, tool, &input, earlier_calls) {
        Ok(needs_approval) => Ok((input, needs_approval)),
        Err(refusal) => Err(refusal.message),
    }
}

async fn call_tool(
    servers: &McpServers,
    policy: &Policy,
    name: &str,
    input: &RawValue,
    record: impl FnOnce(Outcome),
) -> Result<Box<RawValue>, String> {
    let expires = toolcell::expiry(&policy.limits, Instant::now());
    let call = servers.call_until(name, input, Some(expires));
    let value = tokio::time::timeout_at(expires.into(), call).await;
    record(match &value {
        Ok(Ok(_)) => Outcome::Ok,
        Ok(Err(message)) if message.ends_with(toolcell::UNANSWERED) => Outcome::Unknown,
        Ok(Err(_)) if Instant::now() < expires => Outcome::Error,
        _ => Outcome::Unknown,
    });
    let value = value.map_err(|_| "The call timed out.")??;
    let checked = toolcell::check_result(&policy.limits, name, value.get().len());
    checked.map(|()| value).map_err(|refusal| refusal.message)
}

fn result(id: &str, outcome: Result<Box<RawValue>, String>) -> Block {
    let failed = outcome.is_err();
    let as_text = |json: Box<RawValue>| {
        serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_owned())
    };
    let text: String = outcome.map_or_else(|message| message, as_text);
    let content = Vec::from_iter((!text.is_empty()).then(|| Block::text(&text)));
    Block::ours(object! {"type": RESULT, "tool_use_id": id, "is_error": failed, "content": content})
}

pub(super) fn result_for_model(id: &str, result: &Object) -> Result<Block, Invalid> {
    Block::new(
        result
            .clone()
            .with("type", "tool_result")
            .with("tool_use_id", id),
    )
}
