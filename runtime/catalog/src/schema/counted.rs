//! Presents an input to jsonschema, and counts every look at it against the [budget](super::budget).
//!
//! Once the budget is spent, every string and container looks empty, which ends the check soon.

use std::{borrow::Cow, iter, slice};

use jsonschema::{
    Draft, JsonType, Keyword, PatternOptions, ValidationError, Validator,
    json::{Array, Json, Node, NodeIdentity, Object, cmp::equal_numbers},
};
use serde_json::{Map, Number, Value, json};
use toolcell_json::{Member, Tree};

use super::{
    budget::{spend, spend_on},
    unique,
    value::{number, to_value},
};
use crate::message::shorten;

/// Compiles a schema of draft 2020-12. Each of its patterns may take `pattern_bytes` of memory.
pub(super) fn compile(schema: &Value, pattern_bytes: usize) -> Result<Validator<Counted>, String> {
    jsonschema::options_for::<Counted>()
        .offline()
        .with_draft(Draft::Draft202012)
        .with_pattern_options(PatternOptions::regex().size_limit(pattern_bytes))
        .with_keyword("cost", |_, cost, _| {
            let part = |index: usize| cost[index].as_u64().unwrap_or(0) as usize;
            Ok(Box::new(Cost {
                fixed: part(0),
                per_text_byte: part(1),
                per_key_byte: part(2),
            }))
        })
        .build(schema)
        .map_err(shorten)
}

/// The steps that a subschema takes besides its looks at the input.
#[derive(Default, PartialEq)]
pub(super) struct Cost {
    pub(super) fixed: usize,
    /// For a string.
    pub(super) per_text_byte: usize,
    /// For an object.
    pub(super) per_key_byte: usize,
}

impl Cost {
    /// A schema that spends this cost, and then applies `schema`.
    pub(super) fn before(&self, mut schema: Value) -> Value {
        if *self == Cost::default() {
            return schema;
        }
        let cost = json!({"cost": [self.fixed, self.per_text_byte, self.per_key_byte]});
        // jsonschema tries patterns before `allOf`, and other subschemas after it.
        match schema.as_object_mut() {
            Some(keywords) if self.per_text_byte == 0 && self.per_key_byte == 0 => {
                let others = keywords
                    .remove_entry("allOf")
                    .map(|all| Value::from_iter([all]));
                keywords.insert(
                    "allOf".to_owned(),
                    [cost].into_iter().chain(others).collect(),
                );
                schema
            }
            _ => Value::from_iter([("allOf", vec![cost, schema])]),
        }
    }
}

impl<'a> Keyword<'a, Counted> for Cost {
    fn validate(&self, value: &'a Tree<'a>) -> Result<(), ValidationError<'a>> {
        match self.is_valid(value) {
            true => Ok(()),
            false => Err(ValidationError::custom("be cheaper to check")),
        }
    }

    fn is_valid(&self, value: &'a Tree<'a>) -> bool {
        let variable = match value {
            Tree::String(text) => text.len().saturating_mul(self.per_text_byte),
            Tree::Object(members) if self.per_key_byte > 0 && spend(1) => {
                let bytes: usize = members.iter().map(|member| member.key.len() + 1).sum();
                bytes.saturating_mul(self.per_key_byte)
            }
            _ => 0,
        };
        spend(variable.saturating_add(self.fixed))
    }
}

pub(super) struct Counted;

impl Json for Counted {
    type Node<'a> = &'a Tree<'a>;
    type PreparedKey = String;
    type StringBuffer = ();

    const KEYS_PER_LOOKUP: usize = 2;
    const SORTED_MEMBERS: bool = true;
    const ACYCLIC: bool = true;

    fn prepare_key(key: &str) -> String {
        key.to_owned()
    }

