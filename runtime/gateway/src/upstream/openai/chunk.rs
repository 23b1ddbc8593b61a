//! A chat completion, or one chunk of its stream, as types.
//!
//! What the model wrote must have its documented type. Hints such as `index` and `stop_reason` have
//! other types on some servers, and then count as absent.

use serde_json::value::RawValue;
use toolcell_json::{Object, object};

use crate::wire::{Block, Fields, Invalid, Read, inner_content};

/// The first of a chunk's `choices`.
#[derive(Default)]
pub(super) struct Choice {
    /// False for a whole message, whose calls are whole too.
    pub(super) is_delta: bool,
    pub(super) parts: Vec<Part>,
    pub(super) calls: Vec<PartialCall>,
    pub(super) finish_reason: String,
    /// The stop sequence that was met, which only vLLM names.
    pub(super) stop_sequence: Option<String>,
}

pub(super) enum Part {
    /// Its error counts only if the client asked for thinking.
    Reasoning(Result<String, Invalid>),
    /// May hold calls that the server's parser missed.
    Text(String),
    Refusal(String),
    /// A content part of another type, as a block.
    Other(Block),
}

#[derive(Default)]
pub(super) struct PartialCall {
    pub(super) index: Option<u64>,
    pub(super) name: String,
    pub(super) arguments: String,
}

impl Read for Choice {
    fn read(json: &RawValue) -> Result<Self, Invalid> {
        let choice = Object::read(json)?;
        let is_delta = choice.has("delta");
        let (parts, calls) = choice.within(if is_delta { "delta" } else { "message" }, |said| {
            Ok((parts(said)?, said.or_default("tool_calls")?))
        })?;
        Ok(Self {
            is_delta,
            parts,
            calls,
            finish_reason: choice.or_default("finish_reason")?,
            stop_sequence: choice.get("stop_reason"),
        })
    }
}

fn parts(said: &Object) -> Result<Vec<Part>, Invalid> {
    let reasoning = said.optional("reasoning_content").transpose();
    let reasoning = reasoning.unwrap_or_else(|| said.or_default("reasoning"));
    let mut parts = vec![Part::Reasoning(reasoning)];
    match said.raw("content") {
        Some(list) if list.get().starts_with('[') => {
            parts.extend(said.required::<Vec<Part>>("content")?);
        }
        _ => parts.push(Part::Text(said.or_default("content")?)),
    }
    parts.push(Part::Refusal(said.or_default("refusal")?));
    Ok(parts)
}

impl Read for Part {
    fn read(json: &RawValue) -> Result<Self, Invalid> {
        let part = Object::read(json)?;
        if let Some(text) = part.optional("text")? {
            return Ok(Self::Text(text));
        }
        Ok(match part.required::<String>("type")?.as_str() {
            "text" => Self::Text(String::new()),
            "refusal" => Self::Refusal(part.or_default("refusal")?),
            // Mistral's, which holds text parts.
            "thinking" => {
                let texts = inner_content(&part, "thinking").map(Option::unwrap_or_default);
                Self::Reasoning(
                    texts.map(|texts| texts.iter().filter_map(|text| text.as_text()).collect()),
                )
            }
            _ => Self::Other(Block::new(part)?),
        })
    }
}

impl Read for PartialCall {
    fn read(json: &RawValue) -> Result<Self, Invalid> {
        let call = Object::read(json)?;
        call.within("function", |function| {
            // Some servers give the arguments as an object, not as its text.
            let arguments = match function.raw("arguments").map(RawValue::get) {
                Some(json) if !json.starts_with('"') => json.to_owned(),
                _ => function.or_default("arguments")?,
            };
            Ok(Self {
                index: call.get("index"),
                name: function.or_default("name")?,
                arguments,
            })
        })
    }
}

/// A completion's `usage` in the terms of the Messages API, whose input count leaves cached tokens out.
pub(super) fn usage(usage: &Object) -> Object {
    let count = |key| usage.get::<u64>(key).unwrap_or(0);
    let cached: Option<u64> = usage.object("prompt_tokens_details").get("cached_tokens");
    let input = count("prompt_tokens").saturating_sub(cached.unwrap_or(0));
    let mut usage = object! {"input_tokens": input, "output_tokens": count("completion_tokens")};
    usage.set_some("cache_read_input_tokens", cached);
    usage
}
