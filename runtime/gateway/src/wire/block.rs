//! Content blocks.

use serde::{Deserialize, Deserializer};
use toolcell_json::{Object, object};

use super::read::{Fields, Invalid, Read};
use super::typed::{FromFields, Typed};

pub(crate) type Block = Typed<Kind>;

#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Text(String),
    Thinking(String),
    ToolUse(Call),
    ServerToolUse(Call),
    McpToolUse {
        call: Call,
        server: String,
    },
    ToolResult(ToolResult),
    /// The result of a server tool, ours or the upstream's. The tool's own file reads the rest.
    ServerResult {
        name: String,
        call_id: String,
    },
    /// The name of a tool that a search found.
    ToolReference(String),
    /// Any other type, by its name.
    Other(String),
}

#[derive(Clone, Debug)]
pub(crate) struct Call {
    pub(crate) id: String,
    pub(crate) name: String,
    /// The id of the code execution call whose script made this one.
    pub(crate) script: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct ToolResult {
    pub(crate) call_id: String,
    pub(crate) content: Vec<Block>,
    pub(crate) is_error: Option<bool>,
    pub(crate) status: Option<String>,
}

impl FromFields for Kind {
    fn from_fields(fields: &Object) -> Result<Self, Invalid> {
        let name: String = fields.required("type")?;
        Ok(match name.as_str() {
            "thinking" => Self::Thinking(fields.or_default("thinking")?),
            "tool_use" => Self::ToolUse(Call::from_fields(fields)?),
            "server_tool_use" => Self::ServerToolUse(Call::from_fields(fields)?),
            "mcp_tool_use" => Self::McpToolUse {
                call: Call::from_fields(fields)?,
                server: fields.required("server_name")?,
            },
            "tool_result" => Self::ToolResult(ToolResult {
                call_id: fields.required("tool_use_id")?,
                content: inner_content(fields, "content")?.unwrap_or_default(),
                is_error: fields.optional("is_error")?,
                status: fields.optional("status")?,
            }),
            _ => match fields.optional("tool_use_id")? {
                Some(call_id) => Self::ServerResult { name, call_id },
                None => Self::inner(name, fields)?,
            },
        })
    }
}

impl Kind {
    /// The kinds that a block can have inside another. None holds blocks, which bounds the recursion.
    fn inner(name: String, fields: &Object) -> Result<Self, Invalid> {
        Ok(match name.as_str() {
            "" => return Err(Invalid::missing("type")),
            "text" => Self::Text(fields.or_default("text")?),
            "tool_reference" => Self::ToolReference(fields.required("tool_name")?),
            _ => Self::Other(name),
        })
    }

    /// The block's `type`.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Text(_) => "text",
            Self::Thinking(_) => "thinking",
            Self::ToolUse(_) => "tool_use",
            Self::ServerToolUse(_) => "server_tool_use",
            Self::McpToolUse { .. } => "mcp_tool_use",
            Self::ToolResult(_) => "tool_result",
            Self::ToolReference(_) => "tool_reference",
            Self::ServerResult { name, .. } | Self::Other(name) => name,
        }
    }

    pub(crate) fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub(crate) fn as_reference(&self) -> Option<&str> {
        match self {
            Self::ToolReference(name) => Some(name),
            _ => None,
        }
    }

    /// The call, whoever runs its tool.
    pub(crate) fn as_call(&self) -> Option<&Call> {
        match self {
            Self::ToolUse(call) | Self::ServerToolUse(call) | Self::McpToolUse { call, .. } => {
                Some(call)
            }
            _ => None,
        }
    }
}

impl FromFields for Call {
    fn from_fields(fields: &Object) -> Result<Self, Invalid> {
        let script = fields.within("caller", |caller| {
            let kind: String = caller.or_default("type")?;
            let is_script = kind.starts_with("code_execution");
            is_script.then(|| caller.required("tool_id")).transpose()
        })?;
        Ok(Self {
            id: fields.required("id")?,
            name: fields.required("name")?,
            script,
        })
    }
}

