//! One turn of the model, assembled from a whole message or from pieces.

use indexmap::IndexMap;
use serde_json::value::RawValue;
use toolcell_json::{Object, compact, object};

use crate::wire::{Block, Change, Delta, Fields, Invalid, Kind, Summary, encode_state};

pub(crate) struct ModelTurn {
    pub(crate) summary: Summary,
    /// A `tool_use` whose `input` is not an object had arguments that could not be read.
    pub(crate) content: Vec<Block>,
}

/// Is told of a turn as it arrives. Blocks are reported up to the first tool call, since a call is
/// of no use until it is whole.
pub(crate) trait Progress: Send {
    fn message_started(&mut self, summary: &Summary);
    fn block_started(&mut self, block: &Block);
    fn block_grew(&mut self, delta: &Delta);
    fn block_stopped(&mut self);
    /// An event of a type that the gateway does not know.
    fn other_event(&mut self, event: Object);
}

#[derive(Default)]
pub(super) struct TurnBuilder<'a> {
    progress: Option<&'a mut dyn Progress>,
    has_call: bool,
    summary: Object,
    content: Vec<Block>,
    open: Option<(Block, Additions)>,
    /// The last delta of the open block, if it is thinking that the gateway signs.
    signature: Option<Delta>,
}

/// What the deltas of a block have brought so far, by field.
#[derive(Default)]
struct Additions {
    values: Object,
    texts: IndexMap<String, String>,
    items: IndexMap<String, Vec<Box<RawValue>>>,
    arguments: String,
}

impl<'a> TurnBuilder<'a> {
    pub(super) fn new(progress: Option<&'a mut dyn Progress>) -> Self {
        Self {
            progress,
            ..Self::default()
        }
    }

    pub(super) fn start_message(&mut self, fields: Object) -> Result<(), Invalid> {
        if let Some(progress) = &mut self.progress {
            progress.message_started(&Summary::new(fields.clone())?);
        }
        self.summary = fields;
        Ok(())
    }

    /// Replaces fields of the message, and counts in its usage.
    pub(super) fn update_message(&mut self, fields: Object, mut usage: Object) {
        let mut total = self.summary.object("usage");
        usage.drop_nulls();
        total.extend(usage);
        self.summary.extend(fields.with("usage", &total));
    }

    pub(super) fn pass_on(&mut self, event: Object) {
        if let Some(progress) = &mut self.progress {
            progress.other_event(event);
        }
    }

    /// Adds to the open text block, or starts one.
    pub(super) fn add_text(&mut self, text: &str) -> Result<(), Invalid> {
        self.add("text", text)
    }

    /// Adds to the open thinking block, or starts one. Its signature will hold `state`.
    pub(super) fn add_thinking(&mut self, text: &str, state: &Object) -> Result<(), Invalid> {
        self.add("thinking", text)?;
        if !text.is_empty() && self.signature.is_none() {
            let delta = object! {"type": "signature_delta", "signature": encode_state(state)};
            self.signature = Some(Delta::ours(delta));
        }
        Ok(())
    }

    fn add(&mut self, kind: &str, text: &str) -> Result<(), Invalid> {
        if text.is_empty() {
            return Ok(());
        }
        if !matches!(&self.open, Some((block, _)) if block.name() == kind) {
            let mut block = object! {"type": kind}.with(kind, "");
            block.set_some("signature", (kind == "thinking").then_some(""));
            self.start_block(Block::ours(block))?;
        }
        let delta = object! {"type": format!("{kind}_delta")}.with(kind, text);
        self.grow_block(&Delta::ours(delta));
        Ok(())
    }

    pub(super) fn start_block(&mut self, block: Block) -> Result<(), Invalid> {
        self.stop_block()?;
        self.has_call |= matches!(*block, Kind::ToolUse(_));
        self.report(|progress| progress.block_started(&block));
        self.open = Some((block, Additions::default()));
        Ok(())
    }

