//! Rebuilds `anyOf` and `oneOf` in a form that jsonschema compiles and fails quickly.

use serde_json::{Value, json};
use toolcell_json::Tree;

use super::{
    groups,
    pass::{Pass, Site, link},
};
use crate::schema::{explain::union_failure, value::to_value};

/// From this many branches, jsonschema looks for a tag: a key whose constant picks the branch.
const MIN_TAGGED_BRANCHES: usize = 3;
/// jsonschema lists the branches without a tag once for each tag.
const MAX_UNTAGGED_BRANCHES: usize = 4;
const MAX_KEYS_SEARCHED: usize = 64;
const MAX_TAG_BYTES: usize = 128;

impl<'a> Pass<'a> {
    /// A union that fails with one small error. Left alone, jsonschema would list every error of
    /// every branch, each with a copy of the value, which takes exponential time when unions nest.
    pub(super) fn union(
        &mut self,
        keyword: &str,
        value: &'a Tree<'a>,
        mut site: Site,
    ) -> Option<Value> {
        let losses = self.losses;
        site.levels += 2;
        let branches = self.list(value, site)?;
        let is_loosened = self.losses > losses;
        let keyword = if is_loosened { "anyOf" } else { keyword };
        let parts = Vec::from_iter(branches.into_iter().map(|branch| self.add_part(branch)));
        self.entries.extend(&parts);
        let mut links = Vec::from_iter(parts.iter().copied().map(link));
        if links.len() >= MIN_TAGGED_BRANCHES {
            // Its own search for a tag follows references in exponential time. It does not look
            // into `then`, so it finds only the tag that is put beside that.
            let mut tags = self
                .tags(value.as_array()?)
                .filter(|_| !is_loosened)
                .into_iter()
                .flatten();
            for link in &mut links {
                *link = json!({"if": true, "then": link});
                if let Some(Some(tag)) = tags.next() {
                    link["properties"] = tag;
                }
            }
        }
        Some(json!({"if": groups::combine(keyword, links), "else": union_failure(&parts)}))
    }

    /// For each branch, `properties` with its tag alone, if nearly all have one under the same key.
    fn tags(&self, branches: &'a [Tree<'a>]) -> Option<Vec<Option<Value>>> {
        let properties = |branch: &'a Tree<'a>| {
            let schema = match branch.get("$ref") {
                Some(reference) => self.references.resolve(reference)?.schema,
                None => branch,
            };
            // In older drafts, a `$ref` hides the keywords beside it.
            schema
                .get("properties")
                .filter(|_| schema.get("$ref").is_none())
        };
        let keys = branches
            .iter()
            .find_map(properties)?
            .sorted_members()
            .take(MAX_KEYS_SEARCHED);
        let tag = |branch: &'a Tree<'a>, key: &str| constant(properties(branch)?.get(key)?);
        let key = keys
            .map(|(key, _)| key)
            .filter(|key| key.len() <= MAX_TAG_BYTES)
            .find(|key| {
                let untagged = branches.iter().filter(|branch| tag(branch, key).is_none());
                let untagged = untagged.take(MAX_UNTAGGED_BRANCHES + 1).count();
                untagged <= MAX_UNTAGGED_BRANCHES && 2 * untagged < branches.len()
            })?;
        let tagged = |branch: &'a Tree<'a>| {
            tag(branch, key).map(|tag| json!({key: {"const": to_value(tag)}}))
        };
        Some(branches.iter().map(tagged).collect())
    }
}

/// The one short string or number that `schema` allows.
fn constant<'a>(schema: &'a Tree<'a>) -> Option<&'a Tree<'a>> {
    let constant = match (schema.get("const"), schema.list("enum")) {
        _ if schema.get("$ref").is_some() => return None,
        (Some(constant), _) | (None, [constant]) => constant,
        _ => return None,
    };
    let is_scalar = matches!(constant, Tree::String(_) | Tree::Number(_));
    (is_scalar && constant.size() <= MAX_TAG_BYTES).then_some(constant)
}
