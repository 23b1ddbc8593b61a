//! Puts rmcp's errors into words for a script or an operator.

use std::error::Error;

use rmcp::{
    ServiceError,
    service::ClientInitializeError,
    transport::{DynamicTransportError, streamable_http_client::StreamableHttpError},
};

pub(super) fn of_request(error: &ServiceError) -> String {
    match error {
        ServiceError::McpError(error) => format!("{} (error {})", error.message, error.code.0),
        ServiceError::TransportClosed => "the connection closed before it answered".into(),
        ServiceError::TransportSend(error) => of_transport(error),
        other => other.to_string(),
    }
}

pub(super) fn of_start(error: &ClientInitializeError) -> String {
    match error {
        ClientInitializeError::ConnectionClosed(_) => {
            "it closed the connection while starting".into()
        }
        _ if error.is_authorization_required() => {
            r#"it wants authorization: check its "headers""#.into()
        }
        ClientInitializeError::TransportError { error, .. } => of_transport(error),
        other => other.to_string(),
    }
}

/// The outer layers of such an error name Rust types and the URL.
fn of_transport(error: &DynamicTransportError) -> String {
    let error: &dyn Error = match error.error.downcast_ref() {
        // This variant does not give its cause as its `source`.
        Some(StreamableHttpError::<reqwest::Error>::Client(cause)) => cause,
        _ => error,
    };
    format!("{:.500}", toolcell_http::root_cause(error))
}