    pub(super) fn grow_block(&mut self, delta: &Delta) {
        if let Some((_, additions)) = &mut self.open {
            delta.iter().for_each(|change| additions.add(change));
            self.report(|progress| progress.block_grew(delta));
        }
    }

    pub(super) fn stop_block(&mut self) -> Result<(), Invalid> {
        if let Some(signature) = self.signature.take() {
            self.grow_block(&signature);
        }
        if let Some((block, additions)) = self.open.take() {
            self.content.push(additions.apply(&block)?);
            self.report(|progress| progress.block_stopped());
        }
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<ModelTurn, Invalid> {
        self.stop_block()?;
        Ok(ModelTurn {
            summary: Summary::new(self.summary)?,
            content: self.content,
        })
    }

    fn report(&mut self, tell: impl FnOnce(&mut dyn Progress)) {
        if let Some(progress) = self.progress.as_deref_mut().filter(|_| !self.has_call) {
            tell(progress);
        }
    }
}

impl Additions {
    fn add(&mut self, change: &Change) {
        match change {
            Change::AppendText(key, text) => *self.texts.entry(key.clone()).or_default() += text,
            Change::AppendItems(key, more) => {
                let items = self.items.entry(key.clone()).or_default();
                items.extend_from_slice(more);
            }
            Change::Set(key, value) => self.values.set(key, value),
            Change::Arguments(text) => self.arguments += text,
        }
    }

    fn apply(self, start: &Block) -> Result<Block, Invalid> {
        let mut fields = start.fields().clone();
        fields.extend(self.values);
        for (key, text) in self.texts {
            fields.set(&key, &(start.fields().or_default::<String>(&key)? + &text));
        }
        for (key, more) in self.items {
            let mut items: Vec<Box<RawValue>> = start.fields().or_default(&key)?;
            items.extend(more);
            fields.set(&key, &items);
        }
        if !self.arguments.trim().is_empty() {
            set_arguments(&mut fields, &self.arguments);
        }
        Block::new(fields)
    }
}

/// Sets a call's input from the model's text: the object that it spells, or else the text itself.
pub(super) fn set_arguments(call: &mut Object, text: &str) {
    match Object::parse(text).and_then(|_| Object::parse(&compact(text))) {
        Some(input) => call.set("input", &input),
        None => call.set("input", text),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use toolcell_json::to_text;

    fn streamed(start: &str, deltas: &[&str]) -> String {
        let mut turn = TurnBuilder::new(None);
        let object = |json| Object::parse(json).unwrap();
        turn.start_block(Block::new(object(start)).unwrap())
            .unwrap();
        for delta in deltas {
            turn.grow_block(&Delta::new(object(delta)).unwrap());
        }
        to_text(&turn.finish().unwrap().content[0])
    }

    #[test]
    fn the_pieces_of_an_unknown_delta_add_up() {
        let deltas = [
            r#"{"type":"song_delta","words":"b","notes":[2],"bars":1}"#,
            r#"{"type":"song_delta","words":"c","notes":[3.0],"bars":2}"#,
        ];
        assert_eq!(
            streamed(r#"{"type":"song","words":"a","notes":[1]}"#, &deltas),
            r#"{"type":"song","words":"abc","notes":[1,2,3.0],"bars":2}"#
        );
    }

    #[test]
    fn a_signature_is_replaced_and_citations_are_collected() {
        let signature = r#"{"type":"signature_delta","signature":"new"}"#;
        assert_eq!(
            streamed(r#"{"type":"thinking","signature":"old"}"#, &[signature]),
            r#"{"type":"thinking","signature":"new"}"#
        );
        let citation = r#"{"type":"citations_delta","citation":{"n":1}}"#;
        assert_eq!(
            streamed(r#"{"type":"text","citations":null}"#, &[citation; 2]),
            r#"{"type":"text","citations":[{"n":1},{"n":1}]}"#
        );
    }
}
