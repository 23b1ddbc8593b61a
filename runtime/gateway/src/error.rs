//! Errors for the operator at start-up, and for clients on the wire.

use std::io;
use std::net::SocketAddr;

use serde::Deserialize;
use toolcell_json::{Object, object};

/// Why the gateway cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is wrong.
    #[error("{0}")]
    Config(String),
    /// The address cannot be listened on.
    #[error("cannot listen on {address}")]
    Listen {
        /// The address that was asked for.
        address: SocketAddr,
        /// The system's reason.
        source: io::Error,
    },
    /// The store cannot be opened or migrated.
    #[error("cannot open the store: {0}")]
    Store(String),
}

/// A failed request, in the terms of the Messages API.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{status}: {message}")]
pub struct ApiError {
    status: u16,
    pub(crate) message: String,
    pub(crate) details: Option<Box<Object>>,
    /// Retry hints, ours or the upstream's.
    pub(crate) headers: Vec<(&'static str, String)>,
    /// Another process advanced the container first, so the request should be read afresh.
    pub(crate) lost_race: bool,
}

const KINDS: [(u16, &str); 11] = [
    (400, "invalid_request_error"),
    (401, "authentication_error"),
    (402, "billing_error"),
    (403, "permission_error"),
    (404, "not_found_error"),
    (409, "conflict_error"),
    (413, "request_too_large"),
    (429, "rate_limit_error"),
    (500, "api_error"),
    (504, "timeout_error"),
    (529, "overloaded_error"),
];

impl ApiError {
    /// An error with this HTTP status, from which its type follows.
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        Self {
            status,
            message: message.into(),
            details: None,
            headers: Vec::new(),
            lost_race: false,
        }
    }

    /// The HTTP status.
    pub fn status(&self) -> u16 {
        self.status
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(400, message)
    }

    /// Adds the `details.error_code` by which SDKs choose the class of their exception.
    pub(crate) fn with_code(self, code: &str) -> Self {
        Self {
            details: Some(Box::new(object! {"error_code": code})),
            ..self
        }
    }

    pub(crate) fn bad_upstream(message: impl Into<String>) -> Self {
        Self::new(502, message)
    }

    pub(crate) fn panicked() -> Self {
        Self::new(500, "The gateway failed while handling the request.")
    }

    pub(crate) fn retry_soon(status: u16, message: impl Into<String>) -> Self {
        Self {
            headers: vec![("retry-after", "1".into())],
            ..Self::new(status, message)
        }
    }

    /// A 409 that SDKs, which retry that status, are told not to.
    pub(crate) fn conflict(message: impl Into<String>) -> Self {
        Self {
            headers: vec![("x-should-retry", "false".into())],
            ..Self::new(409, message)
        }
    }

    pub(crate) fn lost_race() -> Self {
        let message =
            "Another request advanced this container at the same time. Send the request again.";
        Self {
            lost_race: true,
            ..Self::new(409, message)
        }
    }

    /// An error that arrived inside a stream, where it has a type but no status.
    pub(crate) fn of_kind(kind: &str, message: impl Into<String>) -> Self {
        let known = KINDS.iter().find(|(_, name)| *name == kind);
        Self::new(known.map_or(502, |(status, _)| *status), message)
    }

    pub(crate) fn kind(&self) -> &'static str {
        let general = if self.status < 500 {
            "invalid_request_error"
        } else {
            "api_error"
        };
        KINDS
            .iter()
            .find(|(status, _)| *status == self.status)
            .map_or(general, |(_, kind)| kind)
    }

    pub(crate) fn body(&self, request_id: &str) -> Object {
        let mut error = object! {"type": self.kind(), "message": self.message};
        error.set_some("details", self.details.as_ref());
        object! {"type": "error", "error": error, "request_id": request_id}
    }
}

impl From<toolcell::Error> for ApiError {
    fn from(error: toolcell::Error) -> Self {
        use toolcell::Error::{Blobs, Busy, CellRunning, File, InvalidJson, NoCell, TooManyTools};
        match error {
            Busy { .. } => Self::retry_soon(529, error.to_string()),
            Blobs(error) if error.is_temporary => Self::retry_soon(503, error.message),
            // The message names a user's file, so it stays out of the log.
            Blobs(error) => {
                tracing::error!("the stored bytes of a container's file are missing or damaged");
                Self::new(500, error.message)
            }
            CellRunning | NoCell => Self::conflict(error.to_string()),
            File { .. } | InvalidJson { .. } | TooManyTools { .. } => {
                Self::invalid(error.to_string())
            }
            _ => {
                tracing::error!(%error, "the sandbox failed");
                Self::new(500, error.to_string())
            }
        }
    }
}

impl From<sqlx::Error> for ApiError {
    fn from(error: sqlx::Error) -> Self {
        tracing::error!(%error, "the store failed");
        Self::retry_soon(
            503,
            "The store is unavailable. Nothing is lost: send the request again.",
        )
    }
}

/// Reads a client's JSON, naming the path of a field that is wrong. `at` is where `text` sits.
pub(crate) fn parse<'a, T: Deserialize<'a>>(text: &'a str, at: &str) -> Result<T, ApiError> {
    serde_json::from_str(text).map_err(|error| {
        // Tracking paths is slow, so it is done only for the message.
        let mut reader = serde_json::Deserializer::from_str(text);
        let path = serde_path_to_error::deserialize::<_, T>(&mut reader)
            .err()
            .filter(|error| error.inner().is_data())
            .map(|error| error.path().to_string().replace('[', ".").replace(']', ""))
            .unwrap_or_default();
        let path = format!("{at}.{}", path.trim_matches('.'));
        match path.trim_matches('.') {
            "" => ApiError::invalid(format!("The request body is not valid: {error}")),
            path => ApiError::invalid(format!("{path}: {error}")),
        }
    })
}
