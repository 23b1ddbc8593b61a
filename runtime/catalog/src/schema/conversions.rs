//! Finds the values of an input that have the wrong type, and can get the right one without loss.
//!
//! It only proposes: the converted input is validated as any other.

use std::collections::HashSet;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolcell_json::{Tree, strip_whitespace, to_text, tokens};

use super::References;

/// The changes to one input, each with the position of its value among the input's keys and
/// scalars. They do not refer to a schema, so a replay can repeat them. Checkpoints store them.
#[doc(hidden)]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Conversions(Vec<(usize, Target)>);

/// A type that a value may be converted to, in order of preference.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Target {
    Integer,
    Number,
    Boolean,
    Array,
    Object,
    String,
}

const TARGETS: [(&str, Target); 6] = [
    ("integer", Target::Integer),
    ("number", Target::Number),
    ("boolean", Target::Boolean),
    ("array", Target::Array),
    ("object", Target::Object),
    ("string", Target::String),
];

impl Conversions {
    /// Finds none if that would take more than `steps`.
    pub(super) fn find(schema: &Tree<'_>, input: &Tree<'_>, steps: usize) -> Self {
        let references = References::new(schema);
        let mut search = Search {
            references: &references,
            steps,
            position: 0,
            found: Vec::new(),
        };
        match search.visit(input, vec![schema]) {
            Some(()) => Self(search.found),
            None => Self::default(),
        }
    }

    /// Whether nothing changes.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The converted input, or `None` if these were not found for it.
    pub fn apply(&self, input: &RawValue) -> Option<Box<RawValue>> {
        let (mut text, mut position) = (String::new(), 0);
        let mut pending = self.0.iter().peekable();
        for token in tokens(input) {
            if matches!(token, "{" | "}" | "[" | "]" | "," | ":") {
                text += token;
                continue;
            }
            match pending.next_if(|(at, _)| *at == position) {
                Some((_, target)) => text += &target.convert(token)?,
                None => text += token,
            }
            position += 1;
        }
        let converted = RawValue::from_string(text).ok()?;
        pending.next().is_none().then_some(converted)
    }
}

impl Target {
    /// From JSON to JSON. A number must be spelled as JSON spells it, since `"007"` and `"+44"`
    /// may be more than numbers. A float never becomes text, since `3.10` has lost a digit by then.
    fn convert(self, token: &str) -> Option<String> {
        if self == Target::String {
            return is_integer(token).then(|| to_text(token));
        }
        let text: String = serde_json::from_str(token).ok()?;
        if self == Target::Boolean {
            return Some(text.to_ascii_lowercase()).filter(|it| it == "true" || it == "false");
        }
        let json: &RawValue = serde_json::from_str(&text).ok()?;
        match self {
            Target::Array | Target::Object => {
                let bracket = if self == Target::Array { '[' } else { '{' };
                (json.get().starts_with(bracket)).then(|| strip_whitespace(json).get().to_owned())
            }
            Target::Integer => {
                let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
                (is_integer(whole) && fraction.bytes().all(|digit| digit == b'0'))
                    .then(|| whole.to_owned())
            }
            _ => text
                .parse::<f64>()
                .is_ok_and(f64::is_finite)
                .then_some(text),
        }
    }
}

fn is_integer(json: &str) -> bool {
    let digits = json.strip_prefix('-').unwrap_or(json);
    !digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_digit())
}

struct Search<'a> {
    references: &'a References<'a>,
    steps: usize,
    position: usize,
    found: Vec<(usize, Target)>,
}

