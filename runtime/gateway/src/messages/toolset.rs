//! A request's `tools`, sorted by who sees and who runs each.

mod changed;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use indexmap::IndexMap;
use toolcell::{Catalog, Convention, Policy, Reservation, Runtime};
use toolcell_json::{Object, object, to_text};
use toolcell_mcp::McpServers;

use super::code_tools::CodeTools;
use super::request::UnreadTools;
use super::server_tools::mcp::{self, McpTool};
use super::server_tools::{ServerTool, bash, code, editor};
use super::tool_changes::Changes;
use super::tool_rules;
use crate::catalogs::Cached;
use crate::gateway::Gateway;
use crate::wire::{Block, Choice, Invalid, Read, Tool, ToolChoice};
use crate::{ApiError, blocking, ids};

#[derive(Default)]
pub(super) struct Toolset {
    digest: String,
    /// Every name in the request.
    names: HashSet<String>,
    shown: HashSet<String>,
    /// What the model is always shown.
    pub(super) declared: Vec<Tool>,
    /// Direct tools that it is shown once they are found.
    pub(super) deferred: IndexMap<String, Tool>,
    /// The client's and the MCP servers' tools that the policy allows.
    pub(super) catalog: Catalog,
    pub(super) searchable: Catalog,
    /// The cache counts `catalog` against the runtime's memory, and this counts `searchable`.
    _searchable_memory: Option<Reservation>,
    /// The tools that we run, by the name that the model knows.
    pub(super) server_tools: HashMap<String, ServerTool>,
    pub(super) mcp: HashMap<String, McpTool>,
    /// Whether the tools' descriptions tell of `$INPUT_DIR` and `$OUTPUT_DIR`.
    pub(super) explains_folders: bool,
    /// The `caller.type` of a script's calls, if any tool takes them.
    caller_version: Option<&'static str>,
    pub(super) changes: Changes,
}

/// What a toolset depends on beside its entries.
struct Settings<'a> {
    runtime: &'a Runtime,
    /// Absent for a request without code execution.
    code_tools: Option<&'a CodeTools>,
    /// The tools of MCP servers. The gateway calls them itself, so scripts cannot.
    mcp_names: HashSet<String>,
}

impl Settings<'_> {
    fn open(&self, entry: &Tool) -> Option<Tool> {
        let opened = self.code_tools?.open(entry);
        opened.filter(|_| !self.mcp_names.contains(&entry.name))
    }
}

impl AsRef<Catalog> for Toolset {
    fn as_ref(&self) -> &Catalog {
        &self.catalog
    }
}

impl Toolset {
    /// From the cache, or else read off the executor.
    pub(super) async fn load(
        gateway: &Gateway,
        tools: &Arc<UnreadTools>,
        changes: &[Block],
    ) -> Result<Arc<Cached<Self>>, ApiError> {
        let (runtime, servers) = (&gateway.runtime, gateway.mcp.as_ref());
        let (mut tools, mut mcp) = (tools.clone(), HashMap::new());
        // An MCP server's tools can change while the request's text does not.
        if tools.may_use_mcp {
            let (runtime, servers) = (runtime.clone(), servers.cloned());
            let expand = move || with_mcp_tools(&tools, runtime.policy(), servers.as_ref());
            (tools, mcp) = blocking::run(expand).await??;
        }
        let (digest, bytes) = identify(&tools, changes);
        let (runtime, code_tools) = (runtime.clone(), gateway.code_tools.clone());
        let (changes, own_digest) = (changes.to_vec(), digest.clone());
        let read = move || {
            let toolset = Self::read(&tools.json, &changes, &runtime, &code_tools, mcp)?;
            Ok(Self {
                digest: own_digest,
                _searchable_memory: Some(runtime.reserve_catalog(&toolset.searchable)?),
                ..toolset
            })
        };
        (gateway.containers.catalogs().get(&digest, bytes, read)).await
    }

    fn read(
        json: &str,
        changes: &[Block],
        runtime: &Runtime,
        code_tools: &CodeTools,
        mcp: HashMap<String, McpTool>,
    ) -> Result<Self, Invalid> {
        let entries = entries(json)?;
        if !entries.is_empty() && entries.iter().all(|entry| entry.defer_loading) {
            return Err(Invalid::new(
                "At least one tool must have defer_loading=false. All tools cannot be deferred.",
            ));
        }
        let runs_code = entries.iter().any(|entry| code::is_version(&entry.kind))
            || code::caller_version(&entries).is_some();
        let settings = Settings {
            runtime,
            code_tools: runs_code.then_some(code_tools),
            mcp_names: mcp.keys().cloned().collect(),
        };
        let tools = Self::new(&entries, &settings, mcp)?;
        if changes.is_empty() {
            return Ok(tools);
        }
        tools.after(entries, changes, &settings)
    }

