//! Tells what a key of a servers file means. Each client spells them its own way, so they are
//! recognised by the words in them.

use jsonc_parser::ast::Value;

const ALLOW_WORDS: &str =
    "active allow allowed available enable enabled include included isactive only white";
const DENY_WORDS: &str = "black block blocked denied deny disable disabled disallow disallowed \
    exclude excluded forbidden hidden hide";

/// A key with one of these in it guards something.
const GUARD_WORDS: &str = "tool approval confirm consent permission readonly sandbox";
/// So does one with one of these, if it holds a list or an object.
const CHOOSING_WORDS: &str = "allow black block deni deny disable exclude filter forbid ignore \
    include never omit restrict white";
/// Unless it chooses among these.
const OTHER_THINGS: &str = "director domain env header host origin path prompt resource";
/// A key with one of these grants, or only tunes.
const HARMLESS_WORDS: &str = "alwaysallow autoapprov autoconfirm parallel prefix timeout";
/// These turn a grant into a restriction, as in `disabledAutoApproveTools`.
const NEGATING_WORDS: &str = "disabledauto neverauto noauto";
/// Their members are named by the user or by a protocol.
const DATA_KEYS: [&str; 8] = [
    "auth",
    "configs",
    "defaultconfig",
    "env",
    "environment",
    "headers",
    "httpheaders",
    "oauth",
];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effect {
    Allow,
    Deny,
}

/// The same for `disabledTools`, `disabled_tools` and `Disabled-Tools`.
pub(super) fn letters(key: &str) -> String {
    key.to_ascii_lowercase()
        .replace(|c: char| !c.is_ascii_alphabetic(), "")
}

/// The key without the words that only say that it lists tools.
fn verb(word: &str) -> String {
    let nouns = ["tools", "tool", "names", "list"].iter();
    nouns.fold(word.to_owned(), |word, noun| word.replace(noun, ""))
}

pub(super) fn effect(word: &str) -> Option<Effect> {
    let verb = verb(word);
    let is_in = |words: &str| words.split_whitespace().any(|known| known == verb);
    is_in(ALLOW_WORDS)
        .then_some(Effect::Allow)
        .or(is_in(DENY_WORDS).then_some(Effect::Deny))
}

pub(super) fn is_group(word: &str) -> bool {
    matches!(
        &*verb(word),
        "" | "filter" | "filters" | "config" | "configuration"
    )
}

/// Whether a key that has no known effect, or one at any depth below it, may restrict tools.
pub(super) fn may_restrict(key: &str, value: &Value) -> bool {
    let word = letters(key);
    if is_unset(value) || DATA_KEYS.contains(&&*word) {
        return false;
    }
    let has = |words: &str| words.split_whitespace().any(|part| word.contains(part));
    let is_collection = matches!(value, Value::Array(_) | Value::Object(_));
    let chooses =
        (has(CHOOSING_WORDS) && !has(OTHER_THINGS)) || matches!(&*word, "ask" | "alwaysask");
    let guards = has(GUARD_WORDS) || (is_collection && chooses);
    let holds_one = value.as_object().is_some_and(|group| {
        let mut members = group.properties.iter();
        members.any(|member| may_restrict(member.name.as_str(), &member.value))
    });
    holds_one || (guards && (!has(HARMLESS_WORDS) || has(NEGATING_WORDS)))
}

fn is_unset(value: &Value) -> bool {
    match value {
        Value::BooleanLit(flag) => !flag.value,
        Value::StringLit(text) => matches!(&*text.value, "" | "never"),
        Value::Array(items) => items.elements.is_empty(),
        Value::Object(group) => group.properties.is_empty(),
        Value::NullKeyword(_) => true,
        Value::NumberLit(_) => false,
    }
}
