//! What OpenTelemetry spans say of cells and calls, for every front end that makes them.
//! docs/telemetry.md lists it. The names are those of the GenAI conventions where they have one.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use toolcell_json::{Object, object, to_text};

use crate::{Call, CellResult, Limit, Outcome, Reply};

const CONTENT_VARIABLE: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
/// A collector refuses a whole batch that is too large, and a tool's result can have megabytes.
const CONTENT_BYTES: usize = 16 << 10;

/// Describes spans, with or without their content: code, inputs, results and error messages.
#[derive(Clone, Copy, Debug)]
pub struct SpanFormat {
    has_content: bool,
}

/// What is known of a span when it starts.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpanStart {
    /// The span's name.
    pub name: String,
    /// Strings, numbers and booleans.
    pub attributes: Object,
}

/// What is added to a span when it ends.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SpanEnd {
    /// Strings, numbers and booleans.
    pub attributes: Object,
    /// Set if it failed, to its status's description, which is empty without content.
    pub error: Option<String>,
}

impl SpanFormat {
    /// With content only if the variable that GenAI instrumentations share asks for it on spans.
    pub fn from_env() -> Self {
        let choice = std::env::var(CONTENT_VARIABLE).unwrap_or_default();
        let choice = choice.trim().to_ascii_lowercase();
        Self {
            has_content: matches!(&*choice, "true" | "span_only" | "span_and_event"),
        }
    }

    /// `tool` is the name under which the front end offers scripts or commands to a model.
    pub fn cell(self, tool: &str, id: Option<&str>, code: &str, is_command: bool) -> SpanStart {
        let key = if is_command { "command" } else { "code" };
        // The code is cut and not its JSON, which so stays valid.
        let input = (self.content(code)).map(|code| to_text(&Object::default().with(key, &code)));
        start(tool, "extension", id, input)
    }

    /// A cell that started in another session, and whose code is not at hand.
    pub fn restored_cell(self, tool: &str, id: Option<&str>) -> SpanStart {
        let mut start = start(tool, "extension", id, None);
        start.attributes.set("toolcell.cell.restored", &true);
        start
    }

    /// A call of a tool that the front end itself provides, with its input as JSON.
    pub fn server_tool(self, tool: &str, id: &str, input: &str) -> SpanStart {
        start(tool, "extension", Some(id), self.content(input))
    }

    /// A script's call.
    pub fn call(self, call: &Call) -> SpanStart {
        let mut start = self.direct_call(&call.id, &call.name, &call.input);
        start
            .attributes
            .set("toolcell.cell.id", &call.caller.tool_id);
        start
    }

    /// A call that the model makes itself.
    pub fn direct_call(self, id: &str, tool: &str, input: &RawValue) -> SpanStart {
        start(tool, "function", Some(id), self.content(input.get()))
    }

    /// The end of a cell that has a result.
    pub fn cell_end(self, result: &CellResult) -> SpanEnd {
        let has_failed = result.return_code != 0;
        let error = (result.limit.map(Limit::name)).or(has_failed.then_some("script_error"));
        let mut end = self.end(error, &result.text);
        end.attributes.extend(object! {
            "process.exit.code": result.return_code,
            "toolcell.cell.calls": result.calls.len(),
            "toolcell.cell.cpu_seconds": result.usage.cpu.as_secs_f64(),
        });
        end
    }

    /// The end of a call that got this reply, or none.
    pub fn call_end(self, call: &Call, reply: Option<&Reply>) -> SpanEnd {
        let outcome = reply.map_or(Outcome::Unknown, |reply| reply.outcome(&call.name));
        self.outcome(outcome, reply.map_or("", Reply::text))
    }

    /// The end of a call. `text` is its result or its error message.
    pub fn outcome(self, outcome: Outcome, text: &str) -> SpanEnd {
        let error = match outcome {
            Outcome::Ok => None,
            Outcome::Error => Some("tool_error"),
            Outcome::Refused => Some("refused"),
            Outcome::Unknown => Some("unanswered"),
        };
        let mut end = self.end(error, text);
        end.attributes.set("toolcell.call.outcome", &outcome);
        end
    }

    /// `error` names a kind of failure and holds no content. `text` is the message or the result.
    pub fn end(self, error: Option<&str>, text: &str) -> SpanEnd {
        let (mut end, text) = (SpanEnd::default(), self.content(text));
        match error {
            Some(kind) => {
                end.attributes.set("error.type", kind);
                end.error = Some(text.unwrap_or_default());
            }
            None => end.attributes.set_some("gen_ai.tool.call.result", text),
        }
        end
    }

    /// All content passes through here. A long text keeps both ends, as a traceback comes last.
    fn content(self, text: &str) -> Option<String> {
        self.has_content.then(|| {
            if text.len() <= CONTENT_BYTES {
                return text.to_owned();
            }
            let head = &text[..text.floor_char_boundary(CONTENT_BYTES / 2)];
            let tail = &text[text.ceil_char_boundary(text.len() - CONTENT_BYTES / 2)..];
            format!(
                "{head}[... {} bytes ...]{tail}",
                text.len() - head.len() - tail.len()
            )
        })
    }
}

fn start(tool: &str, kind: &str, id: Option<&str>, input: Option<String>) -> SpanStart {
    let mut attributes = object! {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.type": kind,
    };
    attributes.set_some("gen_ai.tool.call.id", id);
    attributes.set_some("gen_ai.tool.call.arguments", input);
    SpanStart {
        name: format!("execute_tool {tool}"),
        attributes,
    }
}
