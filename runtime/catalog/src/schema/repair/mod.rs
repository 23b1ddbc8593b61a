//! Rebuilds a schema of any draft as draft 2020-12, from the keywords that can be enforced.
//!
//! Leaving a keyword out must only ever let more input through, so a keyword that would turn a
//! looser subschema into a stricter verdict (`not`, `if`, `oneOf`) gives way with it.

mod keywords;

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};

use super::references::{Chains, Edge, MAX_POINTER_BYTES, Resolver, escape};
use crate::json::{shorten, shorten_to};

/// Bounds the time and memory that one schema's regular expressions take.
const MAX_PATTERNS: usize = 256;
/// `unevaluatedProperties` and `unevaluatedItems` run the subschemas beside them a second time, so
/// each one inside another doubles the work.
const MAX_RERUNS: usize = 4;
const RERUN: [&str; 7] = [
    "allOf",
    "anyOf",
    "oneOf",
    "if",
    "contains",
    "dependentSchemas",
    "dependencies",
];

pub(super) struct Repaired {
    /// Checks `{"N": value}` against part N. Part 0 is the whole schema, and the others are the
    /// targets of references and the branches of unions.
    pub(super) schema: Value,
    /// What was left out, and why.
    pub(super) warning: Option<String>,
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
        warning: pass.first_fault.map(|fault| match pass.faults {
            1 => fault,
            count => format!("{fault} (and {} more)", count - 1),
        }),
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
    /// Subschemas above it that run it a second time.
    reruns: usize,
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
            ..*self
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
    first_fault: Option<String>,
    faults: usize,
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
            first_fault: None,
            faults: 0,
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
                    reruns: 0,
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
        self.faults += 1;
        self.first_fault.get_or_insert_with(|| {
            format!(
                "{} at {} {problem}",
                shorten(value),
                shorten_to(&site.pointer, 200)
            )
        });
    }

    fn schema(&mut self, schema: &'a Value, site: &Site) -> Value {
        if site.pointer.len() > MAX_POINTER_BYTES {
            self.fault(site, schema, "lies at too long a path");
            return true.into();
        }
        let Value::Object(keywords) = schema else {
            if !schema.is_boolean() {
                self.fault(site, schema, "is not a schema");
            }
            return (*schema != false).into();
        };
        let reruns = keywords.keys().any(|key| key.starts_with("unevaluated"))
            && RERUN.iter().any(|key| keywords.contains_key(*key));
        let site = Site {
            pointer: site.pointer.clone(),
            levels: site.levels + 1,
            reruns: site.reruns + usize::from(reruns),
            ..*site
        };
        self.deepest = self.deepest.max(site.levels);
        // Before draft 2019-09, a `$ref` hides the keywords beside it.
        let only_reference = self.dialect.contains("draft-0") && keywords.contains_key("$ref");
        let losses = self.losses;
        if reruns && site.reruns > MAX_RERUNS {
            self.fault(&site, schema, "nests too many unevaluated keywords");
        }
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

fn size(members: Option<&Value>) -> Option<usize> {
    members?.as_object().map(Map::len)
}
