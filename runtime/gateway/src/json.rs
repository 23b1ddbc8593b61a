//! JSON objects that keep key order and number digits, which `serde_json::Value` would not.

use std::borrow::Cow;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

/// An object whose values stay text until they are asked for.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Object(IndexMap<String, Box<RawValue>>);

/// Builds an [`Object`] from `"key": value` pairs, in that order.
macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => {
        $crate::json::Object::default()$(.with($key, &$value))*
    };
}
pub(crate) use object;

impl Object {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        serde_json::from_str(text).ok()
    }

    /// The value at `key`. Null counts as absent, as SDKs send it for fields that are unset.
    pub(crate) fn raw(&self, key: &str) -> Option<&RawValue> {
        self.0
            .get(key)
            .map(AsRef::as_ref)
            .filter(|value| value.get() != "null")
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.raw(key).is_some()
    }

    /// The value at `key`, if it is there and is a `T`.
    pub(crate) fn get<'a, T: Deserialize<'a>>(&'a self, key: &str) -> Option<T> {
        serde_json::from_str(self.raw(key)?.get()).ok()
    }

    /// The string at `key`, or an empty one.
    pub(crate) fn text(&self, key: &str) -> Cow<'_, str> {
        self.get::<&str>(key)
            .map(Cow::Borrowed)
            .or_else(|| self.get::<String>(key).map(Cow::Owned))
            .unwrap_or_default()
    }

    pub(crate) fn flag(&self, key: &str) -> bool {
        self.get(key).unwrap_or(false)
    }

    pub(crate) fn object(&self, key: &str) -> Object {
        self.get(key).unwrap_or_default()
    }

    /// The `type` field.
    pub(crate) fn kind(&self) -> Cow<'_, str> {
        self.text("type")
    }

    /// Content at `key` as blocks, where a string is short for one text block.
    pub(crate) fn blocks(&self, key: &str) -> Option<Vec<Object>> {
        let content = self.raw(key)?;
        if content.get().starts_with('"') {
            Some(vec![object! {"type": "text", "text": content}])
        } else {
            self.get(key)
        }
    }

    pub(crate) fn set(&mut self, key: &str, value: &(impl Serialize + ?Sized)) {
        self.0.insert(key.to_owned(), to_raw(value));
    }

    pub(crate) fn with(mut self, key: &str, value: &(impl Serialize + ?Sized)) -> Self {
        self.set(key, value);
        self
    }

    pub(crate) fn set_some(&mut self, key: &str, value: Option<impl Serialize>) {
        if let Some(value) = value {
            self.set(key, &value);
        }
    }

    pub(crate) fn remove(&mut self, key: &str) -> Option<Box<RawValue>> {
        self.0
            .shift_remove(key)
            .filter(|value| value.get() != "null")
    }

    pub(crate) fn without(mut self, keys: &[&str]) -> Self {
        self.0.retain(|key, _| !keys.contains(&key.as_str()));
        self
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&str, &RawValue)> {
        self.0
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_ref()))
    }

    pub(crate) fn extend(&mut self, other: Object) {
        self.0.extend(other.0);
    }

    pub(crate) fn drop_nulls(&mut self) {
        self.0.retain(|_, value| value.get() != "null");
    }

    /// Undoes what an SDK does to a block that it echoes: reordered keys and added nulls.
    pub(crate) fn normalized(mut self) -> Self {
        self.drop_nulls();
        self.0
            .sort_by(|a, _, b, _| (a != "type", a).cmp(&(b != "type", b)));
        self
    }
}

pub(crate) fn to_raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("our values have string keys")
}

pub(crate) fn to_text(value: &(impl Serialize + ?Sized)) -> String {
    serde_json::to_string(value).expect("our values have string keys")
}

/// Valid JSON respelled without spaces or needless escapes, so that it has the same bytes
/// whichever encoder it last went through.
pub(crate) fn compact(json: &str) -> String {
    let mut compacted = String::with_capacity(json.len());
    let mut rest = json;
    while let Some(quote) = rest.find('"') {
        compacted.extend(rest[..quote].split_ascii_whitespace());
        let mut values =
            serde_json::Deserializer::from_str(&rest[quote..]).into_iter::<&RawValue>();
        let Some(Ok(literal)) = values.next() else {
            return json.to_owned();
        };
        let literal = literal.get();
        match literal
            .contains('\\')
            .then(|| serde_json::from_str::<String>(literal))
        {
            Some(Ok(text)) => compacted.push_str(&to_text(&text)),
            _ => compacted.push_str(literal),
        }
        rest = &rest[quote + literal.len()..];
    }
    compacted.extend(rest.split_ascii_whitespace());
    compacted
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compact_changes_spelling_only() {
        let spaced = r#"{ "z" : [1.10, 123456789012345678901234567890], "a": "\u00b0 \" \/", "s": "\ud800" }"#;
        assert_eq!(
            compact(spaced),
            r#"{"z":[1.10,123456789012345678901234567890],"a":"° \" /","s":"\ud800"}"#
        );
    }
}
