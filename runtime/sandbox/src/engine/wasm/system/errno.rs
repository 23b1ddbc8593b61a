//! Why a system call failed.

/// WASI's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Errno {
    #[error("bad descriptor")]
    BadDescriptor = 8,
    #[error("it already exists")]
    Exists = 20,
    #[error("bad address")]
    Fault = 21,
    #[error("the name is not UTF-8")]
    IllegalBytes = 25,
    #[error("the path must lead to a file inside the working folder")]
    Invalid = 28,
    #[error("it is a folder")]
    IsFolder = 31,
    #[error("too many open files")]
    TooManyOpen = 33,
    #[error("the name is too long")]
    NameTooLong = 37,
    #[error("there is no such file")]
    NotFound = 44,
    #[error("the scratch space is full (the policy's scratch_mib)")]
    NoSpace = 51,
    #[error("part of the path is not a folder")]
    NotFolder = 54,
    #[error("the folder is not empty")]
    NotEmpty = 55,
    #[error("not supported")]
    Unsupported = 58,
    #[error("not a terminal")]
    NotATerminal = 59,
    #[error("the buffer is too small")]
    Range = 68,
    #[error("it is read-only")]
    ReadOnly = 69,
    #[error("not seekable")]
    NotSeekable = 70,
}

impl Errno {
    pub(crate) fn for_file(self, path: &str) -> crate::Error {
        crate::Error::File {
            path: path.to_owned(),
            reason: self.to_string(),
        }
    }
}
