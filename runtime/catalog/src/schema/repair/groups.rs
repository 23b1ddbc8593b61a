//! Splits long lists of subschemas into groups. jsonschema compares each two subschemas of a list
//! that share a target, in time and memory that grow with the square of its length.

use serde_json::{Map, Value};

const MAX_GROUP: usize = 256;

/// A schema that means `{keyword: schemas}`, for `allOf`, `anyOf` or `oneOf`.
pub(super) fn combine(keyword: &str, schemas: Vec<Value>) -> Value {
    let list = |keyword: &str, schemas: Vec<Value>| Value::from_iter([(keyword, schemas)]);
    let grouped = |outer: &str, inner: &str| {
        let groups = schemas
            .chunks(MAX_GROUP)
            .map(|group| list(inner, group.to_vec()));
        list(outer, groups.collect())
    };
    match keyword {
        _ if schemas.len() <= MAX_GROUP => list(keyword, schemas),
        // Just one group has a match, and it has just one.
        "oneOf" => list(
            "allOf",
            vec![grouped("oneOf", "anyOf"), grouped("anyOf", "oneOf")],
        ),
        _ => grouped(keyword, keyword),
    }
}

/// Regroups the `dependentSchemas` and the `allOf` of one subschema.
pub(super) fn regroup(keywords: &mut Map<String, Value>) {
    let mut all = match keywords.remove("allOf") {
        Some(Value::Array(all)) => all,
        _ => Vec::new(),
    };
    if let Some(Value::Object(dependents)) = keywords.get_mut("dependentSchemas")
        && dependents.len() > MAX_GROUP
    {
        let each = std::mem::take(dependents)
            .into_iter()
            .map(|one| Value::from_iter([one]));
        all.extend(each.map(|one| Value::from_iter([("dependentSchemas", one)])));
    }
    // jsonschema also merges the properties of an `allOf` in quadratic time, unless they are nested.
    if all.len() > 1 {
        all = Vec::from_iter(all.into_iter().map(|one| combine("allOf", vec![one])));
    }
    if !all.is_empty() {
        keywords.insert("allOf".to_owned(), combine("allOf", all)["allOf"].take());
    }
}
