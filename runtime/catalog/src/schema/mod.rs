//! Checks input against a tool's JSON Schema, in bounded time and stack.
//!
//! The jsonschema crate gives every verdict, but never sees a tool's schema as written: `repair`
//! first rebuilds it from the parts that are well-formed and safe to run.

mod budget;
mod conversions;
mod counted;
mod explain;
mod pointer;
mod references;
mod repair;
mod unique;
mod value;

use std::sync::OnceLock;

use jsonschema::Validator;
use serde_json::{Value, value::RawValue};
use toolcell_json::{DuplicateKeys, Tree, strip_whitespace};

use self::counted::Counted;
pub use self::{
    conversions::Conversions,
    references::{References, Target},
};
use crate::{
    error::InputError,
    message::{shorten, shorten_to},
};

const MAX_SCHEMA_BYTES: usize = 1 << 20;
/// A generous estimate of the stack that one subschema takes in an unoptimised build.
const STACK_PER_LEVEL: usize = 32 << 10;
/// A check may take this many steps for each byte of the schema and of the input.
const STEPS_PER_BYTE: usize = 32;
/// A call may take this many more, since its script is charged for the time. Nobody is charged for
/// a tool's examples, so they get few more, and share them.
pub(crate) const STEPS_PER_CALL: usize = 20_000_000;
const STEPS_FOR_EXAMPLES: usize = 100_000;

#[derive(Debug)]
pub(crate) struct Schema {
    text: Box<RawValue>,
    /// Compiled at the first call, since most tools of a large catalog never get one.
    checker: OnceLock<Box<Checker>>,
}

#[derive(Debug)]
struct Checker {
    /// Checks `{"N": value}` against part N of the repaired schema. Part 0 is the whole.
    validator: Result<Validator<Counted>, String>,
    /// The most subschemas that apply, one inside another, to a single value.
    height: usize,
    memory_bytes: usize,
}

impl Schema {
    /// The error is worded to follow "the schema".
    pub(crate) fn new(text: &RawValue) -> Result<Schema, String> {
        if !text.get().starts_with('{') {
            return Err(format!("must be an object, not {}", shorten(text)));
        }
        let text = strip_whitespace(text);
        if text.get().len() > MAX_SCHEMA_BYTES {
            return Err(format!("is larger than {} MiB", MAX_SCHEMA_BYTES >> 20));
        }
        parse(&text, DuplicateKeys::KeepLast)?;
        Ok(Schema {
            text,
            checker: OnceLock::new(),
        })
    }

    pub(crate) fn text(&self) -> &RawValue {
        &self.text
    }

    pub(crate) fn tree(&self) -> Tree<'_> {
        parse(&self.text, DuplicateKeys::KeepLast).expect("it parsed when loaded")
    }

    pub(crate) fn is_recursive(&self) -> bool {
        self.text.get().contains(['$', '\\']) && References::new(&self.tree()).has_cycle()
    }

    /// The parts of the schema that are not enforced, and why.
    pub(crate) fn warning(&self) -> Option<String> {
        let tree = self.tree();
        with_stack(tree.depth(), || repair::repair(&tree).warning)
    }

    /// An estimate, which is 0 before the first call.
    pub(crate) fn validator_bytes(&self) -> usize {
        self.checker.get().map_or(0, |checker| checker.memory_bytes)
    }

    fn compile(&self) -> Box<Checker> {
        let tree = self.tree();
        // The compiler follows several references before it unwinds.
        with_stack(tree.depth() * 16, || {
            let repaired = repair::repair(&tree);
            Box::new(Checker {
                validator: counted::compile(&repaired.schema, repair::MAX_COMPILED_BYTES),
                height: repaired.height,
                memory_bytes: compiled_bytes(&repaired.schema) + repaired.pattern_bytes,
            })
        })
    }

    /// Takes the steps that it spends from `budget`, after adding those that the sizes allow.
    pub(crate) fn validate(&self, input: &RawValue, budget: &mut usize) -> Result<(), InputError> {
        *budget += STEPS_PER_BYTE * self.text.get().len();
        self.checker
            .get_or_init(|| self.compile())
            .check(input, budget)
    }

    pub(crate) fn conversions(&self, input: &RawValue) -> Conversions {
        let Ok(value) = parse(input, DuplicateKeys::Refuse) else {
            return Conversions::default();
        };
        let steps = STEPS_PER_BYTE * (self.text.get().len() + input.get().len());
        Conversions::find(&self.tree(), &value, steps)
    }

    /// Checks examples one after another. Its validator is not kept, since the tool may get no call.
    pub(crate) fn example_checker(&self) -> impl FnMut(&RawValue) -> Result<(), InputError> {
        let mut checker = None;
        let mut budget = STEPS_FOR_EXAMPLES + STEPS_PER_BYTE * self.text.get().len();
        move |example| {
            checker
                .get_or_insert_with(|| self.compile())
                .check(example, &mut budget)
        }
    }
}

impl Checker {
    fn check(&self, input: &RawValue, budget: &mut usize) -> Result<(), InputError> {
        if !input.get().starts_with('{') {
            return Err(InputError::whole(format!(
                "must be an object, got {}",
                shorten(input)
            )));
        }
        let value = parse(input, DuplicateKeys::Refuse).map_err(InputError::whole)?;
        let unchecked = |cause: &str| InputError::whole(format!("could not be checked: {cause}"));
        let validator = self.validator.as_ref().map_err(|cause| unchecked(cause))?;
        *budget += STEPS_PER_BYTE * input.get().len();
        let levels = (value.depth() + 1) * self.height;
        let verdict = with_stack(levels, || explain::check(validator, value, input, budget));
        match budget {
            0 => Err(unchecked(
                "this schema needs too much work for an input of this size; pass less in each call",
            )),
            _ => verdict,
        }
    }
}

fn parse(json: &RawValue, duplicates: DuplicateKeys) -> Result<Tree<'_>, String> {
    Tree::parse(json, duplicates).map_err(|error| shorten_to(error, 150))
}

/// Roughly what jsonschema allocates for a schema.
fn compiled_bytes(schema: &Value) -> usize {
    match schema {
        Value::Object(members) => {
            let member = |(key, value): (&String, _)| 150 + 2 * key.len() + compiled_bytes(value);
            150 + members.iter().map(member).sum::<usize>()
        }
        Value::Array(items) => items.iter().map(|item| 64 + compiled_bytes(item)).sum(),
        Value::String(text) => 2 * text.len(),
        _ => 0,
    }
}

/// Runs `work`, which recurses through `levels` subschemas, on a stack that can hold them. It stays
/// on this thread, whose CPU time is the script's.
fn with_stack<T>(levels: usize, work: impl FnOnce() -> T) -> T {
    let needed = (levels + 2) * STACK_PER_LEVEL;
    stacker::maybe_grow(needed, needed + (2 << 20), work)
}