/// Each method gives `None` once the steps are spent.
impl<'a> Search<'a> {
    fn visit(&mut self, value: &Tree<'_>, schemas: Vec<&'a Tree<'a>>) -> Option<()> {
        let parts = self.parts(value, schemas)?;
        match value {
            Tree::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.spend(parts.len())?;
                    let schemas = parts.iter().filter_map(|part| item_schema(part, index));
                    self.visit(item, schemas.collect())?;
                }
            }
            Tree::Object(_) => {
                for (key, member) in value.members() {
                    let mut schemas = Vec::new();
                    for part in &parts {
                        let before = schemas.len();
                        schemas.extend(member_schemas(part, key));
                        self.spend(1 + schemas.len() - before)?;
                    }
                    self.position += 1;
                    self.visit(member, schemas)?;
                }
            }
            _ => {
                let position = self.position;
                self.found
                    .extend(target_for(value, &parts).map(|target| (position, target)));
                self.position += 1;
            }
        }
        Some(())
    }

    /// `pending`, and all that applies to the same value through references, unions and conditions.
    fn parts(
        &mut self,
        value: &Tree<'_>,
        mut pending: Vec<&'a Tree<'a>>,
    ) -> Option<Vec<&'a Tree<'a>>> {
        let (mut parts, mut seen) = (Vec::new(), HashSet::new());
        while let Some(schema) = pending.pop() {
            self.spend(1 + schema.list("enum").len() + schema.list("type").len())?;
            if !seen.insert(schema.address()) || self.is_for_another_tag(schema, value)? {
                continue;
            }
            parts.push(schema);
            pending.extend(self.references.targets_of(schema));
            pending.extend(branches(schema).chain(schema.list("allOf")));
            pending.extend(["then", "else"].iter().filter_map(|key| schema.get(key)));
        }
        Some(parts)
    }

    /// Whether `schema` describes another member of a tagged union than the one that `value` is.
    fn is_for_another_tag(&mut self, schema: &Tree<'_>, value: &Tree<'_>) -> Option<bool> {
        let Some(properties) = schema.get("properties") else {
            return Some(false);
        };
        self.spend(value.as_object().map_or(0, <[_]>::len))?;
        Some(value.sorted_members().any(|(key, member)| {
            match (properties.get(key).map(choices), member.as_str()) {
                (Some([Tree::String(tag)]), Some(given)) => tag != given,
                _ => false,
            }
        }))
    }

    fn spend(&mut self, steps: usize) -> Option<()> {
        self.steps = self.steps.checked_sub(steps)?;
        Some(())
    }
}

/// `None` also if any of `parts` takes the value's type as it is.
fn target_for(value: &Tree<'_>, parts: &[&Tree<'_>]) -> Option<Target> {
    let mut wanted = Vec::new();
    for part in parts {
        match (choices(part), part.get("type")) {
            ([], Some(types)) => {
                let types = types.as_array().unwrap_or(std::slice::from_ref(types));
                wanted.extend(types.iter().filter_map(Tree::as_str));
            }
            ([], None) if branches(part).any(takes_any_type) => return None,
            (choices, _) => {
                let is_other_text = |choice: &&Tree<'_>| {
                    (choice.as_str().zip(value.as_str())).is_some_and(|(one, other)| one != other)
                };
                wanted.extend(choices.iter().filter(|it| !is_other_text(it)).map(type_of));
            }
        }
    }
    let token = match value {
        Tree::String(text) if !wanted.contains(&"string") => to_text(text),
        Tree::Number(digits) if !wanted.contains(&"integer") && !wanted.contains(&"number") => {
            (*digits).to_owned()
        }
        _ => return None,
    };
    let mut targets = TARGETS.into_iter();
    targets
        .find(|(name, target)| wanted.contains(name) && target.convert(&token).is_some())
        .map(|(_, target)| target)
}

fn type_of<'a>(value: &'a Tree<'_>) -> &'a str {
    match value {
        Tree::Null => "null",
        Tree::Bool(_) => "boolean",
        Tree::Number(digits) if is_integer(digits) => "integer",
        Tree::Number(_) => "number",
        Tree::String(_) => "string",
        Tree::Array(_) => "array",
        Tree::Object(_) => "object",
    }
}

fn takes_any_type(schema: &Tree<'_>) -> bool {
    let keywords = ["type", "enum", "const", "$ref", "allOf", "anyOf", "oneOf"];
    keywords.iter().all(|keyword| schema.get(keyword).is_none())
}

fn choices<'a>(schema: &'a Tree<'a>) -> &'a [Tree<'a>] {
    (schema.get("const")).map_or(schema.list("enum"), std::slice::from_ref)
}

fn branches<'a>(schema: &'a Tree<'a>) -> impl Iterator<Item = &'a Tree<'a>> {
    schema.list("anyOf").iter().chain(schema.list("oneOf"))
}

fn item_schema<'a>(schema: &'a Tree<'a>, index: usize) -> Option<&'a Tree<'a>> {
    match schema.get("items") {
        Some(Tree::Array(listed)) => listed.get(index).or(schema.get("additionalItems")),
        rest => schema.list("prefixItems").get(index).or(rest),
    }
}

/// Patterns are not matched: a key that is not named may have the schema of any of them.
fn member_schemas<'a>(schema: &'a Tree<'a>, key: &str) -> Vec<&'a Tree<'a>> {
    if let Some(named) = schema.get("properties").and_then(|all| all.get(key)) {
        return vec![named];
    }
    let patterned = schema.get("patternProperties").into_iter();
    let others = ["additionalProperties", "unevaluatedProperties"].into_iter();
    (patterned.flat_map(Tree::children))
        .chain(others.filter_map(|keyword| schema.get(keyword)))
        .collect()
}
