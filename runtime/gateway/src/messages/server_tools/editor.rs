//! `text_editor_code_execution`: views, creates and edits a container's files.
//!
//! The work is done in the jail, by `_toolcell/native/editor.py`.

use std::io::Read;

use serde::{Deserialize, Serialize};
use toolcell::{CellResult, Limit, OutputFile};
use toolcell_json::{Object, object, to_text};

use super::failure::Failure;
use super::{bash, code};
use crate::containers::{Container, EDITOR_COMMAND};
use crate::wire::{Block, Fields, Invalid, Kind, Tool};
use crate::{ApiError, blocking};

pub(crate) const NAME: &str = "text_editor_code_execution";
pub(super) const RESULT: &str = "text_editor_code_execution_tool_result";

const LARGEST_REPLY_BYTES: u64 = 16 << 20;
/// How each kind of file starts in base64, with its block and its media type.
const PICTURES: [(&str, &str, &str); 5] = [
    ("iVBOR", "image", "image/png"),
    ("/9j/", "image", "image/jpeg"),
    ("R0lGOD", "image", "image/gif"),
    ("UklGR", "image", "image/webp"),
    ("JVBER", "document", "application/pdf"),
];

/// What the guest answers. A script can forge it, so it is read as types and written again.
#[derive(Deserialize, Serialize)]
#[serde(tag = "type")]
enum Reply {
    #[serde(rename = "text_editor_code_execution_view_result", alias = "view")]
    View {
        file_type: FileType,
        content: String,
        num_lines: Option<u32>,
        start_line: Option<u32>,
        total_lines: Option<u32>,
    },
    #[serde(rename = "text_editor_code_execution_create_result", alias = "create")]
    Create { is_file_update: bool },
    #[serde(
        rename = "text_editor_code_execution_str_replace_result",
        alias = "str_replace"
    )]
    Replace {
        old_start: u32,
        old_lines: u32,
        new_start: u32,
        new_lines: u32,
        lines: Option<Vec<String>>,
    },
    #[serde(rename = "refusal")]
    Refusal { is_missing: bool, message: String },
}

#[derive(Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum FileType {
    Text,
    Image,
    Pdf,
}

/// `temporary` is how paths name the temporary folder.
pub(crate) fn definition(temporary: &str) -> Tool {
    let description = format!(
        "Works on the sandbox's files. `view` shows a text file, an image, a PDF or a folder. \
         `create` writes `file_text` to a file. `str_replace` replaces `old_str`, which must occur \
         exactly once, by `new_str`. Paths may hold variables, such as $INPUT_DIR. Keep your work \
         in {temporary}."
    );
    let string = object! {"type": "string"};
    let properties = object! {
        "command": object! {"type": "string", "enum": ["view", "create", "str_replace"]},
        "path": string,
        "file_text": string,
        "old_str": string,
        "new_str": string,
        "view_range": object! {
            "type": "array",
            "items": object! {"type": "integer"},
            "description": "The first and last line to view, counted from 1. -1 is the end.",
        },
    };
    let schema =
        object! {"type": "object", "properties": properties, "required": ["command", "path"]};
    Tool::ours(object! {"name": NAME, "description": description, "input_schema": schema})
}

/// The result block of a call. `most_bytes` of text are shown.
pub(crate) async fn run(
    container: &mut Container<'_>,
    tools: code::Tools<'_>,
    id: &str,
    call: &Block,
    most_bytes: u64,
) -> Result<Block, ApiError> {
    let input = call.input().unwrap_or_default();
    let span = (container.tracer()).start(|format| format.server_tool(NAME, id, &to_text(&input)));
    let content = match request(&input) {
        Err(invalid) => failure("invalid_tool_input", Some(invalid.to_string())),
        Ok(request) => {
            let request = to_text(&request.with("most_bytes", &most_bytes));
            let command = format!("{EDITOR_COMMAND}{request}");
            match bash::run_command(container, tools, id, &command).await? {
                None => failure("unavailable", None),
                Some(result) if result.return_code != 0 => failure_of(&result),
                Some(_) => {
                    let reply = container.take_outputs(1).await?.pop();
                    blocking::run(move || content_of(reply)).await?
                }
            }
        }
    };
    container.end_span(span, |format| match Failure::read(&content) {
        Ok(Some(failure)) => format.end(Some(&failure.code), &failure.message.unwrap_or_default()),
        _ => format.end(None, &to_text(&content)),
    });
    Ok(Block::server_result(RESULT, id, &content))
}

