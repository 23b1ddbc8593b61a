//! One turn of the model, assembled from a whole message or from pieces.

use crate::json::{Object, compact};

pub(crate) struct ModelTurn {
    /// Every field of the message but its content.
    pub(crate) message: Object,
    /// A `tool_use` whose `input` is not an object had arguments that could not be read.
    pub(crate) content: Vec<Object>,
    /// How many leading blocks were reported as they arrived.
    pub(crate) reported: usize,
}

/// Hears a turn as it arrives, up to its first tool call: a call is of no use until it is whole.
pub(crate) trait Progress: Send {
    fn message_started(&mut self, message: &Object);
    fn block_started(&mut self, block: &Object);
    fn block_grew(&mut self, delta: &Object);
    fn block_stopped(&mut self);
}

pub(crate) struct TurnBuilder<'a> {
    progress: Option<&'a mut dyn Progress>,
    turn: ModelTurn,
    open: Option<OpenBlock>,
}

struct OpenBlock {
    block: Object,
    /// Text added to each field so far.
    additions: indexmap::IndexMap<&'static str, String>,
}

impl<'a> TurnBuilder<'a> {
    pub(super) fn new(progress: Option<&'a mut dyn Progress>) -> Self {
        let turn = ModelTurn {
            message: Object::default(),
            content: Vec::new(),
            reported: 0,
        };
        Self {
            progress,
            turn,
            open: None,
        }
    }

    pub(super) fn start_message(&mut self, message: Object) {
        if let Some(progress) = &mut self.progress {
            progress.message_started(&message);
        }
        self.turn.message = message;
    }

    pub(super) fn message(&mut self) -> &mut Object {
        &mut self.turn.message
    }

    pub(super) fn is_in(&self, kind: &str) -> bool {
        self.open
            .as_ref()
            .is_some_and(|open| open.block.kind() == kind)
    }

    pub(super) fn start_block(&mut self, block: Object) {
        self.stop_block();
        if block.kind() == "tool_use" {
            self.progress = None;
        }
        if let Some(progress) = &mut self.progress {
            progress.block_started(&block);
        }
        self.open = Some(OpenBlock {
            block,
            additions: Default::default(),
        });
    }

    pub(super) fn grow_block(&mut self, delta: &Object) {
        let Some(OpenBlock { block, additions }) = &mut self.open else {
            return;
        };
        let mut add = |field, source| {
            additions
                .entry(field)
                .or_default()
                .push_str(&delta.text(source))
        };
        match &*delta.kind() {
            "text_delta" => add("text", "text"),
            "thinking_delta" => add("thinking", "thinking"),
            "input_json_delta" => add("input", "partial_json"),
            "citations_delta" => {
                let mut citations: Vec<Object> = block.get("citations").unwrap_or_default();
                citations.push(delta.object("citation"));
                block.set("citations", &citations);
            }
            // A signature, and any kind of delta that is new to us, carries final values.
            _ => block.extend(delta.clone().without(&["type"])),
        }
        if let Some(progress) = &mut self.progress {
            progress.block_grew(delta);
        }
    }

    pub(super) fn stop_block(&mut self) {
        let Some(OpenBlock {
            mut block,
            additions,
        }) = self.open.take()
        else {
            return;
        };
        for (field, text) in additions {
            if field != "input" {
                block.set(field, &format!("{}{text}", block.text(field)));
            } else if !text.trim().is_empty() {
                set_arguments(&mut block, &text);
            }
        }
        self.turn.content.push(block);
        if let Some(progress) = &mut self.progress {
            progress.block_stopped();
            self.turn.reported += 1;
        }
    }

    pub(super) fn finish(mut self) -> ModelTurn {
        self.stop_block();
        self.turn
    }
}

/// Sets a call's input from the model's text: the object that it spells, or else the text itself.
pub(super) fn set_arguments(call: &mut Object, text: &str) {
    match Object::parse(text).and_then(|_| Object::parse(&compact(text))) {
        Some(input) => call.set("input", &input),
        None => call.set("input", text),
    }
}
