//! Tells the names of fields from keys that are data, such as ids, addresses and people's names.
//!
//! `{"width": 1, "height": 2}` and `{"alice": 1, "bob": 2}` differ only in their words, so this
//! knows common words of fields and common given names, and hides keys when in doubt.

use std::{cell::LazyCell, collections::HashSet, sync::LazyLock};

use super::shape::{INTEGER, OBJECT, Shape};
use crate::Tool;

static WORDS: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("field_words.txt").split_whitespace().collect());
static NAMES: LazyLock<HashSet<&str>> =
    LazyLock::new(|| include_str!("given_names.txt").split_whitespace().collect());

/// No record has this many fields that are all of one kind.
const MOST_ALIKE: usize = 50;
/// A list's only item is taken for a record, up to this many keys.
const MOST_IN_A_LONE_ROW: usize = 12;

#[derive(Clone, Copy, PartialEq)]
enum Key {
    Field,
    /// Words of which some are known, as in `wind_kph` and `user_alice`.
    Compound,
    Doubtful,
    Data,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Top,
    /// In a list.
    Item,
    /// A value of a map.
    Entry,
    Field,
}

/// Moves the values of keys that are data to `others`, at every level.
pub(super) fn hide_data(shape: &mut Shape, tool: &Tool) {
    // The model is shown the tool's own words anyway.
    let own = LazyCell::new(|| {
        let both = [tool.name(), tool.description()].map(words);
        both.into_iter().flatten().collect::<HashSet<String>>()
    });
    let is_known = |word: &str| {
        let singular = word.strip_suffix('s').unwrap_or(word);
        let is_plain = word.chars().all(char::is_alphabetic);
        WORDS.contains(word)
            || WORDS.contains(singular)
            || is_plain && (word.len() == 1 || own.contains(word))
    };
    hide(shape, Place::Top, &is_known);
}

fn hide(shape: &mut Shape, place: Place, is_known: &dyn Fn(&str) -> bool) {
    let is_row = match place {
        Place::Item => shape.objects > 1 || shape.fields.len() <= MOST_IN_A_LONE_ROW,
        Place::Entry => shape.objects > 1,
        Place::Top | Place::Field => false,
    };
    let classify = |(key, value): &(String, Shape)| {
        let is_lower = !key.starts_with(char::is_uppercase);
        // Numbers are left out, since a table can have a column of them for each person.
        let is_column = is_row && value.count >= shape.objects && value.family() != INTEGER;
        let is_wrapper = place == Place::Top && shape.fields.len() == 1 && value.family() != OBJECT;
        match classify(key, is_known) {
            Key::Doubtful | Key::Compound if is_lower && (is_column || is_wrapper) => Key::Field,
            other => other,
        }
    };
    let mut keys: Vec<Key> = shape.fields.iter().map(classify).collect();
    if !share_a_prefix(shape, &keys) {
        let compounds = keys.iter_mut().filter(|key| **key == Key::Compound);
        compounds.for_each(|key| *key = Key::Field);
    }
    let families = || shape.fields.iter().map(|(_, value)| value.family());
    let unknown =
        (families().zip(&keys)).filter_map(|(it, key)| (*key != Key::Field).then_some(it));
    let (count, family) = unknown.fold((0usize, 0u8), |(count, all), it| (count + 1, all | it));
    let is_long_map =
        keys.len() > MOST_ALIKE && families().fold(0u8, |all, it| all | it).count_ones() <= 1;
    // A map may have a field or two beside its entries.
    let is_map = family.count_ones() <= 1 && 2 * count > keys.len() && !has_unlike_lists(shape);
    let has_entries = is_map || family == OBJECT && count > 1 && are_alike(shape, &keys);

    for ((name, value), key) in std::mem::take(&mut shape.fields).into_iter().zip(keys) {
        let is_hidden = match key {
            Key::Field => is_map && value.family() == family,
            Key::Doubtful | Key::Compound => has_entries,
            Key::Data => true,
        };
        if is_hidden || is_long_map {
            shape.others.get_or_insert_default().merge(value);
        } else {
            shape.fields.push((name, value));
        }
    }
    for (_, value) in &mut shape.fields {
        hide(value, Place::Field, is_known);
    }
    if let Some(value) = &mut shape.others {
        hide(value, Place::Entry, is_known);
    }
    if let Some(value) = &mut shape.items {
        hide(value, Place::Item, is_known);
    }
}

/// Whether it holds lists of objects that begin with different keys, as the entries of a map do not.
fn has_unlike_lists(shape: &Shape) -> bool {
    let rows = (shape.fields.iter()).filter_map(|(_, value)| value.items.as_deref());
    let firsts = rows.filter_map(|row| row.fields.first().map(|(name, _)| name));
    firsts.collect::<HashSet<_>>().len() > 1
}

/// Whether the objects under all unknown keys begin with the same key.
fn are_alike(shape: &Shape, keys: &[Key]) -> bool {
    let unknown = (shape.fields.iter().zip(keys)).filter(|(_, key)| **key != Key::Field);
    let firsts = unknown.map(|((_, value), _)| value.fields.first().map(|(name, _)| name));
    firsts.collect::<HashSet<_>>().len() == 1
}

/// Whether there are several compounds, and all begin with the same word.
fn share_a_prefix(shape: &Shape, keys: &[Key]) -> bool {
    let compounds = (shape.fields.iter().zip(keys)).filter(|(_, key)| **key == Key::Compound);
    let firsts = Vec::from_iter(compounds.map(|((name, _), _)| words(name).into_iter().next()));
    firsts.len() > 1 && firsts.iter().all(|first| *first == firsts[0])
}

fn classify(key: &str, is_known: &dyn Fn(&str) -> bool) -> Key {
    let is_known = |word: &String| is_known(word);
    let name = key.trim_start_matches(['@', '$', '#', '_']);
    let is_plain = |letter: char| letter.is_alphanumeric() || "_-. ()%".contains(letter);
    let words = words(name);
    // `sha256` and `line_1` are fields, but `order_1` and `u7` are ids.
    let is_id = |(index, word): (usize, &String)| {
        let joined = || format!("{}{word}", words[index.saturating_sub(1)]);
        word.contains(char::is_numeric) && !is_known(word) && !WORDS.contains(&*joined())
    };
    let is_person = (words.last()).is_some_and(|it| NAMES.contains(it.as_str()) && !is_known(it));
    if is_person || !name.chars().all(is_plain) || words.iter().enumerate().any(is_id) {
        return Key::Data;
    }
    match (
        words.iter().all(is_known),
        words.last().is_some_and(is_known),
    ) {
        (true, _) => Key::Field,
        _ if name.contains('.') => Key::Data,
        _ if name.contains(' ') && !words.iter().any(is_known) => Key::Data,
        // The last word says what a name stands for: `gizmo_count` is a field, `user_alice` is not.
        (_, true) if !name.contains(' ') => Key::Field,
        _ if name.contains([' ', '-']) || name.starts_with(char::is_uppercase) => Key::Doubtful,
        _ if words.iter().any(is_known) => Key::Compound,
        _ => Key::Doubtful,
    }
}

/// In lower case, from any of `snake_case`, `camelCase` and words with spaces.
fn words(name: &str) -> Vec<String> {
    let (mut words, mut last) = (Vec::<String>::new(), ' ');
    for letter in name.chars() {
        if letter.is_alphanumeric() {
            if !last.is_alphanumeric() || letter.is_uppercase() && !last.is_uppercase() {
                words.push(String::new());
            }
            if let Some(word) = words.last_mut() {
                word.extend(letter.to_lowercase());
            }
        }
        last = letter;
    }
    words
}
