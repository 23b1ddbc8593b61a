//! Messages and parameters, and the request for the model that is made of them.

use toolcell_json::{Object, object};

use super::block::{Block, content};
use super::read::{Fields, Invalid};
use super::tool::{Tool, ToolChoice};
use super::typed::{FromFields, Typed};

pub(crate) type Message = Typed<MessageFields>;

#[derive(Debug)]
pub(crate) struct MessageFields {
    pub(crate) role: Role,
    pub(crate) content: Vec<Block>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    User,
    Assistant,
    System,
}

impl Role {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Assistant => "assistant",
            Self::System => "system",
        }
    }
}

impl FromFields for MessageFields {
    fn from_fields(fields: &Object) -> Result<Self, Invalid> {
        let name: String = fields.required("role")?;
        let role = [Role::User, Role::Assistant, Role::System]
            .into_iter()
            .find(|role| role.name() == name)
            .ok_or_else(|| Invalid::new("expected user, assistant or system").at("role"))?;
        let content = content(fields, "content")?.ok_or_else(|| Invalid::missing("content"))?;
        Ok(Self { role, content })
    }
}

impl Message {
    pub(crate) fn of(role: Role, content: Vec<Block>, other_fields: Object) -> Self {
        let mut fields = object! {"role": role.name(), "content": content};
        fields.extend(other_fields);
        Self::from_parts(MessageFields { role, content }, fields)
    }

    /// A copy with other content.
    pub(crate) fn with_content(&self, content: Vec<Block>) -> Self {
        Self::of(self.role, content, self.other_fields(&[]))
    }

    /// Its fields but `role`, `content` and those in `except`.
    pub(crate) fn other_fields(&self, except: &[&str]) -> Object {
        let mut others = Object::default();
        for (key, value) in self.fields().entries() {
            if !(matches!(key, "role" | "content") || except.contains(&key)) {
                others.set(key, value);
            }
        }
        others.drop_nulls();
        others
    }
}

/// The fields of a request that go to the model as they came.
pub(crate) type Parameters = Typed<ParameterFields>;

#[derive(Debug)]
pub(crate) struct ParameterFields {
    pub(crate) model: String,
    pub(crate) max_tokens: Option<u64>,
    pub(crate) system: Option<Vec<Block>>,
    pub(crate) stop_sequences: Vec<String>,
    pub(crate) asks_for_thinking: bool,
}

impl FromFields for ParameterFields {
    fn from_fields(fields: &Object) -> Result<Self, Invalid> {
        let thinking: String = fields.within("thinking", |thinking| thinking.or_default("type"))?;
        Ok(Self {
            model: fields.required("model")?,
            max_tokens: fields.optional("max_tokens")?,
            system: content(fields, "system")?,
            stop_sequences: fields.or_default("stop_sequences")?,
            asks_for_thinking: !matches!(thinking.as_str(), "" | "disabled"),
        })
    }
}

/// A request for one turn of the model. Our server tools are ordinary tools in it.
#[derive(Clone)]
pub(crate) struct Prompt {
    pub(crate) parameters: Parameters,
    pub(crate) tools: Vec<Tool>,
    pub(crate) tool_choice: Option<ToolChoice>,
    pub(crate) messages: Vec<Message>,
    /// Whether the turn will follow a server tool's result in the client's response.
    pub(crate) continues_response: bool,
}

impl Prompt {
    pub(crate) fn new(fields: Object) -> Result<Self, Invalid> {
        Ok(Self {
            tools: fields.or_default("tools")?,
            tool_choice: fields.optional("tool_choice")?,
            messages: fields.required("messages")?,
            continues_response: false,
            parameters: Parameters::new(fields.without(&["tools", "tool_choice", "messages"]))?,
        })
    }

    /// `messages` is last, so that a longer conversation starts with the bytes of a shorter one.
    pub(crate) fn to_object(&self) -> Object {
        let mut fields = self.parameters.fields().clone();
        if !self.tools.is_empty() {
            fields.set("tools", &self.tools);
            fields.set_some("tool_choice", self.tool_choice.as_ref());
        }
        fields.with("messages", &self.messages)
    }
}
