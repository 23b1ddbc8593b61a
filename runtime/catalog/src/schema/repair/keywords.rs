//! Which keywords are enforced, and what each must look like.

use serde_json::{Map, Value, json};

use super::{Pass, Site, link};
use crate::schema::explain::union_failure;

const TYPES: [&str; 7] = [
    "array", "boolean", "integer", "null", "number", "object", "string",
];

impl<'a> Pass<'a> {
    /// Adds one keyword of `schema` to `out`. `None` means that its value is malformed.
    pub(super) fn keyword(
        &mut self,
        schema: &'a Value,
        keyword: &str,
        value: &'a Value,
        site: &Site,
        out: &mut Map<String, Value>,
    ) -> Option<()> {
        let keep_if = |well_formed: bool| well_formed.then(|| value.clone());
        let (keyword, repaired) = match keyword {
            "type" => (keyword, types(schema, site.pointer == "/type")?),
            "const" => (keyword, value.clone()),
            "enum" => (keyword, keep_if(value.is_array())?),
            "required" => (keyword, names(value)?),
            "uniqueItems" if *value == true => (keyword, value.clone()),
            "uniqueItems" => return value.is_boolean().then_some(()),
            "multipleOf" => (keyword, keep_if(value.as_f64()? > 0.0)?),
            // Draft 4 marks a bound as exclusive with a flag.
            "minimum" if schema["exclusiveMinimum"] == true => {
                ("exclusiveMinimum", keep_if(value.is_number())?)
            }
            "maximum" if schema["exclusiveMaximum"] == true => {
                ("exclusiveMaximum", keep_if(value.is_number())?)
            }
            "exclusiveMinimum" | "exclusiveMaximum" if value.is_boolean() => {
                return self.dialect.contains("draft-04").then_some(());
            }
            "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => {
                (keyword, keep_if(value.is_number())?)
            }
            "minLength" | "maxLength" | "minItems" | "maxItems" | "minProperties"
            | "maxProperties" | "minContains" | "maxContains" => {
                let count = value
                    .as_f64()
                    .filter(|count| *count >= 0.0 && count.fract() == 0.0)?;
                (keyword, (count as u64).into())
            }
            "pattern" if self.pattern(value.as_str()?, site) => (keyword, value.clone()),
            "properties" => (
                keyword,
                self.members(value.as_object()?.iter(), &site.inside()),
            ),
            "patternProperties" => {
                let usable = Vec::from_iter(
                    value
                        .as_object()?
                        .iter()
                        .filter(|(key, _)| self.pattern(key, site)),
                );
                (keyword, self.members(usable.into_iter(), &site.inside()))
            }
            "items" if value.is_array() => {
                ("prefixItems", self.list(value, &site.inside())?.into())
            }
            "prefixItems" => (keyword, self.list(value, &site.inside())?.into()),
            "additionalItems" if schema["items"].is_array() => {
                ("items", self.schema(value, &site.inside()))
            }
            "items"
            | "contains"
            | "additionalProperties"
            | "propertyNames"
            | "unevaluatedItems"
            | "unevaluatedProperties" => (keyword, self.schema(value, &site.inside())),
            "not" | "if" | "then" | "else" => (keyword, self.schema(value, site)),
            "allOf" => return self.list(value, site).map(|schemas| require(out, schemas)),
            "anyOf" | "oneOf" => {
                return self
                    .union(keyword, value, site)
                    .map(|union| require(out, [union]));
            }
            "$ref" | "$dynamicRef" | "$recursiveRef" => {
                require(out, self.reference(value.as_str()?, site));
                return Some(());
            }
            "dependencies" | "dependentRequired" | "dependentSchemas" => {
                for (key, needs) in value.as_object()? {
                    let (keyword, needs) = match needs.is_array() {
                        true => ("dependentRequired", names(needs)?),
                        false => ("dependentSchemas", self.schema(needs, &site.step(key))),
                    };
                    out.entry(keyword).or_insert(json!({}))[key] = needs;
                }
                return Some(());
            }
            "title" | "description" | "format" => return value.is_string().then_some(()),
            _ => return Some(()),
        };
        out.insert(keyword.to_owned(), repaired);
        Some(())
    }

    fn members(
        &mut self,
        members: impl Iterator<Item = (&'a String, &'a Value)>,
        site: &Site,
    ) -> Value {
        members
            .map(|(key, schema)| (key.clone(), self.schema(schema, &site.step(key))))
            .collect()
    }

    fn list(&mut self, value: &'a Value, site: &Site) -> Option<Vec<Value>> {
        let schemas = value
            .as_array()
            .filter(|schemas| !schemas.is_empty())?
            .iter()
            .enumerate();
        Some(
            schemas
                .map(|(index, schema)| self.schema(schema, &site.step(&index.to_string())))
                .collect(),
        )
    }

    /// A union that fails with one small error. Left alone, jsonschema would list every error of
    /// every branch, each with a copy of the value, which takes exponential time when unions nest.
    fn union(&mut self, keyword: &str, value: &'a Value, site: &Site) -> Option<Value> {
        let losses = self.losses;
        let branches = self.list(
            value,
            &Site {
                pointer: site.pointer.clone(),
                levels: site.levels + 2,
                ..*site
            },
        )?;
        let keyword = if self.losses > losses {
            "anyOf"
        } else {
            keyword
        };
        let parts = Vec::from_iter(branches.into_iter().map(|branch| self.add_part(branch)));
        self.entries.extend(&parts);
        let links = Value::from_iter(parts.iter().copied().map(link));
        Some(json!({"if": {keyword: links}, "else": union_failure(&parts)}))
    }
}

/// Adds schemas that must also hold.
fn require(out: &mut Map<String, Value>, schemas: impl IntoIterator<Item = Value>) {
    for schema in schemas {
        if let Value::Array(all) = out.entry("allOf").or_insert(json!([])) {
            all.push(schema);
        }
    }
}

/// A list of strings, each once.
fn names(value: &Value) -> Option<Value> {
    let names = value.as_array()?.iter().map(Value::as_str);
    Some(
        names
            .collect::<Option<indexmap::IndexSet<_>>>()?
            .into_iter()
            .collect(),
    )
}

/// The `type` of `schema`, with OpenAPI's `nullable`. An input is always an object.
fn types(schema: &Value, is_input: bool) -> Option<Value> {
    let listed = schema["type"]
        .as_array()
        .map_or(std::slice::from_ref(&schema["type"]), Vec::as_slice);
    let is_listed = |name: &str| listed.iter().any(|listed| listed == name);
    let all_known = listed
        .iter()
        .all(|name| TYPES.iter().any(|known| name == known));
    let allowed = TYPES
        .into_iter()
        .filter(|name| is_listed(name) || (*name == "null" && schema["nullable"] == true));
    (all_known && !listed.is_empty() && (!is_input || is_listed("object")))
        .then(|| allowed.collect())
}
