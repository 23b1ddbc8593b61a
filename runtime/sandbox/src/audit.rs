//! The audit trail: a JSON line for each cell, call, approval and outcome. docs/audit.md lists them.

use std::{
    fmt,
    fs::{File, Permissions},
    io::{self, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::Path,
    sync::{Arc, Mutex},
};

use serde_json::value::RawValue;
use toolcell_json::{Object, escape_unsafe, object, strip_whitespace, to_text};

use crate::{Call, Error, Limit, Outcome, lock};

type Sink = dyn Fn(&str) -> io::Result<()> + Send + Sync;

/// Where a runtime's or a session's lines go, if anywhere.
#[derive(Clone, Default)]
pub struct Audit {
    sink: Option<Arc<Sink>>,
    /// A gateway's container, and its owner.
    origin: Option<Arc<(String, String)>>,
}

/// For [`RuntimeBuilder::audit`](crate::RuntimeBuilder::audit): appends to a file that only its owner can read.
pub fn audit_file(
    path: &Path,
) -> io::Result<impl Fn(&str) -> io::Result<()> + Send + Sync + use<>> {
    let file = (File::options().append(true).create(true).mode(0o600)).open(path)?;
    if file.metadata()?.is_file() {
        file.set_permissions(Permissions::from_mode(0o600))?;
    }
    // A write that failed may have left half a line.
    let has_failed = Mutex::new(false);
    Ok(move |line: &str| {
        let mut has_failed = lock(&has_failed);
        let start = if *has_failed { "\n" } else { "" };
        // One write, so that several processes can share the file.
        let written = (&file).write_all(format!("{start}{line}\n").as_bytes());
        *has_failed = written.is_err();
        written
    })
}

impl Audit {
    pub(crate) fn new(sink: Arc<Sink>) -> Self {
        Self {
            sink: Some(sink),
            origin: None,
        }
    }

    /// With these fields in every line. `container` is empty for a call that has none.
    #[must_use]
    pub fn for_owner(&self, container: &str, owner: &str) -> Self {
        Self {
            sink: self.sink.clone(),
            origin: Some(Arc::new((container.to_owned(), owner.to_owned()))),
        }
    }

    pub(crate) fn cell(&self, id: &str, code: &str) -> Result<(), Error> {
        self.write("cell", || object! {"cell": id, "code": code})
    }

    /// `event` is `call`, or `restored_call` for one that an earlier process had handed out.
    pub(crate) fn call(&self, event: &str, call: &Call) -> Result<(), Error> {
        self.write(event, || {
            call_fields(&call.id, &call.name, &call.input)
                .with("cell", &call.caller.tool_id)
                .with("needs_approval", &call.needs_approval)
        })
    }

    /// A call that the model makes itself. It must not leave if this fails.
    pub fn direct_call(&self, id: &str, name: &str, input: &RawValue) -> Result<(), Error> {
        self.write("call", || call_fields(id, name, input))
    }

    /// The call must not leave if this fails.
    pub fn approval(&self, id: &str, name: &str, approved: bool, by: &str) -> Result<(), Error> {
        self.write("approval", || {
            object! {"id": id, "name": name, "approved": approved, "by": by}
        })
    }

    /// It has happened already, so a failure to write it is only logged.
    pub fn outcome(&self, id: &str, name: &str, outcome: Outcome) {
        let _ = self.write("outcome", || {
            object! {"id": id, "name": name, "outcome": outcome}
        });
    }

    pub(crate) fn end(&self, cell: &str, calls: &[Call], return_code: i32, limit: Option<Limit>) {
        for call in calls.iter().filter(|it| it.outcome == Outcome::Unknown) {
            self.outcome(&call.id, &call.name, Outcome::Unknown);
        }
        let _ = self.write("end", || {
            object! {"cell": cell, "return_code": return_code, "limit": limit}
        });
    }

    fn write(&self, event: &str, fields: impl FnOnce() -> Object) -> Result<(), Error> {
        let Some(sink) = &self.sink else {
            return Ok(());
        };
        let mut line = object! {"time": format!("{:.3}", jiff::Timestamp::now()), "event": event};
        if let Some((container, owner)) = self.origin.as_deref() {
            line.set_some("container", Some(container).filter(|id| !id.is_empty()));
            line.set("owner", owner);
        }
        line.extend(fields());
        // Scripts write much of this, and people read it in terminals.
        sink(&escape_unsafe(&to_text(&line))).map_err(|cause| {
            let error = Error::Audit(cause.to_string());
            tracing::error!("{error}");
            error
        })
    }
}

fn call_fields(id: &str, name: &str, input: &RawValue) -> Object {
    object! {"id": id, "name": name, "input": strip_whitespace(input)}
}

impl fmt::Debug for Audit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Audit").finish_non_exhaustive()
    }
}
