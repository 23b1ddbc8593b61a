//! JSON rewritten in CPython's `marshal` format, which the guest loads several times as fast.
//!
//! It builds no tree, works a piece at a time, and gives up on anything that it might not carry
//! exactly. The guest then parses the text, so a script cannot tell which way a value came.

use std::task::Poll;

/// Shorter text is as quick to parse.
pub(crate) const SMALLEST: usize = 256;

/// About a quarter of a slice.
const PIECE_BYTES: usize = 128 << 10;
/// A piece cannot end inside a string.
const LONGEST_STRING: usize = 1 << 20;
const LONGEST_NUMBER: usize = 38;
const DEEPEST: usize = 128;

/// Short strings repeat, as keys above all. The guest makes each of these once.
const LONGEST_SHARED: usize = 40;
const MOST_SHARED: usize = 4096;
/// An interned key is found by its address, but is never freed.
const MOST_INTERNED: u32 = 64;
const REMEMBER: u8 = 0x80;

pub(crate) struct Rewriter {
    pub bytes: Vec<u8>,
    most_bytes: usize,
    position: usize,
    /// For each open list, where its length goes and what that is so far. `None` for a dict.
    open: Vec<Option<(usize, i32)>>,
    /// The strings last seen, by hash: keys in the first half, so that values do not push them out.
    seen: Vec<Seen>,
    remembered: i32,
    interned: u32,
    unescaped: Vec<u8>,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    start: u32,
    length: u8,
    /// Its place among the remembered, from the second time that it comes.
    index: Option<i32>,
}

impl Rewriter {
    /// It gives up on the rest once it has written more than `most_bytes`.
    pub(crate) fn new(json_bytes: usize, most_bytes: usize) -> Self {
        let slots = (json_bytes / 16).clamp(64, MOST_SHARED).next_power_of_two();
        Self {
            bytes: Vec::with_capacity(json_bytes.min(most_bytes)),
            most_bytes: most_bytes.min(i32::MAX as usize),
            position: 0,
            open: Vec::new(),
            seen: vec![Seen::default(); 2 * slots],
            remembered: 0,
            interned: 0,
            unescaped: Vec::new(),
        }
    }

    /// Rewrites the next piece of `json`, which must be the same each time. False if it has given up.
    pub(crate) fn advance(&mut self, json: &[u8]) -> Poll<bool> {
        let end = self.position + PIECE_BYTES;
        while self.position < end {
            match self.item(json) {
                None => return Poll::Ready(false),
                Some(()) if self.open.is_empty() => {
                    return Poll::Ready(self.peek(json).is_none() && self.position == json.len());
                }
                Some(()) => {}
            }
        }
        match self.bytes.len() <= self.most_bytes {
            true => Poll::Pending,
            false => Poll::Ready(false),
        }
    }

    /// A value with its key, and then what closes or separates. Or the start of a list or dict.
    fn item(&mut self, json: &[u8]) -> Option<()> {
        match self.open.last_mut() {
            Some(Some((_, length))) => *length += 1,
            Some(None) => {
                self.take(json, b'"')?;
                self.string(json, true)?;
                self.take(json, b':')?;
            }
            None => {}
        }
        match self.peek(json)? {
            b'"' => {
                self.position += 1;
                self.string(json, false)?;
            }
            b'-' | b'0'..=b'9' => self.number(json)?,
            bracket @ (b'[' | b'{') if self.open.len() < DEEPEST => {
                self.position += 1;
                self.bytes.push(bracket);
                self.open
                    .push((bracket == b'[').then_some((self.bytes.len(), 0)));
                if bracket == b'[' {
                    self.bytes.extend([0; 4]);
                }
                if !matches!(self.peek(json)?, b']' | b'}') {
                    return Some(());
                }
            }
            _ => {
                let words = [("true", b'T'), ("false", b'F'), ("null", b'N')];
                let is_next = |it: &(&str, u8)| json[self.position..].starts_with(it.0.as_bytes());
                let (word, tag) = words.into_iter().find(is_next)?;
                self.position += word.len();
                self.bytes.push(tag);
            }
        }
        while let Some(&innermost) = self.open.last() {
            let next = self.peek(json)?;
            self.position += 1;
            match (next, innermost) {
                (b',', _) => break,
                (b']', Some((at, length))) => {
                    self.bytes[at..at + 4].copy_from_slice(&length.to_le_bytes());
                }
                (b'}', None) => self.bytes.push(b'0'),
                _ => return None,
            }
            self.open.pop();
        }
        Some(())
    }

    /// The next byte after white space, unless there is none or too much.
    #[inline]
    fn peek(&mut self, json: &[u8]) -> Option<u8> {
        for _ in 0..4096 {
            match *json.get(self.position)? {
                b' ' | b'\n' | b'\r' | b'\t' => self.position += 1,
                byte => return Some(byte),
            }
        }
        None
    }

    #[inline]
    fn take(&mut self, json: &[u8], byte: u8) -> Option<()> {
        (self.peek(json)? == byte).then(|| self.position += 1)
    }

    #[inline]
    fn tagged(&mut self, tag: u8, number: i32) {
        let [a, b, c, d] = number.to_le_bytes();
        self.bytes.extend([tag, a, b, c, d]);
    }