    pub(super) fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// Whether the model can be shown this tool as one to call directly.
    pub(super) fn is_shown(&self, name: &str) -> bool {
        self.shown.contains(name)
    }

    /// Whether a direct call may go to the client. `allowed_callers` only steers the model,
    /// but a direct call is no way around the policy.
    pub(super) fn permits_direct_call(&self, name: &str, policy: &Policy) -> bool {
        !self.has(name)
            || self.is_shown(name)
            || (self.catalog.get(name).is_some() && !self.needs_approval(name, policy))
    }

    /// A tool that the request does not define, such as `bash`, has no hints, and the client may still run it.
    pub(super) fn needs_approval(&self, name: &str, policy: &Policy) -> bool {
        let tool = self.catalog.get(name);
        let read_only = tool.is_some_and(|tool| tool.read_only());
        let destructive = tool.is_none_or(|tool| tool.destructive());
        policy.access(name, read_only, destructive).needs_approval
    }

    pub(super) fn runs_code(&self) -> bool {
        self.server_tools.contains_key(code::NAME)
    }

    pub(super) fn for_scripts(&self) -> code::Tools<'_> {
        code::Tools {
            catalog: &self.catalog,
            digest: &self.digest,
            caller_version: self.caller_version,
            may_start: self.runs_code(),
            has_sub_tools: self.server_tools.values().any(|tool| tool.is_sub_tool()),
        }
    }

    pub(super) fn check_choice(&self, given: &ToolChoice) -> Result<(), Invalid> {
        if given.disable_parallel_tool_use && self.caller_version.is_some() {
            let reason = "not available when tools can be called from code execution";
            return Err(Invalid::new(reason).at("disable_parallel_tool_use"));
        }
        match &given.choice {
            Choice::Tool(name) if !self.is_shown(name) => {
                let reason = match self.catalog.get(name) {
                    Some(_) => "lacks `direct` in its allowed_callers",
                    None => "is not in tools",
                };
                Err(Invalid::new(format!("the tool '{name}' {reason}")).at("name"))
            }
            _ => Ok(()),
        }
    }

    fn new(
        entries: &[Tool],
        settings: &Settings<'_>,
        mcp: HashMap<String, McpTool>,
    ) -> Result<Self, Invalid> {
        let policy = settings.runtime.policy();
        let custom = entries.iter().filter(|entry| entry.is_custom()).count();
        let limit = policy.limits.tools;
        if custom as u64 > limit {
            return Err(Invalid::new(format!("at most {limit} tools are allowed")).at("tools"));
        }
        let mut tools = Self {
            server_tools: mcp
                .keys()
                .map(|name| (name.clone(), ServerTool::Mcp))
                .collect(),
            mcp,
            caller_version: code::caller_version(entries),
            ..Self::default()
        };
        for (index, entry) in entries.iter().enumerate() {
            let registered = tools.register(entry);
            registered.map_err(|invalid| invalid.at(index).at("tools"))?;
        }
        let catalog = tool_rules::catalog(entries, |entry| settings.open(entry));
        let catalog = catalog.map_err(|invalid| invalid.at("tools"))?;
        tools.catalog = (settings.runtime.catalog(&catalog)).with_convention(Convention::Hosted);
        tools.searchable = tools.catalog.filter(|tool| tool.defer_loading());

        // The service runs scripts for a request that names callers but has no code execution entry.
        if let Some(version) = tools.caller_version
            && !tools.server_tools.contains_key(code::NAME)
        {
            let implied = Tool::ours(object! {"type": version, "name": code::NAME});
            let registered = tools.register(&implied);
            registered.map_err(|invalid| invalid.at("tools"))?;
            tools.declare(&implied, policy);
        }
        entries
            .iter()
            .for_each(|entry| tools.declare(entry, policy));
        tools.declare_container(entries, settings.runtime);
        Ok(tools)
    }

    /// Adds the folders to the description of code execution, and its sub-tools after it.
    fn declare_container(&mut self, entries: &[Tool], runtime: &Runtime) {
        let at = self.declared.iter().position(|it| it.name == code::NAME);
        // With tools for scripts, a wasm prompt keeps the bytes that prompt caches already have.
        self.explains_folders = runtime.jail().is_some() || self.caller_version.is_none();
        let Some(at) = at.filter(|_| self.runs_code() && self.explains_folders) else {
            return;
        };
        let cell = self.declared[at].clone();
        let description = format!("{}\n{}", cell.description.trim_end(), code::FOLDERS);
        let described = |fields: Object| fields.with("description", &description);
        let mut shown = vec![cell.edit(|fields| described(fields.without(&["cache_control"])))];

        let is_python_only = entries.iter().any(|entry| entry.kind == code::PYTHON_ONLY);
        if let Some(jail) = runtime.jail().filter(|_| !is_python_only) {
            let temporary = match jail.namespaces {
                Ok(()) => "/tmp",
                Err(_) => "$TMPDIR (there is no /tmp)",
            };
            for (tool, definition) in [
                (ServerTool::Bash, bash::definition(temporary)),
                (ServerTool::Editor, editor::definition(temporary)),
            ] {
                // A client's own tool keeps its name.
                if self.names.insert(definition.name.clone()) {
                    self.server_tools.insert(definition.name.clone(), tool);
                    self.shown.insert(definition.name.clone());
                    shown.push(definition);
                }
            }
        }
        if let Some(last) = shown.last_mut() {
            last.take_cache_control(&cell);
        }
        self.declared.splice(at..=at, shown);
    }

    /// Checks an entry, and records its name and whether we run it.
    fn register(&mut self, entry: &Tool) -> Result<(), Invalid> {
        let name = &entry.name;
        if !name.is_empty() && !self.names.insert(name.clone()) {
            return Err(Invalid::new(format!(
                "Tool names must be unique, and `{name}` is taken"
            )));
        }
        if let Some(tool) = tool_rules::check_entry(entry)? {
            self.server_tools.insert(name.clone(), tool);
        }
        Ok(())
    }

    /// Puts an entry where the model will see it, if it will.
    fn declare(&mut self, entry: &Tool, policy: &Policy) {
        let ours = self.server_tools.get(&entry.name);
        let definition = match ours.and_then(|tool| tool.definition(&self.catalog)) {
            Some(definition) => Some(definition),
            // The upstream's own tools, such as web search, pass through.
            None if !entry.is_custom() => tool_rules::permits_typed(entry, policy)
                .then(|| entry.edit(|tool| tool.without(&["defer_loading"]))),
            None => self
                .catalog
                .get(&entry.name)
                .filter(|tool| tool.callable_directly())
                .map(|_| direct_tool(entry)),
        };
        self.shown
            .extend(definition.is_some().then(|| entry.name.clone()));
        if entry.defer_loading && entry.is_custom() {
            self.deferred
                .extend(definition.map(|definition| (entry.name.clone(), definition)));
            return;
        }
        self.declared.extend(definition);
        // The breakpoint of a tool that is not shown moves to the one before it.
        if let Some(last) = self.declared.last_mut() {
            last.take_cache_control(entry);
        }
    }
}

