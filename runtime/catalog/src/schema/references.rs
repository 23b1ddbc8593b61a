//! Finds the targets of `$ref`s inside one schema, and the references that are unsafe to follow.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

/// The most subschemas that may apply, one inside another, to a single value.
const MAX_HEIGHT: usize = 64;

/// Pointers are copied for each subschema, so one huge key must not be carried through them all.
pub(super) const MAX_POINTER_BYTES: usize = 4096;

/// Resolves references to JSON Pointers. Nothing outside the schema can be reached.
pub(super) struct Resolver<'a> {
    root: &'a Value,
    /// The pointer of each `$id`, by the last segment of its URI.
    resources: HashMap<&'a str, String>,
    anchors: HashMap<&'a str, String>,
}

impl<'a> Resolver<'a> {
    pub(super) fn new(root: &'a Value) -> Self {
        let mut resolver = Resolver {
            root,
            resources: HashMap::new(),
            anchors: HashMap::new(),
        };
        resolver.index(root, &mut String::new());
        resolver
    }

    fn index(&mut self, value: &'a Value, pointer: &mut String) {
        if pointer.len() > MAX_POINTER_BYTES {
            return;
        }
        for keyword in ["$id", "$anchor", "$dynamicAnchor"] {
            let Some(name) = value[keyword].as_str() else {
                continue;
            };
            let (names, name) = match keyword == "$id" && !name.starts_with('#') {
                true => (&mut self.resources, last_segment(name)),
                false => (&mut self.anchors, name.trim_start_matches('#')),
            };
            names.entry(name).or_insert_with(|| pointer.clone());
        }
        let members = value
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, child)| (escape(key), child));
        let items = value.as_array().into_iter().flatten().enumerate();
        for (step, child) in members.chain(items.map(|(index, child)| (index.to_string(), child))) {
            let length = pointer.len();
            pointer.extend(["/", &step]);
            self.index(child, pointer);
            pointer.truncate(length);
        }
    }

    /// The pointer and schema that `reference` names, from the subschema at pointer `from`.
    pub(super) fn resolve(&self, reference: &str, from: &str) -> Option<(String, &'a Value)> {
        let (uri, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let base = if uri.is_empty() {
            self.enclosing(from)
        } else {
            self.resources.get(last_segment(uri))?
        };
        let pointer = if fragment.is_empty() || fragment.starts_with('/') {
            format!(
                "{base}{}",
                percent_encoding::percent_decode_str(fragment).decode_utf8_lossy()
            )
        } else {
            self.anchors.get(fragment)?.clone()
        };
        let target = self.root.pointer(&pointer)?;
        Some((pointer, target))
    }

    /// The innermost subschema around `pointer` that has an `$id` of its own.
    fn enclosing<'p>(&self, mut pointer: &'p str) -> &'p str {
        if self.resources.values().all(String::is_empty) {
            return "";
        }
        loop {
            let id = self
                .root
                .pointer(pointer)
                .and_then(|schema| schema["$id"].as_str());
            match pointer.rsplit_once('/') {
                Some((parent, _)) if id.is_none_or(|id| id.starts_with('#')) => pointer = parent,
                _ => return pointer,
            }
        }
    }
}

fn last_segment(uri: &str) -> &str {
    uri.trim_end_matches('#')
        .rsplit('/')
        .next()
        .unwrap_or_default()
}

/// A key as a step of a JSON Pointer.
pub(super) fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

/// A reference that applies its target to the very value that its own part checks.
pub(super) struct Edge {
    pub(super) target: usize,
    /// Subschemas between the top of the referring part and the target.
    pub(super) levels: usize,
    /// The pointer of the reference itself.
    pub(super) site: String,
}

/// Walks the references that consume no input.
pub(super) struct Chains<'a> {
    edges: &'a [Vec<Edge>],
    heights: Vec<Height>,
    unsafe_sites: HashSet<String>,
}

#[derive(Clone, Copy)]
enum Height {
    Unknown,
    Measuring,
    Known(usize),
}

impl<'a> Chains<'a> {
    /// The references to cut so that no chain loops or is too long, and the longest chain left.
    /// `edges` holds the references of each part.
    pub(super) fn cut(edges: &'a [Vec<Edge>]) -> (HashSet<String>, usize) {
        let heights = vec![Height::Unknown; edges.len()];
        let mut chains = Chains {
            edges,
            heights,
            unsafe_sites: HashSet::new(),
        };
        let longest = (0..edges.len())
            .filter_map(|part| chains.height(part, 0))
            .max();
        (chains.unsafe_sites, longest.unwrap_or(0))
    }

    /// `None` when the part cannot be entered from `above` levels down a chain.
    fn height(&mut self, part: usize, above: usize) -> Option<usize> {
        match self.heights[part] {
            Height::Known(height) => return (above + height <= MAX_HEIGHT).then_some(height),
            Height::Unknown if above <= MAX_HEIGHT => self.heights[part] = Height::Measuring,
            _ => return None,
        }
        let mut height = 0;
        for edge in &self.edges[part] {
            match self.height(edge.target, above + edge.levels) {
                Some(below) => height = height.max(edge.levels + below),
                None => drop(self.unsafe_sites.insert(edge.site.clone())),
            }
        }
        self.heights[part] = Height::Known(height);
        Some(height)
    }
}
