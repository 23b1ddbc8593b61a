//! The documented reasons to refuse a request's tools.

use std::collections::HashSet;

use serde_json::Value;
use serde_json::value::RawValue;
use toolcell::Tool;

use super::request::required;
use super::toolset::Toolset;
use crate::error::parse;
use crate::json::Object;
use crate::{ApiError, ids};

pub(super) const CALLER_2025: &str = "code_execution_20250825";
pub(super) const CALLER_2026: &str = "code_execution_20260120";
/// Every version whose tool takes Python. All but the first may also be named as a caller.
pub(super) const CODE_VERSIONS: [&str; 4] = [
    "code_execution_20250522",
    CALLER_2025,
    CALLER_2026,
    "code_execution_20260521",
];

/// The code execution versions among an entry's `allowed_callers`.
pub(super) fn code_callers(entry: &Object, path: &str) -> Result<Vec<String>, ApiError> {
    let path = format!("{path}.allowed_callers");
    let mut callers: Vec<String> = entry
        .raw("allowed_callers")
        .map_or(Ok(Vec::new()), |json| parse(json.get(), &path))?;
    callers.retain(|caller| caller != "direct");
    match callers
        .iter()
        .find(|caller| !CODE_VERSIONS[1..].contains(&caller.as_str()))
    {
        Some(caller) => Err(ApiError::invalid(format!(
            "{path}: `{caller}` is not one of direct, {}",
            CODE_VERSIONS[1..].join(", ")
        ))),
        None => Ok(callers),
    }
}

pub(super) fn check_client_tool(
    entry: &Object,
    from_code: bool,
    path: &str,
) -> Result<(), ApiError> {
    let refuse = |field: &str, message: &str| {
        Err(ApiError::invalid(format!(
            "{path}.custom.{field}: {message}"
        )))
    };
    let name = entry.text("name");
    if !(1..=128).contains(&name.len()) || !name.chars().all(ids::is_name_character) {
        return refuse(
            "name",
            "String should match pattern '^[a-zA-Z0-9_-]{1,128}$'",
        );
    }
    let schema = entry
        .get::<Object>("input_schema")
        .ok_or_else(|| required(&format!("{path}.custom.input_schema")))?;
    if !schema.has("type") {
        return Err(required(&format!("{path}.custom.input_schema.type")));
    }
    if schema.kind() != "object" {
        return refuse("input_schema.type", "Input should be 'object'");
    }
    if from_code && entry.flag("strict") {
        return refuse(
            "strict",
            "a strict tool cannot be called from code execution",
        );
    }
    if from_code
        && entry
            .get::<Value>("input_schema")
            .is_some_and(|schema| has_reference_cycle(&schema))
    {
        return refuse(
            "input_schema",
            "Circular $ref detected in a tool that code execution may call",
        );
    }
    let Some(examples) = examples(entry) else {
        return Ok(());
    };
    let examples: Vec<&RawValue> = parse(examples.get(), &format!("{path}.custom.input_examples"))?;
    let tool = match Tool::new(&name, "", &schema) {
        Ok(tool) => tool,
        Err(error) => return refuse("input_schema", &error.to_string()),
    };
    match examples
        .iter()
        .enumerate()
        .find_map(|(index, example)| Some((index, tool.validate(example).err()?)))
    {
        Some((index, error)) => refuse(&format!("input_examples.{index}"), &error.to_string()),
        None => Ok(()),
    }
}

pub(super) fn examples(entry: &Object) -> Option<&RawValue> {
    entry
        .raw("input_examples")
        .or(entry.raw("tool_use_examples"))
}

pub(super) fn check_choice(choice: &Object, tools: &Toolset) -> Result<(), ApiError> {
    if choice.flag("disable_parallel_tool_use") && tools.caller_version.is_some() {
        return Err(ApiError::invalid(
            "tool_choice.disable_parallel_tool_use: not available when tools can be called from code execution",
        ));
    }
    let name = choice.text("name");
    if choice.kind() == "tool" && !tools.is_shown(&name) {
        let reason = if tools.catalog.get(&name).is_some() {
            "lacks `direct` in its allowed_callers"
        } else {
            "is not in tools"
        };
        return Err(ApiError::invalid(format!(
            "tool_choice.name: the tool '{name}' {reason}"
        )));
    }
    Ok(())
}

/// A depth-first search over local references, on a stack of its own since chains can be long.
fn has_reference_cycle(schema: &Value) -> bool {
    let (mut on_path, mut cleared) = (HashSet::new(), HashSet::new());
    let mut stack = vec![("", references(schema))];
    on_path.insert("");
    while let Some((pointer, targets)) = stack.last_mut() {
        match targets.pop() {
            None => {
                on_path.remove(pointer);
                cleared.insert(*pointer);
                stack.pop();
            }
            Some(target) if cleared.contains(target) => {}
            Some(target) if !on_path.insert(target) => return true,
            Some(target) => stack.push((
                target,
                schema.pointer(target).map(references).unwrap_or_default(),
            )),
        }
    }
    false
}

/// The JSON pointers that a schema uses. Definitions count only once something refers to them.
fn references(schema: &Value) -> Vec<&str> {
    match schema {
        Value::Array(items) => items.iter().flat_map(references).collect(),
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| match (key.as_str(), value) {
                ("$ref", Value::String(target)) => target.strip_prefix('#').into_iter().collect(),
                ("$defs" | "definitions", _) => Vec::new(),
                _ => references(value),
            })
            .collect(),
        _ => Vec::new(),
    }
}
