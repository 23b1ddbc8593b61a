//! Tool calls and their replies.

use std::{sync::Arc, time::Instant};

use serde::{Serialize, Serializer, de::IgnoredAny, ser::SerializeStruct};
use serde_json::value::RawValue;
use strum::{EnumString, IntoStaticStr};
use toolcell_checkpoint::ReplyKind;

use crate::{Error, Limits, rules::expiry};

const REFUSED: &str = " was not called: it needs approval, which was refused";
const UNWRITABLE: &str = " cannot be written as JSON: ";
/// Ends the message of a failure that leaves it open whether the tool did its work.
pub const UNANSWERED: &str = " before it answered";

/// A call that the host has checked against the catalog and the policy.
///
/// It serialises as a `tool_use` block.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// The same after a restore, so it serves as an idempotency key.
    pub id: String,
    /// The tool's name in the catalog, which may differ from its Python name.
    pub name: String,
    /// A JSON object that fits the tool's schema.
    pub input: Arc<RawValue>,
    /// The cell that made the call.
    pub caller: Caller,
    /// The policy wants a yes before the tool runs. Answer a no with [`Call::refuse`].
    pub needs_approval: bool,
    /// From then on, a `resume` raises `TimeoutError` in the script. A restore starts the time
    /// again, and later steps add the time that the script ran. A call that needs approval has no
    /// expiry until [`Session::run`](crate::Session::run) gets a yes for it.
    pub expires: Option<Instant>,
    /// What became of it. Only the calls of a [`CellResult`](crate::CellResult) know.
    pub outcome: Outcome,
    pub(crate) number: u64,
    /// Set on a cancelled call whose time ran out.
    pub(crate) timed_out: bool,
    /// Set on a cancelled call whose tool is not read-only.
    pub(crate) is_write: bool,
    /// Whether a checkpoint had it pending.
    pub(crate) is_restored: bool,
}

/// What became of a call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, EnumString, IntoStaticStr)]
#[serde(into = "&str")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum Outcome {
    /// The tool answered, even if too late, or with a result that the script could not be given.
    Ok,
    /// The tool failed.
    Error,
    /// It needed approval and got none, so the tool did not run.
    Refused,
    /// No answer came, so the tool may or may not have done its work.
    #[default]
    Unknown,
}

impl Outcome {
    /// The name that JSON and Python use, such as `ok`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// Journals store whatever raises a `ToolError` as a failure, so its message tells the rest.
    pub(crate) fn of(tool: &str, kind: ReplyKind, text: &str) -> Self {
        let is_unwritable = || text.starts_with(&format!("the result of {tool}{UNWRITABLE}"));
        match kind {
            ReplyKind::Json | ReplyKind::Text | ReplyKind::TooLarge => Self::Ok,
            ReplyKind::Failed if text.strip_prefix(tool) == Some(REFUSED) => Self::Refused,
            ReplyKind::Failed if is_unwritable() => Self::Ok,
            ReplyKind::Failed if text.ends_with(UNANSWERED) => Self::Unknown,
            ReplyKind::Failed => Self::Error,
            ReplyKind::TimedOut => Self::Unknown,
        }
    }
}

/// The cell that a call came from. The host stamps it; a script cannot.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "type", rename = "code_execution_20260120")]
#[non_exhaustive]
pub struct Caller {
    /// The id that the cell was started with.
    pub tool_id: String,
}

/// The answer to one [`Call`].
#[derive(Clone, Debug)]
pub struct Reply {
    id: String,
    pub(crate) number: u64,
    pub(crate) content: Content,
}

/// What the host tells a cell about one of its calls.
#[derive(Clone, Debug)]
pub(crate) enum Content {
    Answer {
        kind: ReplyKind,
        text: Arc<str>,
        /// When the host got it. `None` counts as the time of delivery.
        arrived: Option<Instant>,
    },
    /// No answer yet, but the call's time runs from this instant. Users never hold one of these.
    TimerStart(Instant),
}

impl Call {
    /// Answers with a value. One that cannot be serialised fails the call.
    pub fn reply(&self, value: &(impl Serialize + ?Sized)) -> Reply {
        match serde_json::to_string(value) {
            Ok(json) => self.answer(ReplyKind::Json, json),
            Err(error) => self.unwritable(&error.to_string()),
        }
    }

