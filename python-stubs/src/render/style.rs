//! The layout of the source, which depends on who reads it.

use crate::source;

/// Who reads the source.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Style {
    /// A type checker or an editor.
    Pyi,
    /// A model, for which every token counts.
    Prompt,
}

impl Style {
    /// Tokenizers fold a single space into the word after it, so in a prompt it is free.
    fn indent(self) -> &'static str {
        match self {
            Style::Pyi => "    ",
            Style::Prompt => " ",
        }
    }

    /// An indented line, with `doc` as its comment.
    pub(super) fn line(self, code: &str, doc: &str) -> String {
        let gap = match self {
            Style::Pyi => "  ",
            // `,#` is a single token.
            Style::Prompt if code.ends_with(',') => "",
            Style::Prompt => " ",
        };
        match doc {
            "" => format!("{}{code}\n", self.indent()),
            _ => format!("{}{code}{gap}{}\n", self.indent(), source::comment(doc)),
        }
    }

    pub(super) fn docstring(self, doc: &str) -> String {
        let continuation = if self == Style::Pyi {
            self.indent()
        } else {
            ""
        };
        self.line(&source::docstring(doc, continuation), "")
    }

    /// What follows each class and function.
    pub(super) fn spacing(self) -> &'static str {
        if self == Style::Pyi { "\n" } else { "" }
    }
}
