//! A request's `tools`, sorted by who sees and who runs each.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use indexmap::IndexMap;
use toolcell::{Catalog, Convention, Policy};

use super::mcp::{self, McpTool};
use super::tool_rules::{self, CALLER_2025, CALLER_2026, CODE_VERSIONS};
use super::transcript::ServerTool;
use super::{Request, prompt, search};
use crate::error::parse;
use crate::gateway::Gateway;
use crate::json::{Object, object, to_text};
use crate::{ApiError, ids};

/// The cache holds toolsets of this much JSON, each counted as at least [`SMALLEST_ENTRY`].
const CACHE_BYTES: usize = 32 << 20;
const SMALLEST_ENTRY: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Toolset {
    pub(super) digest: String,
    /// Every name in the request.
    pub(super) names: HashSet<String>,
    shown: HashSet<String>,
    /// What the model is always shown.
    pub(super) declared: Vec<Object>,
    /// Direct tools that it is shown once they are found.
    pub(super) deferred: IndexMap<String, Object>,
    /// The client's and the MCP servers' tools that the policy allows.
    pub(super) catalog: Catalog,
    pub(super) searchable: Catalog,
    /// The tools that we run, by the name that the model knows.
    pub(super) server_tools: HashMap<String, ServerTool>,
    pub(super) mcp: HashMap<String, McpTool>,
    /// The `caller.type` of a script's calls, if any tool takes them.
    pub(super) caller_version: Option<&'static str>,
}

impl Toolset {
    /// Whether the model can be shown this tool as one to call directly.
    pub(super) fn is_shown(&self, name: &str) -> bool {
        self.shown.contains(name)
    }

    /// Whether a direct call may go to the client. `allowed_callers` only steers the model,
    /// but a direct call is no way around the policy.
    pub(super) fn permits_direct_call(&self, name: &str, policy: &Policy) -> bool {
        let is_free = |tool: &toolcell::Tool| {
            !policy
                .access(name, tool.read_only(), tool.destructive())
                .needs_approval
        };
        !self.names.contains(name)
            || self.is_shown(name)
            || self.catalog.get(name).is_some_and(is_free)
    }

    fn new(
        entries: Vec<Object>,
        policy: &Policy,
        mcp: HashMap<String, McpTool>,
    ) -> Result<Self, ApiError> {
        let limit = policy.limits.tools;
        if entries.iter().filter(|entry| is_client_tool(entry)).count() as u64 > limit {
            return Err(ApiError::invalid(format!(
                "tools: at most {limit} tools are allowed"
            )));
        }
        if !entries.is_empty() && entries.iter().all(|entry| entry.flag("defer_loading")) {
            return Err(ApiError::invalid(
                "At least one tool must have defer_loading=false. All tools cannot be deferred.",
            ));
        }
        let server_tools = mcp
            .keys()
            .map(|name| (name.clone(), ServerTool::Mcp))
            .collect();
        let mut tools = Self {
            mcp,
            server_tools,
            ..Self::default()
        };
        let mut callers = HashSet::new();
        for (index, entry) in entries.iter().enumerate() {
            callers.extend(tools.admit(entry, &format!("tools.{index}"))?);
        }
        let runs_2025 =
            callers.len() == 1 || entries.iter().any(|entry| entry.kind() == CALLER_2025);
        let version = if runs_2025 && callers.contains(CALLER_2025) {
            CALLER_2025
        } else {
            CALLER_2026
        };
        tools.caller_version = (!callers.is_empty()).then_some(version);

        let client_tools: Vec<&Object> = entries
            .iter()
            .filter(|entry| is_client_tool(entry))
            .collect();
        let catalog = Catalog::from_json_opt_in(&to_text(&client_tools));
        let catalog = catalog.map_err(|error| ApiError::invalid(format!("tools: {error}")))?;
        tools.catalog = catalog
            .with_policy(policy)
            .with_convention(Convention::Hosted);
        tools.searchable = tools.catalog.filter(|tool| tool.defer_loading());

        // The service runs scripts for a request that names callers but has no code execution entry.
        if !callers.is_empty()
            && !entries
                .iter()
                .any(|entry| CODE_VERSIONS.contains(&&*entry.kind()))
        {
            let implied = object! {"type": version, "name": "code_execution"};
            tools.admit(&implied, "tools")?;
            tools.declare(implied);
        }
        entries.into_iter().for_each(|entry| tools.declare(entry));
        Ok(tools)
    }

    /// Checks an entry and records its name. Returns the versions of code that may call it.
    fn admit(&mut self, entry: &Object, path: &str) -> Result<Vec<String>, ApiError> {
        let refuse = |message: String| Err(ApiError::invalid(format!("{path}: {message}")));
        let (kind, name) = (entry.kind(), entry.text("name"));
        if entry.flag("defer_loading") && entry.has("cache_control") {
            return refuse("a tool cannot have both defer_loading=true and cache_control".into());
        }
        if !name.is_empty() && !self.names.insert(name.to_string()) {
            return refuse(format!("Tool names must be unique, and `{name}` is taken"));
        }
        let callers = tool_rules::code_callers(entry, path)?;
        if is_client_tool(entry) {
            tool_rules::check_client_tool(entry, !callers.is_empty(), path)?;
            return Ok(callers);
        }
        let family = kind.trim_end_matches("_20251119");
        let family = if CODE_VERSIONS.contains(&&*kind) {
            "code_execution"
        } else {
            family
        };
        let runs_on_server = ServerTool::named(family).is_some()
            || kind.starts_with("web_search_")
            || kind.starts_with("web_fetch_");
        if runs_on_server && tool_rules::examples(entry).is_some() {
            return refuse(format!("the server tool `{kind}` takes no input_examples"));
        }
        match ServerTool::named(family) {
            Some(_) if name != family => {
                return refuse(format!("the name of a `{kind}` tool must be '{family}'"));
            }
            Some(tool) if kind != "code_execution" => {
                self.server_tools.insert(name.to_string(), tool);
            }
            _ if kind.contains("code_execution") || kind.starts_with("tool_search") => {
                return refuse(format!("this gateway does not offer `{kind}`"));
            }
            _ if !callers.is_empty() => {
                return refuse(format!("`{kind}` cannot be called from code execution"));
            }
            _ => {}
        }
        Ok(Vec::new())
    }

