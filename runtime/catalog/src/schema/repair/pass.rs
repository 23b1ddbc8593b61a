//! One pass over a schema: its subschemas, and the targets of their references.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value, json};
use toolcell_json::Tree;

use super::{chains::Edge, groups, patterns::Patterns};
use crate::{
    message::{shorten, shorten_to},
    schema::{counted::Cost, pointer, references::References, value::to_value},
};

/// jsonschema copies the path for each subschema, so one huge key must not stand above them all.
const MAX_PATH_BYTES: usize = 4096;
/// The keywords whose subschemas apply to the same value as their parent.
const IN_PLACE: [&str; 9] = [
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "dependentSchemas",
    "dependencies",
];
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
/// A target is also rebuilt where it stands. Inside this many others, it is linked to instead.
const MAX_COPIES: usize = 3;
/// A subschema may never look at the input, so it gets a [`Cost`] once this many lie below it.
const MAX_UNCOUNTED: usize = 32;
/// What a link adds to that number.
const UNCOUNTED_PER_LINK: usize = 4;

pub(super) fn link(part: usize) -> Value {
    json!({"$ref": format!("#/$defs/{part}")})
}

/// Where a subschema stands.
#[derive(Clone, Copy, Default)]
pub(super) struct Site {
    /// The length of its JSON Pointer, from the top of its part.
    path_bytes: usize,
    /// The target of a reference that holds it, while both apply to the same value.
    part: Option<usize>,
    /// Subschemas above it that apply to the same value.
    pub(super) levels: usize,
    /// Subschemas above it that run it a second time.
    reruns: usize,
    /// Subschemas above it that are targets.
    copies: usize,
}

impl Site {
    pub(super) fn step(mut self, key: &str) -> Site {
        self.path_bytes += 1 + key.len();
        self
    }

    /// The same site, for a subschema that applies to a member or an item.
    pub(super) fn inside(mut self) -> Site {
        (self.part, self.levels) = (None, 0);
        self
    }
}

/// A subschema while it is rebuilt.
#[derive(Default)]
pub(super) struct Rebuilt {
    pub(super) keywords: Map<String, Value>,
    pub(super) cost: Cost,
}

pub(super) struct Pass<'a> {
    pub(super) root: &'a Tree<'a>,
    pub(super) references: &'a References<'a>,
    target_addresses: HashSet<usize>,
    pub(super) is_draft_4: bool,
    /// Before draft 2019-09, a `$ref` hides the keywords beside it.
    reference_hides_siblings: bool,
    /// The references to leave out. Given in a second pass, when any target may have been loosened.
    cut: Option<HashSet<usize>>,
    pub(super) parts: Vec<Value>,
    pub(super) edges: Vec<Vec<Edge>>,
    /// The parts that can be checked by themselves.
    pub(super) entries: Vec<usize>,
    /// The part of each target, by its address.
    target_parts: HashMap<usize, usize>,
    queue: Vec<(usize, &'a Tree<'a>)>,
    pub(super) patterns: Patterns<'a>,
    pub(super) first_fault: Option<String>,
    pub(super) faults: usize,
    /// Grows whenever what is being built may accept more than the original.
    pub(super) losses: usize,
    pub(super) deepest: usize,
    /// The subschemas so far, on the present value, that no [`Cost`] covers.
    uncounted: usize,
    /// jsonschema collects the keys that each `unevaluated` keyword can reach. This many may be.
    reachable_left: usize,
}

impl<'a> Pass<'a> {
    pub(super) fn run(
        root: &'a Tree<'a>,
        references: &'a References<'a>,
        patterns: Patterns<'a>,
        cut: Option<HashSet<usize>>,
    ) -> Self {
        let dialect = root.text("$schema").unwrap_or_default();
        let mut pass = Pass {
            root,
            references,
            target_addresses: references.target_addresses(),
            is_draft_4: dialect.contains("draft-04"),
            reference_hides_siblings: dialect.contains("draft-0"),
            cut,
            parts: Vec::new(),
            edges: Vec::new(),
            entries: vec![0],
            target_parts: HashMap::new(),
            queue: Vec::new(),
            patterns,
            first_fault: None,
            faults: 0,
            losses: 0,
            deepest: 0,
            uncounted: 0,
            reachable_left: 4 * root.size(),
        };
        pass.part_for(root);
        while let Some((part, schema)) = pass.queue.pop() {
            let site = Site {
                part: Some(part),
                ..Site::default()
            };
            let rebuilt = pass.schema(schema, site);
            // Links can branch at each part, so no chain of them may go uncounted.
            let fixed = usize::from(!pass.edges[part].is_empty());
            pass.parts[part] = Cost {
                fixed,
                ..Cost::default()
            }
            .before(rebuilt);
        }
        pass
    }

    pub(super) fn add_part(&mut self, schema: Value) -> usize {
        self.parts.push(schema);
        self.edges.push(Vec::new());
        self.parts.len() - 1
    }

    fn part_for(&mut self, target: &'a Tree<'a>) -> usize {
        if let Some(&part) = self.target_parts.get(&target.address()) {
            return part;
        }
        let part = self.add_part(Value::Null);
        self.target_parts.insert(target.address(), part);
        self.queue.push((part, target));
        part
    }

    /// Notes that `shown`, which stands at `place`, is left out.
    pub(super) fn fault_of(&mut self, place: &Tree<'_>, shown: &Tree<'_>, problem: &str) {
        self.losses += 1;
        self.faults += 1;
        self.first_fault.get_or_insert_with(|| {
            let pointer = pointer::find(self.root, place).unwrap_or_default();
            format!(
                "{} at {} {problem}",
                shorten(to_value(shown)),
                shorten_to(pointer, 200)
            )
        });
    }

