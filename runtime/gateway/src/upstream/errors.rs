//! An upstream's failures as errors for the client. Servers put the reason in many places, so
//! each is tried whatever the API.

use reqwest::Response;
use toolcell_json::Object;

use crate::ApiError;

const RETRY_HEADERS: [&str; 3] = ["retry-after", "retry-after-ms", "x-should-retry"];

/// A body, or the data of an event. It may report an error although its status was 200.
pub(super) fn object(text: &str) -> Result<Object, ApiError> {
    let body = Object::parse(text).ok_or_else(|| {
        ApiError::bad_upstream("The upstream sent something that is not a JSON object.")
    })?;
    if !body.has("error") && body.text("object") != "error" {
        return Ok(body);
    }
    let message = message(&body).unwrap_or_else(|| "The upstream reported an error.".into());
    let error = body.get::<Object>("error").unwrap_or(body);
    Err(match error.get("code") {
        Some(status @ 400..600) => ApiError::new(status, message),
        _ => ApiError::of_kind(&error.kind(), message),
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
    let body = Object::parse(&response.text().await.unwrap_or_default()).unwrap_or_default();
    let message = message(&body).unwrap_or_else(|| format!("The upstream answered {status}."));
    let mut error = if status.is_redirection() {
        ApiError::bad_upstream(message)
    } else {
        ApiError::new(status.as_u16(), message)
    };
    (error.headers, error.details) = (headers, body.object("error").get("details"));
    error
}

fn message(body: &Object) -> Option<String> {
    body.object("error")
        .get("message")
        .or_else(|| body.get("error"))
        .or_else(|| body.get("message"))
}

pub(super) fn transport(error: reqwest::Error) -> ApiError {
    let status = if error.is_timeout() { 504 } else { 502 };
    // The URL may hold a secret.
    let reason = toolcell_http::root_cause(&error.without_url());
    tracing::warn!(reason, "the connection to the upstream failed");
    let message = format!("The connection to the upstream failed: {reason}");
    ApiError::new(status, message)
}

pub(super) fn stream(error: sse_stream::Error) -> ApiError {
    if let sse_stream::Error::Body(cause) = error
        && let Ok(cause) = cause.downcast()
    {
        return transport(*cause);
    }
    ApiError::bad_upstream("The upstream's stream is malformed.")
}
