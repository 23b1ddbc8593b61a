//! A response's own fields, and the events that stream it.

use serde_json::Value;
use serde_json::value::RawValue;
use toolcell_json::Object;

use super::block::Block;
use super::read::{Fields, Invalid, Read};
use super::typed::{FromFields, Typed};

/// Every field of a response but its content.
pub(crate) type Summary = Typed<SummaryFields>;

#[derive(Debug)]
pub(crate) struct SummaryFields {
    pub(crate) model: Option<String>,
    pub(crate) stop_reason: Option<String>,
    pub(crate) usage: Value,
}

impl FromFields for SummaryFields {
    fn from_fields(fields: &Object) -> Result<Self, Invalid> {
        Ok(Self {
            model: fields.optional("model")?,
            stop_reason: fields.optional("stop_reason")?,
            usage: fields.or_default("usage")?,
        })
    }
}

#[derive(Debug)]
pub(crate) enum Event {
    /// Holds a response, whose content is usually still empty.
    MessageStart(Object),
    BlockStart(Block),
    BlockDelta(Delta),
    BlockStop,
    /// Final values for the response's `fields`, and for some of the counts in its `usage`.
    MessageDelta {
        fields: Object,
        usage: Object,
    },
    MessageStop,
    Ping,
    Other(Object),
}

impl Event {
    pub(crate) fn new(event: Object) -> Result<Self, Invalid> {
        Ok(match event.or_default::<String>("type")?.as_str() {
            "message_start" => Self::MessageStart(event.or_default("message")?),
            "content_block_start" => Self::BlockStart(event.required("content_block")?),
            "content_block_delta" => Self::BlockDelta(event.required("delta")?),
            "content_block_stop" => Self::BlockStop,
            "message_delta" => {
                let mut fields: Object = event.or_default("delta")?;
                let usage = event.or_default("usage")?;
                fields.extend(event.without(&["type", "delta", "usage"]));
                Self::MessageDelta { fields, usage }
            }
            "message_stop" => Self::MessageStop,
            // Some servers keep a connection alive with an empty object.
            "ping" | "" => Self::Ping,
            // The type becomes the `event:` line of the client's stream.
            kind if kind.contains(char::is_control) => {
                return Err(Invalid::new("control characters are not allowed").at("type"));
            }
            _ => Self::Other(event),
        })
    }
}

/// What one event adds to the block that is being streamed.
pub(crate) type Delta = Typed<Vec<Change>>;

/// All but `Arguments` start with the name of the block's field.
#[derive(Debug)]
pub(crate) enum Change {
    AppendText(String, String),
    AppendItems(String, Vec<Box<RawValue>>),
    Set(String, Box<RawValue>),
    /// A piece of the JSON text of a call's input.
    Arguments(String),
}

impl FromFields for Vec<Change> {
    fn from_fields(delta: &Object) -> Result<Self, Invalid> {
        let text =
            |key: &str| Ok::<_, Invalid>(Change::AppendText(key.into(), delta.or_default(key)?));
        let change = match delta.or_default::<String>("type")?.as_str() {
            "text_delta" => text("text")?,
            "thinking_delta" => text("thinking")?,
            "input_json_delta" => Change::Arguments(delta.or_default("partial_json")?),
            "citations_delta" => {
                Change::AppendItems("citations".into(), vec![delta.required("citation")?])
            }
            "signature_delta" => {
                let set = |signature| Change::Set("signature".into(), signature);
                return Ok(delta.optional("signature")?.map(set).into_iter().collect());
            }
            _ => {
                let fields = delta.entries().filter(|(key, _)| *key != "type");
                return fields.map(Change::of_unknown_delta).collect();
            }
        };
        Ok(vec![change])
    }
}

impl Change {
    /// Text and lists are taken for pieces, as in the known deltas. Other values replace the last.
    fn of_unknown_delta((key, value): (&str, &RawValue)) -> Result<Self, Invalid> {
        Ok(match value.get().as_bytes()[0] {
            b'"' => Self::AppendText(key.into(), String::read(value)?),
            b'[' => Self::AppendItems(key.into(), Vec::read(value)?),
            _ => Self::Set(key.into(), value.to_owned()),
        })
    }
}
