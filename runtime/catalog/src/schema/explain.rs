//! Runs a validator, and words its refusal for the author of the script.

use std::collections::HashMap;

use indexmap::IndexSet;
use jsonschema::{
    ValidationError, Validator,
    error::{TypeKind, ValidationErrorKind as Kind},
};
use serde_json::{Map, Value, json, value::RawValue};

use crate::{
    InputError,
    json::{compact, shorten, shorten_to},
};

/// Nested unions searched for the cause. Each costs a further pass over the value.
const MAX_UNIONS: usize = 8;

/// A schema that nothing fits, and whose error carries the parts that are a union's branches.
pub(super) fn union_failure(branches: &[usize]) -> Value {
    json!({"not": {"examples": branches}})
}

struct Failure {
    /// A JSON Pointer into the value that was checked.
    pointer: String,
    /// What the value must do, worded to follow "must".
    demand: String,
    cause: Cause,
}

#[derive(PartialEq)]
enum Cause {
    Type,
    Choice,
    /// The demand names a key, and the value around it is not worth showing.
    Key,
    Union(Vec<usize>),
    Other,
}

/// `value` is `input`, parsed.
pub(super) fn check(
    validator: &Validator,
    mut value: Value,
    input: &RawValue,
) -> Result<(), InputError> {
    let Some(mut failure) = first_failure(validator, 0, &mut value) else {
        return Ok(());
    };
    for _ in 0..MAX_UNIONS {
        let (Cause::Union(branches), Some(inner)) =
            (&failure.cause, value.pointer_mut(&failure.pointer))
        else {
            break;
        };
        let failures = branches
            .iter()
            .map(|&branch| first_failure(validator, branch, inner));
        match failures.collect::<Option<Vec<_>>>().and_then(closest) {
            Some(closest) => {
                failure = Failure {
                    pointer: failure.pointer + &closest.pointer,
                    ..closest
                }
            }
            None => {
                failure.demand = "fit exactly one of its alternatives, not several".to_owned();
                break;
            }
        }
    }
    let (field, bad) = locate(input, &failure.pointer);
    let mut problem = format!("must {}", shorten_to(&failure.demand, 600));
    if let Some(bad) = bad.filter(|_| failure.cause != Cause::Key) {
        problem += &format!(", got {}", shorten(compact(bad)));
    }
    Err(InputError {
        field: shorten_to(field, 200),
        problem,
    })
}

fn first_failure(validator: &Validator, part: usize, value: &mut Value) -> Option<Failure> {
    let key = part.to_string();
    let mut wrapped = Value::Object(Map::from_iter([(key.clone(), value.take())]));
    let failure = validator.validate(&wrapped).err().map(|error| {
        let (demand, cause) = describe(&error);
        Failure {
            pointer: error.instance_path().as_str()[key.len() + 1..].to_owned(),
            demand,
            cause,
        }
    });
    *value = wrapped[&key].take();
    failure
}

/// The failure of the branch that the script most likely meant. Branches that fail equally, at
/// the same place, are offered as alternatives.
fn closest(mut failures: Vec<Failure>) -> Option<Failure> {
    let rank = |failure: &Failure| match (&failure.cause, failure.pointer.matches('/').count()) {
        (Cause::Type | Cause::Choice, 0) => 0,
        // A wrong constant in a member is usually the tag of another branch.
        (Cause::Choice, 1) => 1,
        (_, depth) => 2 + depth,
    };
    let best = failures.iter().map(rank).max()?;
    failures.retain(|failure| rank(failure) == best);
    let mut failures = failures.into_iter();
    let first = failures.next()?;
    let rivals = failures
        .filter(|other| other.pointer == first.pointer && !matches!(other.cause, Cause::Union(_)));
    let demands: IndexSet<_> = [first.demand]
        .into_iter()
        .chain(rivals.map(|other| other.demand))
        .collect();
    Some(Failure {
        demand: Vec::from_iter(demands).join(" or "),
        ..first
    })
}

fn describe(error: &ValidationError<'_>) -> (String, Cause) {
    let demand = match error.kind() {
        Kind::Type { kind } => {
            let names = match kind {
                TypeKind::Single(name) => name.to_string(),
                TypeKind::Multiple(names) => {
                    Vec::from_iter(names.iter().map(|name| name.to_string())).join(" or ")
                }
            };
            return (format!("be of type {names}"), Cause::Type);
        }
        Kind::Enum { options } => return (format!("be one of {options}"), Cause::Choice),
        Kind::Constant { expected_value } => {
            return (format!("be {expected_value}"), Cause::Choice);
        }
        Kind::Required { property } => {
            return (format!("have the required field {property}"), Cause::Key);
        }
        Kind::AdditionalProperties { unexpected } | Kind::UnevaluatedProperties { unexpected } => {
            let keys = Vec::from_iter(
                unexpected
                    .iter()
                    .take(5)
                    .map(|key| format!("\"{}\"", shorten(key))),
            );
            return (
                format!("not have the unknown field {}", keys.join(", ")),
                Cause::Key,
            );
        }
        Kind::PropertyNames { error } => {
            return (
                format!(
                    "not have the key {}: keys must {}",
                    shorten(error.instance()),
                    describe(error).0
                ),
                Cause::Key,
            );
        }
        // The repaired schema has no `examples` but those of `union_failure`.
        Kind::Not { schema } => match serde_json::from_value(schema["examples"].clone()) {
            Ok(branches) => {
                return (
                    "fit one of its alternatives".to_owned(),
                    Cause::Union(branches),
                );
            }
            Err(_) => "not be a value that the schema excludes with \"not\"".to_owned(),
        },
        Kind::Minimum { limit } => format!("be at least {limit}"),
        Kind::Maximum { limit } => format!("be at most {limit}"),
        Kind::ExclusiveMinimum { limit } => format!("be greater than {limit}"),
        Kind::ExclusiveMaximum { limit } => format!("be less than {limit}"),
        Kind::MultipleOf { multiple_of } => format!("be a multiple of {multiple_of}"),
        Kind::MinLength { limit } => format!("have a length of at least {limit}"),
        Kind::MaxLength { limit } => format!("have a length of at most {limit}"),
        Kind::MinItems { limit } | Kind::MinProperties { limit } => {
            format!("have {limit} or more items")
        }
        Kind::MaxItems { limit } | Kind::MaxProperties { limit } => {
            format!("have {limit} or fewer items")
        }
        Kind::Pattern { pattern } => format!("match the pattern {pattern}"),
        Kind::Custom { message, .. } => message.clone(),
        Kind::FalseSchema => "not be given".to_owned(),
        other => format!("satisfy the schema's \"{}\"", other.keyword()),
    };
    (demand, Cause::Other)
}

/// The field that `pointer` names, as `items[2].sku`, and its value as the script wrote it.
fn locate<'a>(input: &'a RawValue, pointer: &str) -> (String, Option<&'a RawValue>) {
    let (mut field, mut value) = (String::new(), Some(input));
    for step in pointer.split('/').skip(1) {
        let step = step.replace("~1", "/").replace("~0", "~");
        let text = value.map_or("", RawValue::get);
        if let (Ok(items), Ok(index)) = (
            serde_json::from_str::<Vec<&RawValue>>(text),
            step.parse::<usize>(),
        ) {
            field += &format!("[{index}]");
            value = items.get(index).copied();
        } else {
            field.extend([if field.is_empty() { "" } else { "." }, &step]);
            let members = serde_json::from_str::<HashMap<String, &RawValue>>(text);
            value = members.ok().and_then(|members| members.get(&step).copied());
        }
    }
    (field, value)
}
