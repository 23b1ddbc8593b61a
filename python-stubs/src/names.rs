//! Python names for tools and parameters.

use std::{
    collections::{HashMap, HashSet},
    sync::LazyLock,
};

use heck::ToUpperCamelCase;
use regex::Regex;
use unicode_normalization::UnicodeNormalization;

#[rustfmt::skip]
const KEYWORDS: [&str; 36] = [
    "False", "None", "True", "__debug__", "and", "as", "assert", "async", "await", "break", "class",
    "continue", "def", "del", "elif", "else", "except", "finally", "for", "from", "global", "if",
    "import", "in", "is", "lambda", "nonlocal", "not", "or", "pass", "raise", "return", "try",
    "while", "with", "yield",
];

/// Globals that every script relies on.
const RESERVED: [&str; 5] = ["ToolError", "asyncio", "json", "print", "tools"];

// Python 3.14 knows Unicode 16, and refuses letters that were added later. Invisible characters
// are legal, but nobody could type the name.
static START: LazyLock<Regex> = LazyLock::new(|| characters("XID_Start"));
static CONTINUE: LazyLock<Regex> = LazyLock::new(|| characters("XID_Continue"));

fn characters(property: &str) -> Regex {
    Regex::new(&format!(
        r"[\p{{{property}}}&&\p{{Age=16.0}}&&\P{{Default_Ignorable_Code_Point}}]"
    ))
    .expect("the properties exist")
}

fn is_allowed(character: char, first: bool) -> bool {
    if character.is_ascii() {
        return character == '_'
            || character.is_ascii_alphabetic()
            || (!first && character.is_ascii_digit());
    }
    if first { &START } else { &CONTINUE }.is_match(character.encode_utf8(&mut [0; 4]))
}

/// The nearest valid identifier, in the NFKC form by which Python compares them.
pub(crate) fn identifier(wire_name: &str) -> String {
    let mut name: String = wire_name
        .nfkc()
        .map(|c| if is_allowed(c, false) { c } else { '_' })
        .collect();
    if !name.starts_with(|first| is_allowed(first, true)) {
        name.insert(0, '_');
    }
    if KEYWORDS.contains(&name.as_str()) {
        name.push('_');
    }
    name
}

/// The nearest identifier that a tool may take among a script's globals.
pub(crate) fn global(wire_name: &str) -> String {
    let name = identifier(wire_name);
    if name.starts_with("__") && name.ends_with("__") {
        format!("tool{name}")
    } else if RESERVED.contains(&name.as_str()) {
        name + "_"
    } else {
        name
    }
}

/// A class name made of `words`.
pub(crate) fn class(words: &str) -> String {
    let name = format!("{words:.80}").to_upper_camel_case();
    identifier(&if name.starts_with(char::is_alphabetic) {
        name
    } else {
        format!("Type{name}")
    })
}

/// Distinct names for distinct `wire_names`, whatever their order. One that is already what
/// `nearest` would make it is kept, and those that collide are numbered.
pub(crate) fn assign(wire_names: &[&str], nearest: fn(&str) -> String) -> Vec<String> {
    let mut names = Vec::from_iter(wire_names.iter().map(|name| nearest(name)));
    let mut order = Vec::from_iter(0..names.len());
    order.sort_by_key(|&index| (names[index] != wire_names[index], wire_names[index]));
    let mut scope = Scope::default();
    order.retain(|&index| !scope.taken.insert(names[index].clone()));
    for index in order {
        names[index] = scope.fresh(&names[index], "_");
    }
    names
}

/// The first of the `known` names that is most like `typed`, and how like: from 0 to 1 by their
/// letters, and 0.4 more if one holds the other.
pub(crate) fn closest<'a>(
    typed: &str,
    known: impl Iterator<Item = &'a str>,
) -> Option<(f64, &'a str)> {
    let simple = |name: &str| format!("{name:.64}").to_lowercase().replace(['_', '-'], "");
    let typed = simple(typed);
    let scored = known.map(|name| {
        let known = simple(name);
        let overlaps = known.contains(&typed) || typed.contains(&known);
        let likeness = strsim::normalized_damerau_levenshtein(&typed, &known);
        (likeness + if overlaps { 0.4 } else { 0.0 }, name)
    });
    scored.min_by(|a, b| b.0.total_cmp(&a.0))
}

/// The closest of the `known` names, if `typed` is likely a slip for it.
pub(crate) fn near_miss<'a>(
    typed: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let (likeness, name) = closest(typed, known.into_iter())?;
    (likeness >= 0.7).then_some(name)
}

/// The names in use in one place.
#[derive(Default)]
pub(crate) struct Scope {
    taken: HashSet<String>,
    last_numbers: HashMap<String, usize>,
}

impl Scope {
    pub(crate) fn new<'a>(taken: impl Iterator<Item = &'a str>) -> Self {
        Scope {
            taken: taken.map(str::to_owned).collect(),
            last_numbers: HashMap::new(),
        }
    }

    pub(crate) fn is_taken(&self, name: &str) -> bool {
        self.taken.contains(name)
    }

    /// Takes `base` or, if that is in use, `base`, `separator` and the lowest free number from 2.
    pub(crate) fn fresh(&mut self, base: &str, separator: &str) -> String {
        let mut name = base.to_owned();
        while !self.taken.insert(name.clone()) {
            let number = self.last_numbers.entry(base.to_owned()).or_insert(1);
            *number += 1;
            name = format!("{base}{separator}{number}");
        }
        name
    }
}
