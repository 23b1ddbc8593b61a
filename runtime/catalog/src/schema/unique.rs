//! `uniqueItems` in linear time. jsonschema hashes numbers as floats, so a script could make
//! every item of an array collide, and it hashes a deep input again at each level.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    hash::{BuildHasher, Hash, Hasher, RandomState},
    sync::LazyLock,
};

use toolcell_json::Tree;

use super::{
    budget::{spend, spend_on},
    value::number,
};

/// Hashing a value and storing its hash, in steps.
const STEPS_PER_VALUE: usize = 3;

/// Keyed at random, so that a script cannot aim for a collision.
static KEYS: LazyLock<RandomState> = LazyLock::new(RandomState::new);

thread_local! {
    /// The hashes of the input's larger arrays, by address.
    static KNOWN: RefCell<HashMap<usize, u64>> = RefCell::default();
}

/// Must follow each check, since another value may take an address.
pub(super) fn forget_input() {
    KNOWN.take();
}

pub(super) fn is_unique(items: &[Tree<'_>]) -> bool {
    let mut seen = HashSet::new();
    let mut items = items.iter().take_while(|_| spend(1));
    items.all(|item| is_rounded(item) || seen.insert(Item(hash(item, &mut 0), item)))
}

/// Integers beyond 64 bits are rounded when parsed, so distinct ones may look equal.
fn is_rounded(item: &Tree<'_>) -> bool {
    let Tree::Number(digits) = item else {
        return false;
    };
    let number = spend(digits.len() / 4).then(|| number(digits));
    number
        .filter(|number| number.is_f64())
        .and_then(|number| number.as_f64())
        .is_some_and(|float| float.abs() >= i64::MAX as f64)
}

/// Adds the values that it had to read to `read`.
fn hash(value: &Tree<'_>, read: &mut usize) -> u64 {
    let is_array = matches!(value, Tree::Array(_));
    let known = || KNOWN.with_borrow(|known| known.get(&value.address()).copied());
    if let Some(hash) = is_array.then(known).flatten() {
        return hash;
    }
    let (mut hasher, before) = (KEYS.build_hasher(), *read);
    *read += 1;
    std::mem::discriminant(value).hash(&mut hasher);
    match value {
        _ if !spend(STEPS_PER_VALUE) => {}
        Tree::Bool(flag) => flag.hash(&mut hasher),
        Tree::Number(digits) if spend(digits.len() / 4) => number(digits).hash(&mut hasher),
        Tree::String(text) if spend_on(text) => {
            *read += text.len() / 16;
            text.hash(&mut hasher);
        }
        Tree::Array(items) => items
            .iter()
            .for_each(|item| hash(item, read).hash(&mut hasher)),
        _ => {
            for (key, member) in value.sorted_members().take_while(|(key, _)| spend_on(key)) {
                (key, hash(member, read)).hash(&mut hasher);
            }
        }
    }
    let hash = hasher.finish();
    // Small arrays are hashed again, which keeps the table small.
    if is_array && *read - before > 4 {
        KNOWN.with_borrow_mut(|known| known.insert(value.address(), hash));
    }
    hash
}

/// A value and its hash.
struct Item<'a>(u64, &'a Tree<'a>);

impl Hash for Item<'_> {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.0.hash(hasher);
    }
}

impl PartialEq for Item<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0 && are_equal(self.1, other.1)
    }
}

impl Eq for Item<'_> {}

fn are_equal(left: &Tree<'_>, right: &Tree<'_>) -> bool {
    spend(1)
        && match (left, right) {
            (Tree::Null, Tree::Null) => true,
            (Tree::Bool(a), Tree::Bool(b)) => a == b,
            (Tree::Number(a), Tree::Number(b)) => {
                spend((a.len() + b.len()) / 4) && number(a) == number(b)
            }
            (Tree::String(a), Tree::String(b)) => spend_on(a) && a == b,
            (Tree::Array(a), Tree::Array(b)) => {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| are_equal(a, b))
            }
            (Tree::Object(a), Tree::Object(b)) => {
                let mut pairs = a.iter().zip(b);
                a.len() == b.len()
                    && pairs.all(|(a, b)| {
                        spend_on(&a.key) && a.key == b.key && are_equal(&a.value, &b.value)
                    })
            }
            _ => false,
        }
}
