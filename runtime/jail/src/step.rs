//! A system call as data, so that it can be prepared in the host and made in another process.
//!
//! `_jail/steps.py` makes those of supervisors and workers.

use std::{io, os::unix::ffi::OsStrExt, path::Path};

use serde::{Serialize, Serializer};

/// Above every `errno`.
const ERRNO_RANGE: i32 = 4096;

#[derive(Clone, Serialize)]
pub(crate) struct Step {
    /// Completes "cannot ...".
    what: String,
    number: libc::c_long,
    arguments: Vec<Argument>,
    optional: bool,
    opens: bool,
}

#[derive(Clone, Serialize)]
#[serde(tag = "kind", content = "value", rename_all = "snake_case")]
pub(crate) enum Argument {
    Number(i64),
    /// Passed by address.
    Bytes(#[serde(serialize_with = "as_hex")] Vec<u8>),
    /// BPF instructions, passed as a `sock_fprog`.
    Filter(#[serde(serialize_with = "as_hex")] Vec<u8>),
    /// The descriptor that the last `openat` returned.
    Opened,
    /// The descriptor of the session's Landlock ruleset.
    Ruleset,
}

fn as_hex<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&hex::encode(bytes))
}

macro_rules! numbers {
    ($($type:ty)*) => {$(
        impl From<$type> for Argument {
            fn from(number: $type) -> Self {
                Self::Number(number as i64)
            }
        }
    )*};
}
numbers!(i32 u32 u64 usize);

impl From<Vec<u8>> for Argument {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes)
    }
}

impl From<&Path> for Argument {
    fn from(path: &Path) -> Self {
        Self::Bytes([path.as_os_str().as_bytes(), b"\0"].concat())
    }
}

impl From<&str> for Argument {
    fn from(text: &str) -> Self {
        Path::new(text).into()
    }
}

macro_rules! call {
    ($what:expr, $name:ident $(, $argument:expr)*) => {
        $crate::step::Step::new($what, libc::$name, vec![$($argument.into()),*])
    };
}
pub(crate) use call;

impl Step {
    pub(crate) fn new(
        what: impl Into<String>,
        number: libc::c_long,
        arguments: Vec<Argument>,
    ) -> Self {
        Self {
            what: what.into(),
            number,
            arguments,
            optional: false,
            opens: number == libc::SYS_openat,
        }
    }

    /// For a step that no promise depends on: the next one follows even if it fails.
    pub(crate) fn optional(mut self) -> Self {
        self.optional = true;
        self
    }

    pub(crate) fn write_file(path: &Path, text: &str) -> [Self; 3] {
        let what = format!("write {}", path.display());
        let flags = libc::O_WRONLY | libc::O_CREAT | libc::O_CLOEXEC;
        [
            call!(&what, SYS_openat, libc::AT_FDCWD, path, flags, 0o644),
            call!(&what, SYS_write, Argument::Opened, text, text.len()),
            call!(&what, SYS_close, Argument::Opened),
        ]
    }
}

/// Makes the calls without allocating or locking, as a forked child of a threaded process must.
///
/// Only an error's number reaches the parent, so it holds the step's index too: see [`explain`].
pub(crate) fn run(steps: &[Step]) -> io::Result<()> {
    let mut opened = -1;
    for (index, step) in steps.iter().enumerate() {
        let mut values = [0; 6];
        for (value, argument) in values.iter_mut().zip(&step.arguments) {
            *value = match argument {
                Argument::Number(number) => *number,
                Argument::Bytes(bytes) => bytes.as_ptr() as i64,
                Argument::Opened => opened,
                Argument::Filter(_) | Argument::Ruleset => -1,
            };
        }
        let [a, b, c, d, e, f] = values;
        // SAFETY: the steps are this crate's own. They only read their buffers, which outlive the call.
        let result = unsafe { libc::syscall(step.number, a, b, c, d, e, f) };
        if step.opens {
            opened = result;
        }
        if result < 0 && !step.optional {
            let errno = io::Error::last_os_error().raw_os_error().unwrap_or(0);
            let code = (index as i32 + 1) * ERRNO_RANGE + errno;
            return Err(io::Error::from_raw_os_error(code));
        }
    }
    Ok(())
}

/// The message for an error of [`run`]. `None` for any other error.
pub(crate) fn explain(steps: &[Step], error: &io::Error) -> Option<String> {
    let code = error.raw_os_error()?;
    let step = steps.get(usize::try_from(code / ERRNO_RANGE - 1).ok()?)?;
    let reason = io::Error::from_raw_os_error(code % ERRNO_RANGE);
    Some(format!("cannot {}: {reason}", step.what))
}
