//! `json.dumps` for plain data, read straight from the guest's memory, a piece at a time.
//!
//! It gives up on anything that it might not write exactly as Python would, and the guest then
//! writes it all. The memory is hostile: a wrong pointer gives wrong text or none. The offsets are
//! those of 32-bit CPython 3.14.

use std::{io::Write, task::Poll};

use crate::marshal::plain_length;

/// About a quarter of a slice, in values and bytes written.
const PIECE: usize = 128 << 10;
/// A piece cannot end inside a string or a dict's table.
const LONGEST_STRING: u32 = 1 << 18;
const LARGEST_DICT: u32 = 1 << 15;
const DEEPEST: usize = 128;

/// The words that `_toolcell/wasm/quick_json.py` sends.
pub(super) const REQUEST_WORDS: usize = 15;

pub(super) struct Dumper {
    pub bytes: Vec<u8>,
    most_bytes: usize,
    /// The value to write next, unless it is the next item of the innermost container.
    root: Option<u32>,
    /// The addresses of dict, list, tuple, str, int, float, None, True and False.
    known: [u32; 9],
    indent: Option<usize>,
    comma: &'static [u8],
    colon: &'static [u8],
    is_ascii: bool,
    sorts_keys: bool,
    open: Vec<Container>,
    /// The keys and values that the open dicts have left, last first.
    members: Vec<(u32, u32)>,
    /// How much has been done that wrote nothing.
    effort: usize,
}

struct Container {
    /// Of a list's or a tuple's next item. `None` for a dict.
    next: Option<u32>,
    left: u32,
    is_started: bool,
}

#[derive(Clone, Copy)]
struct Memory<'a>(&'a [u8]);

impl<'a> Memory<'a> {
    fn bytes(self, base: u32, offset: u32, length: u32) -> Option<&'a [u8]> {
        let rest = self.0.get(base as usize + offset as usize..)?;
        rest.get(..length as usize)
    }

    fn word(self, base: u32, offset: u32) -> Option<u32> {
        Some(u32::from_le_bytes(
            *self.bytes(base, offset, 4)?.first_chunk()?,
        ))
    }

    /// A `str`'s letters, and how many bytes each has. That is 0 for ASCII.
    fn text(self, object: u32) -> Option<(&'a [u8], usize)> {
        let (length, flags) = (self.word(object, 8)?, self.word(object, 16)?);
        match (flags & 0x60, flags >> 2 & 7) {
            _ if length > LONGEST_STRING => None,
            (0x60, _) => Some((self.bytes(object, 20, length)?, 0)),
            (0x20, width @ (1 | 2 | 4)) => {
                Some((self.bytes(object, 28, length * width)?, width as usize))
            }
            _ => None,
        }
    }
}

impl Dumper {
    /// It gives up rather than write more than `most_bytes`.
    pub(super) fn new(request: [u32; REQUEST_WORDS], most_bytes: usize) -> Self {
        let [root, known @ .., indent, comma, colon, ascii, sorts] = request;
        Self {
            bytes: Vec::with_capacity(256),
            most_bytes,
            root: Some(root),
            known,
            indent: (indent <= 16).then_some(indent as usize),
            comma: if comma == 0 { b"," } else { b", " },
            colon: if colon == 0 { b":" } else { b": " },
            is_ascii: ascii != 0,
            sorts_keys: sorts != 0,
            open: Vec::new(),
            members: Vec::new(),
            effort: 0,
        }
    }

    /// False if it has given up.
    pub(super) fn advance(&mut self, memory: &[u8]) -> Poll<bool> {
        let end = self.bytes.len() + self.effort + PIECE;
        while self.bytes.len() + self.effort < end {
            if self.item(Memory(memory)).is_none() || self.bytes.len() > self.most_bytes {
                return Poll::Ready(false);
            }
            if self.open.is_empty() {
                return Poll::Ready(true);
            }
        }
        Poll::Pending
    }

    /// A value with what goes before it, or the end of a container.
    fn item(&mut self, memory: Memory<'_>) -> Option<()> {
        let Some(container) = self.open.last_mut() else {
            let root = self.root.take()?;
            return self.value(memory, root);
        };
        let (next, is_started) = (container.next, container.is_started);
        if container.left == 0 {
            self.open.pop();
            if is_started {
                self.new_line();
            }
            self.bytes.push(if next.is_some() { b']' } else { b'}' });
            return Some(());
        }
        container.next = next.map(|address| address.wrapping_add(4));
        (container.left, container.is_started) = (container.left - 1, true);
        if is_started {
            self.bytes.extend_from_slice(self.comma);
        }
        self.new_line();
        if let Some(address) = next {
            return self.value(memory, memory.word(address, 0)?);
        }
        let (key, value) = self.members.pop()?;
        let [_, _, _, str, int, ..] = self.known;
        match memory.word(key, 4)? {
            ty if ty == str => self.string(memory, key)?,
            ty if ty == int => write!(self.bytes, "\"{}\"", integer(memory, key)?).ok()?,
            _ => return None,
        }
        self.bytes.extend_from_slice(self.colon);
        self.value(memory, value)
    }

