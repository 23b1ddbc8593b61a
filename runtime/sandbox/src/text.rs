//! A cell's result as text for a model.

use crate::{CellResult, engine::Capture};

/// The text of a cell that has nothing to show. Model APIs refuse an empty one.
pub const NO_OUTPUT: &str = "[no output]";

/// What the last expression may take when stdout has used up the output limit.
const LEAST_VALUE_BYTES: usize = 512;

impl CellResult {
    /// Stdout, the value's text and stderr, to be changed before [`CellResult::cut_output`].
    #[doc(hidden)]
    pub fn output_mut(&mut self) -> [&mut String; 3] {
        let value = &mut self.additions.value;
        [&mut self.stdout, value, &mut self.stderr]
    }

    /// Cuts the output as a policy with this many bytes of it would have, and makes `text` anew.
    #[doc(hidden)]
    pub fn cut_output(&mut self, bytes: usize) {
        cut(&mut self.stdout, bytes);
        cut(&mut self.stderr, bytes);
        self.cut_value(bytes);
        self.update_text();
    }

    /// The value's text gets what stdout has left of these bytes.
    pub(crate) fn cut_value(&mut self, bytes: usize) {
        let room = bytes.saturating_sub(self.stdout.len());
        cut(&mut self.additions.value, room.max(LEAST_VALUE_BYTES));
    }

    /// Stdout and stderr with what the model is told besides, for a front end that must send
    /// streams. [`output_text`] of them is `text`.
    #[doc(hidden)]
    pub fn model_streams(&self) -> (String, String) {
        let (mut stdout, mut stderr) = (self.stdout.clone(), self.stderr.clone());
        if !self.additions.value.is_empty() {
            add_lines(&mut stdout, &self.additions.value);
            stdout.push('\n');
        }
        add_lines(&mut stderr, &self.notes());
        (stdout, stderr)
    }

    /// What the model is told after a failure, besides the output.
    #[doc(hidden)]
    pub fn notes(&self) -> String {
        format!("{}{}", self.additions.shapes, self.additions.writes)
    }

    /// The memory that its output and value take.
    pub(crate) fn output_bytes(&self) -> usize {
        let value = self.value.as_ref().map_or(0, |value| value.get().len());
        self.stdout.len() + self.stderr.len() + self.text.len() + self.additions.value.len() + value
    }

    pub(crate) fn update_text(&mut self) {
        let (stdout, stderr) = self.model_streams();
        self.text = output_text(&stdout, &stderr, self.return_code.into());
    }
}

/// Stdout, then any stderr and a return code other than 0, each under a label.
///
/// The gateway writes old results again in every request, so other bytes would miss prompt caches.
pub fn output_text(stdout: &str, stderr: &str, return_code: i64) -> String {
    let mut text = stdout.to_owned();
    if !stderr.is_empty() {
        add_lines(&mut text, &format!("[stderr]\n{stderr}"));
    }
    if return_code != 0 {
        add_lines(&mut text, &format!("[exit code {return_code}]"));
    }
    if text.trim().is_empty() {
        return NO_OUTPUT.to_owned();
    }
    text
}

fn cut(text: &mut String, bytes: usize) {
    let mut capture = Capture::new(bytes);
    capture.write(text.as_bytes());
    *text = capture.text();
}

/// Appends `lines`, starting on a new line.
pub(crate) fn add_lines(text: &mut String, lines: &str) {
    if !lines.is_empty() && !text.is_empty() && !text.ends_with('\n') {
        text.push('\n');
    }
    *text += lines;
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_part_starts_a_line_and_blank_text_is_replaced() {
        for (stdout, stderr, return_code, expected) in [
            ("7\n", "", 0, "7\n"),
            (" 7", "", 0, " 7"),
            ("", "", 0, NO_OUTPUT),
            (" \n", "", 0, NO_OUTPUT),
            ("", "", 3, "[exit code 3]"),
            ("", "careful\n", 0, "[stderr]\ncareful\n"),
            ("a", "b", 1, "a\n[stderr]\nb\n[exit code 1]"),
            ("a\n", "b\n", 137, "a\n[stderr]\nb\n[exit code 137]"),
        ] {
            assert_eq!(output_text(stdout, stderr, return_code), expected);
        }
    }
}
