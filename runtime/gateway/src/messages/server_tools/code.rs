//! `code_execution`: the model's Python, run as a cell in the conversation's container.

use indexmap::{IndexMap, IndexSet};
use toolcell::{Call, Catalog, CellResult, Limit};
use toolcell_json::{Object, object};

use super::failure::Failure;
use crate::containers::{Container, Generated};
use crate::wire::{self, Block, Fields, Invalid, Tool};
use crate::{ApiError, ids};

pub(crate) const NAME: &str = "code_execution";
pub(super) const RESULT: &str = "code_execution_tool_result";
/// Starts the id of a container that the Messages API made.
pub(crate) const CONTAINER: &str = "container_";

/// What a model is told of the folders, where no sub-tool tells it.
pub(crate) const FOLDERS: &str = "Uploads are in the folder os.environ[\"INPUT_DIR\"]. To give the \
    user a file, write it in os.environ[\"OUTPUT_DIR\"], which is new and empty for each run.";

/// The one version that has no sub-tools.
pub(crate) const PYTHON_ONLY: &str = "code_execution_20250522";
const CALLER_2025: &str = "code_execution_20250825";
pub(crate) const CALLER_2026: &str = "code_execution_20260120";
/// The versions that `allowed_callers` may name.
pub(crate) const CALLERS: [&str; 3] = [CALLER_2025, CALLER_2026, "code_execution_20260521"];

/// The client's results for a script's calls, by `tool_use` id.
pub(crate) type Answers = IndexMap<String, toolcell::ToolResult>;

/// What a request gives its scripts.
pub(crate) struct Tools<'a> {
    pub(crate) catalog: &'a Catalog,
    pub(crate) digest: &'a str,
    pub(crate) caller_version: Option<&'static str>,
    /// False if the request does not offer this tool, though a paused script may still go on.
    pub(crate) may_start: bool,
    pub(crate) has_sub_tools: bool,
}

pub(crate) enum Outcome {
    /// The `tool_use` blocks that the script waits on.
    Paused(Vec<Block>),
    /// The call's result block.
    Finished(Block),
}

pub(crate) fn is_version(kind: &str) -> bool {
    kind == PYTHON_ONLY || CALLERS.contains(&kind)
}

/// An entry's `allowed_callers`, less `direct`.
pub(crate) fn callers(entry: &Tool) -> impl Iterator<Item = &str> {
    let callers = entry.allowed_callers.iter().map(String::as_str);
    callers.filter(|caller| *caller != "direct")
}

/// The `caller.type` of a script's calls, if any tool takes them. Both versions of 2026 have one.
pub(crate) fn caller_version(entries: &[Tool]) -> Option<&'static str> {
    let custom = entries.iter().filter(|entry| entry.is_custom());
    let named: Vec<&str> = custom.flat_map(callers).collect();
    let runs_2025 = named.iter().all(|caller| *caller == CALLER_2025)
        || (named.contains(&CALLER_2025) && entries.iter().any(|entry| entry.kind == CALLER_2025));
    (!named.is_empty()).then_some(if runs_2025 { CALLER_2025 } else { CALLER_2026 })
}

pub(super) fn definition(catalog: &Catalog) -> Tool {
    let tool = catalog.code_tool();
    Tool::ours(
        object! {"name": NAME, "description": tool.description(), "input_schema": tool.input_schema()},
    )
}

/// Reads the `tool_result` block for a call that a script made.
pub(crate) fn read_answer(
    block: &Block,
    result: &wire::ToolResult,
) -> Result<toolcell::ToolResult, Invalid> {
    let status = result.status.as_deref().unwrap_or_default();
    if status == "running" {
        return Err(Invalid::new(
            "a call made by code execution cannot have the status `running`",
        ));
    }
    let content = block.fields().raw("content");
    let answer = toolcell::ToolResult::read(content, result.is_error == Some(true), status);
    if !answer.is_text {
        return Err(Invalid::new(
            "the result of a call made by code execution must be a string or `text` blocks of valid Unicode",
        ));
    }
    Ok(answer)
}

/// Starts the call's script or, given answers, resumes it, and runs it to its next step.
pub(crate) async fn run(
    container: &mut Container<'_>,
    tools: Tools<'_>,
    id: &str,
    call: &Block,
    answers: Option<&Answers>,
) -> Result<Outcome, ApiError> {
    let finished = |content: Object| {
        let block = Block::server_result(RESULT, id, &content);
        Ok(Outcome::Finished(block))
    };
    let failed = |code| finished(Failure::new(code, None).content(RESULT));
    if let Some(answers) = answers {
        check_answers(container, id, answers)?;
    } else if container.waiting_cell() == Some(id) {
        let issued: Vec<String> = container.issued().map(ids::programmatic).collect();
        return Err(ApiError::invalid(format!(
            "messages: the script `{id}` is waiting for the results of {}",
            issued.join(", ")
        )));
    } else if !tools.may_start {
        return failed("unavailable");
    }
    if container.load(tools.catalog, tools.digest).await?.is_some() {
        return failed("unavailable");
    }
    let code = || call.input()?.get::<String>("code");
    let step = if let Some(answers) = answers {
        record_approvals(container, answers)?;
        let reply = |call: &Call| Some(answers.get(&ids::programmatic(&call.id))?.reply(call));
        container.resume(reply).await?
    } else if let Some(code) = code() {
        // The conversation has moved on from a script that never got its results.
        if container.waiting_cell().is_some() {
            container.displace().await?;
        }
        container.start(id, &code).await?
    } else {
        return failed("invalid_tool_input");
    };
    if let Some(printed) = step.result.as_ref().map(Printed::of) {
        let mut generated = container.store_outputs().await?;
        generated.notes.extend(container.note_on_size().await?);
        return finished(printed.content(NAME, &generated));
    }
    let caller = object! {"type": tools.caller_version.unwrap_or(CALLER_2026), "tool_id": id};
    let calls = step.pending.iter().map(|call| tool_use(call, &caller));
    Ok(Outcome::Paused(calls.collect()))
}