/// The digest that the toolset is cached under, and the size of its JSON.
fn identify(tools: &UnreadTools, changes: &[Block]) -> (String, usize) {
    if changes.is_empty() {
        return (tools.digest.clone(), tools.json.len());
    }
    let mut parts = vec!["changed", tools.digest.as_str()];
    for block in changes {
        let target = block.fields().raw("tool").map_or("", |tool| tool.get());
        parts.extend([block.name(), target]);
    }
    let bytes: usize = parts.iter().map(|part| part.len()).sum();
    (ids::digest(parts), tools.json.len() + bytes)
}

fn entries(json: &str) -> Result<Vec<Tool>, Invalid> {
    Vec::read(serde_json::from_str(json)?).map_err(|invalid| invalid.at("tools"))
}

/// The list with each `mcp_toolset` replaced by ordinary tools, and which server has each of those.
fn with_mcp_tools(
    tools: &UnreadTools,
    policy: &Policy,
    servers: Option<&McpServers>,
) -> Result<(Arc<UnreadTools>, HashMap<String, McpTool>), Invalid> {
    let entries = entries(&tools.json)?;
    let (entries, origins) = mcp::expand(servers, policy, &tools.mcp_servers, entries)?;
    let json = to_text(&entries);
    // A client could send the same list as tools of its own.
    let mut names: Vec<&str> = origins.keys().map(String::as_str).collect();
    names.sort_unstable();
    let expanded = UnreadTools {
        digest: ids::digest(["tools", &json].into_iter().chain(names)),
        json,
        mcp_servers: Vec::new(),
        may_use_mcp: false,
    };
    Ok((Arc::new(expanded), origins))
}

fn direct_tool(entry: &Tool) -> Tool {
    let ours = [
        "allowed_callers",
        "annotations",
        "defer_loading",
        "output_schema",
        "tool_use_examples",
    ];
    let mut tool = entry.fields().clone().without(&ours);
    tool.set_some("input_examples", entry.examples());
    Tool::ours(tool)
}
