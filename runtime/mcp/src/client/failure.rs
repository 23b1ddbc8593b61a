//! Puts rmcp's errors into words for a script or an operator.

use std::error::Error;

use rmcp::{
    ServiceError,
    service::ClientInitializeError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};
use toolcell::UNANSWERED;

use crate::config::{ServerConfig, endpoint::Endpoint};

pub(super) fn of_request(error: &ServiceError, config: &ServerConfig) -> String {
    match error {
        ServiceError::McpError(error) => {
            let details = error
                .data
                .as_ref()
                .filter(|data| !data.is_null() && **data != *error.message);
            let details = details.map(|data| format!(": {:.2000}", data.to_string()));
            format!(
                "{} (error {}){}",
                error.message,
                error.code.0,
                details.unwrap_or_default()
            )
        }
        ServiceError::TransportClosed => format!("the connection closed{UNANSWERED}"),
        ServiceError::TransportSend(error) => of_transport(error, config),
        other => other.to_string(),
    }
}

/// A broken transport may have delivered the call, so only a refusal says that the tool did not run.
pub(super) fn of_call(error: &ServiceError, config: &ServerConfig) -> String {
    let message = of_request(error, config);
    match error {
        ServiceError::TransportSend(error) if !is_refusal(error) => {
            format!("{message},{UNANSWERED}")
        }
        _ => message,
    }
}

fn is_refusal(error: &DynamicTransportError) -> bool {
    let error: Option<&StreamableHttpError<reqwest::Error>> = error.error.downcast_ref();
    matches!(
        error,
        Some(StreamableHttpError::AuthRequired(_) | StreamableHttpError::InsufficientScope(_))
    )
}

pub(super) fn of_start(error: &ClientInitializeError, config: &ServerConfig) -> String {
    match error {
        ClientInitializeError::ConnectionClosed(_) => {
            "it closed the connection while starting".into()
        }
        ClientInitializeError::TransportError { error, .. } => of_transport(error, config),
        other => other.to_string(),
    }
}

/// The outer layers of such an error name Rust types and the URL.
fn of_transport(error: &DynamicTransportError, config: &ServerConfig) -> String {
    let error: &dyn Error = match error.error.downcast_ref() {
        // This variant does not give its cause as its `source`.
        Some(StreamableHttpError::<reqwest::Error>::Client(cause)) => cause,
        Some(StreamableHttpError::AuthRequired(_)) => {
            return format!("it wants authorization: {}", how_to_authorize(config));
        }
        Some(StreamableHttpError::InsufficientScope(refusal)) => {
            return match &refusal.required_scope {
                Some(scope) => format!(
                    r#"it wants the scope {scope:?}: add that to "oauth": {{"scopes": [...]}}, and {}"#,
                    how_to_authorize(config)
                ),
                None => "it forbids this (HTTP 403)".into(),
            };
        }
        _ => error,
    };
    format!("{:.500}", toolcell_http::root_cause(error))
}

fn how_to_authorize(config: &ServerConfig) -> String {
    let uses_oauth =
        matches!(&config.endpoint, Ok(Endpoint::Http(remote)) if remote.oauth.is_some());
    match &config.source {
        _ if !uses_oauth => r#"check its "headers""#.into(),
        Some(file) => format!(
            "run `toolcell mcp login {} --config {}`",
            quoted(&config.name),
            quoted(&file.to_string_lossy())
        ),
        None => "run `toolcell mcp login` with its URL".into(),
    }
}

/// As one word for a shell.
fn quoted(text: &str) -> String {
    match text
        .chars()
        .all(|c| c.is_alphanumeric() || "/._-".contains(c))
    {
        true => text.to_owned(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
