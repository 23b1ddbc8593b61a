//! The library's errors as the exceptions of `toolcell/_errors.py`.

use pyo3::{PyErr, exceptions::PyValueError, import_exception};

import_exception!(toolcell._errors, Error);
import_exception!(toolcell._errors, AuditError);
import_exception!(toolcell._errors, Busy);
import_exception!(toolcell._errors, CatalogError);
import_exception!(toolcell._errors, CheckpointError);
import_exception!(toolcell._errors, ConfigError);
import_exception!(toolcell._errors, Diverged);
import_exception!(toolcell._errors, FileError);
import_exception!(toolcell._errors, JournalFull);
import_exception!(toolcell._errors, PolicyError);
import_exception!(toolcell._errors, SearchError);
import_exception!(toolcell._errors, SessionError);

pub(crate) fn runtime(error: toolcell::Error) -> PyErr {
    use toolcell::Error as Cause;

    let message = error.to_string();
    match error {
        Cause::Busy { .. } => Busy::new_err(message),
        Cause::Closed | Cause::CellRunning | Cause::NoCell | Cause::NoBash => {
            SessionError::new_err(message)
        }
        Cause::TooManyTools { .. } => CatalogError::new_err(message),
        Cause::InvalidJson(_) => PyValueError::new_err(message),
        Cause::File { .. } => FileError::new_err(message),
        Cause::Checkpoint(_) => CheckpointError::new_err(message),
        Cause::Diverged { .. } => Diverged::new_err(message),
        Cause::JournalFull => JournalFull::new_err(message),
        Cause::Audit(_) => AuditError::new_err(message),
        Cause::Policy(_) => PolicyError::new_err(message),
        _ => Error::new_err(message),
    }
}

pub(crate) fn catalog(error: toolcell::CatalogError) -> PyErr {
    CatalogError::new_err(error.to_string())
}

pub(crate) fn config(error: toolcell_mcp::ConfigError) -> PyErr {
    ConfigError::new_err(error.to_string())
}

pub(crate) fn policy(error: impl ToString) -> PyErr {
    PolicyError::new_err(error.to_string())
}

/// A Python ranker's exception comes out as it went in.
pub(crate) fn search(error: toolcell::SearchError) -> PyErr {
    let message = error.to_string();
    match error {
        toolcell::SearchError::Ranker(cause) => match cause.downcast::<PyErr>() {
            Ok(raised) => *raised,
            Err(_) => SearchError::new_err(message),
        },
        _ => SearchError::new_err(message),
    }
}
