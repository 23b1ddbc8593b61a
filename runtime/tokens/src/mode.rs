//! The four ways to offer a model the same tools.

use std::fmt;
use std::str::FromStr;

use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use toolcell::Tool;

pub(crate) const CODE_TOOL: &str = "code_execution";
pub(crate) const SEARCH_TOOL: &str = "tool_search_tool_bm25";
const CODE_VERSION: &str = "code_execution_20260120";

/// How tools are offered to the model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Mode {
    /// Every definition and every result is in the context. Independent calls are parallel.
    Direct,
    /// Definitions are loaded when a search finds them.
    Search,
    /// A script makes the calls, and the model sees what it prints.
    Code,
    /// A script calls the tools that a search found.
    SearchCode,
}

/// How a conversation departs from the ideal one.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Variant {
    Ideal,
    WithoutExamples,
    /// No tool has an output schema, and the scripted model's first guess at a result is wrong.
    WrongGuess,
}

impl Variant {
    /// What follows the name of a mode.
    pub(crate) fn suffix(self) -> &'static str {
        match self {
            Self::Ideal => "",
            Self::WithoutExamples => " without examples",
            Self::WrongGuess => " with a wrong guess",
        }
    }
}

/// One entry of a request's `tools`.
#[derive(Serialize)]
pub(crate) struct Entry<'a> {
    name: &'a str,
    description: &'a str,
    input_schema: &'a RawValue,
    #[serde(skip_serializing_if = "Option::is_none")]
    output_schema: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    input_examples: &'a [Box<RawValue>],
    #[serde(skip_serializing_if = "Option::is_none")]
    allowed_callers: Option<[&'static str; 1]>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    defer_loading: bool,
}

impl Mode {
    /// The baseline first.
    pub const ALL: [Self; 4] = [Self::Direct, Self::Search, Self::Code, Self::SearchCode];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Search => "search",
            Self::Code => "code",
            Self::SearchCode => "search+code",
        }
    }

    pub(crate) fn searches(self) -> bool {
        matches!(self, Self::Search | Self::SearchCode)
    }

    pub(crate) fn runs_code(self) -> bool {
        matches!(self, Self::Code | Self::SearchCode)
    }

    /// Model APIs take no output schema, so only scripts are told it, and only they pay for it.
    pub(crate) fn entry(self, tool: &Tool) -> Entry<'_> {
        Entry {
            name: tool.name(),
            description: tool.description(),
            input_schema: tool.input_schema(),
            output_schema: tool.output_schema().filter(|_| self.runs_code()),
            input_examples: tool.input_examples(),
            allowed_callers: self.runs_code().then_some([CODE_VERSION]),
            defer_loading: self.searches(),
        }
    }

    /// A request's `tools`, as a client of the gateway writes them.
    pub(crate) fn request_tools(self, tools: &[Tool], variant: Variant) -> Vec<Box<RawValue>> {
        let server_tools = [
            self.runs_code().then_some((CODE_VERSION, CODE_TOOL)),
            self.searches()
                .then_some(("tool_search_tool_bm25_20251119", SEARCH_TOOL)),
        ];
        let server_tools = server_tools.into_iter().flatten();
        let server_tools = server_tools
            .map(|(kind, name)| to_raw_value(&serde_json::json!({"type": kind, "name": name})));
        let entries = tools.iter().map(|tool| {
            let mut entry = self.entry(tool);
            match variant {
                Variant::Ideal => {}
                Variant::WithoutExamples => entry.input_examples = &[],
                Variant::WrongGuess => entry.output_schema = None,
            }
            to_raw_value(&entry)
        });
        server_tools
            .chain(entries)
            .map(|entry| entry.expect("an entry is JSON"))
            .collect()
    }
}

impl FromStr for Mode {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let mode = Self::ALL.into_iter().find(|mode| mode.name() == name);
        mode.ok_or("the modes are direct, search, code and search+code")
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.name())
    }
}

impl Serialize for Mode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}
