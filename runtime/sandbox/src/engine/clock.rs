//! The guest's time, which is real when it is recorded and the same again when it is replayed.
//!
//! A busy-wait reads the clock millions of times a second, so most readings are not recorded: they
//! return the previous one plus a nanosecond. Real time is recorded at each wake, and whenever the
//! guest's time has fallen behind by more than a tolerance that widens as a cell makes more records.

use std::{
    collections::VecDeque,
    time::{Duration, Instant, SystemTime},
};

use toolcell_checkpoint::{Entry, Reading};

/// What the monotonic clock reads as a session starts. Not zero, which scripts take for "unset".
const MONOTONIC_START: u64 = 1_000_000_000_000;
const WIDEST_TOLERANCE: u64 = 10_000_000;

/// Times are nanoseconds since the Unix epoch.
#[derive(Default)]
pub(crate) struct Clock {
    origin: u64,
    now: u64,
    recorded: u64,
    idle: u64,
    ordinal: u64,
    records_in_cell: u64,
    /// An instant and its time. Without one, the clock replays.
    anchor: Option<(Instant, u64)>,
    /// Made and not yet journalled, or journalled and not yet replayed.
    readings: VecDeque<Reading>,
}

impl Clock {
    pub(crate) fn end_replay(&mut self) {
        let since_epoch = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_nanos() as u64;
        self.anchor = Some((Instant::now(), since_epoch.max(self.now)));
        self.readings.clear();
    }

    pub(crate) fn wall(&mut self) -> u64 {
        self.ordinal += 1;
        let reading = match self.real() {
            Some(real) => {
                let tolerance =
                    (1000 + self.records_in_cell.saturating_pow(2)).min(WIDEST_TOLERANCE);
                let is_behind = real.saturating_sub(self.now) > tolerance;
                let reading = is_behind.then(|| Reading {
                    ordinal: self.ordinal,
                    advance: (real - self.recorded) / 1000,
                });
                self.readings.extend(reading);
                reading
            }
            None => self
                .readings
                .pop_front_if(|reading| reading.ordinal <= self.ordinal),
        };
        if let Some(reading) = reading {
            self.records_in_cell += 1;
            self.advance(reading.advance);
        }
        self.now = self.now.saturating_add(1);
        self.now
    }

    pub(crate) fn monotonic(&mut self) -> u64 {
        (self.wall() - self.origin).saturating_add(MONOTONIC_START)
    }

    /// The time that the guest has not spent waiting.
    pub(crate) fn busy(&mut self) -> u64 {
        self.wall().saturating_sub(self.idle)
    }

    /// The last reading, which is not an input.
    pub(crate) fn latest(&self) -> u64 {
        self.now
    }

    /// The argument of `wake` that brings the clock to the present.
    pub(crate) fn lag(&self) -> u64 {
        self.real()
            .unwrap_or_default()
            .saturating_sub(self.recorded)
            / 1000
    }

    pub(crate) fn wake(&mut self, microseconds: u64) {
        let before = self.now;
        self.advance(microseconds);
        self.idle += self.now - before;
    }

    pub(crate) fn start_cell(&mut self, microseconds: u64) {
        self.wake(microseconds);
        self.records_in_cell = 0;
        if self.origin == 0 {
            self.origin = self.now;
        }
    }

    /// The instant at which a wake is sure to find the monotonic clock past `reading`.
    pub(crate) fn instant_of(&self, reading: u64) -> Instant {
        let (instant, time) = self.anchor.unwrap_or_else(|| (Instant::now(), self.now));
        let due = reading
            .saturating_sub(MONOTONIC_START)
            .saturating_add(self.origin)
            .saturating_add(2000);
        instant + Duration::from_nanos(due.saturating_sub(time))
    }

    pub(crate) fn take_readings(&mut self) -> impl Iterator<Item = Entry> {
        self.readings.drain(..).map(Entry::Clock)
    }

    pub(crate) fn expect_readings(&mut self, readings: Vec<Reading>) {
        // A later image may read the clock less often, and must still arrive at the same time.
        while let Some(missed) = self.readings.pop_front() {
            self.advance(missed.advance);
        }
        self.readings.extend(readings);
    }

    fn advance(&mut self, microseconds: u64) {
        self.recorded = self
            .recorded
            .saturating_add(microseconds.saturating_mul(1000));
        self.now = self.now.max(self.recorded);
        self.ordinal = 0;
    }

    pub(crate) fn real(&self) -> Option<u64> {
        self.anchor
            .map(|(instant, time)| time.saturating_add(instant.elapsed().as_nanos() as u64))
    }
}

/// For a guest that keeps the time itself, by the same rules. Its readings are ordinals and times.
impl Clock {
    /// The time, when the monotonic clock read zero, and in a replay the readings up to the next wake.
    pub(crate) fn hand_over(&mut self) -> (u64, u64, Vec<(u64, u64)>) {
        let (now, mut expected) = (self.now, Vec::new());
        while let Some(reading) = self.readings.pop_front() {
            self.advance(reading.advance);
            expected.push((reading.ordinal, self.recorded));
        }
        (now, self.origin.saturating_sub(MONOTONIC_START), expected)
    }

    /// Takes the readings that the guest has made. A replay has none to take.
    pub(crate) fn adopt(&mut self, readings: Vec<(u64, u64)>) {
        if self.anchor.is_none() {
            return;
        }
        for (ordinal, time) in readings {
            let advance = time.saturating_sub(self.recorded) / 1000;
            self.readings.push_back(Reading { ordinal, advance });
            self.advance(advance);
        }
    }
}
