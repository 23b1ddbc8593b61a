//! Reads the `results` with which a backend resumes a session.

use indexmap::IndexMap;
use serde::Deserialize;
use toolcell::{Audit, Call, Reply, ToolResult};
use toolcell_json::Object;

use crate::ApiError;

/// The backend's own decision on a call, for the audit trail.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Approval {
    approved: bool,
    by: String,
}

/// By call id, less the results for other calls than these. If all are valid, their approvals are recorded.
pub(super) fn replies(
    calls: &[Call],
    results: &[Object],
    audit: &Audit,
) -> Result<IndexMap<String, Reply>, ApiError> {
    let calls: IndexMap<&str, &Call> = calls.iter().map(|call| (&*call.id, call)).collect();
    let mut answers = IndexMap::new();
    for (index, result) in results.iter().enumerate() {
        let refuse = |message: String| ApiError::invalid(format!("results.{index}: {message}"));
        let id: String = result
            .get("tool_use_id")
            .ok_or_else(|| refuse("`tool_use_id` is required".into()))?;
        if let Some(call) = calls.get(&*id) {
            let answer = read(call, result).map_err(refuse)?;
            answers.entry(id).or_insert((*call, answer));
        }
    }
    let mut replies = IndexMap::new();
    for (id, (call, (reply, approval))) in answers {
        if let Some(Approval { approved, by }) = approval {
            audit.approval(&id, &call.name, approved, &by)?;
        }
        replies.insert(id, reply);
    }
    Ok(replies)
}

fn read(call: &Call, result: &Object) -> Result<(Reply, Option<Approval>), String> {
    let parse = |json: &serde_json::value::RawValue| serde_json::from_str::<Approval>(json.get());
    let approval = result.raw("approval").map(parse).transpose();
    let approval = approval.map_err(|error| format!("approval: {error}"))?;
    let reply = match approval {
        Some(Approval {
            approved: false, ..
        }) => call.refuse(),
        _ => reply(call, result)?,
    };
    Ok((reply, approval))
}

fn reply(call: &Call, result: &Object) -> Result<Reply, String> {
    let value = result.entries().find(|(key, _)| *key == "value");
    let text = result.raw("content").filter(|it| it.get().starts_with('"'));
    let read = ToolResult::read(text, result.flag("is_error"), "");
    match (value, text) {
        (Some((_, value)), None) if !read.failed => call.reply_json(value.get()).map_err(|error| error.to_string()),
        (None, Some(_)) if read.is_text => Ok(read.reply(call)),
        _ => Err("give either `value`, which is any JSON, or `content`, which is a string and may have `is_error`".into()),
    }
}
