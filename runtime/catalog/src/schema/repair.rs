//! Rebuilds a schema of any draft as draft 2020-12, from the keywords that can be enforced.
//!
//! Leaving a keyword out must only ever let more input through, so a keyword that would turn a
//! looser subschema into a stricter verdict (`not`, `if`, `oneOf`) gives way with it.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::{
    explain::union_failure,
    references::{Chains, Edge, Resolver, escape},
};
use crate::json::{shorten, shorten_to};

/// Bounds the time and memory that one schema's regular expressions take.
const MAX_PATTERNS: usize = 256;
const TYPES: [&str; 7] = [
    "array", "boolean", "integer", "null", "number", "object", "string",
];

pub(super) struct Repaired {
    /// Checks `{"N": value}` against part N. Part 0 is the whole schema, and the others are the
    /// targets of references and the branches of unions.
    pub(super) schema: Value,
    pub(super) faults: Vec<String>,
    /// The most subschemas that apply, one inside another, to a single value.
    pub(super) height: usize,
}

pub(super) fn repair(root: &Value) -> Repaired {
    let resolver = Resolver::new(root);
    let mut pass = Pass::run(root, &resolver, None);
    let (cut, chain) = Chains::cut(&pass.edges);
    if pass.losses > 0 || !cut.is_empty() {
        pass = Pass::run(root, &resolver, Some(cut));
    }
    let entries: Map<_, _> = pass
        .entries
        .iter()
        .map(|&part| (part.to_string(), link(part)))
        .collect();
    let parts: Map<_, _> = (0..)
        .map(|part: usize| part.to_string())
        .zip(pass.parts)
        .collect();
    let schema = Map::from_iter([
        ("properties".into(), entries.into()),
        ("$defs".into(), parts.into()),
    ]);
    Repaired {
        schema: schema.into(),
        faults: pass.faults,
        height: chain + pass.deepest + 1,
    }
}

fn link(part: usize) -> Value {
    json!({"$ref": format!("#/$defs/{part}")})
}

/// Where a subschema stands.
struct Site {
    pointer: String,
    /// The target of a reference that holds it, while both apply to the same value.
    part: Option<usize>,
    /// Subschemas above it that apply to the same value.
    levels: usize,
}

impl Site {
    fn step(&self, key: &str) -> Site {
        Site {
            pointer: format!("{}/{}", self.pointer, escape(key)),
            ..*self
        }
    }

    /// The same site, for a subschema that applies to a member or an item.
    fn inside(&self) -> Site {
        Site {
            pointer: self.pointer.clone(),
            part: None,
            levels: 0,
        }
    }
}

struct Pass<'a> {
    resolver: &'a Resolver<'a>,
    /// The root's `$schema`, or nothing.
    dialect: &'a str,
    /// The references to leave out. Given in a second pass, when any target may have been loosened.
    cut: Option<HashSet<String>>,
    parts: Vec<Value>,
    edges: Vec<Vec<Edge>>,
    /// The parts that can be checked by themselves.
    entries: Vec<usize>,
    targets: HashMap<String, usize>,
    queue: Vec<(usize, String, &'a Value)>,
    patterns: HashMap<&'a str, bool>,
    faults: Vec<String>,
    /// Grows whenever what is being built may accept more than the original.
    losses: usize,
    deepest: usize,
}

impl<'a> Pass<'a> {
    fn run(root: &'a Value, resolver: &'a Resolver<'a>, cut: Option<HashSet<String>>) -> Self {
        let mut pass = Pass {
            resolver,
            dialect: root["$schema"].as_str().unwrap_or_default(),
            cut,
            parts: Vec::new(),
            edges: Vec::new(),
            entries: vec![0],
            targets: HashMap::new(),
            queue: Vec::new(),
            patterns: HashMap::new(),
            faults: Vec::new(),
            losses: 0,
            deepest: 0,
        };
        pass.target(String::new(), root);
        while let Some((part, pointer, schema)) = pass.queue.pop() {
            pass.parts[part] = pass.schema(
                schema,
                &Site {
                    pointer,
                    part: Some(part),
                    levels: 0,
                },
            );
        }
        pass
    }

