use std::path::PathBuf;

/// A fault of the setup. A model's wrong answer is a result instead.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(
    missing_docs,
    reason = "the messages say what each variant and field is"
)]
pub enum Error {
    #[error("{}: {cause}", path.display())]
    File {
        path: PathBuf,
        cause: std::io::Error,
    },
    #[error("{name:?} is not a task file, a folder of them or one of the built-in tasks: {known}")]
    UnknownTask { name: String, known: String },
    #[error("task {task}: {problem}")]
    Task { task: String, problem: String },
    #[error("{0}")]
    Transcript(String),
    #[error("there are no tools to measure")]
    NoTools,
    #[error("the upstream failed: {0}")]
    Upstream(String),
    #[error(transparent)]
    Sandbox(#[from] toolcell::Error),
    #[error(transparent)]
    Gateway(#[from] toolcell_gateway::Error),
}
