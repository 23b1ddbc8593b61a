//! Tells a model which of a failed script's writes were made, so that it repeats none.

use std::{borrow::Cow, collections::BTreeMap};

use toolcell_json::escape_unsafe;

use crate::Outcome;

/// Each outcome's heading, and about how many bytes its calls may take.
const GROUPS: [(Outcome, &str, usize); 4] = [
    (Outcome::Ok, "Went through, so do not repeat", 2400),
    (Outcome::Unknown, "Unknown, so check before repeating", 1000),
    (Outcome::Error, "Failed", 600),
    (Outcome::Refused, "Not made, for lack of approval", 400),
];
const INPUT_BYTES: usize = 200;
const MOST_TOOLS_COUNTED: usize = 4;

/// A call of a tool that is not read-only.
pub(crate) struct Write<'a> {
    pub tool: &'a str,
    /// Empty if only a replay could tell.
    pub input: &'a str,
    pub outcome: Outcome,
}

/// Empty if there are none.
pub(crate) fn report(writes: &[Write<'_>]) -> String {
    if writes.is_empty() {
        return String::new();
    }
    let mut text = "toolcell: before it stopped, this script made calls that may change things. \
        None is undone.\n"
        .to_owned();
    for (outcome, heading, room) in GROUPS {
        let group: Vec<_> = writes.iter().filter(|it| it.outcome == outcome).collect();
        if !group.is_empty() {
            text += &format!("{heading} ({}):\n{}", group.len(), list(&group, room));
        }
    }
    text
}

/// The first and the last, and as many beside them as there is room for.
fn list(mut rest: &[&Write<'_>], room: usize) -> String {
    let (mut first, mut last) = (Vec::new(), Vec::new());
    let mut bytes = 0;
    while (bytes < room || last.is_empty())
        && let Some(write) = rest.split_off_first()
    {
        first.push(line(write));
        last.extend(rest.split_off_last().map(|write| line(write)));
        bytes = first.iter().chain(&last).map(String::len).sum();
    }
    if !rest.is_empty() {
        let mut counts = BTreeMap::<&str, usize>::new();
        for write in rest {
            *counts.entry(write.tool).or_default() += 1;
        }
        let tools = counts.iter().map(|(tool, count)| format!("{count} {tool}"));
        let tools = match counts.len() {
            ..=MOST_TOOLS_COUNTED => tools.collect::<Vec<_>>().join(", "),
            count => format!("of {count} tools"),
        };
        first.push(format!("  ... {} more ({tools}) ...\n", rest.len()));
    }
    first.into_iter().chain(last.into_iter().rev()).collect()
}

fn line(Write { tool, input, .. }: &Write<'_>) -> String {
    // What tells one call from another can be at either end.
    let input = match input.len() {
        ..=INPUT_BYTES => Cow::from(*input),
        length => {
            let head = &input[..input.floor_char_boundary(INPUT_BYTES / 2)];
            let tail = &input[input.floor_char_boundary(length - INPUT_BYTES / 2)..];
            format!("{head}...{tail}").into()
        }
    };
    format!(
        "  {}\n",
        escape_unsafe(format!("{tool} {input}").trim_end())
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn report_of(inputs: &[String], outcome: impl Fn(usize) -> Outcome) -> String {
        let writes = inputs.iter().enumerate().map(|(index, input)| Write {
            tool: "refund",
            input,
            outcome: outcome(index),
        });
        report(&writes.collect::<Vec<_>>())
    }

    #[test]
    fn a_few_are_all_listed_in_order() {
        let inputs = ["1", "2", "3\u{202e}", "4"].map(String::from);
        let text = report_of(&inputs, |index| GROUPS[usize::from(index == 1)].0);
        let expected = "Went through, so do not repeat (3):\n  refund 1\n  refund 3\\u202e\n  refund 4\n\
            Unknown, so check before repeating (1):\n  refund 2\n";
        assert_eq!(text.split_once('\n').unwrap().1, expected);
    }

    #[test]
    fn many_long_ones_keep_the_count_and_both_ends_of_each_outcome() {
        let long = |number| format!("{}<{number}>", "é".repeat(5000));
        let text = report_of(&Vec::from_iter((0..2800).map(long)), |it| GROUPS[it % 4].0);
        assert!(text.len() < 6000, "{}", text.len());
        assert_eq!(text.matches("(700):").count(), 4);
        for number in (0..4).chain(2796..2800) {
            assert!(text.contains(&format!("<{number}>")), "{number}");
        }
    }
}
