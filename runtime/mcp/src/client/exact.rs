//! Carries tool lists, inputs and results past rmcp as text.
//!
//! rmcp holds JSON as `Value`s, which sort keys and round big integers. The order of a schema's
//! properties is the order of positional arguments, and scripts are promised exact values. So the
//! text is carried in `_meta` between our transports and our calls. It is not sent that way.

use std::borrow::Cow;

use rmcp::model::{
    CallToolRequestParams, ClientJsonRpcMessage, MetaObject, RequestMetaObject,
    ServerJsonRpcMessage, Tool,
};
use serde_json::{Value, json, value::RawValue};
use toolcell_json::{Members, Object, strip_whitespace, to_text};

use super::repair;

/// Twice the default policy's largest result, as servers send structured content as text too.
pub(super) const MAX_MESSAGE_BYTES: usize = 128 << 20;

const KEY: &str = "toolcell/text";

pub(super) fn call_params(tool: &str, input: &RawValue) -> CallToolRequestParams {
    let mut params = CallToolRequestParams::new(tool.to_owned());
    // rmcp mirrors some arguments in HTTP headers.
    params.arguments = serde_json::from_str(input.get()).ok();
    let mut meta = RequestMetaObject::default();
    meta.insert(KEY.into(), input.get().into());
    params.meta = Some(meta);
    params
}

/// The message as one line, with the input of [`call_params`] in place.
pub(super) fn encode(message: &ClientJsonRpcMessage) -> serde_json::Result<String> {
    let mut message = serde_json::to_value(message)?;
    let meta = message
        .pointer_mut("/params/_meta")
        .and_then(Value::as_object_mut);
    let Some(Value::String(input)) = meta.and_then(|meta| meta.remove(KEY)) else {
        return Ok(message.to_string());
    };
    let input = strip_whitespace(&RawValue::from_string(input)?);
    message["params"]["arguments"] = Value::Null;
    let message: Object = serde_json::from_str(&message.to_string())?;
    let params = message.object("params").with("arguments", &input);
    Ok(to_text(&message.with("params", &params)))
}

/// What rmcp is to read in place of the text that a server sent. `None` if that is no message.
pub(super) fn decode(text: &str) -> Option<Cow<'_, str>> {
    if let Some(stand_in) = wrap(text) {
        return Some(stand_in.into());
    }
    if serde_json::from_str::<ServerJsonRpcMessage>(text).is_ok() {
        return Some(text.into());
    }
    let repaired = repair::non_finite_numbers(text).and_then(|json| wrap(json.get()));
    repaired
        .or_else(|| repair::error_in_place_of(text))
        .map(Cow::Owned)
}

/// If `message` is a tool's result or a list of tools, a stand-in that holds its text.
fn wrap(message: &str) -> Option<String> {
    let message: Members = serde_json::from_str(message).ok()?;
    let (id, text) = (message.get("id")?, message.get("result")?.get());
    let result: Members = serde_json::from_str(text).ok()?;
    let stand_in = if ["content", "structuredContent", "isError", "toolResult"]
        .iter()
        .any(|key| result.contains_key(*key))
    {
        json!({"content": [], "_meta": {KEY: text}})
    } else {
        // rmcp learns from the schemas which arguments to mirror, and fails a whole list for one bad tool.
        let tools: Option<Vec<&RawValue>> =
            serde_json::from_str(result.get("tools")?.get()).ok()?;
        let tools: Vec<Tool> = tools
            .iter()
            .flatten()
            .filter_map(|tool| serde_json::from_str(tool.get()).ok())
            .collect();
        json!({"tools": tools, "_meta": {KEY: text}})
    };
    Some(format!(
        r#"{{"jsonrpc":"2.0","id":{id},"result":{stand_in}}}"#
    ))
}

/// The text that [`wrap`] kept. A result that it passed over has nothing in it that we read.
pub(super) fn unwrap(meta: Option<MetaObject>) -> String {
    match meta.and_then(|mut meta| meta.remove(KEY)) {
        Some(Value::String(text)) => text,
        _ => "{}".into(),
    }
}
