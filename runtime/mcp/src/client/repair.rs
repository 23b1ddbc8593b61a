//! Makes what it can of replies that are not quite JSON-RPC, so that no call waits for a reply
//! that has come.

use jsonc_parser::{Scanner, ScannerOptions, tokens::Token};
use rmcp::model::ErrorCode;
use serde_json::{Value, json, value::RawValue};
use toolcell_json::Object;

/// An object or array as Python's `json.dumps` writes it, as JSON. `NaN` becomes `null`, and
/// `Infinity` a number too large for a float, which loads as infinity again.
pub(super) fn non_finite_numbers(text: &str) -> Option<Box<RawValue>> {
    let has_any = text.contains("NaN") || text.contains("Infinity");
    if !(has_any && text.trim_start().starts_with(['{', '['])) {
        return None;
    }
    let (mut json, mut copied) = (String::new(), 0);
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    while let Some(token) = scanner.scan().ok()? {
        let replacement = match token {
            Token::Number("NaN") => "null",
            Token::Number("Infinity") => "1e999",
            Token::Number("-Infinity") => "-1e999",
            _ => continue,
        };
        json.extend([&text[copied..scanner.token_start()], replacement]);
        copied = scanner.token_end();
    }
    RawValue::from_string(json + &text[copied..]).ok()
}

/// If `text` was meant as a reply, an error that takes its place.
pub(super) fn error_in_place_of(text: &str) -> Option<String> {
    let id = reply_id(text)?;
    let message = match Object::parse(text) {
        Some(reply) if reply.has("error") => {
            let (plain, inner) = (reply.get("error"), reply.object("error").get("message"));
            plain
                .or(inner)
                .unwrap_or_else(|| format!("{:.500}", reply.raw("error").map_or("", RawValue::get)))
        }
        Some(_) => "its reply has no result that can be read".to_owned(),
        None => "its reply is not valid JSON".to_owned(),
    };
    let error = json!({"code": ErrorCode::INTERNAL_ERROR.0, "message": message});
    Some(json!({"jsonrpc": "2.0", "id": id, "error": error}).to_string())
}

/// Our ids are numbers. One that stands deeper than the top level is a tool's data.
fn reply_id(text: &str) -> Option<u64> {
    if !text.trim_start().starts_with('{') || !text.contains("\"jsonrpc\"") {
        return None;
    }
    let mut scanner = Scanner::new(text, &ScannerOptions::default());
    let (mut depth, mut id) = (0, None);
    let (mut previous, mut key) = (Token::Null, None);
    while let Ok(Some(token)) = scanner.scan() {
        match (&token, key.take().as_deref()) {
            (Token::OpenBrace | Token::OpenBracket, _) => depth += 1,
            (Token::CloseBrace | Token::CloseBracket, _) => depth -= 1,
            (Token::Colon, _) if depth == 1 => key = Some(previous.as_str().to_owned()),
            (_, Some("method")) => return None,
            (value, Some("id")) => id = value.as_str().parse().ok(),
            _ => {}
        }
        previous = token;
    }
    // Some SDKs write the id last, where a broken string keeps the scanner from reaching it.
    id.or_else(|| {
        let (_, last) = text.rsplit_once(',')?;
        let last: Value = serde_json::from_str(&format!("{{{last}")).ok()?;
        last["id"].to_string().trim_matches('"').parse().ok()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_numbers_are_replaced() {
        let repaired = |text| non_finite_numbers(text).map(|json| json.get().to_owned());
        assert_eq!(
            repaired(r#"{"NaN": [NaN, "a \" NaN", Infinity, -Infinity, 1.10]}"#).unwrap(),
            r#"{"NaN": [null, "a \" NaN", 1e999, -1e999, 1.10]}"#
        );
        for text in ["NaN", "[NaN] is the result", "[WARN] NaN", "{'a': NaN}"] {
            assert_eq!(repaired(text), None, "{text}");
        }
    }

    #[test]
    fn the_id_of_a_broken_reply_is_found() {
        for (text, id) in [
            (
                r#"{"jsonrpc": "2.0", "id": 7, "result": {"id": 1, "cut"#,
                Some(7),
            ),
            (
                r#"{"result": {"id": 1, "a": undefined}, "jsonrpc": "2.0", "id": "7"}"#,
                Some(7),
            ),
            (
                r#"{"result": {"text": "C:\users"}, "jsonrpc": "2.0", "id": 7}"#,
                Some(7),
            ),
            (
                r#"{"jsonrpc": "2.0", "id": 7, "method": "ping", "params": oops}"#,
                None,
            ),
            (r#"{"level": "error", "id": 7}"#, None),
            (r#"sent {"jsonrpc": "2.0", "id": 7, "result": ..."#, None),
        ] {
            assert_eq!(reply_id(text), id, "{text}");
        }
    }
}
