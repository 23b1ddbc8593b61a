//! The documented reasons to refuse an entry of `tools`.

use serde_json::value::RawValue;
use toolcell::{Catalog, CatalogError, Policy};
use toolcell_json::{Object, to_text};

use super::server_tools::{ServerTool, code};
use crate::ids;
use crate::wire::{Fields, Invalid, Read, Tool};

/// How the types start of the API's own tools that the client runs. Their calls pass through the gateway.
const RUN_BY_CLIENT: [&str; 5] = ["bash_", "browser_", "computer_", "memory_", "text_editor_"];

/// Whether the model may be shown a tool that has a type instead of a schema, and so no hints.
/// The upstream runs its own tools, such as web search, with nobody asked.
pub(super) fn permits_typed(entry: &Tool, policy: &Policy) -> bool {
    let name = if entry.name.is_empty() {
        &entry.kind
    } else {
        &entry.name
    };
    let access = policy.access(name, false, true);
    let can_be_held = RUN_BY_CLIENT.iter().any(|it| entry.kind.starts_with(it));
    access.allowed && (can_be_held || !access.needs_approval)
}

/// Returns the server tool of ours that the entry asks for, if it asks for one.
pub(super) fn check_entry(entry: &Tool) -> Result<Option<ServerTool>, Invalid> {
    if entry.defer_loading && entry.cache_control().is_some() {
        return Err(Invalid::new(
            "a tool cannot have both defer_loading=true and cache_control",
        ));
    }
    if let Some(caller) = code::callers(entry).find(|caller| !code::CALLERS.contains(caller)) {
        let known = code::CALLERS.join(", ");
        let invalid = Invalid::new(format!("`{caller}` is not one of direct, {known}"));
        return Err(invalid.at("allowed_callers"));
    }
    if entry.is_custom() {
        check_custom(entry).map_err(|invalid| invalid.at("custom"))?;
        return Ok(None);
    }
    let kind = &entry.kind;
    let ours = ServerTool::of_type(kind);
    let is_web = kind.starts_with("web_search_") || kind.starts_with("web_fetch_");
    let reason = match ours {
        _ if (ours.is_some() || is_web) && entry.examples().is_some() => {
            format!("the server tool `{kind}` takes no input_examples")
        }
        Some((_, name)) if entry.name != name => {
            format!("the name of a `{kind}` tool must be '{name}'")
        }
        Some((tool, _)) => return Ok(Some(tool)),
        None if kind.contains("code_execution") || kind.starts_with("tool_search") => {
            format!("this gateway does not offer `{kind}`")
        }
        None if is_for_scripts(entry) => format!("`{kind}` cannot be called from code execution"),
        None => return Ok(None),
    };
    Err(Invalid::new(reason))
}

fn check_custom(entry: &Tool) -> Result<(), Invalid> {
    let name = &entry.name;
    if !(1..=128).contains(&name.len()) || !name.chars().all(ids::is_name_character) {
        let reason = "String should match pattern '^[a-zA-Z0-9_-]{1,128}$'";
        return Err(Invalid::new(reason).at("name"));
    }
    let schema: Object = entry.fields().required("input_schema")?;
    if !schema.has("type") {
        return Err(Invalid::missing("input_schema.type"));
    }
    if schema.kind() != "object" {
        return Err(Invalid::new("Input should be 'object'").at("input_schema.type"));
    }
    if entry.strict && is_for_scripts(entry) {
        let reason = "a strict tool cannot be called from code execution";
        return Err(Invalid::new(reason).at("strict"));
    }
    let examples = entry.examples().map(Vec::<Box<RawValue>>::read).transpose();
    examples.map_err(|invalid| invalid.at("input_examples"))?;
    Ok(())
}

/// Reads the custom tools among the request's `entries`, and checks their schemas and examples.
/// `open` gives an entry's replacement, if the operator lets scripts call it.
pub(super) fn catalog(
    entries: &[Tool],
    open: impl Fn(&Tool) -> Option<Tool>,
) -> Result<Catalog, Invalid> {
    let custom = entries.iter().filter(|entry| entry.is_custom());
    let custom: Vec<Tool> = custom
        .map(|it| open(it).unwrap_or_else(|| it.clone()))
        .collect();
    let catalog = Catalog::from_json_opt_in(&to_text(&custom)).map_err(|error| match &error {
        CatalogError::Example {
            tool, index, cause, ..
        } => {
            let position = entries
                .iter()
                .take_while(|entry| entry.name != *tool)
                .count();
            Invalid::new(cause).at(format!("{position}.custom.input_examples.{index}"))
        }
        _ => Invalid::new(error),
    })?;
    let is_refused = |entry: &Tool| {
        is_for_scripts(entry)
            && catalog
                .get(&entry.name)
                .is_some_and(|tool| tool.is_recursive())
    };
    if let Some(position) = entries.iter().position(is_refused) {
        let reason = "Circular $ref detected in a tool that code execution may call";
        return Err(Invalid::new(reason).at("custom.input_schema").at(position));
    }
    Ok(catalog)
}

fn is_for_scripts(entry: &Tool) -> bool {
    code::callers(entry).next().is_some()
}
