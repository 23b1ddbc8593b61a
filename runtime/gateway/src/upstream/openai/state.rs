//! The fields of a chat message or call that the gateway does not know, which go back as they came.

use serde_json::{Map, Value};
use toolcell_json::Object;

use crate::wire::Read;

pub(super) type Extras = Map<String, Value>;

/// Those that hold no text, such as nulls, flags and counters, are not state.
pub(super) fn extras(fields: &Object, known: &[&str]) -> Extras {
    let unknown = fields.entries().filter(|(key, _)| !known.contains(key));
    let values = unknown.filter_map(|(key, json)| {
        let value = String::read(json).map(Value::String);
        Some((key.to_owned(), value.or_else(|_| Value::read(json)).ok()?))
    });
    values.filter(|(_, value)| holds_text(value)).collect()
}

fn holds_text(value: &Value) -> bool {
    match value {
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => items.iter().any(holds_text),
        Value::Object(fields) => fields.values().any(holds_text),
        _ => false,
    }
}

pub(super) fn one(key: &str, value: impl Into<Value>) -> Extras {
    Extras::from_iter([(key.to_owned(), value.into())])
}

/// Adds a piece from a stream, so that the pieces add up to what a whole message would have had.
pub(super) fn join(total: &mut Extras, more: Extras) {
    for (key, piece) in more {
        // Other strings, such as a type or a format, are repeated in each piece.
        let is_prose =
            key.starts_with("reasoning") || matches!(key.as_str(), "content" | "summary" | "text");
        match (total.entry(key).or_insert(Value::Null), piece) {
            (_, Value::Null) => {}
            (Value::String(text), Value::String(more)) => {
                if is_prose || *text != more {
                    text.push_str(&more);
                }
            }
            (Value::Object(fields), Value::Object(more)) => join(fields, more),
            (Value::Array(items), Value::Array(more)) => {
                more.into_iter().for_each(|item| join_item(items, item));
            }
            (slot, piece) => *slot = piece,
        }
    }
}

/// An entry of a list may come in pieces too, which share its `type` and `index`.
fn join_item(items: &mut Vec<Value>, item: Value) {
    let continues = |last: &&mut Value| {
        let last: &Value = last;
        let agree =
            |key: &str| last[key].is_null() || item[key].is_null() || last[key] == item[key];
        let is_finished = holds_text(&last["signature"]) || holds_text(&last["data"]);
        !is_finished && item["index"].is_u64() && ["type", "index", "id"].into_iter().all(agree)
    };
    let last = items.last_mut().filter(continues);
    match (last, item) {
        (Some(Value::Object(last)), Value::Object(more)) => join(last, more),
        (_, item) => items.push(item),
    }
}
