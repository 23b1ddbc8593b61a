//! JSON as text: its tokens, and ways to spell it.

use serde::Serialize;
use serde_json::value::RawValue;

/// Each bracket, comma, colon, string (with its quotes), number and keyword, as written.
pub fn tokens(json: &RawValue) -> impl Iterator<Item = &str> {
    split_tokens(json.get())
}

/// As [`tokens`], unchecked: text that is not JSON gives meaningless tokens, but no panic.
pub fn split_tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let bytes = rest.as_bytes();
        let mut end = 1;
        match bytes.first()? {
            b'{' | b'}' | b'[' | b']' | b',' | b':' => {}
            b'"' => {
                while end < bytes.len() && bytes[end] != b'"' {
                    end += if bytes[end] == b'\\' { 2 } else { 1 };
                }
                end = bytes.len().min(end + 1);
            }
            _ => {
                while end < bytes.len() && !matches!(bytes[end], b',' | b'}' | b']' | ..=b' ') {
                    end += 1;
                }
            }
        }
        let token;
        (token, rest) = rest.split_at(end);
        Some(token)
    })
}

/// The same JSON with no whitespace between tokens. Strings keep their escapes.
pub fn strip_whitespace(json: &RawValue) -> Box<RawValue> {
    RawValue::from_string(tokens(json).collect()).expect("whitespace between tokens means nothing")
}

/// Valid JSON respelled without spaces or needless escapes, so that it has the same bytes
/// whichever encoder it last went through. The gateway stores digests of these bytes.
pub fn compact(json: &str) -> String {
    let mut compacted = String::with_capacity(json.len());
    for token in split_tokens(json) {
        match token
            .contains('\\')
            .then(|| serde_json::from_str::<String>(token))
        {
            Some(Ok(text)) => compacted.push_str(&to_text(&text)),
            _ => compacted.push_str(token),
        }
    }
    compacted
}

/// Serializes a value that cannot fail to, such as one whose maps have string keys.
pub fn to_raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("our values have string keys")
}

/// As [`to_raw`], to a string.
pub fn to_text(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("our values have string keys")
}
