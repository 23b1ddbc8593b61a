//! The response as it grows, and the events that stream it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;
use tokio_util::sync::CancellationToken;
use toolcell_json::{Object, object};

use super::server_tools::ServerTool;
use crate::upstream::Progress;
use crate::wire::{Block, Delta, Kind, Summary};
use crate::{ApiError, ids};

/// The connection that a response goes to.
#[derive(Default)]
pub(crate) struct Recipient {
    /// Takes the events of a streamed response.
    pub(crate) events: Option<UnboundedSender<Object>>,
    /// Fires when the client has closed the connection.
    pub(crate) gone: CancellationToken,
}

impl Recipient {
    /// Waits for `work`, but gives it up if the client goes first.
    pub(super) async fn unless_gone<T>(
        &self,
        work: impl Future<Output = T>,
    ) -> Result<T, ApiError> {
        let outcome = self.gone.run_until_cancelled(work).await;
        outcome.ok_or_else(|| ApiError::new(499, "The client closed the connection."))
    }
}

/// A response, finished or not. The store keeps it, so that a retry repeats it or carries it on.
#[derive(Serialize, Deserialize)]
pub(super) struct Draft {
    id: String,
    model: String,
    pub(super) content: Vec<Block>,
    usage: Value,
    /// `stop_reason`, and whatever else belongs in `message_delta`.
    pub(super) ending: Option<Object>,
}

pub(super) struct Output<'a> {
    recipient: &'a Recipient,
    pub(super) draft: Draft,
    /// How many blocks have been streamed, once `message_start` has.
    streamed: Option<usize>,
}

impl<'a> Output<'a> {
    pub(super) fn new(recipient: &'a Recipient, model: &str) -> Self {
        let draft = Draft {
            id: ids::random("msg_"),
            model: model.to_owned(),
            content: Vec::new(),
            usage: json!({"input_tokens": 0, "output_tokens": 0}),
            ending: None,
        };
        Self {
            recipient,
            draft,
            streamed: None,
        }
    }

    pub(super) fn has_streamed(&self) -> bool {
        self.streamed.is_some()
    }

    /// Takes the model's name and the usage from one of its turns.
    pub(super) fn count(&mut self, summary: &Summary) {
        self.adopt_model(summary);
        add_usage(&mut self.draft.usage, &summary.usage);
    }

    /// Streams the blocks that are new. A stream does not begin here: until it has, an error
    /// can still have its own HTTP status.
    pub(super) fn catch_up(&mut self) {
        while let Some(block) = self.streamed.and_then(|next| self.draft.content.get(next)) {
            let (start, deltas) = split(block);
            self.send_start(&start);
            deltas.iter().for_each(|delta| self.send_delta(delta));
            self.block_stopped();
        }
    }

    /// Ends the stream, if there is one, and returns the whole message.
    pub(super) fn finish(&mut self) -> Object {
        let ending = self.draft.ending.clone().unwrap_or_default();
        if self.recipient.events.is_some() {
            self.begin(&self.draft.usage.clone(), ending.raw("container"));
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

    fn begin(&mut self, usage: &Value, container: Option<&RawValue>) {
        if self.streamed.is_none() {
            let mut message = self.message(&[], usage);
            message.set_some("container", container);
            self.send(object! {"type": "message_start", "message": message});
            self.streamed = Some(0);
        }
        self.catch_up();
    }

    fn adopt_model(&mut self, summary: &Summary) {
        if let Some(model) = summary.model.as_ref().filter(|_| self.streamed.is_none()) {
            self.draft.model.clone_from(model);
        }
    }

    fn message(&self, content: &[Block], usage: &Value) -> Object {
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

    fn send_start(&self, block: &Object) {
        self.send(
            object! {"type": "content_block_start", "index": self.streamed, "content_block": block},
        );
    }

    fn send_delta(&self, delta: &Object) {
        self.send(object! {"type": "content_block_delta", "index": self.streamed, "delta": delta});
    }

    fn send(&self, event: Object) {
        if let Some(events) = &self.recipient.events {
            // A client that has gone is noticed through `gone`.
            let _ = events.send(event);
        }
    }
}

impl Progress for Output<'_> {
    fn message_started(&mut self, summary: &Summary) {
        self.adopt_model(summary);
        let mut usage = self.draft.usage.clone();
        add_usage(&mut usage, &summary.usage);
        self.begin(&usage, None);
    }

    fn block_started(&mut self, block: &Block) {
        if self.streamed.is_none() {
            self.begin(&self.draft.usage.clone(), None);
        }
        self.send_start(block.fields());
    }

    fn block_grew(&mut self, delta: &Delta) {
        self.send_delta(delta.fields());
    }

    fn block_stopped(&mut self) {
        self.send(object! {"type": "content_block_stop", "index": self.streamed});
        self.streamed = self.streamed.map(|count| count + 1);
    }

    fn other_event(&mut self, mut event: Object) {
        // The upstream counts blocks from the start of its turn, which follows those in the draft.
        let index = event.get::<usize>("index");
        let before = self.draft.content.len();
        event.set_some("index", index.map(|index| index.saturating_add(before)));
        self.send(event);
    }
}

/// A finished block as the service streams one of its kind. A script's calls and all results come whole.
fn split(block: &Block) -> (Object, Vec<Object>) {
    let (fields, start) = (block.fields(), block.fields().clone());
    let delta = |key: &str| {
        let mut delta = object! {"type": format!("{key}_delta")}.with(key, "");
        delta.set_some(key, fields.raw(key));
        delta
    };
    match &**block {
        Kind::Text(_) => (start.with("text", ""), vec![delta("text")]),
        Kind::Thinking(_) => (
            start.with("thinking", "").with("signature", ""),
            vec![delta("thinking"), delta("signature")],
        ),
        kind if kind.as_call().is_some_and(|call| call.script.is_none()) => {
            let input = fields.raw("input").map_or("{}", RawValue::get);
            let opens_empty = ServerTool::called_by(block).is_some_and(ServerTool::is_sub_tool);
            let parts = opens_empty.then_some("").into_iter().chain([input]);
            let deltas =
                parts.map(|part| object! {"type": "input_json_delta", "partial_json": part});
            (start.with("input", &object! {}), deltas.collect())
        }
        _ => (start, Vec::new()),
    }
}

/// Adds counts at any depth. Other values keep the first one that was given.
fn add_usage(total: &mut Value, more: &Value) {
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
        (total @ Value::Null, more) => *total = more.clone(),
        _ => {}
    }
}