impl ToolResult {
    pub(crate) fn failed(&self) -> bool {
        self.is_error == Some(true) || self.status.as_deref() == Some("failed")
    }

    /// The tools that it refers to, if it is the result of a search.
    pub(crate) fn references(&self) -> impl Iterator<Item = &str> {
        self.content.iter().filter_map(|block| block.as_reference())
    }
}

impl Block {
    pub(crate) fn text(text: &str) -> Self {
        let fields = object! {"type": "text", "text": text};
        Self::from_parts(Kind::Text(text.into()), fields)
    }

    pub(crate) fn tool_reference(name: &str) -> Self {
        Self::ours(object! {"type": "tool_reference", "tool_name": name})
    }

    pub(crate) fn tool_result(call_id: &str, text: &str, failed: bool) -> Self {
        let mut fields = object! {"type": "tool_result", "content": text, "tool_use_id": call_id};
        fields.set_some("is_error", failed.then_some(true));
        Self::ours(fields)
    }

    /// A server tool's result, as the client gets it.
    pub(crate) fn server_result(result_type: &str, call_id: &str, content: &Object) -> Self {
        Self::ours(object! {"type": result_type, "tool_use_id": call_id, "content": content})
    }

    /// A call's arguments, or `None` if the model did not write an object.
    pub(crate) fn input(&self) -> Option<Object> {
        self.fields().get("input")
    }

    /// The same block as one that the gateway only passes on.
    pub(crate) fn passed_on(&self) -> Self {
        Self::from_parts(Kind::Other(self.name().into()), self.fields().clone())
    }

    /// Undoes what an SDK does to a block that it sends back: reordered keys and added nulls.
    /// `notes` are fields that were added for the client, and do not affect the block's kind.
    pub(crate) fn normalized(&self, notes: &[&str]) -> Self {
        let fields = self.fields().clone().without(notes).normalized();
        Self::from_parts(Kind::clone(self), fields)
    }
}

/// For blocks in the store. The release that stored one may have checked less, so none is refused.
impl<'de> Deserialize<'de> for Block {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let fields = Object::deserialize(deserializer)?;
        let kind = Kind::from_fields(&fields).unwrap_or_else(|_| Kind::Other(fields.kind().into()));
        Ok(Self::from_parts(kind, fields))
    }
}

/// The blocks at `key`, where a string is short for one text block.
pub(crate) fn content(holder: &Object, key: &str) -> Result<Option<Vec<Block>>, Invalid> {
    read_blocks(holder, key, Kind::from_fields)
}

/// As [`content`], for the blocks inside a block.
pub(crate) fn inner_content(holder: &Object, key: &str) -> Result<Option<Vec<Block>>, Invalid> {
    read_blocks(holder, key, |fields| {
        Kind::inner(fields.required("type")?, fields)
    })
}

fn read_blocks(
    holder: &Object,
    key: &str,
    read_kind: fn(&Object) -> Result<Kind, Invalid>,
) -> Result<Option<Vec<Block>>, Invalid> {
    let Some(json) = holder.raw(key) else {
        return Ok(None);
    };
    let objects = match json.get().as_bytes()[0] {
        b'"' => Ok(vec![object! {"type": "text", "text": json}]),
        b'[' => Vec::<Object>::read(json),
        _ => Err(Invalid::new(
            "a string or a list of content blocks is required",
        )),
    };
    let block = |(index, fields): (usize, Object)| match read_kind(&fields) {
        Ok(kind) => Ok(Block::from_parts(kind, fields)),
        Err(invalid) => Err(invalid.at(index)),
    };
    let blocks = objects.and_then(|objects| objects.into_iter().enumerate().map(block).collect());
    blocks.map(Some).map_err(|invalid| invalid.at(key))
}
