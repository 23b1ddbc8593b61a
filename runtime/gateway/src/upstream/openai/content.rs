//! The blocks of a user's message, or of a tool's result, as the parts that OpenAI's APIs have.

use serde_json::value::RawValue;
use toolcell_json::{Object, object, to_raw};

use crate::wire::{Block, Fields, Invalid, Kind, ToolResult, inner_content};

pub(super) enum Part {
    Text(String),
    /// A URL.
    Image(String),
    /// `filename` and `file_data`.
    File(Object),
    Other(Object),
}

impl Part {
    pub(super) fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// Text alone is sent as one string, which every server takes.
    pub(super) fn write_all(
        parts: &[Self],
        separator: &str,
        write: fn(&Self) -> Object,
    ) -> Box<RawValue> {
        if parts.iter().all(|part| part.text().is_some()) {
            return to_raw(&joined(parts, separator));
        }
        to_raw(&parts.iter().map(write).collect::<Vec<_>>())
    }
}

/// Neither API has a flag for a failed call, so the text says it.
pub(super) fn result_parts(result: &ToolResult) -> Result<Vec<Part>, Invalid> {
    let mut parts = parts(&result.content)?;
    if result.failed() {
        match parts.iter_mut().find(|part| part.text().is_some()) {
            Some(Part::Text(text)) => text.insert_str(0, "Error: "),
            _ => parts.push(Part::Text("Error: ".into())),
        }
    }
    Ok(parts)
}

pub(super) fn parts(blocks: &[Block]) -> Result<Vec<Part>, Invalid> {
    blocks.iter().map(part).collect()
}

pub(super) fn part(block: &Block) -> Result<Part, Invalid> {
    let fields = block.fields();
    match &**block {
        Kind::Text(text) => Ok(Part::Text(text.clone())),
        kind if kind.name() == "search_result" => {
            let title: String = fields.or_default("title")?;
            let source: String = fields.or_default("source")?;
            let body = inner_text(fields)?;
            Ok(Part::Text(format!("{title} ({source})\n{body}")))
        }
        kind => attachment(kind.name(), &fields.or_default("source")?),
    }
}

fn attachment(kind: &str, source: &Object) -> Result<Part, Invalid> {
    let text = |key| {
        let text = source.or_default::<String>(key);
        text.map_err(|invalid| invalid.at(format!("{kind}.source")))
    };
    let data_url = || {
        Ok::<_, Invalid>(format!(
            "data:{};base64,{}",
            text("media_type")?,
            text("data")?
        ))
    };
    Ok(match (kind, text("type")?.as_str()) {
        ("image", "base64") => Part::Image(data_url()?),
        ("image", "url") => Part::Image(text("url")?),
        ("document", "text") => Part::Text(text("data")?),
        ("document", "content") => Part::Text(inner_text(source)?),
        ("document", "base64") => {
            Part::File(object! {"filename": "document.pdf", "file_data": data_url()?})
        }
        (_, "") => return Err(unsupported("block", kind)),
        (_, source) => return Err(unsupported(&format!("{kind} source"), source)),
    })
}

fn inner_text(holder: &Object) -> Result<String, Invalid> {
    let blocks = inner_content(holder, "content")?.unwrap_or_default();
    let texts: Vec<&str> = blocks.iter().filter_map(|block| block.as_text()).collect();
    Ok(texts.join("\n"))
}

pub(super) fn joined(parts: &[Part], separator: &str) -> String {
    let texts: Vec<&str> = parts.iter().filter_map(Part::text).collect();
    texts.join(separator)
}

pub(super) fn unsupported(what: &str, kind: &str) -> Invalid {
    Invalid::new(format!(
        "The {what} type `{kind}` is not available with an OpenAI-compatible upstream."
    ))
}
