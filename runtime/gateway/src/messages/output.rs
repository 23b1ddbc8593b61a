//! The response as it grows, and the events that stream it.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;

use crate::ids;
use crate::json::{Object, object};
use crate::upstream::Progress;

/// The client's end of a request.
#[derive(Default)]
pub(crate) struct Listener {
    /// Takes the events of a streamed response.
    pub(crate) events: Option<UnboundedSender<Object>>,
    /// Fires when the client has gone.
    pub(crate) gone: CancellationToken,
}

/// A response, finished or not. The store keeps it, so that a retry repeats it or carries it on.
#[derive(Serialize, Deserialize)]
pub(super) struct Draft {
    id: String,
    model: String,
    pub(super) content: Vec<Object>,
    usage: Value,
    /// `stop_reason`, and whatever else belongs in `message_delta`.
    pub(super) ending: Option<Object>,
}

pub(super) struct Output<'a> {
    listener: &'a Listener,
    pub(super) draft: Draft,
    /// How many blocks have been streamed, once `message_start` has.
    streamed: Option<usize>,
}

impl<'a> Output<'a> {
    pub(super) fn new(listener: &'a Listener, model: &str) -> Self {
        let usage = json!({"input_tokens": 0, "output_tokens": 0});
        let draft = Draft {
            id: ids::random("msg_"),
            model: model.to_owned(),
            content: Vec::new(),
            usage,
            ending: None,
        };
        Self {
            listener,
            draft,
            streamed: None,
        }
    }

    pub(super) fn has_streamed(&self) -> bool {
        self.streamed.is_some()
    }

    /// Takes the model's name and the usage from one of its turns.
    pub(super) fn count(&mut self, message: &Object) {
        self.adopt_model(message);
        add_usage(
            &mut self.draft.usage,
            message.get("usage").unwrap_or_default(),
        );
    }

    /// Streams the blocks that are new. A stream does not begin here: until it has, an error
    /// can still have its own HTTP status.
    pub(super) fn catch_up(&mut self) {
        while let Some(block) = self.streamed.and_then(|next| self.draft.content.get(next)) {
            let (start, deltas) = split(block);
            self.block_started(&start);
            deltas.iter().for_each(|delta| self.block_grew(delta));
            self.block_stopped();
        }
    }

    /// Ends the stream, if there is one, and returns the whole message.
    pub(super) fn finish(&mut self) -> Object {
        let ending = self.draft.ending.clone().unwrap_or_default();
        if self.listener.events.is_some() {
            self.begin(&self.draft.usage.clone(), ending.get("container"));
            let mut event =
                object! {"type": "message_delta", "delta": ending, "usage": self.draft.usage};
            event.set_some("context_management", ending.raw("context_management"));
            self.send(event);
            self.send(object! {"type": "message_stop"});
        }
        let mut message = self.message(&self.draft.content, &self.draft.usage);
        message.extend(ending);
        message
    }

    fn begin(&mut self, usage: &Value, container: Option<Object>) {
        if self.streamed.is_none() {
            let mut message = self.message(&[], usage);
            message.set_some("container", container);
            self.send(object! {"type": "message_start", "message": message});
            self.streamed = Some(0);
        }
        self.catch_up();
    }

    fn adopt_model(&mut self, message: &Object) {
        if let Some(model) = message.get("model").filter(|_| self.streamed.is_none()) {
            self.draft.model = model;
        }
    }

    fn message(&self, content: &[Object], usage: &Value) -> Object {
        object! {
            "id": self.draft.id,
            "type": "message",
            "role": "assistant",
            "model": self.draft.model,
            "content": content,
            "stop_reason": (),
            "stop_sequence": (),
            "usage": usage,
        }
    }

    fn send(&self, event: Object) {
        if let Some(events) = &self.listener.events {
            // A client that has gone is noticed through `gone`.
            let _ = events.send(event);
        }
    }
}

impl Progress for Output<'_> {
    fn message_started(&mut self, message: &Object) {
        self.adopt_model(message);
        let mut usage = self.draft.usage.clone();
        add_usage(&mut usage, message.get("usage").unwrap_or_default());
        self.begin(&usage, None);
    }

    fn block_started(&mut self, block: &Object) {
        if self.streamed.is_none() {
            self.message_started(&Object::default());
        }
        self.send(
            object! {"type": "content_block_start", "index": self.streamed, "content_block": block},
        );
    }

    fn block_grew(&mut self, delta: &Object) {
        self.send(object! {"type": "content_block_delta", "index": self.streamed, "delta": delta});
    }

    fn block_stopped(&mut self) {
        self.send(object! {"type": "content_block_stop", "index": self.streamed});
        self.streamed = self.streamed.map(|count| count + 1);
    }
}

/// A finished block as the service streams one of its kind. A script's calls and all results come whole.
fn split(block: &Object) -> (Object, Vec<Object>) {
    let delta =
        |field: &str| object! {"type": format!("{field}_delta")}.with(field, &block.text(field));
    let start = block.clone();
    match &*block.kind() {
        "text" => (start.with("text", ""), vec![delta("text")]),
        "thinking" => (
            start.with("thinking", "").with("signature", ""),
            vec![delta("thinking"), delta("signature")],
        ),
        "tool_use" | "server_tool_use" | "mcp_tool_use"
            if !block.object("caller").has("tool_id") =>
        {
            let input = block.raw("input").map_or("{}", |input| input.get());
            (
                start.with("input", &object! {}),
                vec![object! {"type": "input_json_delta", "partial_json": input}],
            )
        }
        _ => (start, Vec::new()),
    }
}

/// Adds counts at any depth. Other values keep the first one that was given.
fn add_usage(total: &mut Value, more: Value) {
    match (total, more) {
        (Value::Object(total), Value::Object(more)) => {
            for (key, value) in more {
                add_usage(total.entry(key).or_insert(Value::Null), value);
            }
        }
        (Value::Number(total), Value::Number(more)) => {
            if let Some((a, b)) = total.as_u64().zip(more.as_u64()) {
                *total = a.saturating_add(b).into();
            }
        }
        (total @ Value::Null, more) => *total = more,
        _ => {}
    }
}