    fn add_part(&mut self, schema: Value) -> usize {
        self.parts.push(schema);
        self.edges.push(Vec::new());
        self.parts.len() - 1
    }

    fn target(&mut self, pointer: String, schema: &'a Value) -> usize {
        if let Some(&part) = self.targets.get(&pointer) {
            return part;
        }
        let part = self.add_part(Value::Null);
        self.targets.insert(pointer.clone(), part);
        self.queue.push((part, pointer, schema));
        part
    }

    fn fault(&mut self, site: &Site, value: &Value, problem: &str) {
        self.losses += 1;
        self.faults.push(format!(
            "{} at {} {problem}",
            shorten(value),
            shorten_to(&site.pointer, 200)
        ));
    }

    fn schema(&mut self, schema: &'a Value, site: &Site) -> Value {
        let Value::Object(keywords) = schema else {
            if !schema.is_boolean() {
                self.fault(site, schema, "is not a schema");
            }
            return (*schema != false).into();
        };
        let site = Site {
            pointer: site.pointer.clone(),
            levels: site.levels + 1,
            ..*site
        };
        self.deepest = self.deepest.max(site.levels);
        // Before draft 2019-09, a `$ref` hides the keywords beside it.
        let only_reference = self.dialect.contains("draft-0") && keywords.contains_key("$ref");
        let losses = self.losses;
        let mut out = Map::new();
        let mut loosened = Vec::new();
        for (keyword, value) in keywords
            .iter()
            .filter(|(key, _)| !only_reference || *key == "$ref")
        {
            let (before, site) = (self.losses, site.step(keyword));
            if self
                .keyword(schema, keyword, value, &site, &mut out)
                .is_none()
            {
                self.fault(&site, value, "is not valid JSON Schema");
            }
            if self.losses > before {
                loosened.push(keyword.as_str());
            }
        }
        for keyword in loosened {
            let dependents: &[&str] = match keyword {
                "not" => &["not"],
                "if" => &["if", "then", "else"],
                "contains" => &["maxContains"],
                "properties" if !out.contains_key(keyword) => &["additionalProperties"],
                "patternProperties" if size(out.get(keyword)) != size(keywords.get(keyword)) => {
                    &["additionalProperties"]
                }
                "prefixItems" if !out.contains_key(keyword) => &["items"],
                _ => &[],
            };
            out.retain(|key, _| !dependents.contains(&key.as_str()));
        }
        if self.losses > losses {
            out.retain(|key, _| !key.starts_with("unevaluated"));
        }
        out.into()
    }

    /// Adds one keyword of `schema` to `out`. `None` means that its value is malformed.
    fn keyword(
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
            "uniqueItems" => (keyword, keep_if(value.is_boolean())?),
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

    fn reference(&mut self, reference: &str, site: &Site) -> Option<Value> {
        let Some((pointer, schema)) = self.resolver.resolve(reference, &site.pointer) else {
            self.fault(
                site,
                &reference.into(),
                "is not in the schema, and references are never fetched",
            );
            return None;
        };
        if let Some(cut) = &self.cut {
            self.losses += 1;
            if cut.contains(&site.pointer) {
                self.fault(
                    site,
                    &reference.into(),
                    "is part of a loop or too long a chain of references",
                );
                return None;
            }
        }
        let target = self.target(pointer, schema);
        if let Some(part) = site.part {
            self.edges[part].push(Edge {
                target,
                levels: site.levels + 1,
                site: site.pointer.clone(),
            });
        }
        Some(link(target))
    }

    fn pattern(&mut self, pattern: &'a str, site: &Site) -> bool {
        if self.patterns.len() == MAX_PATTERNS && !self.patterns.contains_key(pattern) {
            self.fault(
                site,
                &pattern.into(),
                &format!("is past the limit of {MAX_PATTERNS} patterns"),
            );
            return false;
        }
        let usable = *self.patterns.entry(pattern).or_insert_with(|| {
            super::compile(&json!({"pattern": pattern, "patternProperties": {pattern: false}}))
                .is_ok()
        });
        if !usable {
            self.fault(
                site,
                &pattern.into(),
                "is not a pattern that can be matched in linear time",
            );
        }
        usable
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

fn size(members: Option<&Value>) -> Option<usize> {
    members?.as_object().map(Map::len)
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
