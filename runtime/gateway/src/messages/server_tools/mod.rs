//! The tools that the gateway runs itself. Each has one file, with its definition for the model,
//! its `run`, and its result as the client gets it and as the model reads it.

pub(super) mod bash;
pub(super) mod code;
pub(super) mod editor;
mod failure;
pub(super) mod mcp;
pub(super) mod search;

use toolcell::Catalog;

use crate::ids;
use crate::wire::{Block, Invalid, Kind, Tool};
use search::Search;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ServerTool {
    Code,
    Bash,
    Editor,
    Search(Search),
    Mcp,
}

impl ServerTool {
    /// The tool that an entry of `tools` with this `type` asks for, and the name that it must have.
    pub(super) fn of_type(kind: &str) -> Option<(Self, &'static str)> {
        if code::is_version(kind) {
            return Some((Self::Code, code::NAME));
        }
        Search::of_type(kind).map(|search| (Self::Search(search), search.name()))
    }

    /// The tool that this block calls, if it is one of ours.
    pub(super) fn called_by(block: &Block) -> Option<Self> {
        match &**block {
            Kind::ServerToolUse(call) if call.name == code::NAME => Some(Self::Code),
            Kind::ServerToolUse(call) if call.name == bash::NAME => Some(Self::Bash),
            Kind::ServerToolUse(call) if call.name == editor::NAME => Some(Self::Editor),
            Kind::ServerToolUse(call) => Search::named(&call.name).map(Self::Search),
            Kind::McpToolUse { .. } => Some(Self::Mcp),
            _ => None,
        }
    }

    /// Whether it comes with code execution, and has no entry of its own in `tools`.
    pub(super) fn is_sub_tool(self) -> bool {
        matches!(self, Self::Bash | Self::Editor)
    }

    pub(super) fn runs_in_container(self) -> bool {
        self == Self::Code || self.is_sub_tool()
    }

    /// Whether a call must not run twice, so that its result is stored.
    pub(super) fn has_effects(&self) -> bool {
        !matches!(self, Self::Search(_))
    }

    /// The ordinary tool that the model is shown for an entry. An MCP server's tools are ordinary already.
    pub(super) fn definition(self, catalog: &Catalog) -> Option<Tool> {
        match self {
            Self::Code => Some(code::definition(catalog)),
            Self::Search(search) => Some(search.definition()),
            Self::Bash | Self::Editor | Self::Mcp => None,
        }
    }
}

/// A call of one of our tools as the `tool_use` that the model wrote.
pub(super) fn call_for_model(block: &Block) -> Option<Block> {
    let call = ServerTool::called_by(block).and(block.as_call())?;
    Some(block.edit(|fields| {
        let mut fields = fields.without(&["server_name"]).with("type", "tool_use");
        fields.set_some("name", mcp::name_called_by(block));
        fields.with("id", ids::for_model(&call.id))
    }))
}

/// A result of one of our tools as a `tool_result`, with the id by which the client knows its call.
pub(super) fn result_for_model(block: &Block) -> Result<Option<(&str, Block)>, Invalid> {
    let Kind::ServerResult { name, call_id } = &**block else {
        return Ok(None);
    };
    let for_model = match name.as_str() {
        code::RESULT => code::result_for_model,
        bash::RESULT => bash::result_for_model,
        editor::RESULT => editor::result_for_model,
        search::RESULT => search::result_for_model,
        mcp::RESULT => mcp::result_for_model,
        _ => return Ok(None),
    };
    Ok(Some((
        call_id,
        for_model(ids::for_model(call_id), block.fields())?,
    )))
}
