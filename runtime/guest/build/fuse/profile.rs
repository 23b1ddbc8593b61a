//! How often each block of the busiest functions ran, as `benches/profile_guest.py` wrote it down.
//!
//! A line has a function's name, a character for each of its blocks, and then `call:target:runs`
//! for the usual targets of its indirect calls. A character stands for a count, in steps of √2.

use std::collections::BTreeMap;

use super::code::Code;

/// The blocks and targets of each function, by its name and its number of blocks.
pub(super) struct Profile<'a>(BTreeMap<(&'a str, usize), (&'a str, Vec<Target<'a>>)>);

pub(super) struct Target<'a> {
    /// Counts the function's indirect calls.
    pub call: usize,
    pub name: &'a str,
    pub runs: f32,
}

impl<'a> Profile<'a> {
    pub(super) fn parse(text: &'a str) -> Self {
        let target = |word: &'a str| {
            let (call, rest) = word.split_once(':')?;
            let (name, runs) = rest.split_once(':')?;
            Some(Target {
                call: call.parse().ok()?,
                name,
                runs: runs_of(runs.bytes().next()?),
            })
        };
        let function = |line: &'a str| {
            let mut words = line.split(' ');
            let (name, blocks) = (words.next()?, words.next()?);
            let targets = words.filter_map(target).collect();
            Some(((name, blocks.len()), (blocks, targets)))
        };
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        Self(lines.filter_map(function).collect())
    }

    pub(super) fn lists(&self, name: &'a str) -> bool {
        self.0.range((name, 0)..(name, usize::MAX)).next().is_some()
    }

    /// Sets the steps' `runs`. `None` if the function is not listed with this many blocks.
    pub(super) fn apply(&self, name: &'a str, code: &mut Code<'_>) -> Option<&[Target<'a>]> {
        let count = code.steps.iter().filter(|it| it.ends_a_block()).count();
        let (blocks, targets) = self.0.get(&(name, count))?;
        let blocks = code
            .steps
            .split_inclusive_mut(|it| it.ends_a_block())
            .zip(blocks.bytes());
        for (steps, level) in blocks {
            let runs = runs_of(level);
            steps.iter_mut().for_each(|step| step.runs = runs);
        }
        Some(targets)
    }
}

/// Without `powf`, which may round differently from one machine to the next.
fn runs_of(level: u8) -> f32 {
    match level.saturating_sub(b'0') {
        0 => 0.0,
        level => (1u64 << ((level - 1) / 2)) as f32 * [1.4, 1.0][usize::from(level % 2)],
    }
}