    fn new_line(&mut self) {
        if let Some(indent) = self.indent {
            self.bytes.push(b'\n');
            self.bytes
                .resize(self.bytes.len() + indent * self.open.len(), b' ');
        }
    }

    fn value(&mut self, memory: Memory<'_>, object: u32) -> Option<()> {
        let [dict, list, tuple, str, int, float, none, yes, no] = self.known;
        let (next, left) = match memory.word(object, 4)? {
            ty if ty == str => return self.string(memory, object),
            ty if ty == int => {
                return serde_json::to_writer(&mut self.bytes, &integer(memory, object)?).ok();
            }
            ty if ty == float => {
                let value = f64::from_le_bytes(*memory.bytes(object, 8, 8)?.first_chunk()?);
                let value = toolcell_json::has_no_exponent(value).then_some(value)?;
                return serde_json::to_writer(&mut self.bytes, &value).ok();
            }
            ty if ty == dict => (None, self.add_members(memory, object)?),
            ty if ty == list => (Some(memory.word(object, 12)?), memory.word(object, 8)?),
            ty if ty == tuple => (Some(object.wrapping_add(16)), memory.word(object, 8)?),
            _ => {
                let words = [(none, "null"), (yes, "true"), (no, "false")];
                let (_, word) = words.into_iter().find(|it| it.0 == object)?;
                self.bytes.extend_from_slice(word.as_bytes());
                return Some(());
            }
        };
        self.bytes.push(if next.is_some() { b'[' } else { b'{' });
        self.open.push(Container {
            next,
            left,
            is_started: false,
        });
        (self.open.len() <= DEEPEST).then_some(())
    }

    /// Returns how many there are.
    fn add_members(&mut self, memory: Memory<'_>, dict: u32) -> Option<u32> {
        // An instance's `__dict__` keeps its values elsewhere.
        let table = memory
            .word(dict, 24)
            .filter(|_| memory.word(dict, 28) == Some(0))?;
        let [_, index_bits, kind, _] = memory.word(table, 4)?.to_le_bytes();
        let count = memory.word(table, 16).filter(|it| *it <= LARGEST_DICT)?;
        // An entry is a key and a value, after the hash unless all keys are of `str`.
        let entry_bytes = if kind == 0 { 12 } else { 8 };
        let start = 1u32.checked_shl(index_bits.into())? + 20;
        let entries = memory.bytes(table, start, count * entry_bytes)?;
        let before = self.members.len();
        for entry in entries.rchunks_exact(entry_bytes as usize).map(Memory) {
            match (
                entry.word(0, entry_bytes - 8)?,
                entry.word(0, entry_bytes - 4)?,
            ) {
                (_, 0) => {}
                member => self.members.push(member),
            }
        }
        self.effort += count as usize;
        if self.members.len() > 2 * LARGEST_DICT as usize {
            return None;
        }
        let members = &mut self.members[before..];
        if self.sorts_keys {
            let str = self.known[3];
            let short_ascii = |key: u32| match memory.text(key)? {
                (text, 0) if text.len() <= 256 && memory.word(key, 4)? == str => Some(text),
                _ => None,
            };
            members
                .iter()
                .try_for_each(|it| short_ascii(it.0).map(drop))?;
            members.sort_by_cached_key(|it| std::cmp::Reverse(short_ascii(it.0)));
            self.effort += 16 * members.len();
        }
        Some(members.len() as u32)
    }

    fn string(&mut self, memory: Memory<'_>, object: u32) -> Option<()> {
        let (text, width) = memory.text(object)?;
        self.bytes.push(b'"');
        if width == 0 && plain_length(text).is_none() && !text.contains(&0x7f) {
            self.bytes.extend_from_slice(text);
        } else {
            for letter in text.chunks_exact(width.max(1)) {
                let code = (letter.iter().rev()).fold(0, |code, it| code << 8 | u32::from(*it));
                self.letter(char::from_u32(code)?)?;
            }
        }
        self.bytes.push(b'"');
        Some(())
    }

    fn letter(&mut self, letter: char) -> Option<()> {
        let escape = match letter {
            '"' | '\\' => letter as u8,
            '\x08' => b'b',
            '\x0c' => b'f',
            '\n' => b'n',
            '\r' => b'r',
            '\t' => b't',
            _ if letter < ' ' || self.is_ascii && letter > '~' => {
                let mut units = [0; 2];
                let mut units = letter.encode_utf16(&mut units).iter();
                return units.try_for_each(|unit| write!(self.bytes, "\\u{unit:04x}").ok());
            }
            _ => {
                self.bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes());
                return Some(());
            }
        };
        self.bytes.extend([b'\\', escape]);
        Some(())
    }
}

/// An `int` has its sign and its number of digits in one word, and then digits of 30 bits.
fn integer(memory: Memory<'_>, object: u32) -> Option<i128> {
    let tag = memory.word(object, 8).filter(|tag| tag >> 3 <= 4)?;
    let add = |sum: i128, at: u32| {
        let digit = memory.word(object, 12 + 4 * at)? & 0x3fff_ffff;
        Some(sum << 30 | i128::from(digit))
    };
    Some((0..tag >> 3).rev().try_fold(0, add)? * (1 - i128::from(tag & 3)))
}
