//! Turns a tool's result into the value that a script gets.

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use toolcell_json::Members;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CallResult<'a> {
    #[serde(borrow)]
    content: Option<Vec<&'a RawValue>>,
    structured_content: Option<&'a RawValue>,
    is_error: Option<bool>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Block<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    text: Option<&'a RawValue>,
}

/// The value of the `result` of a `tools/call`, or the tool's own message if it failed.
pub(super) fn value(result: &str) -> Result<Box<RawValue>, String> {
    let malformed = |error| format!("its result is malformed: {error}");
    let result: CallResult = serde_json::from_str(result).map_err(malformed)?;
    let blocks = result.content.unwrap_or_default();
    if result.is_error == Some(true) {
        let mut lines: Vec<_> = blocks.into_iter().map(describe).collect();
        if lines.is_empty() {
            lines.push(
                result
                    .structured_content
                    .map_or("the tool failed and gave no reason", RawValue::get)
                    .into(),
            );
        }
        return Err(lines.join("\n"));
    }
    match (result.structured_content, blocks.as_slice()) {
        (Some(structured), _) => with_attachments(structured, blocks),
        (None, []) => to_raw_value(&()),
        (None, [block]) => Ok(block_value(block)),
        (None, _) => to_raw_value(&blocks.into_iter().map(block_value).collect::<Vec<_>>()),
    }
    .map_err(malformed)
}

/// The JSON string of a text block.
fn text_of(block: &RawValue) -> Option<&RawValue> {
    let block: Block = serde_json::from_str(block.get()).ok()?;
    block.text.filter(|_| block.kind == "text")
}

fn block_value(block: &RawValue) -> Box<RawValue> {
    let Some(text) = text_of(block) else {
        return block.to_owned();
    };
    let parsed = serde_json::from_str(text.get()).and_then(RawValue::from_string);
    parsed.unwrap_or_else(|_| text.to_owned())
}

/// Text beside structured content repeats it, but images and resources do not.
fn with_attachments(
    structured: &RawValue,
    mut blocks: Vec<&RawValue>,
) -> serde_json::Result<Box<RawValue>> {
    blocks.retain(|block| text_of(block).is_none());
    if blocks.is_empty() {
        return Ok(structured.to_owned());
    }
    let attachments = to_raw_value(&blocks)?;
    let members = serde_json::from_str::<Members>(structured.get()).ok();
    let mut members = members
        .filter(|members| !members.contains_key("_attachments"))
        .unwrap_or_else(|| [("result".into(), structured)].into());
    members.insert("_attachments".into(), &attachments);
    to_raw_value(&members)
}

fn describe(block: &RawValue) -> String {
    let text = text_of(block).and_then(|text| serde_json::from_str(text.get()).ok());
    text.unwrap_or_else(|| match serde_json::from_str::<Block>(block.get()) {
        Ok(Block { kind, .. }) if kind == "image" || kind == "audio" => format!("[{kind}]"),
        _ => block.get().to_owned(),
    })
}

#[cfg(test)]
mod tests {
    const IMAGE: &str = r#"{"type":"image","data":"AA==","mimeType":"image/png"}"#;

    fn value(members: &str) -> Result<String, String> {
        super::value(&format!("{{{members}}}")).map(|value| value.get().to_owned())
    }

    fn text(text: &str) -> String {
        serde_json::json!({"type": "text", "text": text}).to_string()
    }

    #[test]
    fn text_is_parsed_if_it_is_json() {
        let exact = r#"{"z": 123456789012345678901234567890, "a": 1.10}"#;
        for (given, expected) in [
            (exact, exact),
            (" 7\n", "7"),
            ("007", r#""007""#),
            ("", r#""""#),
        ] {
            assert_eq!(
                value(&format!(r#""content":[{}]"#, text(given))).unwrap(),
                expected
            );
        }
        assert_eq!(value(r#""content":[]"#).unwrap(), "null");
    }

    #[test]
    fn no_block_is_dropped() {
        let content = format!(r#""content":[{},{IMAGE}]"#, text("hi"));
        assert_eq!(value(&content).unwrap(), format!(r#"["hi",{IMAGE}]"#));
        let beside =
            |structured| value(&format!(r#"{content},"structuredContent":{structured}"#)).unwrap();
        assert_eq!(
            beside(r#"{"z":1,"a":2}"#),
            format!(r#"{{"z":1,"a":2,"_attachments":[{IMAGE}]}}"#)
        );
        assert_eq!(
            beside("[1]"),
            format!(r#"{{"result":[1],"_attachments":[{IMAGE}]}}"#)
        );
        assert_eq!(
            value(&format!(r#"{content},"isError":true"#)).unwrap_err(),
            "hi\n[image]"
        );
    }

    #[test]
    fn a_failure_always_has_a_message() {
        assert_eq!(
            value(r#""isError":true,"structuredContent":{"code":4}"#).unwrap_err(),
            r#"{"code":4}"#
        );
        assert_eq!(
            value(r#""isError":true"#).unwrap_err(),
            "the tool failed and gave no reason"
        );
    }
}