/// The model's input, checked, with its defaults filled in.
fn request(input: &Object) -> Result<Object, Invalid> {
    let (command, path): (String, String) = (input.required("command")?, input.required("path")?);
    let request = object! {"command": command, "path": path};
    // Absent text is empty, unless the model may have given it under another name.
    let text = |key: &str, others: &[&str]| -> Result<String, Invalid> {
        let is_unknown = |name: &str| input.has(name) && !others.contains(&name);
        match input.optional::<String>(key)? {
            None if input.entries().any(|(name, _)| is_unknown(name)) => Err(Invalid::missing(key)),
            text => Ok(text.unwrap_or_default()),
        }
    };
    match command.as_str() {
        "view" => {
            let range = input.optional::<Vec<i64>>("view_range")?;
            match range.as_deref().unwrap_or_default() {
                [] => Ok(request.with("view_range", &[1, -1])),
                &[first, last] if first >= 1 && (last == -1 || last >= first) => {
                    Ok(request.with("view_range", &[first, last]))
                }
                _ => Err(Invalid::new("expected [first, last], counted from 1").at("view_range")),
            }
        }
        "create" => Ok(request.with("file_text", &text("file_text", &["command", "path"])?)),
        "str_replace" => {
            let old: String = input.required("old_str")?;
            let new = text("new_str", &["command", "path", "old_str"])?;
            if old.is_empty() || old == new {
                return Err(Invalid::new("it is empty, or the same as new_str").at("old_str"));
            }
            Ok(request.with("old_str", &old).with("new_str", &new))
        }
        _ => Err(Invalid::new("expected view, create or str_replace").at("command")),
    }
}

fn content_of(file: Option<OutputFile>) -> Object {
    let reply = file.and_then(|file| {
        let mut json = Vec::new();
        let mut contents = file.contents.take(LARGEST_REPLY_BYTES);
        contents.read_to_end(&mut json).ok()?;
        serde_json::from_slice::<Reply>(&json).ok()
    });
    match reply {
        Some(Reply::Refusal {
            is_missing: true,
            message,
        }) => failure("file_not_found", Some(message)),
        Some(Reply::Refusal { message, .. }) => failure("invalid_tool_input", Some(message)),
        Some(reply) => Object::parse(&to_text(&reply)).unwrap_or_default(),
        None => failure("unavailable", Some("the editor gave no answer".into())),
    }
}

fn failure_of(result: &CellResult) -> Object {
    let code = match result.limit {
        Some(Limit::Cpu | Limit::Sleep) => "execution_time_exceeded",
        Some(Limit::Code | Limit::Scratch) => "invalid_tool_input",
        _ => "unavailable",
    };
    failure(code, Some(result.stderr.trim().to_owned()))
}

fn failure(code: &str, message: Option<String>) -> Object {
    Failure::new(code, message).content(RESULT)
}

pub(super) fn result_for_model(id: &str, result: &Object) -> Result<Block, Invalid> {
    result.within("content", |content| {
        if let Some(failure) = Failure::read(content)? {
            let meaning = (failure.code == "unavailable").then_some(bash::UNAVAILABLE);
            return Ok(failure.for_model(id, meaning));
        }
        let text = match content.kind().strip_prefix(NAME).unwrap_or_default() {
            "_view_result" => return view_for_model(id, content),
            "_create_result" if content.flag("is_file_update") => "The file was replaced.".into(),
            "_create_result" => "The file was created.".into(),
            "_str_replace_result" => {
                let start = content.optional::<u64>("new_start")?.unwrap_or(1);
                match content.or_default::<Vec<String>>("lines")?.join("\n") {
                    lines if lines.is_empty() => "The file was edited.".into(),
                    lines => format!("The file was edited. From line {start}:\n{lines}"),
                }
            }
            _ => return Err(Invalid::new("not a result of the text editor").at("type")),
        };
        Ok(Block::tool_result(id, &text, false))
    })
}

fn view_for_model(id: &str, view: &Object) -> Result<Block, Invalid> {
    let mut text: String = view.or_default("content")?;
    let picture = PICTURES.iter().find(|(start, ..)| text.starts_with(start));
    if let Some((_, kind, media_type)) = picture.filter(|_| view.text("file_type") != "text") {
        let source = object! {"type": "base64", "media_type": media_type, "data": text};
        let content = [object! {"type": kind, "source": source}];
        let result = object! {"type": "tool_result", "content": content, "tool_use_id": id};
        return Block::new(result);
    }
    let (count, total) = (
        view.optional::<u64>("num_lines")?,
        view.optional::<u64>("total_lines")?,
    );
    if let Some((count, total)) = count.zip(total).filter(|(count, total)| count < total) {
        let start = view.optional::<u64>("start_line")?.unwrap_or(1);
        let gap = if text.ends_with('\n') { "" } else { "\n" };
        text += &format!(
            "{gap}[{count} whole lines of {total}, from line {start}. Use view_range or bash for others.]"
        );
    } else if text.trim().is_empty() {
        text = "[The file is blank.]".into();
    }
    Ok(Block::tool_result(id, &text, false))
}

/// For a model that takes no pictures: a `tool_result` that has one, with words in its place.
pub(crate) fn without_picture(block: &Block) -> Option<Block> {
    let Kind::ToolResult(result) = &**block else {
        return None;
    };
    let is_picture = |block: &Block| matches!(block.name(), "image" | "document");
    let words = "[The file is an image or a PDF, which you cannot be shown.]";
    (result.content.iter().any(is_picture))
        .then(|| block.edit(|fields| fields.with("content", words)))
}
