//! Errors for `lib/errors.js`. Each message starts with the name of the class to throw.

use std::{fmt::Display, panic::AssertUnwindSafe};

use futures::FutureExt;
use serde::Serialize;

pub(crate) fn of_class(class: &str, message: impl Display) -> napi::Error {
    napi::Error::from_reason(format!("{class}: {message}"))
}

pub(crate) fn runtime(error: toolcell::Error) -> napi::Error {
    use toolcell::Error as Cause;

    let class = match error {
        Cause::Busy { .. } => "Busy",
        Cause::Closed | Cause::CellRunning | Cause::NoCell | Cause::NoBash => "SessionError",
        Cause::TooManyTools { .. } => "CatalogError",
        Cause::InvalidJson(_) | Cause::Variables(_) => "TypeError",
        Cause::File { .. } => "FileError",
        Cause::Checkpoint(_) => "CheckpointError",
        Cause::Diverged { .. } => "Diverged",
        Cause::JournalFull => "JournalFull",
        Cause::Audit(_) => "AuditError",
        Cause::Policy(_) => "PolicyError",
        _ => "ToolcellError",
    };
    of_class(class, error)
}

pub(crate) fn catalog(error: impl Display) -> napi::Error {
    of_class("CatalogError", error)
}

pub(crate) fn policy(error: impl Display) -> napi::Error {
    of_class("PolicyError", error)
}

pub(crate) fn to_json(value: &(impl Serialize + ?Sized)) -> napi::Result<String> {
    serde_json::to_string(value).map_err(|error| of_class("ToolcellError", error))
}

/// A panic that reached Node would end the process.
pub(crate) async fn catching_panics<T>(work: impl Future<Output = T>) -> napi::Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.map_err(|_| of_class("ToolcellError", "the library panicked"))
}
