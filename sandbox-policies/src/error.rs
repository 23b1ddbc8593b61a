use std::path::PathBuf;

/// Why a policy could not be loaded. The message is complete: file, line and cause.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PolicyError {
    /// No preset has this name.
    #[error("there is no policy preset {name:?}; {advice}")]
    #[non_exhaustive]
    UnknownPreset {
        /// The name that was asked for.
        name: String,
        /// The nearest preset, or all of them.
        advice: String,
    },
    /// The file could not be read as UTF-8 text.
    #[error("cannot read the policy {}: {cause}", path.display())]
    #[non_exhaustive]
    Read {
        /// The file.
        path: PathBuf,
        /// What the operating system said.
        cause: std::io::Error,
    },
    /// The text is not a valid policy.
    #[error(
        "{}: line {line}, column {column}: {cause}",
        path.as_deref().unwrap_or("policy".as_ref()).display()
    )]
    #[non_exhaustive]
    Invalid {
        /// The file, when the text came from one.
        path: Option<PathBuf>,
        /// The line of the fault, from 1.
        line: usize,
        /// Its column in characters, from 1.
        column: usize,
        /// What is wrong there.
        cause: String,
    },
    /// A limit that was set in code is outside its range.
    #[error("the policy's {limit} must be {range}, not {value}")]
    #[non_exhaustive]
    OutOfRange {
        /// The limit's name.
        limit: &'static str,
        /// The values it may take.
        range: String,
        /// The value it has.
        value: f64,
    },
}

/// What to tell someone who wrote `word` where one of `known` belongs.
pub(crate) fn advice(word: &str, known: &[&str]) -> String {
    match nearest(word, known) {
        Some(name) => format!("did you mean {name:?}?"),
        None => format!("expected one of {}", known.join(", ")),
    }
}

fn nearest<'a>(word: &str, known: &[&'a str]) -> Option<&'a str> {
    // No name is this long, and comparing costs time in proportion.
    let word = word.chars().take(64).collect::<String>().to_lowercase();
    let likeness = |name: &str| {
        let by_edits = strsim::normalized_damerau_levenshtein(&word, name);
        // `cpu` and `approval` are many edits from the names they stand for.
        let is_part = name.split('_').any(|part| part == word);
        by_edits + if is_part { 0.5 } else { 0.0 }
    };
    known
        .iter()
        .map(|&name| (likeness(name), name))
        .filter(|&(likeness, _)| likeness >= 0.6)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}
