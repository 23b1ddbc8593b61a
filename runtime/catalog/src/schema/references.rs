//! Finds the targets of the references inside one schema. Nothing outside it can be reached.

use std::{
    borrow::Cow,
    collections::{HashMap, HashSet},
};

use toolcell_json::Tree;

use super::pointer;

/// The dynamic ones are read as `$ref`.
pub(super) const REFERENCE_KEYWORDS: [&str; 3] = ["$ref", "$dynamicRef", "$recursiveRef"];

/// The references of one schema, each resolved once.
#[doc(hidden)]
pub struct References<'a> {
    root: &'a Tree<'a>,
    /// By the address of the reference's string.
    targets: HashMap<usize, Target<'a>>,
}

/// The subschema that a reference names.
#[doc(hidden)]
#[derive(Clone)]
#[non_exhaustive]
pub struct Target<'a> {
    /// The subschema.
    pub schema: &'a Tree<'a>,
    /// The key that it stands under; empty for the root.
    pub name: Cow<'a, str>,
}

/// What one walk over a schema finds.
#[derive(Default)]
struct Found<'a> {
    /// Each subschema with an `$id`, by the last segment of that URI.
    resources: HashMap<&'a str, Target<'a>>,
    anchors: HashMap<&'a str, Target<'a>>,
    /// Each reference, with the innermost resource around it.
    references: Vec<(&'a Tree<'a>, Target<'a>)>,
}

impl<'a> References<'a> {
    /// Takes time in proportion to the schema's size.
    pub fn new(root: &'a Tree<'a>) -> Self {
        let mut found = Found::default();
        found.walk(root, "", (root, ""));
        let references = found.references.iter();
        let targets = references.filter_map(|(reference, base)| {
            Some((
                reference.address(),
                found.resolve(reference.as_str()?, base)?,
            ))
        });
        References {
            root,
            targets: targets.collect(),
        }
    }

    /// `reference` is the value of a `$ref` in this schema.
    pub fn resolve(&self, reference: &Tree<'_>) -> Option<&Target<'a>> {
        self.targets.get(&reference.address())
    }

    /// The addresses of all targets.
    pub(super) fn target_addresses(&self) -> HashSet<usize> {
        self.targets
            .values()
            .map(|target| target.schema.address())
            .collect()
    }

    /// The targets of the references that `schema` itself makes.
    pub(super) fn targets_of(&self, schema: &'a Tree<'a>) -> impl Iterator<Item = &'a Tree<'a>> {
        let keywords = REFERENCE_KEYWORDS.into_iter();
        keywords.filter_map(move |keyword| Some(self.resolve(schema.get(keyword)?)?.schema))
    }

    /// Whether some subschema in use leads back to itself. The search is depth-first, on a stack
    /// of its own since chains can be long.
    pub(super) fn has_cycle(&self) -> bool {
        let mut is_on_path = HashMap::from([(self.root.address(), true)]);
        let mut stack = vec![(self.root, self.used_by(self.root))];
        while let Some((schema, pending)) = stack.last_mut() {
            let Some(next) = pending.pop() else {
                is_on_path.insert(schema.address(), false);
                stack.pop();
                continue;
            };
            match is_on_path.get(&next.address()) {
                Some(true) => return true,
                Some(false) => {}
                None => {
                    is_on_path.insert(next.address(), true);
                    stack.push((next, self.used_by(next)));
                }
            }
        }
        false
    }

    /// Definitions count only once something refers to them, and data never does.
    fn used_by(&self, schema: &'a Tree<'a>) -> Vec<&'a Tree<'a>> {
        let mut used = Vec::from_iter(self.targets_of(schema));
        used.extend(schema.as_array().unwrap_or_default());
        for (keyword, value) in schema.sorted_members() {
            match keyword {
                "$defs" | "definitions" | "const" | "enum" | "default" | "example" | "examples" => {
                }
                "properties" | "patternProperties" | "dependentSchemas" | "dependencies" => {
                    used.extend(value.children());
                }
                _ => used.push(value),
            }
        }
        used
    }
}

impl<'a> Found<'a> {
    /// `name` is the key that `value` stands under, and `base` is the resource around it.
    fn walk(&mut self, value: &'a Tree<'a>, name: &'a str, mut base: (&'a Tree<'a>, &'a str)) {
        let target = |(schema, name): (_, &'a str)| Target {
            schema,
            name: name.into(),
        };
        // Keywords of this kind sort before all that start with a letter.
        let members = value.sorted_members().take_while(|(key, _)| *key < "%");
        let members = members.filter_map(|(key, member)| Some((key, member, member.as_str()?)));
        if let Some(id) = value.text("$id").filter(|id| !id.starts_with('#')) {
            base = (value, name);
            self.resources
                .entry(last_segment(id))
                .or_insert(target(base));
        }
        for (keyword, member, text) in members {
            if REFERENCE_KEYWORDS.contains(&keyword) {
                self.references.push((member, target(base)));
            } else if matches!(keyword, "$anchor" | "$dynamicAnchor")
                || (keyword == "$id" && text.starts_with('#'))
            {
                self.anchors
                    .entry(text.trim_start_matches('#'))
                    .or_insert(target((value, name)));
            }
        }
        for item in value.as_array().unwrap_or_default() {
            self.walk(item, name, base);
        }
        for (key, member) in value.sorted_members() {
            self.walk(member, key, base);
        }
    }

    fn resolve(&self, reference: &str, base: &Target<'a>) -> Option<Target<'a>> {
        let (uri, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let base = match uri {
            "" => base,
            _ => self.resources.get(last_segment(uri))?,
        };
        if fragment.is_empty() {
            return Some(base.clone());
        } else if !fragment.starts_with('/') {
            return self.anchors.get(fragment).cloned();
        }
        let pointer = percent_encoding::percent_decode_str(fragment).decode_utf8_lossy();
        Some(Target {
            schema: pointer::follow(base.schema, &pointer)?,
            name: pointer::steps(&pointer).last()?.into(),
        })
    }
}

fn last_segment(uri: &str) -> &str {
    uri.trim_end_matches('#')
        .rsplit('/')
        .next()
        .unwrap_or_default()
}
