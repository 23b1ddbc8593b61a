//! Reads messages in Anthropic's or OpenAI's shapes into counted parts.
//!
//! Text is counted as it stands and structures as compact JSON. Ids, role markers and a provider's
//! hidden prompts are not counted, in any mode.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::tokens;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    System,
    User,
    Assistant,
    Call,
    Result,
}

#[derive(Clone, Debug)]
pub(crate) struct Part {
    pub(crate) kind: Kind,
    pub(crate) tokens: u64,
    /// The tool of a call or a result.
    pub(crate) tool: Option<String>,
}

/// A message, a content block, a tool call or an item of OpenAI's Responses API: their fields
/// hardly overlap.
#[derive(Deserialize)]
struct Item<'a> {
    role: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
    #[serde(alias = "thinking")]
    text: Option<String>,
    name: Option<String>,
    id: Option<String>,
    #[serde(alias = "tool_use_id", alias = "tool_call_id")]
    call_id: Option<String>,
    #[serde(borrow, alias = "output")]
    content: Option<&'a RawValue>,
    #[serde(borrow, alias = "arguments")]
    input: Option<&'a RawValue>,
    #[serde(borrow)]
    tool_calls: Option<Vec<Item<'a>>>,
    #[serde(borrow, alias = "function_call")]
    function: Option<Box<Item<'a>>>,
    #[serde(borrow)]
    caller: Option<Box<Item<'a>>>,
}

#[derive(Default)]
pub(crate) struct Reader {
    pub(crate) parts: Vec<Part>,
    /// Images, files and other blocks that have no text to count.
    pub(crate) uncounted: u64,
    tool_of_call: HashMap<String, String>,
    /// A script's calls and their results never reached the model.
    made_by_code: HashSet<String>,
}

impl Kind {
    pub(crate) fn is_output(self) -> bool {
        matches!(self, Self::Assistant | Self::Call)
    }
}

impl Reader {
    pub(crate) fn tokens(&self) -> u64 {
        self.parts.iter().map(|part| part.tokens).sum()
    }

    pub(crate) fn message(&mut self, message: &RawValue) -> Result<(), String> {
        let message: Item<'_> = parse(message)?;
        let speaker = match message.role.as_deref() {
            Some("system" | "developer") => Kind::System,
            Some("user") => Kind::User,
            Some("assistant") => Kind::Assistant,
            Some("tool" | "function") => {
                self.result(message);
                return Ok(());
            }
            Some(role) => return Err(format!("{role:?} is not a known role")),
            None if message.kind.is_some() => {
                self.block(Kind::Assistant, message);
                return Ok(());
            }
            None => return Err("it has no \"role\"".into()),
        };
        self.content(speaker, message.content)?;
        let calls = message.tool_calls.into_iter().flatten();
        calls
            .chain(message.function.map(|call| *call))
            .for_each(|call| self.call(call));
        Ok(())
    }

    /// A string or a list of blocks.
    pub(crate) fn content(
        &mut self,
        speaker: Kind,
        content: Option<&RawValue>,
    ) -> Result<(), String> {
        match content {
            Some(text) if text.get().starts_with('"') => {
                self.add(speaker, value_tokens(text), None)
            }
            Some(blocks) => {
                for block in parse::<Vec<Item<'_>>>(blocks)? {
                    self.block(speaker, block);
                }
            }
            None => {}
        }
        Ok(())
    }

    fn block(&mut self, speaker: Kind, block: Item<'_>) {
        let kind = block.kind.as_deref().unwrap_or_default();
        if kind.ends_with("tool_use") || kind.ends_with("_call") {
            self.call(block);
        } else if kind.ends_with("tool_result") || kind.ends_with("_call_output") {
            self.result(block);
        } else if let Some(text) = &block.text {
            self.add(speaker, tokens::of_text(text), None);
        } else {
            self.uncounted += 1;
        }
    }

    fn call(&mut self, call: Item<'_>) {
        let id = call.call_id.or(call.id).unwrap_or_default();
        if call
            .caller
            .and_then(|caller| caller.kind)
            .is_some_and(|kind| kind != "direct")
        {
            self.made_by_code.insert(id);
            return;
        }
        let (name, input) = call
            .function
            .map_or((call.name, call.input), |it| (it.name, it.input));
        let name = name.or(call.kind).unwrap_or_default();
        let tokens = tokens::of_text(&name) + input.map_or(0, value_tokens);
        self.tool_of_call.insert(id, name.clone());
        self.add(Kind::Call, tokens, Some(name));
    }

    fn result(&mut self, result: Item<'_>) {
        let id = result.call_id.unwrap_or_default();
        if self.made_by_code.contains(&id) {
            return;
        }
        let blocks = result
            .content
            .and_then(|content| parse::<Vec<Item<'_>>>(content).ok());
        let is_content = |block: &Item<'_>| {
            matches!(
                block.kind.as_deref(),
                Some("text" | "input_text" | "image" | "input_image" | "image_url" | "document")
            )
        };
        let tokens = match blocks.filter(|blocks| blocks.iter().all(is_content)) {
            Some(blocks) => {
                self.uncounted += blocks.iter().filter(|block| block.text.is_none()).count() as u64;
                blocks
                    .iter()
                    .filter_map(|block| block.text.as_deref())
                    .map(tokens::of_text)
                    .sum()
            }
            None => result.content.map_or(0, value_tokens),
        };
        self.add(
            Kind::Result,
            tokens,
            result.name.or_else(|| self.tool_of_call.get(&id).cloned()),
        );
    }

    fn add(&mut self, kind: Kind, tokens: u64, tool: Option<String>) {
        self.parts.push(Part { kind, tokens, tool });
    }
}

/// A string by its text, anything else as JSON.
fn value_tokens(value: &RawValue) -> u64 {
    parse::<String>(value).map_or_else(|_| tokens::of_json(value), |text| tokens::of_text(&text))
}

/// The error gives no position, which would be one within the fragment and not the file.
pub(crate) fn parse<'a, T: Deserialize<'a>>(json: &'a RawValue) -> Result<T, String> {
    serde_json::from_str(json.get()).map_err(|error| {
        let message = error.to_string();
        message
            .rsplit_once(" at line ")
            .map_or(&*message, |(cause, _)| cause)
            .chars()
            .take(200)
            .collect()
    })
}
