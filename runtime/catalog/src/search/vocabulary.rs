//! What words mean to the index: their stems, their worth and their relatives.

use std::{collections::HashMap, sync::LazyLock};

use rust_stemmers::{Algorithm, Stemmer};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Worth {
    Stop,
    Particle,
    Filler,
    Content,
}

const SYNONYM_WEIGHT: f32 = 0.5;
const VARIANT_WEIGHT: f32 = 0.8;
/// Stems are variants when they share this many first letters and one starts with the other, as
/// `financ` and `financi`, or when they share more and differ only in the shorter's last quarter.
const VARIANT_PREFIX: usize = 4;
/// Numbered names can give a stem thousands.
const MAX_VARIANTS: usize = 8;

static STOP_WORDS: LazyLock<HashMap<&str, Worth>> = LazyLock::new(|| {
    let stop = lines(include_str!("words/stop.txt")).flatten();
    let particles = lines(include_str!("words/particles.txt")).flatten();
    stop.map(|word| (word, Worth::Stop))
        .chain(particles.map(|word| (word, Worth::Particle)))
        .collect()
});

static FILLER_STEMS: LazyLock<Vec<String>> = LazyLock::new(|| {
    let mut stems: Vec<_> = lines(include_str!("words/filler.txt"))
        .flatten()
        .map(stem)
        .collect();
    stems.sort();
    stems
});

static SYNONYMS: LazyLock<HashMap<String, Vec<String>>> = LazyLock::new(|| {
    let mut synonyms = HashMap::<_, Vec<_>>::new();
    for line in lines(include_str!("words/synonyms.txt")) {
        let stems: Vec<_> = line.map(stem).collect();
        for stem in &stems {
            let others = stems.iter().filter(|other| *other != stem).cloned();
            synonyms.entry(stem.clone()).or_default().extend(others);
        }
    }
    synonyms
});

fn lines(list: &str) -> impl Iterator<Item = impl Iterator<Item = &str>> {
    list.lines()
        .filter(|line| !line.starts_with('#'))
        .map(str::split_whitespace)
}

fn stem(word: &str) -> String {
    // The stemmer's time is not linear in the length, and no English word is this long.
    if word.len() > 64 {
        return word.to_owned();
    }
    Stemmer::create(Algorithm::English).stem(word).into_owned()
}

/// The stem of a lower-case word, and how much the word says.
pub(super) fn analyse(word: &str) -> (String, Worth) {
    if let Some(&worth) = STOP_WORDS.get(word) {
        return (word.to_owned(), worth);
    }
    let stem = stem(word);
    let is_filler =
        word.bytes().all(|b| b.is_ascii_digit()) || FILLER_STEMS.binary_search(&stem).is_ok();
    (
        stem,
        if is_filler {
            Worth::Filler
        } else {
            Worth::Content
        },
    )
}

/// The synonyms of a stem and its variants among `sorted_stems`, each with a weight below 1.
pub(super) fn relatives<'a>(stem: &str, sorted_stems: &'a [String]) -> Vec<(&'a str, f32)> {
    let mut relatives = variants(stem, sorted_stems);
    let synonyms = SYNONYMS.get(stem).into_iter().flatten();
    relatives.extend(synonyms.map(|synonym| (synonym.as_str(), SYNONYM_WEIGHT)));
    relatives
}

fn variants<'a>(stem: &str, sorted_stems: &'a [String]) -> Vec<(&'a str, f32)> {
    let Some(prefix) = stem
        .get(..VARIANT_PREFIX)
        .filter(|prefix| prefix.is_ascii())
    else {
        return Vec::new();
    };
    let candidates = &sorted_stems[sorted_stems.partition_point(|other| other.as_str() < prefix)..];
    let candidates = &candidates[..candidates.partition_point(|other| other.starts_with(prefix))];
    let mut variants = Vec::new();
    for other in candidates.iter().filter(|other| *other != stem) {
        let shared = stem
            .bytes()
            .zip(other.bytes())
            .take_while(|(a, b)| a == b)
            .count();
        let shorter = stem.len().min(other.len());
        if shared == shorter || (shared > VARIANT_PREFIX && shared * 4 >= shorter * 3) {
            let likeness = shared as f32 / stem.len().max(other.len()) as f32;
            variants.push((other.as_str(), VARIANT_WEIGHT * likeness));
        }
    }
    if variants.len() > MAX_VARIANTS {
        variants
            .select_nth_unstable_by(MAX_VARIANTS, |a, b| b.1.total_cmp(&a.1).then(a.0.cmp(b.0)));
        variants.truncate(MAX_VARIANTS);
    }
    variants
}
