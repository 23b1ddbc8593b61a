//! The keys of an object, which a schema may spread over `$ref`, `allOf` and unions.

use std::collections::{HashSet, VecDeque};

use indexmap::IndexMap;
use toolcell_catalog::References;
use toolcell_json::Tree;

/// Subschemas that may contribute to one object.
const MAX_SOURCES: usize = 256;

#[derive(Default)]
pub(super) struct Object<'a> {
    pub(super) members: IndexMap<&'a str, Member<'a>>,
    /// The schemas of keys that are not named, where the schema says it allows such keys.
    pub(super) extras: Vec<&'a Tree<'a>>,
    /// The subschemas that were merged, the first being the object's own.
    pub(super) sources: Vec<&'a Tree<'a>>,
}

#[derive(Default)]
pub(super) struct Member<'a> {
    /// Schemas that always apply to the key.
    pub(super) always: Vec<&'a Tree<'a>>,
    /// Its schemas in the branches of a union or a condition.
    pub(super) sometimes: Vec<&'a Tree<'a>>,
    pub(super) required: bool,
}

impl<'a> Object<'a> {
    pub(super) fn gather(schema: &'a Tree<'a>, references: &References<'a>) -> Self {
        let mut object = Object::default();
        let mut needed = Vec::new();
        let mut seen = HashSet::new();
        let mut pending = VecDeque::from([(schema, true)]);
        while let Some((source, always)) = pending.pop_front().filter(|_| seen.len() < MAX_SOURCES)
        {
            if !seen.insert(source.address()) {
                continue;
            }
            object.add(source, always);
            needed.extend(
                source
                    .list("required")
                    .iter()
                    .filter_map(Tree::as_str)
                    .map(|key| (key, always)),
            );
            let target = source
                .get("$ref")
                .and_then(|reference| references.resolve(reference));
            let parts = target
                .map(|target| target.schema)
                .into_iter()
                .chain(source.list("allOf"));
            pending.extend(parts.map(|part| (part, always)));
            let outcomes = ["then", "else"]
                .into_iter()
                .filter_map(|keyword| source.get(keyword));
            let dependent = ["dependentSchemas", "dependencies"]
                .into_iter()
                .filter_map(|keyword| source.get(keyword));
            let dependent = dependent.flat_map(Tree::members).map(|(_, schema)| schema);
            pending.extend(
                branches(source)
                    .chain(outcomes)
                    .chain(dependent)
                    .map(|branch| (branch, false)),
            );
        }
        // A key can be required without being described.
        for (key, always) in needed {
            object.members.entry(key).or_default().required |= always;
        }
        object
    }

    pub(super) fn declares_properties(&self) -> bool {
        self.members
            .values()
            .any(|member| !member.always.is_empty() || !member.sometimes.is_empty())
    }

    fn add(&mut self, source: &'a Tree<'a>, always: bool) {
        self.sources.push(source);
        for (key, schema) in source.get("properties").into_iter().flat_map(Tree::members) {
            // A misplaced keyword, such as a list of required names, is not a property.
            if matches!(schema, Tree::Array(_)) && key == "required" {
                continue;
            }
            let member = self.members.entry(key).or_default();
            if always {
                &mut member.always
            } else {
                &mut member.sometimes
            }
            .push(schema);
        }
        let patterned = source
            .get("patternProperties")
            .into_iter()
            .flat_map(Tree::members);
        let others = ["additionalProperties", "unevaluatedProperties"]
            .into_iter()
            .filter_map(|key| source.get(key));
        let extras = patterned.map(|(_, schema)| schema).chain(others);
        self.extras
            .extend(extras.filter(|schema| !matches!(schema, Tree::Bool(false))));
    }
}

pub(super) fn branches<'a>(schema: &'a Tree<'a>) -> impl Iterator<Item = &'a Tree<'a>> {
    schema.list("anyOf").iter().chain(schema.list("oneOf"))
}
