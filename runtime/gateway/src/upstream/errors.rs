//! An upstream's failures as errors for the client. Servers put the reason in many places, so
//! each is tried whatever the API.

use reqwest::Response;
use serde_json::value::RawValue;
use toolcell_json::{Object, object, to_text};

use crate::ApiError;
use crate::wire::Invalid;

const RETRY_HEADERS: [&str; 3] = ["retry-after", "retry-after-ms", "x-should-retry"];
/// Words in the `finish_reason` or `status` of output that a failure cut off.
const FAILED: [&str; 6] = [
    "abort",
    "cancel",
    "error",
    "failed",
    "insufficient_system_resource",
    "MALFORMED",
];
/// How servers say that the context is full.
const FULL_CONTEXT: [&str; 7] = [
    "context_length_exceeded",
    "exceeded model token limit",
    "exceeds the available context size",
    "exceeds the context window",
    "exceeds the maximum number of tokens",
    "maximum context length",
    "maximum prompt length",
];
/// Anthropic's words for it, on which clients shorten the history and try again.
const TOO_LONG: &str = "prompt is too long";
/// How much is quoted of a body in which no message is found.
const QUOTED_BYTES: usize = 1000;

/// A body, or the data of an event. It may report a failure although its status was 200.
pub(super) fn object(text: &str) -> Result<Object, ApiError> {
    let body = parse(text).ok_or_else(|| {
        let summary = "The upstream sent something that is not a JSON object";
        ApiError::bad_upstream(quoting(summary, text))
    })?;
    match failure(&body) {
        Some(report) => Err(describe(report, text)),
        None => Ok(body),
    }
}

/// The failure that `text` reports, if it is JSON that does.
pub(super) fn found_in(text: &str) -> Option<ApiError> {
    let report = failure(&parse(text)?)?;
    Some(describe(report, text))
}

/// For text that is known to report a failure, whatever its shape.
pub(super) fn reported(text: &str) -> ApiError {
    found_in(text).unwrap_or_else(|| describe(parse(text).unwrap_or_default(), text))
}

/// `report` is a part of `text`.
fn describe(report: Object, text: &str) -> ApiError {
    let message = message(&report);
    let message = message.unwrap_or_else(|| quoting("The upstream reported an error", text));
    let error = report.get::<Object>("error").unwrap_or(report);
    let code = error.text("code");
    let failed = match error.get("code") {
        Some(status @ 400..600) => ApiError::new(status, message),
        _ if code == "rate_limit_exceeded" => ApiError::new(429, message),
        _ if code.starts_with("invalid_") => ApiError::invalid(message),
        _ => ApiError::of_kind(&error.kind(), message),
    };
    name_full_context(failed, &code)
}

/// The part of a body that reports a failure, if one does.
fn failure(body: &Object) -> Option<Object> {
    let is_answer = ["choices", "content", "output", "type"];
    let is_only_words = !is_answer.iter().any(|key| body.has(key))
        && (body.has("detail") || !body.text("message").is_empty());
    if is_only_words || body.text("object") == "error" || body.kind() == "error" {
        return Some(body.clone());
    }
    let choices: Vec<Object> = body.get("choices").unwrap_or_default();
    let response = body.object("response");
    let parts = || [body, &response].into_iter().chain(choices.first());
    let is_set = |error: &RawValue| !matches!(error.get(), "\"\"" | "{}" | "false");
    let failed = parts().find(|part| part.raw("error").is_some_and(is_set));
    failed.cloned().or_else(|| {
        let mut endings =
            parts().flat_map(|part| [part.text("finish_reason"), part.text("status")]);
        let ending = endings.find(|ending| FAILED.iter().any(|word| ending.contains(word)))?;
        Some(object! {"message": format!("The upstream did not finish its answer: {ending}")})
    })
}

/// A response whose status is not a success.
pub(super) async fn refusal(response: Response) -> ApiError {
    let status = response.status();
    let hint = |name: &&'static str| {
        let value = response.headers().get(*name)?.to_str().ok()?;
        Some((*name, value.to_owned()))
    };
    let headers = RETRY_HEADERS.iter().filter_map(hint).collect();
    let text = response.text().await.unwrap_or_default();
    let body = parse(&text).unwrap_or_default();
    let message = message(&body);
    let message =
        message.unwrap_or_else(|| quoting(&format!("The upstream answered {status}"), &text));
    let error = if status.is_redirection() {
        ApiError::bad_upstream(message)
    } else {
        ApiError::new(status.as_u16(), message)
    };
    // Cerebras and Mistral have an error's fields at the top.
    let code = format!(
        "{} {}",
        body.text("code"),
        body.object("error").text("code")
    );
    let mut error = name_full_context(error, &code);
    (error.headers, error.details) = (headers, body.object("error").get("details"));
    error
}

/// Gemini puts an error in a list.
fn parse(text: &str) -> Option<Object> {
    Object::parse(text).or_else(|| {
        let list: Vec<Object> = serde_json::from_str(text).ok()?;
        list.into_iter().find(|entry| entry.has("error"))
    })
}

fn message(body: &Object) -> Option<String> {
    // A reason that is not a string, such as a list of invalid fields, is given as JSON.
    let words = |json: &RawValue| {
        serde_json::from_str::<String>(json.get()).unwrap_or_else(|_| json.get().to_owned())
    };
    let error = body.object("error");
    let places = [
        error.raw("message"),
        body.raw("message"),
        body.raw("detail"),
        body.raw("error"),
    ];
    let mut reasons = places.into_iter().flatten().map(words);
    let reason = reasons.find(|reason| !reason.is_empty())?;
    // A router's own message says only that its provider failed.
    Some(match error.object("metadata").raw("raw").map(words) {
        Some(cause) => format!("{reason}: {cause}"),
        None => reason,
    })
}

/// For a body that is not what the API answers with. It is quoted, as it may say why.
pub(super) fn unexpected(wanted: &str, body: &Object) -> Invalid {
    Invalid::new(quoting(&format!("it is not {wanted}"), &to_text(body)))
}

fn quoting(summary: &str, body: &str) -> String {
    match body[..body.floor_char_boundary(QUOTED_BYTES)].trim() {
        "" => format!("{summary}."),
        quoted => format!("{summary}: {quoted}"),
    }
}

fn name_full_context(error: ApiError, code: &str) -> ApiError {
    let said = format!("{code} {}", error.message).to_lowercase();
    let is_full = FULL_CONTEXT.iter().any(|words| said.contains(words));
    if !is_full || said.contains(TOO_LONG) || error.status() == 429 {
        return error;
    }
    ApiError::invalid(format!("{TOO_LONG}: {}", error.message))
}

pub(super) fn transport(error: reqwest::Error) -> ApiError {
    let status = if error.is_timeout() { 504 } else { 502 };
    // The URL may hold a secret.
    let reason = toolcell_http::root_cause(&error.without_url());
    tracing::warn!(reason, "the connection to the upstream failed");
    let message = format!("The connection to the upstream failed: {reason}");
    ApiError::new(status, message)
}
