//! Reads the `tool_result` blocks that clients send.

use std::collections::HashMap;

use serde_json::value::RawValue;
use toolcell_checkpoint::ReplyKind;

use crate::{Call, Reply};

/// What a `tool_result` block says. Each front end decides whether it takes more than text.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ToolResult {
    /// The content's text, or else its JSON.
    pub text: String,
    /// Whether the content is absent, a string or a list of `text` blocks.
    pub is_text: bool,
    /// Whether the tool failed.
    pub failed: bool,
}

impl ToolResult {
    /// Takes the block's fields of these names. `status` is empty if it has none.
    pub fn read(content: Option<&RawValue>, is_error: bool, status: &str) -> Self {
        let json = content.map_or(r#""""#, RawValue::get);
        let text = string(json).or_else(|| joined_blocks(json));
        Self {
            is_text: text.is_some(),
            text: text.unwrap_or_else(|| json.to_owned()),
            failed: is_error || status == "failed",
        }
    }

    /// The reply to `call`: an error, a `str` or a value.
    pub fn reply(&self, call: &Call) -> Reply {
        let kind = match (self.failed, self.is_text) {
            (true, _) => ReplyKind::Failed,
            (false, true) => ReplyKind::Text,
            (false, false) => ReplyKind::Json,
        };
        call.answer(kind, self.text.as_str())
    }
}

fn string(json: &str) -> Option<String> {
    serde_json::from_str(json).ok()
}

fn joined_blocks(json: &str) -> Option<String> {
    let text_of = |block: &HashMap<String, &RawValue>| {
        let field = |name| string(block.get(name)?.get());
        field("text").filter(|_| field("type").is_some_and(|kind| kind == "text"))
    };
    let blocks: Vec<_> = serde_json::from_str(json).ok()?;
    let texts: Vec<_> = blocks.iter().map(text_of).collect::<Option<_>>()?;
    Some(texts.join("\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(content: &str) -> ToolResult {
        ToolResult::read(Some(serde_json::from_str(content).unwrap()), false, "")
    }

    #[test]
    fn strings_and_text_blocks_are_text() {
        let blocks =
            r#"[{"type": "text", "text": "a", "citations": []}, {"text": "b", "type": "text"}]"#;
        for (content, text) in [(r#""\u00e9""#, "é"), (blocks, "a\nb"), ("[]", "")] {
            let result = read(content);
            assert_eq!((&*result.text, result.is_text), (text, true));
        }
        assert_eq!(ToolResult::read(None, false, ""), read(r#""""#));
    }

    #[test]
    fn other_content_stays_json_as_it_was_written() {
        for content in [
            "null",
            r#"{"b": 1.50, "a": 12345678901234567890123}"#,
            r#"[{"type": "text", "text": "a"}, {"type": "image"}]"#,
            r#"[{"text": "a"}]"#,
            r#""half a pair: \ud83d""#,
        ] {
            let result = read(content);
            assert_eq!((&*result.text, result.is_text), (content, false));
        }
    }

    #[test]
    fn either_field_marks_a_failure() {
        let fails = |is_error, status| {
            let result = ToolResult::read(None, is_error, status);
            result.reply(&Call::for_test(0, false)).is_error()
        };
        assert!(fails(true, "completed") && fails(false, "failed"));
        assert!(!fails(false, "completed"));
    }
}
