//! Tool calls that a server's parser missed and left in the text.

use serde_json::value::RawValue;
use toolcell_json::{Object, to_text};

use super::chunk::PartialCall;
use crate::ids::portable_name;
use crate::wire::Tool;

/// Marks that start a call anywhere in the text.
const TAGS: [&str; 3] = ["<tool_call>", "<function=", "[TOOL_CALLS]"];
/// How a reply that is nothing but a call starts, spaces aside.
const OPENINGS: [&str; 3] = ["{\"name\"", "[{\"name\"", "```json{\"name\""];

/// Lets text through as it arrives, but holds back what may turn out to be a call.
pub(super) struct TextCalls {
    enabled: bool,
    at_start: bool,
    held: String,
}

impl TextCalls {
    pub(super) fn new(enabled: bool) -> Self {
        Self {
            enabled,
            at_start: true,
            held: String::new(),
        }
    }

    /// Returns the text that is now known to be prose.
    pub(super) fn push(&mut self, text: &str) -> String {
        self.held.push_str(text);
        let prose = if self.enabled {
            self.prose_length()
        } else {
            self.held.len()
        };
        self.at_start &= prose == 0;
        self.held.drain(..prose).collect()
    }

    fn prose_length(&self) -> usize {
        let may_become = |text: &str, mark: &str| text.starts_with(mark) || mark.starts_with(text);
        if self.at_start {
            let opening: String = self
                .held
                .chars()
                .filter(|c| !c.is_whitespace())
                .take(16)
                .collect();
            if OPENINGS
                .iter()
                .chain(&TAGS)
                .any(|mark| may_become(&opening, mark))
            {
                return 0;
            }
        }
        let mut starts = self.held.match_indices(['<', '[']).map(|(at, _)| at);
        starts
            .find(|&at| TAGS.iter().any(|tag| may_become(&self.held[at..], tag)))
            .unwrap_or(self.held.len())
    }

    /// What was held back: calls if all of it is calls of these tools, and otherwise text.
    pub(super) fn finish(&mut self, tools: &[Tool]) -> (String, Vec<PartialCall>) {
        let held = std::mem::take(&mut self.held);
        match read_calls(&held, tools) {
            Some(calls) if !calls.is_empty() => (String::new(), calls),
            _ if self.at_start && held.trim().is_empty() => Default::default(),
            _ => (held, Vec::new()),
        }
    }
}

fn read_calls(mut rest: &str, tools: &[Tool]) -> Option<Vec<PartialCall>> {
    let tool = |name: &str| tools.iter().find(|tool| portable_name(&tool.name) == name);
    let mut calls = Vec::new();
    loop {
        rest = rest.trim_start();
        let wrappers = [
            "<tool_call>",
            "</tool_call>",
            "[TOOL_CALLS]",
            "```json",
            "```",
        ];
        if rest.is_empty() {
            return Some(calls);
        } else if let Some(after) = wrappers
            .iter()
            .find_map(|wrapper| rest.strip_prefix(wrapper))
        {
            rest = after;
        } else if let Some(function) = rest.strip_prefix("<function=") {
            let (name, body) = function.split_once('>')?;
            let (body, after) = body.split_once("</function>")?;
            let arguments = tagged_arguments(body, tool(name)?)?;
            calls.push(PartialCall {
                name: name.to_owned(),
                arguments,
                ..PartialCall::default()
            });
            rest = after;
        } else {
            let json = serde_json::Deserializer::from_str(rest)
                .into_iter::<&RawValue>()
                .next()?
                .ok()?
                .get();
            for call in serde_json::from_str(json)
                .ok()
                .or_else(|| Some(vec![Object::parse(json)?]))?
            {
                let name = call.text("name").into_owned();
                let arguments = call
                    .raw("arguments")
                    .or(call.raw("parameters"))?
                    .get()
                    .to_owned();
                tool(&name)?;
                calls.push(PartialCall {
                    name,
                    arguments,
                    ..PartialCall::default()
                });
            }
            rest = &rest[json.len()..];
        }
    }
}

/// Llama writes JSON between the tags; Qwen writes `<parameter=name>value</parameter>`, unquoted.
fn tagged_arguments(body: &str, tool: &Tool) -> Option<String> {
    if body.trim_start().starts_with('{') {
        return Some(body.to_owned());
    }
    let properties = tool.fields().object("input_schema").object("properties");
    let mut arguments = Object::default();
    for parameter in body.split("<parameter=").skip(1) {
        let (name, value) = parameter.split_once('>')?;
        let value = value.rsplit_once("</parameter>")?.0.trim_matches('\n');
        match serde_json::from_str::<&RawValue>(value) {
            Ok(json) if properties.object(name).kind() != "string" => arguments.set(name, json),
            _ => arguments.set(name, value),
        }
    }
    Some(to_text(&arguments))
}
