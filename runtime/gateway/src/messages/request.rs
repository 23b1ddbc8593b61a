//! A client's request, checked.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::history::History;
use crate::error::parse;
use crate::json::{Object, compact, object, to_text};
use crate::{ApiError, ids};

/// The first API version that has no sampling parameters.
const WITHOUT_SAMPLING: &str = "2026-10-21";

pub(crate) struct Request {
    /// Every field but `messages`, `container` and `stream`.
    pub(super) fields: Object,
    pub(super) history: History,
    pub(super) container: Option<String>,
    pub(crate) stream: bool,
    messages: Box<RawValue>,
}

#[derive(Deserialize)]
struct ContainerParams {
    id: Option<String>,
    skills: Option<Vec<Object>>,
}

impl Request {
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
        parse::<String>(
            fields.raw("model").ok_or_else(|| required("model"))?.get(),
            "model",
        )?;
        if fields.has("tool_choice") && !fields.object("tool_choice").has("type") {
            return Err(ApiError::invalid(
                r#"tool_choice: an object with a type is required, such as {"type": "auto"}"#,
            ));
        }
        if fields.has("system") && fields.blocks("system").is_none() {
            return Err(ApiError::invalid(
                "system: a string or a list of content blocks is required",
            ));
        }
        let messages = fields
            .remove("messages")
            .ok_or_else(|| required("messages"))?;
        let stream = fields
            .remove("stream")
            .map_or(Ok(false), |stream| parse(stream.get(), "stream"))?;
        let container = fields
            .remove("container")
            .map_or(Ok(None), |container| container_id(container.get()))?;
        Ok(Self {
            history: History::read(messages.get())?,
            fields,
            container,
            stream,
            messages,
        })
    }

    pub(super) fn require_max_tokens(&self) -> Result<(), ApiError> {
        let max_tokens = self
            .fields
            .raw("max_tokens")
            .ok_or_else(|| required("max_tokens"))?;
        parse::<u64>(max_tokens.get(), "max_tokens").map(drop)
    }

    pub(super) fn check_sampling(&self, api_version: Option<&str>) -> Result<(), ApiError> {
        let given = ["temperature", "top_p", "top_k"]
            .into_iter()
            .find(|field| self.fields.has(field));
        match given.zip(api_version) {
            Some((field, version)) if version >= WITHOUT_SAMPLING => {
                Err(ApiError::invalid(format!(
                    "{field}: not accepted under anthropic-version {version}. Leave it out, or use version 2023-06-01."
                )))
            }
            _ => Ok(()),
        }
    }

    /// Equal for a request and its retry, whether or not either is streamed.
    pub(super) fn key(&self) -> String {
        if self.history.answers.is_empty() {
            let fields = compact(&to_text(&self.fields.clone().normalized()));
            return ids::digest([fields.as_str(), &compact(self.messages.get())]);
        }
        let mut answers: Vec<_> = self.history.answers.iter().collect();
        answers.sort_by_key(|(id, _)| *id);
        let status = |failed| if failed { "failed" } else { "completed" };
        ids::digest(
            answers
                .into_iter()
                .flat_map(|(id, answer)| [id.as_str(), &answer.text, status(answer.failed)]),
        )
    }
}

fn container_id(json: &str) -> Result<Option<String>, ApiError> {
    if json.starts_with('"') {
        return parse(json, "container");
    }
    let params: ContainerParams = parse(json, "container")?;
    if params.skills.is_some_and(|skills| !skills.is_empty()) {
        return Err(ApiError::invalid(
            "container.skills: this gateway does not offer skills",
        ));
    }
    Ok(params.id)
}

pub(super) fn required(path: &str) -> ApiError {
    ApiError::invalid(format!("{path}: Field required"))
}
