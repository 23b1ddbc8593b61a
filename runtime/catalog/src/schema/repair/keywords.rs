//! Which keywords are enforced, and what each must look like.

use serde_json::{Value, json};
use toolcell_json::Tree;

use super::pass::{Pass, Rebuilt, Site};
use crate::schema::{references::REFERENCE_KEYWORDS, value::to_value};

const TYPES: [&str; 7] = [
    "array", "boolean", "integer", "null", "number", "object", "string",
];

impl<'a> Pass<'a> {
    /// Adds one keyword of `schema` to `out`. `None` means that its value is malformed.
    pub(super) fn keyword(
        &mut self,
        schema: &'a Tree<'a>,
        keyword: &str,
        value: &'a Tree<'a>,
        site: Site,
        out: &mut Rebuilt,
    ) -> Option<()> {
        let number = || matches!(value, Tree::Number(_)).then(|| to_value(value));
        let is_boolean = matches!(value, Tree::Bool(_));
        let (keyword, repaired) = match keyword {
            "type" => (
                keyword,
                types(schema, value, schema.address() == self.root.address())?,
            ),
            "const" => (keyword, to_value(value)),
            "enum" => (keyword, value.as_array().map(|_| to_value(value))?),
            "required" => (keyword, names(value)?),
            "uniqueItems" if is_boolean => (keyword, to_value(value)),
            "uniqueItems" => return None,
            "multipleOf" => (
                keyword,
                number().filter(|factor| factor.as_f64() > Some(0.0))?,
            ),
            // Draft 4 marks a bound as exclusive with a flag.
            "minimum" if schema.flag("exclusiveMinimum") => ("exclusiveMinimum", number()?),
            "maximum" if schema.flag("exclusiveMaximum") => ("exclusiveMaximum", number()?),
            "exclusiveMinimum" | "exclusiveMaximum" if is_boolean => {
                return self.is_draft_4.then_some(());
            }
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => (keyword, number()?),
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
            | "maxProperties" | "minContains" | "maxContains" => {
                let count = number()?
                    .as_f64()
                    .filter(|count| *count >= 0.0 && count.fract() == 0.0)?;
                (keyword, (count as u64).into())
            }
            "pattern" => {
                let Some(steps) = self.pattern(value.as_str()?, value) else {
                    return Some(());
                };
                out.cost.per_text_byte = steps;
                (keyword, to_value(value))
            }
            "properties" => {
                value.as_object()?;
                (keyword, self.members(value.sorted_members(), site.inside()))
            }
            "patternProperties" => {
                value.as_object()?;
                let usable = Vec::from_iter(value.sorted_members().filter(|(key, _)| {
                    let steps = self.pattern(key, value);
                    out.cost.per_key_byte += steps.map_or(0, |steps| steps + 1);
                    steps.is_some()
                }));
                // Reading a key pays for a few simple patterns.
                out.cost.per_key_byte = out.cost.per_key_byte.saturating_sub(4);
                (keyword, self.members(usable.into_iter(), site.inside()))
            }
            "items" if value.as_array().is_some() => {
                ("prefixItems", self.list(value, site.inside())?.into())
            }
            "prefixItems" => (keyword, self.list(value, site.inside())?.into()),
            "additionalItems" if matches!(schema.get("items"), Some(Tree::Array(_))) => {
                ("items", self.schema(value, site.inside()))
            }
            "items"
            | "contains"
            | "additionalProperties"
            | "propertyNames"
            | "unevaluatedItems"
            | "unevaluatedProperties" => (keyword, self.schema(value, site.inside())),
            "not" | "if" | "then" | "else" => (keyword, self.schema(value, site)),
            "allOf" => return self.list(value, site).map(|schemas| require(out, schemas)),
            "anyOf" | "oneOf" => {
                return self
                    .union(keyword, value, site)
                    .map(|union| require(out, [union]));
            }
            _ if REFERENCE_KEYWORDS.contains(&keyword) => {
                value.as_str()?;
                require(out, self.reference(value, site));
                return Some(());
            }
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                value.as_object()?;
                for (key, needs) in value.sorted_members() {
                    let (keyword, needs) = match needs {
                        Tree::Array(_) => ("dependentRequired", names(needs)?),
                        _ => ("dependentSchemas", self.schema(needs, site.step(key))),
                    };
                    out.keywords.entry(keyword).or_insert(json!({}))[key] = needs;
                }
                return Some(());
            }
            "title" | "description" | "format" => return value.as_str().map(drop),
            _ => return Some(()),
        };
        out.keywords.insert(keyword.to_owned(), repaired);
        Some(())
    }

    /// The steps that each byte of text may take, unless the pattern is left out.
    fn pattern(&mut self, pattern: &'a str, place: &Tree<'_>) -> Option<usize> {
        let verdict = self.patterns.admit(pattern);
        verdict
            .map_err(|problem| self.fault_of(place, &Tree::String(pattern.into()), problem))
            .ok()
    }

    fn members(
        &mut self,
        members: impl Iterator<Item = (&'a str, &'a Tree<'a>)>,
        site: Site,
    ) -> Value {
        members
            .map(|(key, schema)| (key, self.schema(schema, site.step(key))))
            .collect()
    }

    pub(super) fn list(&mut self, value: &'a Tree<'a>, site: Site) -> Option<Vec<Value>> {
        let schemas = value.as_array().filter(|schemas| !schemas.is_empty())?;
        Some(Vec::from_iter(
            schemas
                .iter()
                .map(|schema| self.schema(schema, site.step("0"))),
        ))
    }
}

/// Adds schemas that must also hold.
fn require(out: &mut Rebuilt, schemas: impl IntoIterator<Item = Value>) {
    for schema in schemas {
        if let Value::Array(all) = out.keywords.entry("allOf").or_insert(json!([])) {
            all.push(schema);
        }
    }
}

/// A list of strings, each once.
fn names(value: &Tree<'_>) -> Option<Value> {
    let names = value.as_array()?.iter().map(Tree::as_str);
    Some(
        names
            .collect::<Option<indexmap::IndexSet<_>>>()?
            .into_iter()
            .collect(),
    )
}

/// The `type` of `schema`, with OpenAPI's `nullable`. An input is always an object.
fn types(schema: &Tree<'_>, listed: &Tree<'_>, is_input: bool) -> Option<Value> {
    let listed = listed.as_array().unwrap_or(std::slice::from_ref(listed));
    let is_listed = |name: &str| listed.iter().any(|listed| listed.as_str() == Some(name));
    let all_known = listed
        .iter()
        .all(|name| name.as_str().is_some_and(|name| TYPES.contains(&name)));
    let allowed = TYPES
        .into_iter()
        .filter(|name| is_listed(name) || (*name == "null" && schema.flag("nullable")));
    (all_known && !listed.is_empty() && (!is_input || is_listed("object")))
        .then(|| allowed.collect())
}
