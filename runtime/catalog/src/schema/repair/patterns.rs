//! Decides which of a schema's regular expressions are enforced, and what matching each costs.

use std::collections::HashMap;

use regex_syntax::ast::{AssertionKind, Ast, RepetitionKind, RepetitionRange, parse::Parser};
use serde_json::json;

use crate::schema::counted::compile;

const MAX_PATTERNS: usize = 256;
pub(crate) const MAX_COMPILED_BYTES: usize = 2 << 20;
/// The regex crate does not tell a compiled size, so these limits are tried in turn.
const SIZES: [usize; 3] = [16 << 10, 256 << 10, MAX_COMPILED_BYTES];
/// For all the attempts at one schema's patterns. Compiling takes time in proportion to memory.
const MAX_TOTAL_BYTES: usize = 32 << 20;
/// States that advance over one byte in one step of the budget.
const STATES_PER_STEP: usize = 16;

#[derive(Default)]
pub(super) struct Patterns<'a> {
    known: HashMap<&'a str, Result<usize, &'static str>>,
    attempted_bytes: usize,
    /// At most what the enforced ones take in memory.
    pub(super) compiled_bytes: usize,
}

impl<'a> Patterns<'a> {
    /// The steps that each byte of text may take, or why the pattern is not enforced.
    pub(super) fn admit(&mut self, pattern: &'a str) -> Result<usize, &'static str> {
        if let Some(&verdict) = self.known.get(pattern) {
            return verdict;
        } else if self.known.len() == MAX_PATTERNS {
            return Err("is past the limit of 256 patterns");
        }
        let verdict = self
            .try_to_compile(pattern)
            .map(|()| steps_per_byte(pattern));
        self.known.insert(pattern, verdict);
        verdict
    }

    fn try_to_compile(&mut self, pattern: &str) -> Result<(), &'static str> {
        let reading = reading_cost(pattern);
        for size in SIZES {
            let attempted = self.attempted_bytes + size + reading;
            if attempted > MAX_TOTAL_BYTES {
                return Err("is past the limit on compiling patterns");
            }
            self.attempted_bytes = attempted;
            let schema = json!({"pattern": pattern, "patternProperties": {pattern: false}});
            if compile(&schema, size).is_ok() {
                self.compiled_bytes += size;
                return Ok(());
            }
        }
        Err("is not a pattern that can be matched in linear time")
    }
}

/// The work that comes before the regex crate applies its limit, as the compiled bytes that take
/// about as long.
fn reading_cost(pattern: &str) -> usize {
    let count = |parts: &[&str]| {
        parts
            .iter()
            .map(|part| pattern.matches(part).count())
            .sum::<usize>()
    };
    // Each Unicode class is expanded.
    let mut cost = 128 * pattern.len() + (8 << 10) * count(&["\\p", "\\P"]);
    // jsonschema parses the pattern again for each escape that only ECMAScript has.
    let escapes = count(&["\\c", "\\0", "\\b"]);
    if escapes > 0 && Parser::new().parse(pattern).is_err() {
        cost += 8 * escapes * pattern.len();
    }
    // Ignoring case visits each character of a class, which may be all of Unicode.
    if sets_flag(pattern, 'i') {
        let escaped = count(&[
            "\\p", "\\P", "\\u", "\\U", "\\x{", "\\D", "\\S", "\\W", "[^", "[:^",
        ]);
        let ranges = pattern
            .split('-')
            .skip(1)
            .filter(|end| end.starts_with(|last| last > '\u{2fff}'));
        cost += (512 << 10) * (escaped + ranges.count());
    }
    cost
}

fn sets_flag(pattern: &str, flag: char) -> bool {
    let mut groups = pattern.split("(?").skip(1);
    groups.any(|group| {
        group
            .chars()
            .take_while(char::is_ascii_alphabetic)
            .any(|letter| letter == flag)
    })
}

/// Matching is linear in the text, but also in the states that are active at once.
fn steps_per_byte(pattern: &str) -> usize {
    // In multi-line mode, `^` does not fix where a match starts.
    let has_anchors = !sets_flag(pattern, 'm');
    match Parser::new().parse(pattern) {
        Ok(ast) => active_states(&ast, &mut false, has_anchors) / STATES_PER_STEP,
        // Escapes that only ECMAScript has.
        Err(_) => pattern.len() / STATES_PER_STEP,
    }
}

/// The most states of `ast` that can be active at once. `is_fixed` says whether it is entered at
/// just one place in the text, and afterwards whether it is left at just one.
fn active_states(ast: &Ast, is_fixed: &mut bool, has_anchors: bool) -> usize {
    let states = |ast: &Ast, is_fixed: &mut bool| active_states(ast, is_fixed, has_anchors);
    match ast {
        Ast::Assertion(assertion) => {
            *is_fixed |= has_anchors
                && matches!(
                    assertion.kind,
                    AssertionKind::StartLine | AssertionKind::StartText
                );
            0
        }
        Ast::Group(group) => states(&group.ast, is_fixed),
        Ast::Concat(concat) => concat.asts.iter().fold(0, |total, part| match *is_fixed {
            true => states(part, is_fixed).max(total),
            false => states(part, is_fixed).saturating_add(total),
        }),
        Ast::Alternation(alternation) => {
            let was_fixed = std::mem::take(is_fixed);
            let each = alternation
                .asts
                .iter()
                .map(|part| states(part, &mut { was_fixed }));
            each.fold(0, usize::saturating_add)
        }
        Ast::Repetition(repetition) => {
            let (copies, is_exact) = match repetition.op.kind {
                RepetitionKind::Range(RepetitionRange::Exactly(count)) => (count, true),
                RepetitionKind::Range(
                    RepetitionRange::AtLeast(count) | RepetitionRange::Bounded(_, count),
                ) => (count.max(1), false),
                _ => (1, false),
            };
            let is_one_character = matches!(
                *repetition.ast,
                Ast::Literal(_)
                    | Ast::Dot(_)
                    | Ast::ClassUnicode(_)
                    | Ast::ClassPerl(_)
                    | Ast::ClassBracketed(_)
            );
            if *is_fixed && is_one_character {
                *is_fixed = is_exact;
                return 1;
            }
            *is_fixed = false;
            states(&repetition.ast, &mut false).saturating_mul(copies as usize)
        }
        _ => 1,
    }
}
