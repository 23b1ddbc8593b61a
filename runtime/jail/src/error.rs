use std::io;

/// Why a jail or a session in it could not start. Each message is one line.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The Python is missing or unfit, or a module cannot be preloaded.
    #[error("{0}")]
    Python(String),
    /// The kernel refused a part of the jail.
    #[error("{0}")]
    Kernel(String),
    /// The fork server ended, or stopped answering.
    #[error("the fork server stopped{0}")]
    ServerStopped(String),
    /// The host ran out of something, such as descriptors or disk.
    #[error("cannot start a jail: {0}")]
    Io(#[from] io::Error),
}

impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::Io(errno.into())
    }
}

/// What a failed program said last, as the end of a message.
pub(crate) fn last_words(log: &std::path::Path) -> String {
    let text = std::fs::read(log).unwrap_or_default();
    let text = String::from_utf8_lossy(&text);
    let line = text.lines().rfind(|line| !line.trim().is_empty());
    line.map_or_else(String::new, |line| format!(": {:.300}", line.trim()))
}
