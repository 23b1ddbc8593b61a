//! What can be wrong with a tool definition, a call's input or a search.

/// A tool, or a list of tools, that cannot be loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CatalogError {
    /// The text is not JSON.
    #[error("not valid JSON: {0}")]
    Syntax(String),
    /// The JSON is not a tool or a list of tools.
    #[error("{place}: {cause}")]
    #[non_exhaustive]
    Malformed {
        /// The path, line and column.
        place: String,
        /// What is wrong there.
        cause: String,
    },
    /// A tool's name or schema is unusable, or past a limit.
    #[error("tool {tool:?}: {cause}")]
    #[non_exhaustive]
    Tool {
        /// The tool's name.
        tool: String,
        /// What is wrong with it.
        cause: String,
    },
    /// An example does not fit its tool's schema.
    #[error("tool {tool:?}: input_examples[{index}] does not fit the input schema: {cause}")]
    #[non_exhaustive]
    Example {
        /// The tool's name.
        tool: String,
        /// The example's position, from 0.
        index: usize,
        /// How it breaks the schema.
        cause: InputError,
    },
    /// Two tools share this name.
    #[error("two tools are named {0:?}; names must be unique")]
    DuplicateName(String),
}

/// Why a tool refuses an input. The message names the field and shows the start of the bad value.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {problem}", if field.is_empty() { "the input".to_owned() } else { format!("`{field}`") })]
#[non_exhaustive]
pub struct InputError {
    /// The path to the bad value, such as `items[2].sku`; empty for the input as a whole.
    pub field: String,
    /// What is wrong with it, worded to follow the field's name.
    pub problem: String,
}

impl InputError {
    pub(crate) fn whole(problem: impl Into<String>) -> Self {
        Self {
            field: String::new(),
            problem: problem.into(),
        }
    }
}

/// Why a [`Ranker`](crate::Ranker) failed.
pub type RankerError = Box<dyn std::error::Error + Send + Sync>;

/// A search that could not be run. Finding nothing is not an error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SearchError {
    /// The query or pattern is past its limit.
    #[error("the {what} has {length} characters, and the limit is {limit}")]
    TooLong {
        /// "query" or "pattern".
        what: &'static str,
        /// Its length in characters.
        length: usize,
        /// The most that is allowed.
        limit: usize,
    },
    /// The pattern does not parse, or uses what cannot be matched in linear time.
    #[error("invalid regular expression: {0}")]
    InvalidPattern(String),
    /// The pattern's counted repetitions make it too large or too slow.
    #[error("the regular expression is too costly; use smaller counts in {{n,m}} repetitions")]
    CostlyPattern,
    /// The custom ranker failed.
    #[error("the ranker failed: {0}")]
    Ranker(RankerError),
}
