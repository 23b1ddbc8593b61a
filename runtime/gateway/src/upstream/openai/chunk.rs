//! A chat completion, or one chunk of its stream, as types.
//!
//! What the model wrote must have its documented type. Hints such as `index` and `stop_reason` have
//! other types on some servers, and then count as absent.

use serde_json::value::RawValue;
use toolcell_json::Object;

use super::state::{Extras, extras};
use crate::wire::{Block, Fields, Invalid, Read, inner_content};

/// The fields of a message that are read here, or that only a response may have.
const MESSAGE_FIELDS: [&str; 7] = [
    "annotations",
    "audio",
    "content",
    "function_call",
    "refusal",
    "role",
    "tool_calls",
];

/// The first of a chunk's `choices`.
#[derive(Default)]
pub(super) struct Choice {
    /// False for a whole message, whose calls are whole too.
    pub(super) is_delta: bool,
    pub(super) parts: Vec<Part>,
    pub(super) extras: Extras,
    pub(super) annotations: Vec<Object>,
    pub(super) calls: Vec<PartialCall>,
    pub(super) finish_reason: String,
    /// The stop sequence that was met, which only vLLM names.
    pub(super) stop_sequence: Option<String>,
}

pub(super) enum Part {
    /// The name of the message's field that it came in, and its text.
    Reasoning(&'static str, String),
    /// May hold calls that the server's parser missed.
    Text(String),
    Refusal(String),
    /// A content part of another type, as a block.
    Other(Block),
}

#[derive(Default)]
pub(super) struct PartialCall {
    pub(super) index: Option<u64>,
    pub(super) id: String,
    pub(super) name: String,
    pub(super) arguments: String,
    pub(super) extras: Extras,
}

impl Read for Choice {
    fn read(json: &RawValue) -> Result<Self, Invalid> {
        let choice = Object::read(json)?;
        let is_delta = choice.has("delta");
        let key = if is_delta { "delta" } else { "message" };
        let (parts, calls, extras, annotations) = choice.within(key, |said| {
            let mut extras = extras(said, &MESSAGE_FIELDS);
            let parts = parts(said, &mut extras)?;
            let annotations: Vec<Object> = said.get("annotations").unwrap_or_default();
            Ok((parts, said.or_default("tool_calls")?, extras, annotations))
        })?;
        Ok(Self {
            is_delta,
            parts,
            extras,
            annotations,
            calls,
            finish_reason: choice.or_default("finish_reason")?,
            stop_sequence: choice.get("stop_reason"),
        })
    }
}

/// Takes the readable reasoning out of `extras`.
fn parts(said: &Object, extras: &mut Extras) -> Result<Vec<Part>, Invalid> {
    let reasoning = ["reasoning_content", "reasoning"]
        .into_iter()
        .find_map(|field| {
            let text = extras.get(field)?.as_str()?.to_owned();
            extras.remove(field);
            Some(Part::Reasoning(field, text))
        });
    let mut parts = Vec::from_iter(reasoning);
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
                let texts = inner_content(&part, "thinking")?.unwrap_or_default();
                let text = texts.iter().filter_map(|text| text.as_text()).collect();
                Self::Reasoning("content", text)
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
            let inner = extras(function, &["name", "arguments"]);
            let mut extras = extras(&call, &["index", "id", "type", "function"]);
            extras.extend((!inner.is_empty()).then(|| ("function".to_owned(), inner.into())));
            Ok(Self {
                index: call.get("index"),
                id: call.text("id").into_owned(),
                extras,
                name: function.or_default("name")?,
                arguments,
            })
        })
    }
}
