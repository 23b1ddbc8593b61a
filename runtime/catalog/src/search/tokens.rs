//! Cuts prose and identifiers into lower-case tokens.

use std::borrow::Cow;

use unicode_normalization::{UnicodeNormalization, char::is_combining_mark};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A word, a part of an identifier, or two adjacent characters of a script without spaces.
    Word,
    /// A camel-case word as a whole, so that `GitHub` matches `github`.
    Joined,
    /// Too little to mean much: one Han character of several, or hiragana, which is mostly grammar.
    Fragment,
}

#[derive(Clone, Copy, PartialEq)]
enum Script {
    Separator,
    Spaced,
    Han,
    Hiragana,
    /// Katakana, Thai, Lao, Burmese and Khmer, and Hangul, whose particles join their words.
    Unspaced,
}

pub(super) fn tokenize(text: &str, mut emit: impl FnMut(&str, Kind)) {
    let text = fold(text);
    let mut lowered = String::new();
    let mut emit = |token: &str, kind| {
        lowered.clear();
        if token.is_ascii() {
            lowered.push_str(token);
            lowered.make_ascii_lowercase();
        } else {
            lowered.push_str(&token.to_lowercase());
        }
        emit(&lowered, kind);
    };
    let mut rest = &*text;
    while let Some(first) = rest.chars().next() {
        let script = script_of(first);
        let (run, after) =
            rest.split_at(rest.find(|c| script_of(c) != script).unwrap_or(rest.len()));
        match script {
            Script::Separator => {}
            Script::Spaced => split_humps(run, &mut emit),
            Script::Hiragana => split_pairs(run, Kind::Fragment, &mut emit),
            Script::Unspaced => split_pairs(run, Kind::Word, &mut emit),
            Script::Han => {
                split_pairs(run, Kind::Word, &mut emit);
                if run.len() > first.len_utf8() {
                    run.split_inclusive(|_| true)
                        .for_each(|c| emit(c, Kind::Fragment));
                }
            }
        }
        rest = after;
    }
}

/// Removes differences of width, composition and accents.
fn fold(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let is_accent = |c: &char| ('\u{300}'..='\u{36f}').contains(c);
    text.nfkd().filter(|c| !is_accent(c)).nfc().collect()
}

fn script_of(c: char) -> Script {
    match c {
        'a'..='z' | 'A'..='Z' | '0'..='9' => Script::Spaced,
        _ if c.is_ascii() || !(c.is_alphanumeric() || is_combining_mark(c)) => Script::Separator,
        '々' | '\u{3400}'..='\u{9fff}' | '\u{20000}'..='\u{3ffff}' => Script::Han,
        '\u{3040}'..='\u{309f}' => Script::Hiragana,
        '\u{30a0}'..='\u{30ff}'
        | '\u{ac00}'..='\u{d7af}'
        | '\u{e00}'..='\u{eff}'
        | '\u{1000}'..='\u{109f}'
        | '\u{1780}'..='\u{17ff}' => Script::Unspaced,
        _ => Script::Spaced,
    }
}

/// `listHTTPRoutes` has three parts, and `URLs` has one.
fn split_humps(word: &str, emit: &mut impl FnMut(&str, Kind)) {
    let mut start = 0;
    let mut after_capital = true;
    for (at, c) in word.char_indices() {
        let is_capital = c.is_uppercase();
        if is_capital && at > 0 {
            let tail = &word[at + c.len_utf8()..];
            let small = &tail[..tail.find(|c: char| !c.is_lowercase()).unwrap_or(tail.len())];
            if !after_capital || !matches!(small, "" | "s") {
                emit(&word[start..at], Kind::Word);
                start = at;
            }
        }
        after_capital = is_capital;
    }
    emit(&word[start..], Kind::Word);
    if start > 0 {
        emit(word, Kind::Joined);
    }
}

/// Overlapping pairs of characters stand in for words, which only a dictionary could tell apart.
fn split_pairs(run: &str, kind: Kind, emit: &mut impl FnMut(&str, Kind)) {
    let bounds: Vec<_> = run
        .char_indices()
        .map(|(at, _)| at)
        .chain([run.len()])
        .collect();
    for pair in bounds.windows(bounds.len().min(3)) {
        emit(&run[pair[0]..pair[pair.len() - 1]], kind);
    }
}
