//! `tool_addition` and `tool_removal`, by which system messages change the tools in mid-conversation.
//!
//! Scripts and searches get the tools as they are after the last change. The model keeps the list
//! that it began with and is told of each change in its place, so that no earlier prompt changes.

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use toolcell::Catalog;
use toolcell_json::Object;

use super::server_tools::mcp::McpTool;
use crate::wire::{Block, Fields, Invalid, Tool};

pub(super) fn is_change(block: &Block) -> bool {
    matches!(block.name(), "tool_addition" | "tool_removal")
}

/// What one block does to the request's entries.
pub(super) enum Edit {
    Define(Tool),
    /// Offers entries that were deferred or removed.
    Load(Vec<Tool>),
    Remove(Vec<String>),
    /// It names no entry, so only the upstream can know what it means.
    Unknown,
}

/// The entries of `tools` and of the changes so far, by name, and whether each is on offer.
pub(super) struct Entries(IndexMap<String, (Tool, bool)>);

impl Entries {
    pub(super) fn new(entries: impl IntoIterator<Item = Tool>) -> Self {
        let keyed = |entry: Tool| (key(&entry), (entry, true));
        Self(entries.into_iter().map(keyed).collect())
    }

    pub(super) fn apply(
        &mut self,
        block: &Block,
        mcp: &HashMap<String, McpTool>,
    ) -> Result<Edit, Invalid> {
        let is_addition = block.name() == "tool_addition";
        let target: Object = block.fields().required("tool")?;
        let read = match &*target.kind() {
            "tool_definition" if is_addition => self.define(&target, mcp),
            _ => self.refer(&target, is_addition, mcp),
        };
        read.map_err(|invalid| invalid.at("tool"))
    }

    pub(super) fn on_offer(self) -> Vec<Tool> {
        let entries = self.0.into_values();
        entries
            .filter_map(|(entry, is_offered)| is_offered.then_some(entry))
            .collect()
    }

    fn define(&mut self, target: &Object, mcp: &HashMap<String, McpTool>) -> Result<Edit, Invalid> {
        let entry: Tool = target.required("definition")?;
        if entry.kind == "mcp_toolset" || mcp.contains_key(&entry.name) {
            return Err(Invalid::new(
                "this gateway takes an MCP server's tools only from `tools`. Defer them there, and add them by reference",
            ));
        }
        let earlier = self.0.insert(key(&entry), (entry.clone(), true));
        // The model may have seen the definition that this replaces, so it cannot be left to a search.
        Ok(Edit::Define(match earlier {
            Some(_) => undeferred(&entry),
            None => entry,
        }))
    }

    fn refer(
        &mut self,
        target: &Object,
        is_addition: bool,
        mcp: &HashMap<String, McpTool>,
    ) -> Result<Edit, Invalid> {
        let mut names: Vec<String> = match &*target.kind() {
            "tool_reference" => vec![target.required("name")?],
            "mcp_tool_reference" | "mcp_toolset_reference" => {
                let server: String = target.required("server_name")?;
                let name: Option<String> = target.optional("name")?;
                let meant = mcp.iter().filter(|(_, it)| it.is(&server, name.as_deref()));
                let mut names: Vec<String> = meant.map(|(name, _)| name.clone()).collect();
                names.sort_unstable();
                // The upstream knows no MCP server, and a tool that the policy denies is not here.
                if names.is_empty() {
                    return Ok(Edit::Remove(names));
                }
                names
            }
            _ => Vec::new(),
        };
        names.retain(|name| self.0.contains_key(name));
        let mut loaded = Vec::new();
        for name in &names {
            let (entry, is_offered) = &mut self.0[name.as_str()];
            *is_offered = is_addition;
            loaded.push(undeferred(entry));
        }
        Ok(match is_addition {
            _ if names.is_empty() => Edit::Unknown,
            true => Edit::Load(loaded),
            false => Edit::Remove(names),
        })
    }
}

/// Some of the API's own tools have a type and no name.
fn key(entry: &Tool) -> String {
    match entry.name.as_str() {
        "" => format!("type {}", entry.kind),
        name => name.to_owned(),
    }
}

fn undeferred(entry: &Tool) -> Tool {
    entry.edit(|fields| fields.without(&["defer_loading"]))
}

/// What the model is told of one block.
#[derive(Default)]
pub(super) struct Change {
    /// Tools that it may now call directly.
    pub(super) added: Vec<Tool>,
    /// Whether it has been sent their definitions, or they are deferred.
    pub(super) is_by_reference: bool,
    /// Tools that it may no longer call directly.
    pub(super) removed: Vec<String>,
    /// What has changed for scripts.
    pub(super) note: Option<String>,
    /// Whether the block goes to the upstream as it is.
    pub(super) is_unknown: bool,
}

/// What a toolset keeps of the changes that led to it.
#[derive(Default)]
pub(super) struct Changes {
    /// One for each block, in order.
    pub(super) list: Vec<Change>,
    /// The names whose last change removed them.
    pub(super) removed: HashSet<String>,
    /// For each name that changed, a catalog with its first definition. Earlier searches showed that one.
    pub(super) first_defined: HashMap<String, Catalog>,
    /// The tools that the model could call directly at any time.
    pub(super) ever_shown: HashSet<String>,
}
