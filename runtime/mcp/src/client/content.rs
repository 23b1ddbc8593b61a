//! Turns a tool's result into the value that a script gets.

use std::collections::HashSet;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};
use toolcell_json::{Members, canonical, compact};

use super::repair;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CallResult<'a> {
    #[serde(borrow)]
    content: Option<Vec<&'a RawValue>>,
    /// Drafts of the protocol had the second name.
    #[serde(alias = "toolResult")]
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
        let details = result.structured_content.filter(|details| {
            let details = canonical(details);
            !blocks
                .iter()
                .any(|block| canonical(&block_value(block)) == details)
        });
        let mut lines: Vec<_> = blocks.into_iter().map(describe).collect();
        lines.extend(details.map(RawValue::to_string));
        if lines.is_empty() {
            lines.push("the tool failed and gave no reason".into());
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
    let parsed = serde_json::from_str::<String>(text.get())
        .ok()
        .and_then(|text| {
            let parsed = serde_json::from_str(&text).ok();
            parsed.or_else(|| repair::non_finite_numbers(&text))
        });
    parsed.unwrap_or_else(|| text.to_owned())
}

/// Leaves out the text that only repeats the structured content. SDKs write there the whole value,
/// or the string or each item of the list that they wrapped in it.
fn drop_repeats(structured: &RawValue, blocks: &mut Vec<&RawValue>) {
    // The usual case needs no tree of the result.
    let whole = compact(structured.get());
    blocks.retain(|block| text_of(block).is_none() || compact(block_value(block).get()) != whole);
    if blocks.iter().all(|block| text_of(block).is_none()) {
        return;
    }
    let members: Members = serde_json::from_str(structured.get()).unwrap_or_default();
    let values = members.into_values().chain([structured]);
    let with_items = |value| {
        let items: Vec<&RawValue> = serde_json::from_str(RawValue::get(value)).unwrap_or_default();
        items.into_iter().chain([value])
    };
    let parts: HashSet<String> = values.flat_map(with_items).map(canonical).collect();
    blocks.retain(|block| {
        let has = |value: &RawValue| parts.contains(&canonical(value));
        !text_of(block)
            .is_some_and(|text| text.get() == r#""""# || has(text) || has(&block_value(block)))
    });
}

fn with_attachments(
    structured: &RawValue,
    mut blocks: Vec<&RawValue>,
) -> serde_json::Result<Box<RawValue>> {
    if !blocks.is_empty() {
        drop_repeats(structured, &mut blocks);
    }
    if blocks.is_empty() {
        return Ok(structured.to_owned());
    }
    let attachments = to_raw_value(&blocks.into_iter().map(block_value).collect::<Vec<_>>())?;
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
            format!(r#"{{"z":1,"a":2,"_attachments":["hi",{IMAGE}]}}"#)
        );
        assert_eq!(
            beside("[1]"),
            format!(r#"{{"result":[1],"_attachments":["hi",{IMAGE}]}}"#)
        );
        assert_eq!(
            value(&format!(r#"{content},"isError":true"#)).unwrap_err(),
            "hi\n[image]"
        );
    }

    #[test]
    fn text_that_repeats_structured_content_is_left_out() {
        for (texts, structured) in [
            (&["{\n  \"é\": 1\n}"][..], r#"{"\u00e9":1}"#),
            (&[r#"{"b": 1.0, "a": NaN}"#], r#"{"a":null,"b":1}"#),
            (&["42"], r#"{"result":"42"}"#),
            (&["a line"], r#"{"content":"a line","bytes":6}"#),
            (&["one", r#"{"n": 2}"#], r#"{"result":["one",{"n":2}]}"#),
            (&["1", "2", ""], "[1,2]"),
        ] {
            let content = Vec::from_iter(texts.iter().copied().map(text)).join(",");
            let members = format!(r#""content":[{content}],"structuredContent":{structured}"#);
            assert_eq!(value(&members).unwrap(), structured);
        }
    }

    #[test]
    fn a_failure_has_its_details_once() {
        let failure = |message| {
            let content = format!(r#""content":[{}]"#, text(message));
            value(&format!(
                r#"{content},"isError":true,"structuredContent":{{"code":4}}"#
            ))
            .unwrap_err()
        };
        assert_eq!(failure("Refused."), "Refused.\n{\"code\":4}");
        assert_eq!(failure(r#"{"code": 4}"#), r#"{"code": 4}"#);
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
