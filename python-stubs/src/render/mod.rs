//! Writes stubs as Python source.

mod function;
mod module;

pub(crate) use function::{Function, example};
pub(crate) use module::Module;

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
    fn line(self, code: &str, doc: &str) -> String {
        let gap = match self {
            Style::Pyi => "  ",
            // `,#` is a single token.
            Style::Prompt if code.ends_with(',') => "",
            Style::Prompt => " ",
        };
        match doc {
            "" => format!("{}{code}\n", self.indent()),
            _ => format!(
                "{}{code}{gap}{}\n",
                self.indent(),
                crate::source::comment(doc)
            ),
        }
    }

    fn docstring(self, doc: &str) -> String {
        let continuation = if self == Style::Pyi {
            self.indent()
        } else {
            ""
        };
        self.line(&crate::source::docstring(doc, continuation), "")
    }

    /// What follows each class and function.
    fn spacing(self) -> &'static str {
        if self == Style::Pyi { "\n" } else { "" }
    }
}