    /// Puts an entry where the model will see it, if it will.
    fn declare(&mut self, entry: Object) {
        let name = entry.text("name").into_owned();
        let definition = match self.server_tools.get(&name) {
            Some(ServerTool::Code) => Some(code_tool(&self.catalog)),
            Some(tool @ (ServerTool::Bm25 | ServerTool::Regex)) => {
                Some(search::definition(*tool, &name))
            }
            // The upstream's own tools, such as web search, pass through.
            _ if !is_client_tool(&entry) => Some(entry.clone().without(&["defer_loading"])),
            _ => self
                .catalog
                .get(&name)
                .filter(|tool| tool.callable_directly())
                .map(|_| direct_tool(&entry)),
        };
        self.shown
            .extend(definition.is_some().then(|| name.clone()));
        if entry.flag("defer_loading") && is_client_tool(&entry) {
            self.deferred
                .extend(definition.map(|definition| (name, definition)));
            return;
        }
        self.declared.extend(definition);
        // The breakpoint of a tool that is not shown moves to the one before it.
        if let Some(last) = self.declared.last_mut() {
            last.set_some("cache_control", entry.raw("cache_control"));
        }
    }
}

fn is_client_tool(entry: &Object) -> bool {
    matches!(&*entry.kind(), "" | "custom")
}

fn code_tool(catalog: &Catalog) -> Object {
    let tool = catalog.code_tool();
    object! {"name": "code_execution", "description": tool.description(), "input_schema": tool.input_schema()}
}

fn direct_tool(entry: &Object) -> Object {
    let ours = [
        "allowed_callers",
        "annotations",
        "defer_loading",
        "output_schema",
        "tool_use_examples",
    ];
    let mut tool = entry.clone().without(&ours);
    tool.set_some("input_examples", tool_rules::examples(entry));
    tool
}

/// Clients send the same tools with every request, and reading thousands of them takes time.
#[derive(Default)]
pub(crate) struct ToolsetCache(Mutex<IndexMap<String, (Arc<Toolset>, usize)>>);

impl ToolsetCache {
    /// The request's tools, checked against the rest of it.
    pub(super) async fn get(
        &self,
        gateway: &Gateway,
        request: &Request,
    ) -> Result<Arc<Toolset>, ApiError> {
        mcp::check_servers(gateway, &request.fields)?;
        let json = request
            .fields
            .raw("tools")
            .map_or("[]", |tools| tools.get());
        // An MCP server's tools can change while the request's text does not.
        let expanded = json
            .contains("mcp_toolset")
            .then(|| mcp::expand(gateway, parse(json, "tools")?))
            .transpose()?;
        let (json, mcp) = expanded.map_or_else(
            || (json.to_owned(), HashMap::new()),
            |(entries, mcp)| (to_text(&entries), mcp),
        );
        let digest = ids::digest([json.as_str(), &mcp.len().to_string()]);
        let cached = self.entries().get(&digest).cloned();
        let (tools, size) = match cached {
            Some(cached) => cached,
            None => {
                let (policy, digest, size) =
                    (gateway.runtime.policy().clone(), digest.clone(), json.len());
                let build = move || {
                    Toolset::new(parse(&json, "tools")?, &policy, mcp)
                        .map(|tools| Toolset { digest, ..tools })
                };
                let built = tokio::task::spawn_blocking(build).await;
                (
                    Arc::new(built.map_err(|_| ApiError::new(500, "Reading the tools failed."))??),
                    size,
                )
            }
        };
        self.insert(digest, tools.clone(), size.max(SMALLEST_ENTRY));

        tool_rules::check_choice(&request.fields.object("tool_choice"), &tools)?;
        prompt::check_references(&tools, &request.history.transcript)?;
        if request.history.changes_tools
            && !(tools.server_tools.is_empty() && tools.deferred.is_empty())
        {
            let message = "messages: this gateway does not offer `tool_addition` and `tool_removal` beside code execution or deferred tools. Change `tools` instead.";
            return Err(ApiError::invalid(message));
        }
        Ok(tools)
    }

    fn insert(&self, digest: String, tools: Arc<Toolset>, size: usize) {
        let mut entries = self.entries();
        // The least recently used comes first.
        entries.shift_remove(&digest);
        entries.insert(digest, (tools, size));
        while entries.len() > 1
            && entries.values().map(|(_, size)| size).sum::<usize>() > CACHE_BYTES
        {
            entries.shift_remove_index(0);
        }
    }

    fn entries(&self) -> MutexGuard<'_, IndexMap<String, (Arc<Toolset>, usize)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
