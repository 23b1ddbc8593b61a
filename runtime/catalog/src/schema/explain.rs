//! Runs a validator, and words its refusal for the author of the script.

use indexmap::IndexSet;
use jsonschema::{
    ValidationError, Validator,
    error::{TypeKind, ValidationErrorKind as Kind},
};
use serde_json::{Value, json, value::RawValue};
use toolcell_json::{Member, Tree, tokens};

use super::{budget, counted::Counted, pointer, unique};
use crate::{
    error::InputError,
    message::{shorten, shorten_to},
};

/// Nested unions searched for the cause. Each costs a further pass over the value.
const MAX_UNIONS: usize = 8;
const STEPS_PER_ERROR: usize = 100;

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

/// `value` is `input`, parsed. Finding the verdict takes steps from `budget`, and the verdict means
/// nothing if none are left. Looking for the cause in a union may take as many again.
pub(super) fn check(
    validator: &Validator<Counted>,
    mut value: Tree<'_>,
    input: &RawValue,
    budget: &mut usize,
) -> Result<(), InputError> {
    let Some(mut failure) = budget::within(budget, || first_failure(validator, 0, &mut value))
    else {
        return Ok(());
    };
    let mut spare = *budget;
    for _ in 0..MAX_UNIONS {
        let (Cause::Union(branches), Some(inner)) = (
            &failure.cause,
            pointer::follow_mut(&mut value, &failure.pointer),
        ) else {
            break;
        };
        let failures = budget::within(&mut spare, || {
            let branches = branches.iter().take_while(|_| budget::spend(1));
            branches
                .map(|&branch| first_failure(validator, branch, inner))
                .collect::<Option<Vec<_>>>()
        });
        match failures.and_then(closest) {
            _ if spare == 0 => break,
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
    if failure.cause != Cause::Key {
        problem += &format!(", got {}", shorten(bad));
    }
    Err(InputError {
        field: shorten_to(field, 200),
        problem,
    })
}

fn first_failure(
    validator: &Validator<Counted>,
    part: usize,
    value: &mut Tree<'_>,
) -> Option<Failure> {
    let key = part.to_string();
    let prefix = key.len() + 1;
    let mut wrapped = Tree::Object([Member::only(key, std::mem::take(value))].into());
    let failure = validator.validate(&wrapped).err().map(|error| {
        let (demand, cause) = describe(&error);
        let pointer = error
            .instance_path()
            .as_str()
            .get(prefix..)
            .unwrap_or_default()
            .to_owned();
        // An error holds a copy of the keyword, which may be a huge `enum` or `not`.
        let copied = match error.kind() {
            Kind::Not { schema } => schema.to_string().len(),
            _ => demand.len(),
        };
        budget::spend(STEPS_PER_ERROR + copied + pointer.len());
        Failure {
            pointer,
            demand,
            cause,
        }
    });
    unique::forget_input();
    if let Tree::Object(members) = &mut wrapped {
        *value = std::mem::take(&mut members[0].value);
    }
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
        Kind::UniqueItems => "not repeat an item".to_owned(),
        Kind::FalseSchema => "not be given".to_owned(),
        other => format!("satisfy the schema's \"{}\"", other.keyword()),
    };
    (demand, Cause::Other)
}

/// The field that `pointer` names, as `items[2].sku`, and the start of its value as the script
/// wrote it.
fn locate(input: &RawValue, pointer: &str) -> (String, String) {
    let (mut field, mut rest) = (String::new(), tokens(input));
    for step in pointer::steps(pointer) {
        if rest.next() == Some("[") {
            field += &format!("[{step}]");
            for _ in 0..step.parse().unwrap_or(0) {
                skip_value_and_comma(&mut rest);
            }
            continue;
        }
        field.extend([if field.is_empty() { "" } else { "." }, &step]);
        while let (Some(key), _colon) = (rest.next(), rest.next())
            && serde_json::from_str::<String>(key).is_ok_and(|key| key != step)
        {
            skip_value_and_comma(&mut rest);
        }
    }
    (field, next_value(&mut rest).take(101).collect())
}

fn skip_value_and_comma<'a>(tokens: &mut impl Iterator<Item = &'a str>) {
    next_value(tokens).for_each(drop);
    tokens.next();
}

/// The tokens of the next value.
fn next_value<'a>(tokens: &mut impl Iterator<Item = &'a str>) -> impl Iterator<Item = &'a str> {
    let (mut depth, mut is_done) = (0, false);
    std::iter::from_fn(move || {
        let token = (!is_done).then(|| tokens.next())??;
        depth += i32::from(matches!(token, "{" | "[")) - i32::from(matches!(token, "}" | "]"));
        is_done = depth <= 0;
        Some(token)
    })
}
