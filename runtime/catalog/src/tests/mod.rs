//! Tests of loading and validation, through the public API.

mod hostile;
mod loading;
mod validation;
mod work;

use serde_json::value::RawValue;

use crate::{Tool, ToolList};

fn raw(text: &str) -> &RawValue {
    serde_json::from_str(text).unwrap()
}

fn tool(schema: &str) -> Tool {
    Tool::new("t", "", raw(schema)).unwrap()
}

/// A tool whose parameter `x` has this schema.
fn taking(schema: &str) -> Tool {
    tool(&format!(r#"{{"properties":{{"x":{schema}}}}}"#))
}

/// "ok", or the reason for refusing.
fn verdict(tool: &Tool, input: &str) -> String {
    tool.validate(raw(input))
        .map_or_else(|error| error.to_string(), |()| "ok".to_owned())
}

fn accepts(tool: &Tool, x: &str) -> bool {
    verdict(tool, &format!(r#"{{"x":{x}}}"#)) == "ok"
}

fn warnings(tool: &Tool) -> String {
    ToolList::new([tool.clone()]).unwrap().warnings().join("\n")
}
