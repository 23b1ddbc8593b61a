//! Rebuilds a schema of any draft as draft 2020-12, from the keywords that can be enforced.
//!
//! Leaving a keyword out must only ever let more input through, so a keyword that would turn a
//! looser subschema into a stricter verdict (`not`, `if`, `oneOf`) is left out with it.

mod chains;
mod groups;
mod keywords;
mod pass;
mod patterns;
mod union;

use serde_json::{Map, Value};
use toolcell_json::Tree;

pub(super) use self::patterns::MAX_COMPILED_BYTES;
use self::{
    chains::Chains,
    pass::{Pass, link},
    patterns::Patterns,
};
use super::references::References;

pub(super) struct Repaired {
    /// Checks `{"N": value}` against part N. Part 0 is the whole schema, and the others are the
    /// targets of references and the branches of unions.
    pub(super) schema: Value,
    /// What was left out, and why.
    pub(super) warning: Option<String>,
    /// The most subschemas that apply, one inside another, to a single value.
    pub(super) height: usize,
    /// At most what its patterns take in memory.
    pub(super) pattern_bytes: usize,
}

pub(super) fn repair(root: &Tree<'_>) -> Repaired {
    let references = References::new(root);
    let mut pass = Pass::run(root, &references, Patterns::default(), None);
    let (cut, chain) = Chains::cut(&pass.edges);
    if pass.losses > 0 || !cut.is_empty() {
        pass = Pass::run(root, &references, pass.patterns, Some(cut));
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
    Repaired {
        schema: Value::from_iter([("properties", entries), ("$defs", parts)]),
        warning: pass.first_fault.map(|fault| match pass.faults {
            1 => fault,
            count => format!("{fault} (and {} more)", count - 1),
        }),
        height: chain + pass.deepest + 1,
        pattern_bytes: pass.patterns.compiled_bytes,
    }
}
