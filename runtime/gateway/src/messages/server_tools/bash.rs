//! `bash_code_execution`: a command in the jail and the folders of the conversation's cells.

use toolcell::{CellResult, Limit};
use toolcell_json::{Object, object};

use super::code::{self, Printed};
use super::failure::Failure;
use crate::ApiError;
use crate::containers::Container;
use crate::wire::{Block, Fields, Invalid, Tool};

pub(crate) const NAME: &str = "bash_code_execution";
pub(super) const RESULT: &str = "bash_code_execution_tool_result";

/// `temporary` is how commands name their temporary folder.
pub(crate) fn definition(temporary: &str) -> Tool {
    let description = format!(
        "Runs a bash command in the sandbox of code_execution, with the same files, limits and \
         `python`, but not its variables or tools. There is no network. Each command has a new \
         shell, so `cd` does not last, but files do: keep your work in {temporary}. Uploads are in \
         $INPUT_DIR. To give the user a file, copy it to $OUTPUT_DIR, which is new and empty for \
         each command."
    );
    let properties = object! {"command": object! {"type": "string"}};
    let schema = object! {"type": "object", "properties": properties, "required": ["command"]};
    Tool::ours(object! {"name": NAME, "description": description, "input_schema": schema})
}

/// The result block of a call.
pub(crate) async fn run(
    container: &mut Container<'_>,
    tools: code::Tools<'_>,
    id: &str,
    call: &Block,
) -> Result<Block, ApiError> {
    let finished = |content: Object| Ok(Block::server_result(RESULT, id, &content));
    let failed = |code| finished(Failure::new(code, None).content(RESULT));
    let Ok(command) = (call.input().unwrap_or_default()).required::<String>("command") else {
        return failed("invalid_tool_input");
    };
    let Some(result) = run_command(container, tools, id, &command).await? else {
        return failed("unavailable");
    };
    if matches!(result.limit, Some(Limit::Cpu | Limit::Sleep)) {
        return failed("execution_time_exceeded");
    }
    let mut generated = container.store_outputs().await?;
    if generated.has_oversized && generated.file_ids.is_empty() {
        return failed("output_file_too_large");
    }
    generated.notes.extend(container.note_on_size().await?);
    finished(Printed::of(&result).content(NAME, &generated))
}

/// `None` if the request has no sub-tools, or the container's session was lost.
pub(super) async fn run_command(
    container: &mut Container<'_>,
    tools: code::Tools<'_>,
    id: &str,
    command: &str,
) -> Result<Option<CellResult>, ApiError> {
    if !tools.has_sub_tools || container.load(tools.catalog, tools.digest).await?.is_some() {
        return Ok(None);
    }
    // The conversation has moved on from a script that never got its results.
    if container.waiting_cell().is_some() {
        container.displace().await?;
    }
    let result = container
        .start_cell(id, command, true)
        .await?
        .result
        .clone();
    match result {
        Some(result) => Ok(Some(result)),
        // Only a guest that a script has tampered with pauses in a command.
        None => Ok(container.cancel().await?.result.clone()),
    }
}

pub(super) fn result_for_model(id: &str, result: &Object) -> Result<Block, Invalid> {
    code::printed_for_model(id, result, |error_code| match error_code {
        "invalid_tool_input" => Some("the input must be a JSON object whose `command` is a string"),
        "unavailable" => Some(UNAVAILABLE),
        "execution_time_exceeded" => {
            Some("the command ran too long and was stopped. Its files are kept; do less at once")
        }
        "output_file_too_large" => Some("the command ran, but its output was too large"),
        _ => None,
    })
}

pub(super) const UNAVAILABLE: &str =
    "nothing was run. The sandbox may have been lost with its variables and files";
