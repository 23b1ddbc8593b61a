//! Counting with the o200k tokenizer.

use serde::Serialize;
use toolcell_json::{compact, to_text};

/// The tokenizer's pattern overflows its stack on a long enough word, so text is cut inside one.
const LONGEST_RUN: usize = 2048;

pub(crate) fn of_text(text: &str) -> u64 {
    let tokenizer = tiktoken_rs::o200k_base_singleton();
    let (mut count, mut start, mut run_start, mut in_space) = (0, 0, 0, false);
    for (at, c) in text.char_indices() {
        if c.is_whitespace() != in_space {
            (run_start, in_space) = (at, !in_space);
        } else if at - run_start >= LONGEST_RUN && is_one_kind(&text[run_start..at]) {
            count += tokenizer.count_ordinary(&text[start..at]);
            (start, run_start) = (at, at);
        } else if at - run_start >= LONGEST_RUN {
            run_start = at;
        }
    }
    (count + tokenizer.count_ordinary(&text[start..])) as u64
}

/// Compact JSON has no spaces either, but its mix of letters and signs splits it into short words.
fn is_one_kind(run: &str) -> bool {
    run.chars().all(char::is_alphabetic) || !run.chars().any(char::is_alphanumeric)
}

/// Counts JSON as a server would write it for a model, however its author laid it out.
pub(crate) fn of_json(value: &(impl Serialize + ?Sized)) -> u64 {
    of_text(&compact(&to_text(value)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn layout_and_escapes_do_not_change_json() {
        let written = "{\r\n \"z\": \"caf\\u00e9 \\\" \\\\\",\n\t\"a\": [ 1.50, \"\" ] }";
        assert_eq!(compact(written), r#"{"z":"café \" \\","a":[1.50,""]}"#);
    }

    #[test]
    fn long_json_is_counted_exactly() {
        let json = r#"{"id":"X10142","amount":41.5},"#.repeat(1000);
        let exact = tiktoken_rs::o200k_base_singleton().count_ordinary(&json);
        assert_eq!(of_text(&json), exact as u64);
    }

    #[test]
    fn a_huge_word_is_counted() {
        assert_eq!(of_text(&"a".repeat(2_000_000)), 250_000);
        assert!(of_text(&" ".repeat(2_000_000)) > 10_000);
    }
}
