//! `mcp_toolset`: the tools of MCP servers that the operator configured. A URL in a request is never used.

use std::collections::HashMap;

use serde_json::value::RawValue;
use toolcell::Tool;

use super::toolset::Toolset;
use super::transcript::Transcript;
use crate::error::parse;
use crate::gateway::Gateway;
use crate::json::{Object, object, to_raw};
use crate::{ApiError, ids};

pub(super) struct McpTool {
    pub(super) server: String,
    /// The server's own name for it.
    pub(super) name: String,
    tool: Tool,
}

/// The name by which the model, and a search result, know a server's tool.
pub(super) fn model_name(server: &str, tool: &str) -> String {
    ids::portable_name(&format!("{server}__{tool}"))
}

pub(super) fn check_servers(gateway: &Gateway, fields: &Object) -> Result<(), ApiError> {
    let servers: Vec<Object> = fields
        .raw("mcp_servers")
        .map_or(Ok(Vec::new()), |json| parse(json.get(), "mcp_servers"))?;
    for (index, server) in servers.iter().enumerate() {
        server_tools(
            gateway,
            &server.text("name"),
            &format!("mcp_servers.{index}"),
        )?;
    }
    Ok(())
}

/// Replaces each `mcp_toolset` entry by ordinary tools, and says which server has each.
pub(super) fn expand(
    gateway: &Gateway,
    entries: Vec<Object>,
) -> Result<(Vec<Object>, HashMap<String, McpTool>), ApiError> {
    let (mut expanded, mut origins) = (Vec::new(), HashMap::new());
    for (index, entry) in entries.into_iter().enumerate() {
        if entry.kind() != "mcp_toolset" {
            expanded.push(entry);
            continue;
        }
        if entry.has("allowed_callers") {
            return Err(ApiError::invalid(format!(
                "tools.{index}: an `mcp_toolset` takes no allowed_callers"
            )));
        }
        let (server, configs) = (entry.text("mcp_server_name"), entry.object("configs"));
        let pinned: Option<Vec<Object>> = entry.get("tools");
        for tool in server_tools(gateway, &server, &format!("tools.{index}"))? {
            let name = tool
                .name()
                .strip_prefix(&format!("{server}__"))
                .unwrap_or(tool.name())
                .to_owned();
            let setting = |key| {
                configs
                    .object(&name)
                    .get(key)
                    .or_else(|| entry.object("default_config").get(key))
            };
            let is_listed = pinned
                .as_ref()
                .is_none_or(|pinned| pinned.iter().any(|listed| listed.text("name") == name));
            let is_allowed = gateway
                .runtime
                .policy()
                .access(tool.name(), tool.read_only(), tool.destructive())
                .allowed;
            if is_listed && is_allowed && setting("enabled").unwrap_or(true) {
                let shown_as = model_name(&server, &name);
                expanded.push(object! {
                    "name": shown_as,
                    "description": tool.description(),
                    "input_schema": tool.input_schema(),
                    "defer_loading": setting("defer_loading").unwrap_or(false),
                    "annotations": object! {"readOnlyHint": tool.read_only(), "destructiveHint": tool.destructive()},
                });
                origins.insert(
                    shown_as,
                    McpTool {
                        server: server.to_string(),
                        name,
                        tool,
                    },
                );
            }
        }
        if let Some(last) = expanded
            .iter_mut()
            .rfind(|tool| !tool.flag("defer_loading"))
        {
            last.set_some("cache_control", entry.raw("cache_control"));
        }
    }
    Ok((expanded, origins))
}

fn server_tools(gateway: &Gateway, server: &str, path: &str) -> Result<Vec<Tool>, ApiError> {
    gateway.mcp.as_ref().and_then(|servers| servers.server_tools(server)).ok_or_else(|| {
        ApiError::invalid(format!(
            "{path}: the MCP server `{server}` is not configured on this gateway, which never connects to a URL from a request"
        ))
    })
}

/// The result block of an `mcp_tool_use`.
pub(super) async fn run(
    gateway: &Gateway,
    tools: &Toolset,
    transcript: &Transcript,
    call: &Object,
) -> Object {
    let outcome = call_tool(gateway, tools, transcript, call).await;
    let failed = outcome.is_err();
    let as_text = |json: Box<RawValue>| {
        serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_owned())
    };
    let text: String = outcome.map_or_else(|message| message, as_text);
    let content: Vec<Object> = (!text.is_empty())
        .then(|| object! {"type": "text", "text": text})
        .into_iter()
        .collect();
    object! {"type": "mcp_tool_result", "tool_use_id": call.text("id"), "is_error": failed, "content": content}
}

async fn call_tool(
    gateway: &Gateway,
    tools: &Toolset,
    transcript: &Transcript,
    call: &Object,
) -> Result<Box<RawValue>, String> {
    let name_of = |call: &Object| model_name(&call.text("server_name"), &call.text("name"));
    let name = name_of(call);
    let (servers, McpTool { tool, .. }) = gateway
        .mcp
        .as_ref()
        .zip(tools.mcp.get(&name))
        .ok_or("The tool is not available.")?;
    let access = gateway
        .runtime
        .policy()
        .access(tool.name(), tool.read_only(), tool.destructive());
    if access.needs_approval {
        return Err(
            "The policy requires approval for this tool, and the gateway has nobody to ask.".into(),
        );
    }
    let blocks = transcript.exchanges().flat_map(|exchange| &exchange.model);
    let earlier = blocks.take_while(|block| block.text("id") != call.text("id"));
    let made = earlier
        .filter(|block| block.kind() == "mcp_tool_use" && name_of(block) == name)
        .count();
    if access
        .max_calls
        .is_some_and(|allowed| made as u64 >= allowed)
    {
        return Err("The policy allows no more calls of this tool.".into());
    }
    let input = to_raw(&call.object("input"));
    tool.validate(&input).map_err(|error| error.to_string())?;
    let allowed = std::time::Duration::from_secs_f64(gateway.runtime.policy().limits.call_seconds);
    tokio::time::timeout(allowed, servers.call_tool(tool.name(), &input))
        .await
        .map_err(|_| "The call timed out.")?
}
