//! A cell's result as text for a model.

use crate::{CellResult, engine::Capture};

impl CellResult {
    /// Cuts each stream as a policy with this many bytes of output would have.
    #[doc(hidden)]
    pub fn cut_output(&mut self, bytes: usize) {
        for text in [&mut self.stdout, &mut self.stderr] {
            let mut capture = Capture::new(bytes);
            capture.write(text.as_bytes());
            *text = capture.text();
        }
    }

    /// What to give the model: stdout, then any stderr and a return code other than 0, each
    /// under a label. `if_empty` takes the place of text that would be blank.
    pub fn to_text(&self, if_empty: &str) -> String {
        let return_code = self.return_code.into();
        output_text(&self.stdout, &self.stderr, return_code, if_empty)
    }
}

/// [`CellResult::to_text`], for a result that a client has sent back in a conversation.
///
/// The gateway writes old results again in every request, so other bytes would miss prompt caches.
pub fn output_text(stdout: &str, stderr: &str, return_code: i64, if_empty: &str) -> String {
    let mut text = stdout.to_owned();
    let mut add = |section: &str| {
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        text += section;
    };
    if !stderr.is_empty() {
        add(&format!("[stderr]\n{stderr}"));
    }
    if return_code != 0 {
        add(&format!("[exit code {return_code}]"));
    }
    if text.trim().is_empty() {
        return if_empty.to_owned();
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_starts_a_line_and_blank_text_is_replaced() {
        for (stdout, stderr, return_code, expected) in [
            ("7\n", "", 0, "7\n"),
            (" 7", "", 0, " 7"),
            ("", "", 0, "nothing"),
            (" \n", "", 0, "nothing"),
            ("", "", 3, "[exit code 3]"),
            ("", "careful\n", 0, "[stderr]\ncareful\n"),
            ("a", "b", 1, "a\n[stderr]\nb\n[exit code 1]"),
            ("a\n", "b\n", 137, "a\n[stderr]\nb\n[exit code 137]"),
        ] {
            let result = CellResult {
                stdout: stdout.into(),
                stderr: stderr.into(),
                return_code,
                ..CellResult::default()
            };
            assert_eq!(result.to_text("nothing"), expected);
        }
    }
}
