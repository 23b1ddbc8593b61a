//! One step of a `code_execution` call.

use indexmap::IndexMap;
use toolcell::{Call, Limit};

use super::history::Answer;
use super::tool_rules::CALLER_2026;
use super::toolset::Toolset;
use crate::containers::Container;
use crate::json::{Object, object};
use crate::{ApiError, ids};

/// Starts the id of a container that the Messages API made.
pub(super) const CONTAINER: &str = "container_";

pub(super) enum Outcome {
    /// The `tool_use` blocks that the script waits on.
    Paused(Vec<Object>),
    /// The call's result block.
    Finished(Object),
}

/// Starts the call's script or, given answers, resumes it.
pub(super) async fn run(
    container: &mut Container<'_>,
    tools: &Toolset,
    call: &Object,
    answers: Option<&IndexMap<String, Answer>>,
) -> Result<Outcome, ApiError> {
    let id = call.text("id");
    let finished = |content: Object| {
        Ok(Outcome::Finished(
            object! {"type": "code_execution_tool_result", "tool_use_id": id, "content": content},
        ))
    };
    let failed = |code: &str| {
        finished(object! {"type": "code_execution_tool_result_error", "error_code": code})
    };
    if let Some(answers) = answers {
        check_answers(container, &id, answers)?;
    } else if container.waiting_cell() == Some(&id) {
        let ids = container
            .issued()
            .map(ids::programmatic)
            .collect::<Vec<_>>()
            .join(", ");
        return Err(ApiError::invalid(format!(
            "messages: the script `{id}` is waiting for the results of {ids}"
        )));
    } else if !tools.server_tools.contains_key("code_execution") {
        return failed("unavailable");
    }
    if container
        .load(&tools.catalog, &tools.digest)
        .await?
        .is_some()
    {
        return failed("unavailable");
    }
    let step = match (answers, call.object("input").get::<String>("code")) {
        (Some(answers), _) => {
            let reply = |call: &Call| {
                let answer = answers.get(&ids::programmatic(&call.id))?;
                Some(if answer.failed {
                    call.fail(&answer.text)
                } else {
                    call.reply_text(&answer.text)
                })
            };
            container.resume(reply).await?
        }
        (None, Some(code)) => {
            // The conversation has moved on from a script that never got its results.
            if container.waiting_cell().is_some() {
                container.displace().await?;
            }
            container.start(&id, &code).await?
        }
        (None, None) => return failed("invalid_tool_input"),
    };
    let Some(result) = &step.result else {
        let caller = object! {"type": tools.caller_version.unwrap_or(CALLER_2026), "tool_id": id};
        return Ok(Outcome::Paused(
            step.pending
                .iter()
                .map(|call| tool_use(call, &caller))
                .collect(),
        ));
    };
    // The service reports a call that timed out as that one line, and as a success.
    let timeout = result
        .stderr
        .rfind("TimeoutError: Calling tool")
        .filter(|_| result.limit == Some(Limit::CallTime))
        .and_then(|start| result.stderr[start..].lines().next());
    finished(object! {
        "type": "code_execution_result",
        "stdout": result.stdout,
        "stderr": timeout.unwrap_or(&result.stderr),
        "return_code": if timeout.is_some() { 0 } else { result.return_code },
        "content": [(); 0],
    })
}

fn check_answers(
    container: &Container<'_>,
    cell: &str,
    answers: &IndexMap<String, Answer>,
) -> Result<(), ApiError> {
    if container.was_displaced(cell) {
        return Err(ApiError::invalid(format!(
            "messages: the script `{cell}` was cancelled, because another request ran code in its container while it waited for these results. A container runs one script at a time: give each conversation its own."
        )));
    }
    let issued: Vec<String> = container.issued().map(ids::programmatic).collect();
    if let Some(id) = answers
        .keys()
        .find(|id| container.waiting_cell() != Some(cell) || !issued.contains(id))
    {
        return Err(ApiError::invalid(format!(
            "messages: the container is not waiting for `{id}`. It already has a different result for that call, or the call was made in another container."
        )));
    }
    let missing: Vec<&str> = issued
        .iter()
        .filter(|id| !answers.contains_key(*id))
        .map(String::as_str)
        .collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(ApiError::invalid(format!(
        "messages: `tool_use` ids were found without `tool_result` blocks immediately after: {}. The script is waiting for all of them.",
        missing.join(", ")
    )))
}

fn tool_use(call: &Call, caller: &Object) -> Object {
    let id = ids::programmatic(&call.id);
    let mut block = object! {"type": "tool_use", "id": id, "name": call.name, "input": call.input, "caller": caller};
    block.set_some("needs_approval", call.needs_approval.then_some(true));
    block
}
