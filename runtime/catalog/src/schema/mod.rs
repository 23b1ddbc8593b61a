//! Checks input against a tool's JSON Schema, in bounded time and stack.
//!
//! The jsonschema crate gives every verdict, but never sees a tool's schema as written: `repair`
//! first rebuilds it from the parts that are well-formed and safe to run.

mod explain;
mod references;
mod repair;
mod unique;

use std::sync::OnceLock;

use jsonschema::{Draft, PatternOptions, Validator};
use serde_json::{Value, value::RawValue};

use crate::{
    InputError,
    json::{self, DuplicateKeys},
};

const MAX_SCHEMA_BYTES: usize = 1 << 20;
const MAX_PATTERN_BYTES: usize = 2 << 20;
/// A generous estimate of the stack that one subschema takes in an unoptimised build.
const STACK_PER_LEVEL: usize = 32 << 10;
/// Subschemas that may nest on the caller's own stack.
const LEVELS_IN_PLACE: usize = 48;

#[derive(Debug)]
pub(crate) struct Schema {
    text: Box<RawValue>,
    depth: usize,
    /// Compiled at the first call, since most tools of a large catalog never get one.
    checker: OnceLock<Result<Checker, String>>,
}

#[derive(Debug)]
struct Checker {
    /// Checks `{"N": value}` against part N of the repaired schema. Part 0 is the whole.
    validator: Validator,
    /// The most subschemas that apply, one inside another, to a single value.
    height: usize,
}

impl Schema {
    /// The error is worded to follow "the schema".
    pub(crate) fn new(text: &RawValue) -> Result<Schema, String> {
        if !text.get().starts_with('{') {
            return Err(format!("must be an object, not {}", json::shorten(text)));
        }
        let text = json::compact(text);
        if text.get().len() > MAX_SCHEMA_BYTES {
            return Err(format!("is larger than {} MiB", MAX_SCHEMA_BYTES >> 20));
        }
        let depth = json::parse(&text, DuplicateKeys::KeepLast)?.depth;
        Ok(Schema {
            text,
            depth,
            checker: OnceLock::new(),
        })
    }

    pub(crate) fn text(&self) -> &RawValue {
        &self.text
    }

    /// The parts of the schema that are not enforced, and why.
    pub(crate) fn warning(&self) -> Option<String> {
        with_stack(self.depth, || self.repaired().warning).unwrap_or_else(Some)
    }

    fn repaired(&self) -> repair::Repaired {
        let parsed =
            json::parse(&self.text, DuplicateKeys::KeepLast).expect("it parsed when loaded");
        repair::repair(&parsed.value)
    }

    fn compile(&self) -> Result<Checker, String> {
        let repaired = self.repaired();
        Ok(Checker {
            validator: compile(&repaired.schema)?,
            height: repaired.height,
        })
    }

    pub(crate) fn validate(&self, input: &RawValue) -> Result<(), InputError> {
        if !input.get().starts_with('{') {
            return Err(InputError::whole(format!(
                "must be an object, got {}",
                json::shorten(input)
            )));
        }
        let parsed = json::parse(input, DuplicateKeys::Refuse).map_err(InputError::whole)?;
        let unchecked =
            |cause: &String| InputError::whole(format!("could not be checked: {cause}"));
        let checker = match self.checker.get() {
            Some(checker) => checker,
            // The compiler follows several references before it unwinds.
            None => with_stack(self.depth * 16, || {
                self.checker.get_or_init(|| self.compile())
            })
            .map_err(|cause| unchecked(&cause))?,
        };
        let checker = checker.as_ref().map_err(unchecked)?;
        let levels = (parsed.depth + 1) * checker.height;
        with_stack(levels, || {
            explain::check(&checker.validator, parsed.value, input)
        })
        .map_err(|cause| unchecked(&cause))?
    }
}

fn compile(schema: &Value) -> Result<Validator, String> {
    jsonschema::options()
        .offline()
        .with_draft(Draft::Draft202012)
        .with_pattern_options(PatternOptions::regex().size_limit(MAX_PATTERN_BYTES))
        .with_keyword("uniqueItems", |_, _, _| Ok(Box::new(unique::UniqueItems)))
        .build(schema)
        .map_err(json::shorten)
}

/// Runs `work`, which recurses through `levels` subschemas, on a stack that can hold them.
fn with_stack<T: Send>(levels: usize, work: impl FnOnce() -> T + Send) -> Result<T, String> {
    if levels <= LEVELS_IN_PLACE {
        return Ok(work());
    }
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size((2 << 20) + levels * STACK_PER_LEVEL);
        let thread = builder
            .spawn_scoped(scope, work)
            .map_err(|error| error.to_string())?;
        Ok(thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}
