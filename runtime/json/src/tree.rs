//! A whole JSON value, parsed in one pass.

use std::borrow::Cow;

use serde_json::value::RawValue;

use crate::{to_text, tokens};

/// Levels of objects and arrays. Code that walks a tree may recurse.
const MAX_DEPTH: usize = 100;
/// An object takes far more memory than its text, so size alone is no bound.
const MAX_OBJECTS: usize = 250_000;

/// A value that borrows from its text, and knows the order of its keys.
#[derive(Debug, Default)]
pub enum Tree<'a> {
    /// `null`.
    #[default]
    Null,
    /// `true` or `false`.
    Bool(bool),
    /// The digits as written, however many.
    Number(&'a str),
    /// With its escapes decoded.
    String(Cow<'a, str>),
    /// The items.
    Array(Box<[Tree<'a>]>),
    /// The members, sorted by key. [`Tree::members`] gives them as written.
    Object(Box<[Member<'a>]>),
}

/// A key of an object, and its value.
#[derive(Debug)]
pub struct Member<'a> {
    /// With its escapes decoded.
    pub key: Cow<'a, str>,
    /// The key's value.
    pub value: Tree<'a>,
    position: usize,
}

impl<'a> Member<'a> {
    /// The only member of a new object.
    pub fn only(key: String, value: Tree<'a>) -> Self {
        Member {
            key: key.into(),
            value,
            position: 0,
        }
    }
}

/// What to do when an object repeats a key.
#[derive(Clone, Copy, PartialEq)]
pub enum DuplicateKeys {
    /// Fail.
    Refuse,
    /// Keep the last value, at the first one's position, as Python does.
    KeepLast,
}

/// Why well-formed JSON is refused, worded to follow the name of what was parsed.
#[derive(Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum ParseError {
    /// Past the limit on depth.
    #[error("is nested more than {MAX_DEPTH} levels deep")]
    TooDeep,
    /// Past the limit on objects.
    #[error("holds more than {MAX_OBJECTS} objects")]
    TooManyObjects,
    /// The string, as JSON.
    #[error("holds text with half of a surrogate pair: {0}")]
    HalfSurrogate(String),
    /// The key, as JSON.
    #[error("has the duplicate key {0}")]
    DuplicateKey(String),
}

/// An array or object whose closing bracket is still to come.
enum Unfinished<'a> {
    Array(Vec<Tree<'a>>),
    /// With the key that awaits its value.
    Object(Vec<Member<'a>>, Option<Cow<'a, str>>),
}

impl<'a> Tree<'a> {
    /// Parses `json`, which may be hostile.
    pub fn parse(json: &'a RawValue, duplicates: DuplicateKeys) -> Result<Self, ParseError> {
        let (mut open, mut objects) = (Vec::new(), 0);
        for token in tokens(json) {
            let value = match token.as_bytes()[0] {
                b',' | b':' => continue,
                b'{' | b'[' if open.len() == MAX_DEPTH => return Err(ParseError::TooDeep),
                b'{' if objects == MAX_OBJECTS => return Err(ParseError::TooManyObjects),
                b'{' => {
                    objects += 1;
                    open.push(Unfinished::Object(Vec::new(), None));
                    continue;
                }
                b'[' => {
                    open.push(Unfinished::Array(Vec::new()));
                    continue;
                }
                b'}' | b']' => match open.pop().expect("brackets are balanced") {
                    Unfinished::Array(items) => Tree::Array(items.into()),
                    Unfinished::Object(members, _) => Tree::object(members, duplicates)?,
                },
                b'"' => Tree::String(decode(token)?),
                b't' => Tree::Bool(true),
                b'f' => Tree::Bool(false),
                b'n' => Tree::Null,
                _ => Tree::Number(token),
            };
            match (open.last_mut(), value) {
                (None, value) => return Ok(value),
                (Some(Unfinished::Array(items)), value) => items.push(value),
                (Some(Unfinished::Object(_, key @ None)), Tree::String(name)) => *key = Some(name),
                (Some(Unfinished::Object(members, key)), value) => members.push(Member {
                    key: key.take().expect("a key precedes each value"),
                    value,
                    position: members.len(),
                }),
            }
        }
        unreachable!("a RawValue holds one whole value")
    }

    fn object(mut members: Vec<Member<'a>>, duplicates: DuplicateKeys) -> Result<Self, ParseError> {
        members.sort_by(|a, b| a.key.cmp(&b.key));
        let mut repeated = None;
        members.dedup_by(|later, first| {
            let is_repeat = later.key == first.key;
            if is_repeat {
                first.value = std::mem::take(&mut later.value);
                repeated.get_or_insert_with(|| to_text(&first.key));
            }
            is_repeat
        });
        match repeated {
            Some(key) if duplicates == DuplicateKeys::Refuse => Err(ParseError::DuplicateKey(key)),
            _ => Ok(Tree::Object(members.into())),
        }
    }

    /// The member `key`, if this is an object that has it.
    pub fn get(&self, key: &str) -> Option<&Tree<'a>> {
        let members = self.as_object()?;
        let found = members.binary_search_by(|member| (*member.key).cmp(key));
        Some(&members[found.ok()?].value)
    }

    /// The members, sorted by key, if this is an object.
    pub fn as_object(&self) -> Option<&[Member<'a>]> {
        match self {
            Tree::Object(members) => Some(members),
            _ => None,
        }
    }

    /// The items, if this is an array.
    pub fn as_array(&self) -> Option<&[Tree<'a>]> {
        match self {
            Tree::Array(items) => Some(items),
            _ => None,
        }
    }

    /// The text, if this is a string.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Tree::String(text) => Some(text),
            _ => None,
        }
    }

    /// The member `key`, if it is a string.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.get(key)?.as_str()
    }

    /// Whether the member `key` is `true`.
    pub fn flag(&self, key: &str) -> bool {
        matches!(self.get(key), Some(Tree::Bool(true)))
    }

    /// The items of the member `key`; none unless it is an array.
    pub fn list(&self, key: &str) -> &[Tree<'a>] {
        self.get(key).and_then(Tree::as_array).unwrap_or_default()
    }

    /// The members in the order written; none unless this is an object.
    pub fn members(&self) -> impl Iterator<Item = (&str, &Tree<'a>)> {
        let mut members = Vec::from_iter(self.as_object().unwrap_or_default());
        members.sort_unstable_by_key(|member| member.position);
        members
            .into_iter()
            .map(|member| (&*member.key, &member.value))
    }

    /// The members in the order of their keys; none unless this is an object.
    pub fn sorted_members(&self) -> impl Iterator<Item = (&str, &Tree<'a>)> {
        let members = self.as_object().unwrap_or_default();
        members.iter().map(|member| (&*member.key, &member.value))
    }

    /// An array's items, or an object's values in the order of their keys.
    pub fn children(&self) -> impl Iterator<Item = &Tree<'a>> {
        let items = self.as_array().unwrap_or_default();
        items
            .iter()
            .chain(self.sorted_members().map(|(_, value)| value))
    }

    /// Levels of objects and arrays.
    pub fn depth(&self) -> usize {
        match self {
            Tree::Array(_) | Tree::Object(_) => {
                1 + self.children().map(Tree::depth).max().unwrap_or(0)
            }
            _ => 0,
        }
    }

    /// Roughly the length of its text.
    pub fn size(&self) -> usize {
        2 + match self {
            Tree::Number(digits) => digits.len(),
            Tree::String(text) => text.len(),
            Tree::Array(items) => items.iter().map(Tree::size).sum(),
            _ => self
                .sorted_members()
                .map(|(key, value)| key.len() + value.size())
                .sum(),
        }
    }

    /// Tells this node from every other of its tree, equal ones too.
    pub fn address(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }
}

fn decode(string: &str) -> Result<Cow<'_, str>, ParseError> {
    if !string.contains('\\') {
        return Ok(string[1..string.len() - 1].into());
    }
    serde_json::from_str::<String>(string)
        .map(Cow::Owned)
        .map_err(|_| ParseError::HalfSurrogate(string.to_owned()))
}