    /// After its opening quote.
    fn string(&mut self, json: &[u8], is_key: bool) -> Option<()> {
        let start = self.position;
        let rest = &json[start..json.len().min(start + LONGEST_STRING)];
        let length = plain_length(rest)?;
        if rest[length] != b'"' {
            return self.escaped_string(rest);
        }
        self.position += length + 1;
        let (text, mut flags) = (&rest[..length], 0);
        if length <= LONGEST_SHARED {
            let slots = self.seen.len() / 2;
            let seen = &mut self.seen[(hash(text) & (slots - 1)) + usize::from(!is_key) * slots];
            if json[seen.start as usize..][..seen.length.into()] != *text {
                let (start, length, index) = (start as u32, length as u8, None);
                *seen = Seen {
                    start,
                    length,
                    index,
                };
            } else if let Some(index) = seen.index {
                self.tagged(b'r', index);
                return Some(());
            } else {
                (seen.index, flags) = (Some(self.remembered), REMEMBER);
                self.remembered += 1;
            }
        }
        match u8::try_from(length) {
            Ok(length) if text.is_ascii() => {
                let is_word = || (text.iter()).all(|it| it.is_ascii_alphabetic() || *it == b'_');
                let interns = is_key && flags != 0 && self.interned < MOST_INTERNED && is_word();
                self.interned += u32::from(interns);
                self.bytes
                    .extend([if interns { b'Z' } else { b'z' } | flags, length]);
            }
            _ => self.tagged(b'u' | flags, length as i32),
        }
        self.bytes.extend_from_slice(text);
        Some(())
    }

    fn escaped_string(&mut self, mut rest: &[u8]) -> Option<()> {
        let (text, before) = (&mut self.unescaped, rest.len());
        text.clear();
        loop {
            let (plain, after) = rest.split_at(plain_length(rest)?);
            text.extend_from_slice(plain);
            let letter;
            (letter, rest) = match after {
                [b'"', after @ ..] => {
                    self.position += before - after.len();
                    break;
                }
                [b'\\', b'u', ..] => unicode_escape(after)?,
                [b'\\', letter, after @ ..] => {
                    let known = b"\"\\/bfnrt".iter().position(|it| it == letter)?;
                    (b"\"\\/\x08\x0c\n\r\t"[known].into(), after)
                }
                _ => return None,
            };
            text.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes());
        }
        self.tagged(b'u', self.unescaped.len() as i32);
        self.bytes.extend_from_slice(&self.unescaped);
        Some(())
    }

    fn number(&mut self, json: &[u8]) -> Option<()> {
        let rest = &json[self.position..json.len().min(self.position + LONGEST_NUMBER + 1)];
        let end_of_digits = |start: usize| {
            let digits = rest
                .get(start..)?
                .iter()
                .take_while(|it| it.is_ascii_digit());
            Some(start + digits.count()).filter(|end| *end > start)
        };
        let first = usize::from(rest[0] == b'-');
        let whole = end_of_digits(first).filter(|end| rest[first] != b'0' || *end == first + 1)?;
        let mut end = whole;
        if rest.get(end) == Some(&b'.') {
            end = end_of_digits(end + 1)?;
        }
        if let Some(b'e' | b'E') = rest.get(end) {
            let has_sign = matches!(rest.get(end + 1), Some(b'+' | b'-'));
            end = end_of_digits(end + 1 + usize::from(has_sign))?;
        }
        self.position += (end <= LONGEST_NUMBER).then_some(end)?;
        if end > whole {
            let value: f64 = str::from_utf8(&rest[..end]).ok()?.parse().ok()?;
            self.bytes.push(b'g');
            self.bytes.extend(value.to_le_bytes());
            return Some(());
        }
        let sign = if first == 1 { -1 } else { 1 };
        let digits = rest[first..end].iter().map(|digit| digit - b'0');
        if digits.len() <= 9 {
            self.tagged(
                b'i',
                sign * digits.fold(0, |sum, it| sum * 10 + i32::from(it)),
            );
            return Some(());
        }
        // Digits of 15 bits, after their count with the number's sign.
        let magnitude = digits.fold(0, |sum, it| sum * 10 + u128::from(it));
        let count = magnitude.ilog2() / 15 + 1;
        self.tagged(b'l', sign * count as i32);
        let digits = (0..count).map(|digit| (magnitude >> (15 * digit)) as u16 & 0x7fff);
        self.bytes.extend(digits.flat_map(u16::to_le_bytes));
        Some(())
    }
}

/// Up to the first quote, backslash or control character.
#[inline]
pub(crate) fn plain_length(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let (words, rest) = text.as_chunks();
    for (index, word) in words.iter().enumerate() {
        // Sets the top bit of the first byte that is below `limit`, and of none before it.
        let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
        let word = u64::from_le_bytes(*word);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        match below(word, 0x20) | equal(b'"') | equal(b'\\') {
            0 => {}
            found => return Some(index * 8 + found.trailing_zeros() as usize / 8),
        }
    }
    let found = (rest.iter()).position(|it| matches!(it, b'"' | b'\\' | ..0x20));
    Some(words.len() * 8 + found?)
}

/// A collision only means that a string is not shared.
#[inline]
fn hash(text: &[u8]) -> usize {
    let word = match (text.first_chunk(), text.last_chunk()) {
        (Some(first), Some(last)) => {
            u64::from_le_bytes(*first) ^ u64::from_le_bytes(*last).rotate_left(29)
        }
        _ => (text.iter()).fold(0, |word, byte| word << 8 | u64::from(*byte)),
    };
    ((word ^ word >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 44) as usize
}

/// One `\uXXXX`, or two that are a surrogate pair, and what follows.
fn unicode_escape(text: &[u8]) -> Option<(char, &[u8])> {
    let unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        let add = |sum: u16, it: &u8| Some(sum << 4 | char::from(*it).to_digit(16)? as u16);
        digits.iter().try_fold(0, add)
    };
    let letter = char::decode_utf16([0, 6].into_iter().map_while(unit))
        .next()?
        .ok()?;
    Some((letter, &text[6 * letter.len_utf16()..]))
}

#[cfg(test)]
mod tests;
