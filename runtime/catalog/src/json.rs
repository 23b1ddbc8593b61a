//! Bounded reading of raw JSON.
//!
//! serde_json's own `Value` parser cannot serve here: it merges duplicate keys, and fails on
//! integers beyond `f64`. A `RawValue` is already well-formed, so only its tokens are needed.

use std::fmt::Display;

use serde_json::{Map, Number, Value, value::RawValue};

/// Levels of objects and arrays in a schema or an input.
pub(crate) const MAX_DEPTH: usize = 100;
/// A parsed object takes over 600 bytes however short its text, so size alone is no bound.
pub(crate) const MAX_OBJECTS: usize = 250_000;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum DuplicateKeys {
    Refuse,
    KeepLast,
}

fn tokens(raw: &RawValue) -> impl Iterator<Item = &str> {
    let mut rest = raw.get();
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let bytes = rest.as_bytes();
        let mut end = 1;
        match bytes.first()? {
            b'{' | b'}' | b'[' | b']' | b',' | b':' => {}
            b'"' => {
                while bytes[end] != b'"' {
                    end += if bytes[end] == b'\\' { 2 } else { 1 };
                }
                end += 1;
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

/// The same JSON with no whitespace between tokens.
pub(crate) fn compact(raw: &RawValue) -> Box<RawValue> {
    RawValue::from_string(tokens(raw).collect()).expect("whitespace between tokens means nothing")
}

/// A parsed value, and how many levels of objects and arrays it has.
pub(crate) struct Parsed {
    pub(crate) value: Value,
    pub(crate) depth: usize,
}

/// The error is worded to follow the name of what was parsed.
pub(crate) fn parse(raw: &RawValue, duplicates: DuplicateKeys) -> Result<Parsed, String> {
    // Each unfinished container, with the key that awaits its value.
    let mut open: Vec<(Value, Option<String>)> = Vec::new();
    let (mut depth, mut objects) = (0, 0);
    for token in tokens(raw) {
        let mut value = match token.as_bytes()[0] {
            b',' | b':' => continue,
            bracket @ (b'{' | b'[') => {
                let is_object = bracket == b'{';
                open.push((
                    if is_object {
                        Map::new().into()
                    } else {
                        Value::Array(Vec::new())
                    },
                    None,
                ));
                depth = depth.max(open.len());
                objects += usize::from(is_object);
                if depth > MAX_DEPTH {
                    return Err(format!("is nested more than {MAX_DEPTH} levels deep"));
                }
                if objects > MAX_OBJECTS {
                    return Err(format!("holds more than {MAX_OBJECTS} objects"));
                }
                continue;
            }
            b'}' | b']' => open.pop().expect("brackets are balanced").0,
            b'"' => Value::String(serde_json::from_str(token).map_err(|_| {
                format!(
                    "holds text with half of a surrogate pair: {}",
                    shorten(token)
                )
            })?),
            b't' => Value::Bool(true),
            b'f' => Value::Bool(false),
            b'n' => Value::Null,
            _ => number(token),
        };
        if let Value::Array(items) = &mut value {
            items.shrink_to_fit();
        }
        match (open.last_mut(), value) {
            (Some((Value::Array(items), _)), value) => items.push(value),
            (Some((Value::Object(members), key @ None)), Value::String(name)) => {
                if duplicates == DuplicateKeys::Refuse && members.contains_key(&name) {
                    return Err(format!("has the duplicate key {}", shorten(token)));
                }
                *key = Some(name);
            }
            (Some((Value::Object(members), key)), value) => {
                members.insert(key.take().expect("a key precedes each value"), value);
            }
            (_, value) => return Ok(Parsed { value, depth }),
        }
    }
    unreachable!("a RawValue holds one whole value")
}

/// `1.0` becomes `1`, which it equals in JSON Schema. Beyond the range of `f64`, the largest one
/// stands in: it is whole, and past any bound.
fn number(token: &str) -> Value {
    match token.parse::<Number>() {
        Ok(number) => match number.as_f64().filter(|_| number.is_f64()) {
            Some(float) if float.fract() == 0.0 && float.abs() < i64::MAX as f64 => {
                (float as i64).into()
            }
            _ => number.into(),
        },
        Err(_) if token.starts_with('-') => f64::MIN.into(),
        Err(_) => f64::MAX.into(),
    }
}

/// Text for a message: one line with no control characters, cut at `limit` characters.
pub(crate) fn shorten_to(text: impl Display, limit: usize) -> String {
    let mut short = String::new();
    for (count, character) in text.to_string().chars().enumerate() {
        if count == limit {
            return short + "...";
        } else if character.is_control() {
            short.extend(character.escape_default());
        } else {
            short.push(character);
        }
    }
    short
}

pub(crate) fn shorten(text: impl Display) -> String {
    shorten_to(text, 100)
}
