//! The entries of `tools`, and `tool_choice`.

use serde_json::value::RawValue;
use toolcell_json::Object;

use super::read::{Fields, Invalid};
use super::typed::{FromFields, Typed};

pub(crate) type Tool = Typed<ToolFields>;

#[derive(Debug)]
pub(crate) struct ToolFields {
    /// Its `type`, which a client's own tool may leave out.
    pub(crate) kind: String,
    pub(crate) name: String,
    pub(crate) description: String,
    pub(crate) allowed_callers: Vec<String>,
    pub(crate) defer_loading: bool,
    pub(crate) strict: bool,
}

impl FromFields for ToolFields {
    fn from_fields(fields: &Object) -> Result<Self, Invalid> {
        Ok(Self {
            kind: fields.or_default("type")?,
            name: fields.or_default("name")?,
            description: fields.or_default("description")?,
            allowed_callers: fields.or_default("allowed_callers")?,
            defer_loading: fields.or_default("defer_loading")?,
            strict: fields.or_default("strict")?,
        })
    }
}

impl Tool {
    /// Whether the request defines it by a schema, rather than naming a type that the API knows.
    pub(crate) fn is_custom(&self) -> bool {
        matches!(self.kind.as_str(), "" | "custom")
    }

    /// Whether it is a web tool that Anthropic's API by default calls from a sandbox of its own.
    pub(crate) fn brings_a_sandbox(&self) -> bool {
        matches!(self.kind.rsplit_once('_'), Some(("web_search" | "web_fetch", date)) if date >= "20260209")
    }

    pub(crate) fn examples(&self) -> Option<&RawValue> {
        let fields = self.fields();
        fields
            .raw("input_examples")
            .or(fields.raw("tool_use_examples"))
    }

    pub(crate) fn cache_control(&self) -> Option<&RawValue> {
        self.fields().raw("cache_control")
    }

    /// Takes over the cache breakpoint of an entry that the model is not shown.
    pub(crate) fn take_cache_control(&mut self, hidden: &Self) {
        if let Some(breakpoint) = hidden.cache_control() {
            *self = self.edit(|fields| fields.with("cache_control", breakpoint));
        }
    }
}

pub(crate) type ToolChoice = Typed<ToolChoiceFields>;

#[derive(Debug)]
pub(crate) struct ToolChoiceFields {
    pub(crate) choice: Choice,
    pub(crate) disable_parallel_tool_use: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Choice {
    Auto,
    None,
    Any,
    Tool(String),
    Other,
}

impl FromFields for ToolChoiceFields {
    fn from_fields(fields: &Object) -> Result<Self, Invalid> {
        let choice = match fields.required::<String>("type")?.as_str() {
            "auto" => Choice::Auto,
            "none" => Choice::None,
            "any" => Choice::Any,
            "tool" => Choice::Tool(fields.required("name")?),
            _ => Choice::Other,
        };
        Ok(Self {
            choice,
            disable_parallel_tool_use: fields.or_default("disable_parallel_tool_use")?,
        })
    }
}