    /// Raises a `ToolError` for a tool that did its work, but whose result JSON cannot hold.
    #[doc(hidden)]
    pub fn unwritable(&self, cause: &str) -> Reply {
        self.fail(format!("the result of {}{UNWRITABLE}{cause}", self.name))
    }

    /// Answers with JSON text, which reaches the script with its key order and digits untouched.
    pub fn reply_json(&self, text: impl Into<String>) -> Result<Reply, Error> {
        let text = text.into();
        serde_json::from_str::<IgnoredAny>(&text).map_err(Error::InvalidJson)?;
        Ok(self.answer(ReplyKind::Json, text.trim_ascii()))
    }

    /// Answers with text, which is a `str` in the script under every convention.
    pub fn reply_text(&self, text: impl Into<String>) -> Reply {
        self.answer(ReplyKind::Text, text.into())
    }

    /// Raises `ToolError(message)` in the script.
    pub fn fail(&self, message: impl Into<String>) -> Reply {
        self.answer(ReplyKind::Failed, message.into())
    }

    /// Raises a `ToolError` which says that approval was refused.
    pub fn refuse(&self) -> Reply {
        self.fail(format!("{}{REFUSED}", self.name))
    }

    /// Takes the outcome from a reply that the script will not get. False if it tells nothing new.
    pub(crate) fn settle_late(&mut self, reply: &Reply) -> bool {
        let Content::Answer { kind, text, .. } = &reply.content else {
            return false;
        };
        let news = match Outcome::of(&self.name, *kind, text) {
            _ if reply.id != self.id || self.outcome != Outcome::Unknown => None,
            // A client that gives up at the expiry reports that as a failure.
            Outcome::Error if self.timed_out => None,
            Outcome::Unknown => None,
            outcome => Some(outcome),
        };
        self.outcome = news.unwrap_or(self.outcome);
        news.is_some()
    }

    /// Raises `TimeoutError` in the script.
    pub fn time_out(&self) -> Reply {
        self.answer(ReplyKind::TimedOut, "")
    }

    pub(crate) fn answer(&self, kind: ReplyKind, text: impl Into<Arc<str>>) -> Reply {
        self.carrying(Content::Answer {
            kind,
            text: text.into(),
            arrived: None,
        })
    }

    /// Sets this copy's expiry, and returns the message that makes the cell do the same.
    pub(crate) fn start_timer(&mut self, limits: &Limits, since: Instant) -> Reply {
        self.expires = Some(expiry(limits, since));
        self.carrying(Content::TimerStart(since))
    }

    fn carrying(&self, content: Content) -> Reply {
        Reply {
            id: self.id.clone(),
            number: self.number,
            content,
        }
    }

    #[cfg(test)]
    pub(crate) fn for_test(number: u64, needs_approval: bool) -> Self {
        Self {
            id: format!("toolu_{number}"),
            name: "tool".into(),
            input: RawValue::from_string("{}".into()).unwrap().into(),
            caller: Caller {
                tool_id: "cell".into(),
            },
            needs_approval,
            expires: None,
            outcome: Outcome::Unknown,
            number,
            timed_out: false,
            is_write: false,
            is_restored: false,
        }
    }
}

impl Serialize for Call {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut block = serializer.serialize_struct("Call", 5)?;
        block.serialize_field("type", "tool_use")?;
        block.serialize_field("id", &self.id)?;
        block.serialize_field("name", &self.name)?;
        block.serialize_field("input", &*self.input)?;
        block.serialize_field("caller", &self.caller)?;
        block.end()
    }
}

impl Reply {
    /// The id of the call that this answers.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// The JSON, the text or the error message.
    pub fn text(&self) -> &str {
        match &self.content {
            Content::Answer { text, .. } => text,
            Content::TimerStart(_) => "",
        }
    }

    /// Whether it raises in the script.
    pub fn is_error(&self) -> bool {
        matches!(self.content, Content::Answer { kind, .. } if !matches!(kind, ReplyKind::Json | ReplyKind::Text))
    }

    /// What it tells of a call of `tool`.
    pub(crate) fn outcome(&self, tool: &str) -> Outcome {
        match &self.content {
            Content::Answer { kind, text, .. } => Outcome::of(tool, *kind, text),
            Content::TimerStart(_) => Outcome::Unknown,
        }
    }

    pub(crate) fn arrived_at(mut self, time: Instant) -> Self {
        if let Content::Answer { arrived, .. } = &mut self.content {
            *arrived = Some(time);
        }
        self
    }
}
