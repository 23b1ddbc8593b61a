//! A client's request, checked.

use std::sync::Arc;

use serde_json::value::RawValue;
use toolcell_json::{Object, compact, object, to_text};

use super::history::History;
use super::server_tools::mcp::NamedServer;
use crate::containers::ChosenSkill;
use crate::error::parse;
use crate::wire::{Fields, Invalid, Parameters, Read, ToolChoice};
use crate::{ApiError, ids};

/// The first API version that has no sampling parameters.
const WITHOUT_SAMPLING: &str = "2026-10-21";
const MAX_SKILLS: usize = 20;

pub(crate) struct Request {
    pub(super) parameters: Parameters,
    pub(super) tools: Arc<UnreadTools>,
    pub(super) tool_choice: Option<ToolChoice>,
    pub(super) history: History,
    pub(super) container: ContainerParams,
    /// Whether the request has web tools and no code execution, so that any container is the upstream's.
    pub(super) upstream_has_sandbox: bool,
    pub(crate) stream: bool,
    /// Equal for a request and its retry, whether or not either is streamed. Responses are stored
    /// under it, so it must stay the same from release to release.
    pub(super) key: String,
}

/// `tools` stays text, since clients send the same list every time and it is usually cached.
pub(super) struct UnreadTools {
    pub(super) json: String,
    pub(super) digest: String,
    pub(super) mcp_servers: Vec<NamedServer>,
    /// False if the request is sure to name no MCP server.
    pub(super) may_use_mcp: bool,
}

#[derive(Default)]
pub(super) struct ContainerParams {
    pub(super) id: Option<String>,
    pub(super) skills: Option<Vec<ChosenSkill>>,
    /// Fields that the gateway does not act on. The response's `container` repeats them.
    pub(super) others: Object,
}

impl Request {
    /// Takes time in proportion to the body, so a large one must be read off the executor.
    pub(crate) fn parse(body: &str) -> Result<Self, ApiError> {
        let mut fields: Object = parse(body, "")?;
        fields.drop_nulls();
        if fields.has("thread") {
            let mut error = ApiError::invalid(
                "This gateway does not offer message threads: send the whole history.",
            );
            error.details = Some(Box::new(
                object! {"error_code": "thread_unsupported_request"},
            ));
            return Err(error);
        }
        let (stream, mut container): (bool, ContainerParams) = (
            fields.or_default("stream")?,
            fields.or_default("container")?,
        );
        let messages = fields.remove("messages");
        let fields = fields.without(&["stream", "container"]);
        let ours = ["tools", "tool_choice", "mcp_servers"];
        let mut parameters = Parameters::new(fields.clone().without(&ours))?;
        let messages = messages.ok_or_else(|| Invalid::missing("messages"))?;
        let tools = fields.raw("tools").map_or("", RawValue::get);
        let history = History::new(&messages, tools).map_err(|invalid| invalid.at("messages"))?;
        let upstream_has_sandbox =
            history.transcript.has_web_tools && !tools.contains("\"code_execution_20");
        if let Some(id) = container
            .id
            .take_if(|id| upstream_has_sandbox && !ids::is_random(id))
        {
            parameters = parameters.edit(|fields| fields.with("container", &id));
        }
        Ok(Self {
            upstream_has_sandbox,
            parameters,
            tools: Arc::new(UnreadTools::of(&fields)?),
            tool_choice: fields.optional("tool_choice")?,
            key: key(fields, &messages, &history),
            history,
            container,
            stream,
        })
    }

    pub(super) fn check_sampling(&self, api_version: Option<&str>) -> Result<(), ApiError> {
        let given = ["temperature", "top_p", "top_k"]
            .into_iter()
            .find(|field| self.parameters.fields().has(field));
        match given.zip(api_version) {
            Some((field, version)) if version >= WITHOUT_SAMPLING => {
                Err(ApiError::invalid(format!(
                    "{field}: not accepted under anthropic-version {version}. Leave it out, or use version 2023-06-01."
                )))
            }
            _ => Ok(()),
        }
    }
}

fn key(fields: Object, messages: &RawValue, history: &History) -> String {
    if history.answers.is_empty() {
        let fields = compact(&to_text(&fields.normalized()));
        return ids::digest([fields.as_str(), &compact(messages.get())]);
    }
    let mut answers: Vec<_> = history.answers.iter().collect();
    answers.sort_by_key(|(id, _)| *id);
    let status = |failed| if failed { "failed" } else { "completed" };
    ids::digest(
        answers
            .into_iter()
            .flat_map(|(id, answer)| [id.as_str(), &answer.text, status(answer.failed)]),
    )
}

impl UnreadTools {
    fn of(request: &Object) -> Result<Self, Invalid> {
        let json = request.raw("tools").map_or("[]", RawValue::get);
        let servers: Vec<NamedServer> = request.or_default("mcp_servers")?;
        Ok(Self {
            json: json.to_owned(),
            digest: ids::digest(["tools", json]),
            may_use_mcp: !servers.is_empty() || json.contains("mcp_toolset"),
            mcp_servers: servers,
        })
    }
}

impl Read for ContainerParams {
    fn read(json: &RawValue) -> Result<Self, Invalid> {
        let mut fields = if json.get().starts_with('"') {
            object! {"id": json}
        } else {
            Object::read(json)?
        };
        let skills: Option<Vec<ChosenSkill>> = fields.optional("skills")?;
        if skills.as_ref().is_some_and(|it| it.len() > MAX_SKILLS) {
            let reason = format!("at most {MAX_SKILLS} skills are allowed");
            return Err(Invalid::new(reason).at("skills"));
        }
        fields.drop_nulls();
        Ok(Self {
            id: fields.optional("id")?,
            skills,
            others: fields.without(&["id", "skills", "expires_at"]),
        })
    }
}

impl Read for ChosenSkill {
    fn read(json: &RawValue) -> Result<Self, Invalid> {
        let fields = Object::read(json)?;
        let version: Option<String> = fields.optional("version")?;
        Ok(Self {
            kind: fields.required("type")?,
            skill_id: fields.required("skill_id")?,
            version: version.unwrap_or_else(|| "latest".into()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A response that the first release stored is found only under the key that it had.
    #[test]
    fn keys_are_those_of_the_first_release() {
        let words = r#"{"stream": true, "tools": [{"type": "code_execution_20260120", "name": "code_execution"}],
            "model": "m", "system": null, "max_tokens": 10, "messages": [{"role": "user", "content": "H\u00e9llo."}]}"#;
        assert_eq!(
            Request::parse(words).unwrap().key,
            "96qvgh0zsdf14tb3mcgrqqz6d81xpf78"
        );

        let results = r#"{"model": "m", "messages": [{"role": "assistant", "content": [
            {"type": "tool_use", "id": "toolu_code_b", "name": "f"}, {"type": "tool_use", "id": "toolu_code_a", "name": "f"}]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_code_b", "is_error": true},
            {"type": "tool_result", "tool_use_id": "toolu_code_a", "content": [{"type": "text", "text": "x"}, {"type": "text", "text": "y"}]}]}]}"#;
        assert_eq!(
            Request::parse(results).unwrap().key,
            "m8jq8h81a3nqncrcmr4vb284r8pg5gf1"
        );
    }
}