    fn fault(&mut self, value: &Tree<'_>, problem: &str) {
        self.fault_of(value, value, problem);
    }

    pub(super) fn schema(&mut self, schema: &'a Tree<'a>, mut site: Site) -> Value {
        if site.path_bytes > MAX_PATH_BYTES {
            self.fault(schema, "lies at too long a path");
            return true.into();
        }
        self.uncounted += 1;
        match schema {
            Tree::Object(_) => {}
            Tree::Bool(accepts) => return (*accepts).into(),
            _ => {
                self.fault(schema, "is not a schema");
                return true.into();
            }
        }
        site.levels += 1;
        self.deepest = self.deepest.max(site.levels);
        site.copies += usize::from(self.target_addresses.contains(&schema.address()));
        if site.copies > MAX_COPIES {
            return self.follow(schema, schema, site).unwrap_or(true.into());
        }
        let (losses, uncounted) = (self.losses, self.uncounted);
        if ["unevaluatedProperties", "unevaluatedItems"]
            .iter()
            .any(|key| schema.get(key).is_some())
        {
            let reruns = RERUN.iter().any(|key| schema.get(key).is_some());
            site.reruns += usize::from(reruns);
            if (reruns && site.reruns > MAX_RERUNS) || !self.can_collect_keys(schema) {
                self.fault(schema, "nests too many unevaluated keywords");
            }
        }
        let mut out = self.keywords(schema, site);
        if self.losses > losses {
            out.keywords
                .retain(|key, _| !key.starts_with("unevaluated"));
        }
        if self.uncounted - uncounted >= MAX_UNCOUNTED {
            // Each is far less than a step.
            out.cost.fixed = (self.uncounted - uncounted) / 4;
            self.uncounted = uncounted;
        }
        groups::regroup(&mut out.keywords);
        out.cost.before(out.keywords.into())
    }

    fn keywords(&mut self, schema: &'a Tree<'a>, site: Site) -> Rebuilt {
        let only_reference = self.reference_hides_siblings && schema.get("$ref").is_some();
        let (mut out, mut loosened) = (Rebuilt::default(), Vec::new());
        for (keyword, value) in schema
            .sorted_members()
            .filter(|(key, _)| !only_reference || *key == "$ref")
        {
            let (losses, uncounted) = (self.losses, self.uncounted);
            if self
                .keyword(schema, keyword, value, site.step(keyword), &mut out)
                .is_none()
            {
                self.fault(value, "is not valid JSON Schema");
            }
            if self.losses > losses {
                loosened.push((keyword, value));
            }
            if !IN_PLACE.contains(&keyword) && !keyword.starts_with('$') {
                self.uncounted = uncounted;
            }
        }
        for (keyword, value) in loosened {
            let kept = out.keywords.get(keyword);
            let dependents: &[&str] = match keyword {
                "not" => &["not"],
                "if" => &["if", "then", "else"],
                "contains" => &["maxContains"],
                "properties" if kept.is_none() => &["additionalProperties"],
                "patternProperties"
                    if kept.and_then(Value::as_object).map(Map::len)
                        != value.as_object().map(<[_]>::len) =>
                {
                    &["additionalProperties"]
                }
                "prefixItems" if kept.is_none() => &["items"],
                _ => &[],
            };
            out.keywords
                .retain(|key, _| !dependents.contains(&key.as_str()));
        }
        out
    }

    /// Counts the subschemas and keys that apply to the same value as `schema`, against the limit.
    fn can_collect_keys(&mut self, schema: &'a Tree<'a>) -> bool {
        let (mut pending, mut seen) = (vec![schema], HashSet::new());
        while let Some(next) = pending.pop().filter(|_| self.reachable_left > 0) {
            let mut count = 1;
            if seen.insert(next.address()) {
                // jsonschema compares each subschema with all that it has seen.
                count += seen.len() / 32;
                pending.extend(self.references.targets_of(next));
                for (keyword, value) in next.sorted_members() {
                    count += 1;
                    match keyword {
                        "not" | "if" | "then" | "else" => pending.push(value),
                        _ if IN_PLACE.contains(&keyword) => pending.extend(value.children()),
                        "properties" | "patternProperties" => {
                            count += value
                                .sorted_members()
                                .map(|(key, _)| 1 + key.len() / 16)
                                .sum::<usize>();
                        }
                        _ => {}
                    }
                }
            }
            self.reachable_left = self.reachable_left.saturating_sub(count);
        }
        self.reachable_left > 0
    }

    /// A link to the target of `reference`, unless it is left out.
    pub(super) fn reference(&mut self, reference: &Tree<'_>, site: Site) -> Option<Value> {
        let Some(target) = self.references.resolve(reference) else {
            self.fault(
                reference,
                "is not in the schema, and references are never fetched",
            );
            return None;
        };
        self.follow(reference, target.schema, site)
    }

    fn follow(&mut self, from: &Tree<'_>, target: &'a Tree<'a>, site: Site) -> Option<Value> {
        if let Some(cut) = &self.cut {
            self.losses += 1;
            if cut.contains(&from.address()) {
                self.fault(from, "is part of a loop or too long a chain of references");
                return None;
            }
        }
        let target = self.part_for(target);
        if let Some(part) = site.part {
            self.edges[part].push(Edge {
                target,
                levels: site.levels + 1,
                site: from.address(),
            });
        }
        self.uncounted += UNCOUNTED_PER_LINK;
        Some(link(target))
    }
}
