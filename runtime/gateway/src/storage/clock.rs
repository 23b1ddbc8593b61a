//! Times of files and skills, as microseconds since 1970.

use jiff::Timestamp;

pub(super) const SECOND: i64 = 1_000_000;
pub(super) const NEVER: i64 = i64::MAX;

pub(super) fn now() -> i64 {
    Timestamp::now().as_microsecond()
}

/// In RFC 3339, or `None` for a time that never comes.
pub(crate) fn date(time: i64) -> Option<String> {
    let time = Timestamp::from_microsecond(time).ok()?;
    Some(format!("{time:.6}"))
}