/// A client's result for a flagged call shows that it let the tool run. An error may be a no or a failure.
fn record_approvals(container: &Container<'_>, answers: &Answers) -> Result<(), ApiError> {
    let Some((session, step)) = container.session().zip(container.step()) else {
        return Ok(());
    };
    for call in step.pending.iter().filter(|call| call.needs_approval) {
        let answer = answers.get(&ids::programmatic(&call.id));
        if answer.is_some_and(|answer| !answer.failed) {
            (session.audit()).approval(&call.id, &call.name, true, "client")?;
        }
    }
    Ok(())
}

fn check_answers(container: &Container<'_>, cell: &str, answers: &Answers) -> Result<(), ApiError> {
    if container.was_displaced(cell) {
        return Err(ApiError::invalid(format!(
            "messages: the script `{cell}` was cancelled, because another request ran code in its container while it waited for these results. A container runs one script at a time: give each conversation its own."
        )));
    }
    let issued: IndexSet<String> = container.issued().map(ids::programmatic).collect();
    if let Some(id) = answers
        .keys()
        .find(|id| container.waiting_cell() != Some(cell) || !issued.contains(*id))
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

fn tool_use(call: &Call, caller: &Object) -> Block {
    let id = ids::programmatic(&call.id);
    let mut block = object! {"type": "tool_use", "id": id, "name": call.name, "input": call.input, "caller": caller};
    block.set_some("needs_approval", call.needs_approval.then_some(true));
    Block::ours(block)
}

/// The content of the result of a script or a command that ran.
pub(super) struct Printed {
    stdout: String,
    stderr: String,
    return_code: i64,
}

impl Printed {
    pub(super) fn of(result: &CellResult) -> Self {
        // The service reports a call that timed out as that one line, and as a success.
        let timeout = result
            .stderr
            .rfind("TimeoutError: Calling tool")
            .filter(|_| result.limit == Some(Limit::CallTime))
            .and_then(|start| result.stderr[start..].lines().next());
        // Clients keep only the fields that they know, so all that the model is told goes in these.
        let (stdout, stderr) = result.model_streams();
        let stderr = match (timeout, result.notes()) {
            (None, _) => stderr,
            // The line says all that is known of a lone call.
            (Some(line), notes) if notes.is_empty() || result.calls.len() == 1 => line.to_owned(),
            (Some(line), notes) => format!("{line}\n{notes}"),
        };
        Self {
            stdout,
            stderr,
            return_code: timeout.map_or(result.return_code.into(), |_| 0),
        }
    }

    fn read(content: &Object) -> Result<Self, Invalid> {
        Ok(Self {
            stdout: content.or_default("stdout")?,
            stderr: content.or_default("stderr")?,
            return_code: content.or_default("return_code")?,
        })
    }

    /// `tool` is the name of the tool that ran.
    pub(super) fn content(mut self, tool: &str, generated: &Generated) -> Object {
        for note in &generated.notes {
            toolcell::add_note(&mut self.stderr, note);
        }
        let file = |id: &String| object! {"type": format!("{tool}_output"), "file_id": id};
        object! {
            "type": format!("{tool}_result"),
            "stdout": self.stdout,
            "stderr": self.stderr,
            "return_code": self.return_code,
            "content": Vec::from_iter(generated.file_ids.iter().map(file)),
        }
    }

    fn for_model(&self, id: &str) -> Block {
        let text = toolcell::output_text(&self.stdout, &self.stderr, self.return_code);
        Block::tool_result(id, &text, self.return_code != 0)
    }
}

pub(super) fn result_for_model(id: &str, result: &Object) -> Result<Block, Invalid> {
    printed_for_model(id, result, |error_code| match error_code {
        "invalid_tool_input" => {
            Some("the input must be a JSON object whose `code` is a string of Python")
        }
        "unavailable" => Some(
            "the sandbox was lost with its variables and files; calls already made have taken effect",
        ),
        _ => None,
    })
}

/// The result of a script or a command as a `tool_result`. `meaning` explains a failure's code.
pub(super) fn printed_for_model(
    id: &str,
    result: &Object,
    meaning: fn(&str) -> Option<&'static str>,
) -> Result<Block, Invalid> {
    result.within("content", |content| {
        let Some(failure) = Failure::read(content)? else {
            return Ok(Printed::read(content)?.for_model(id));
        };
        Ok(failure.for_model(id, meaning(&failure.code)))
    })
}
