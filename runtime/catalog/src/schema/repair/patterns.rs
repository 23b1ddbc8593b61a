//! Decides which of a schema's regular expressions are enforced, and what matching each costs.

use std::collections::HashMap;

use regex_syntax::ast::{AssertionKind, Ast, RepetitionKind, RepetitionRange, parse::Parser};
use serde_json::json;

use crate::schema::counted::compile;

const MAX_PATTERNS: usize = 256;
pub(in crate::schema) const MAX_COMPILED_BYTES: usize = 2 << 20;
/// The regex crate does not tell a compiled size, so these limits are tried in turn.
const SIZES: [usize; 3] = [16 << 10, 256 << 10, MAX_COMPILED_BYTES];
/// For all the attempts at one schema's patterns. Compiling takes time in proportion to memory.
const MAX_TOTAL_BYTES: usize = 32 << 20;
/// A Unicode class is expanded before the regex crate applies its limit.
const BYTES_PER_CLASS: usize = 8 << 10;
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
        let classes = pattern.matches("\\p").count() + pattern.matches("\\P").count();
        for size in SIZES {
            let attempted = self.attempted_bytes + size + classes * BYTES_PER_CLASS;
            if attempted > MAX_TOTAL_BYTES {
                return Err("is past the limit of 32 MiB of compiled patterns");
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

/// Matching is linear in the text, but also in the states that are active at once.
fn steps_per_byte(pattern: &str) -> usize {
    // In multi-line mode, `^` does not fix where a match starts.
    let has_anchors = !pattern.contains("(?m");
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
