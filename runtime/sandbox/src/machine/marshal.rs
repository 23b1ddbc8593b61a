//! JSON rewritten in CPython's `marshal` format, which the guest loads three times as fast.
//!
//! It builds no tree, and gives up on anything that it might not carry exactly. The guest then
//! parses the text, so a script cannot tell which way a value came.

use std::{collections::HashMap, fmt};

use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};

/// Rewriting more than this in one wake would hold the thread for several slices.
pub(super) const ALLOWANCE: usize = 1 << 20;
const SMALLEST: usize = 256;

/// Short strings repeat, as keys above all. The guest makes each of these once.
const LONGEST_SHARED: usize = 40;
const MOST_SHARED: usize = 2048;
const REMEMBER: u8 = 0x80;

pub(super) fn from_json(json: &str, allowance: &mut usize) -> Option<Vec<u8>> {
    *allowance = allowance
        .checked_sub(json.len())
        .filter(|_| json.len() >= SMALLEST)?;
    let mut writer = Writer {
        bytes: Vec::with_capacity(json.len()),
        shared: HashMap::new(),
    };
    writer
        .deserialize(&mut serde_json::Deserializer::from_str(json))
        .ok()?;
    Some(writer.bytes)
}

struct Writer<'json> {
    bytes: Vec<u8>,
    shared: HashMap<&'json str, i32>,
}

impl Writer<'_> {
    fn tagged(&mut self, tag: u8, number: i32) {
        self.bytes.push(tag);
        self.bytes.extend(number.to_le_bytes());
    }

    fn string(&mut self, text: &str, flags: u8) {
        self.tagged(
            if text.is_ascii() { b'a' } else { b'u' } | flags,
            text.len() as i32,
        );
        self.bytes.extend(text.as_bytes());
    }

    fn integer(&mut self, value: i128) {
        if let Ok(small) = i32::try_from(value) {
            return self.tagged(b'i', small);
        }
        // Digits of 15 bits, after their count with the number's sign.
        let magnitude = value.unsigned_abs();
        let count = (magnitude.ilog2() / 15 + 1) as i32;
        self.tagged(b'l', count * value.signum() as i32);
        self.bytes.extend(
            (0..count)
                .flat_map(|digit| ((magnitude >> (15 * digit)) as u16 & 0x7fff).to_le_bytes()),
        );
    }
}

impl<'json> DeserializeSeed<'json> for &mut Writer<'json> {
    type Value = ();

    fn deserialize<D: Deserializer<'json>>(self, json: D) -> Result<(), D::Error> {
        json.deserialize_any(self)
    }
}

impl<'json> Visitor<'json> for &mut Writer<'json> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<(), E> {
        self.bytes.push(b'N');
        Ok(())
    }

    fn visit_bool<E>(self, value: bool) -> Result<(), E> {
        self.bytes.push(if value { b'T' } else { b'F' });
        Ok(())
    }

    fn visit_i64<E>(self, value: i64) -> Result<(), E> {
        self.integer(value.into());
        Ok(())
    }

    fn visit_u64<E>(self, value: u64) -> Result<(), E> {
        self.integer(value.into());
        Ok(())
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<(), E> {
        // serde_json also reads `-0` and integers past 64 bits as floats.
        if value.abs() >= i64::MAX as f64 || value.to_bits() == (-0.0f64).to_bits() {
            return Err(E::custom("this may be an integer"));
        }
        self.bytes.push(b'g');
        self.bytes.extend(value.to_le_bytes());
        Ok(())
    }

    fn visit_str<E>(self, text: &str) -> Result<(), E> {
        self.string(text, 0);
        Ok(())
    }

    fn visit_borrowed_str<E>(self, text: &'json str) -> Result<(), E> {
        if text.len() > LONGEST_SHARED {
            self.string(text, 0);
        } else if let Some(&index) = self.shared.get(text) {
            self.tagged(b'r', index);
        } else if self.shared.len() < MOST_SHARED {
            self.shared.insert(text, self.shared.len() as i32);
            self.string(text, REMEMBER);
        } else {
            self.string(text, 0);
        }
        Ok(())
    }

    fn visit_seq<A: SeqAccess<'json>>(self, mut items: A) -> Result<(), A::Error> {
        self.tagged(b'[', 0);
        let (end_of_count, mut count) = (self.bytes.len(), 0i32);
        while items.next_element_seed(&mut *self)?.is_some() {
            count += 1;
        }
        self.bytes[end_of_count - 4..end_of_count].copy_from_slice(&count.to_le_bytes());
        Ok(())
    }

    fn visit_map<A: MapAccess<'json>>(self, mut members: A) -> Result<(), A::Error> {
        self.bytes.push(b'{');
        while members.next_key_seed(&mut *self)?.is_some() {
            members.next_value_seed(&mut *self)?;
        }
        self.bytes.push(b'0');
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Padding makes the text long enough to be worth rewriting.
    fn rewrite(json: &str) -> Option<Vec<u8>> {
        from_json(&format!("{json:SMALLEST$}"), &mut { ALLOWANCE })
    }

    #[test]
    fn values_are_written_as_cpython_reads_them() {
        let cases: [(&str, &[u8]); 7] = [
            ("[null,true,false]", b"[\x03\0\0\0NTF"),
            ("-2", b"i\xfe\xff\xff\xff"),
            ("2147483648", b"l\x03\0\0\0\0\0\0\0\x02\0"),
            ("-2147483649", b"l\xfd\xff\xff\xff\x01\0\0\0\x02\0"),
            ("1.5", b"g\0\0\0\0\0\0\xf8\x3f"),
            (r#""\u00e9""#, b"u\x02\0\0\0\xc3\xa9"),
            (r#"{"a":"a"}"#, b"{\xe1\x01\0\0\0ar\0\0\0\x000"),
        ];
        for (json, bytes) in cases {
            assert_eq!(rewrite(json).as_deref(), Some(bytes), "{json}");
        }
    }

    #[test]
    fn what_might_not_be_carried_exactly_stays_text() {
        let deep = "[".repeat(200) + &"]".repeat(200);
        for json in [
            "[18446744073709551616]",
            "-0",
            "1e999",
            r#""\ud83d""#,
            &deep,
        ] {
            assert_eq!(rewrite(json), None, "{json}");
        }
    }

    #[test]
    fn the_allowance_bounds_the_work_also_when_rewriting_fails() {
        let (good, bad) = (format!("{:300}", "1"), format!("{:300}", "-0"));
        let mut allowance = 700;
        assert!(from_json("1", &mut allowance).is_none());
        assert!(from_json(&good, &mut allowance).is_some());
        assert!(from_json(&bad, &mut allowance).is_none());
        assert_eq!(allowance, 100);
        assert!(from_json(&good, &mut allowance).is_none());
    }
}