    fn with_string_node<T>((): &mut (), text: &str, check: impl FnOnce(Self::Node<'_>) -> T) -> T {
        check(&Tree::String(text.into()))
    }
}

impl<'a> Node<'a, Counted> for &'a Tree<'a> {
    type Object = &'a [Member<'a>];
    type Array = &'a [Tree<'a>];
    type Number = Number;

    fn as_object(&self) -> Option<Self::Object> {
        spend(1);
        Tree::as_object(self)
    }

    fn as_array(&self) -> Option<Self::Array> {
        spend(1);
        Tree::as_array(self)
    }

    fn as_string(&self) -> Option<Cow<'a, str>> {
        let text = Tree::as_str(self);
        let has_budget = spend_on(text.unwrap_or_default());
        text.map(|text| if has_budget { text } else { "" }.into())
    }

    fn as_number(&self) -> Option<Number> {
        let Tree::Number(digits) = self else {
            spend(1);
            return None;
        };
        Some(if spend(1 + digits.len() / 4) {
            number(digits)
        } else {
            0.into()
        })
    }

    fn as_boolean(&self) -> Option<bool> {
        spend(1);
        match self {
            Tree::Bool(flag) => Some(*flag),
            _ => None,
        }
    }

    fn is_null(&self) -> bool {
        self.json_type() == JsonType::Null
    }

    fn is_number(&self) -> bool {
        self.json_type() == JsonType::Number
    }

    fn json_type(&self) -> JsonType {
        spend(1);
        match self {
            Tree::Null => JsonType::Null,
            Tree::Bool(_) => JsonType::Boolean,
            Tree::Number(_) => JsonType::Number,
            Tree::String(_) => JsonType::String,
            Tree::Array(_) => JsonType::Array,
            Tree::Object(_) => JsonType::Object,
        }
    }

    fn equals_value(&self, expected: &Value) -> bool {
        let equal = |actual: &'a Tree<'a>, expected| actual.equals_value(expected);
        spend(1)
            && match (*self, expected) {
                (Tree::Null, Value::Null) => true,
                (Tree::Bool(flag), Value::Bool(other)) => flag == other,
                (Tree::Number(_), Value::Number(other)) => self
                    .as_number()
                    .is_some_and(|number| equal_numbers(&number, other)),
                (Tree::String(text), Value::String(other)) => {
                    text.len() == other.len() && spend_on(text) && text == other
                }
                (Tree::Array(items), Value::Array(others)) => {
                    items.len() == others.len()
                        && iter::zip(items, others).all(|(a, b)| equal(a, b))
                }
                (Tree::Object(members), Value::Object(others)) => {
                    members.len() == others.len()
                        && members.iter().all(|Member { key, value, .. }| {
                            spend_on(key)
                                && others.get(&**key).is_some_and(|other| equal(value, other))
                        })
                }
                _ => false,
            }
    }

    /// Only errors hold these, and their wording reads nothing inside a container.
    fn to_value(&self) -> Cow<'a, Value> {
        Cow::Owned(match self {
            Tree::Array(_) => Value::Array(Vec::new()),
            Tree::Object(_) => Value::Object(Map::new()),
            Tree::Number(_) => self.as_number().into(),
            Tree::String(_) => self.as_string().into(),
            _ => to_value(self),
        })
    }

    fn identity(&self) -> Option<NodeIdentity> {
        // A lookup in jsonschema's table of earlier verdicts follows.
        spend(2);
        Some(NodeIdentity::new(self.address()))
    }
}

type Entry<'a> = (&'a str, &'a Tree<'a>);

impl<'a> Object<'a, Counted> for &'a [Member<'a>] {
    type Node = &'a Tree<'a>;
    type MemberName = &'a str;
    type MembersIter =
        iter::MapWhile<slice::Iter<'a, Member<'a>>, fn(&'a Member<'a>) -> Option<Entry<'a>>>;

    fn len(&self) -> usize {
        <[_]>::len(self)
    }

    fn get(&self, key: &String) -> Option<&'a Tree<'a>> {
        let found =
            spend_on(key).then(|| self.binary_search_by(|member| (*member.key).cmp(key)))?;
        Some(&self[found.ok()?].value)
    }

    fn members(&self) -> Self::MembersIter {
        self.iter()
            .map_while(|member| spend_on(&member.key).then_some((&*member.key, &member.value)))
    }
}

impl<'a> Array<'a, Counted> for &'a [Tree<'a>] {
    type Node = &'a Tree<'a>;
    type ElementsIter = iter::TakeWhile<slice::Iter<'a, Tree<'a>>, fn(&&'a Tree<'a>) -> bool>;

    fn len(&self) -> usize {
        <[_]>::len(self)
    }

    fn elements(&self) -> Self::ElementsIter {
        self.iter().take_while(|_| spend(1))
    }

    fn is_unique(&self) -> bool {
        unique::is_unique(self)
    }
}
