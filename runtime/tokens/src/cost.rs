//! From the tokens of each turn to totals, dollars and seconds.

use serde::{Serialize, Serializer};

/// Providers cache no shorter prefix.
pub(crate) const SHORTEST_CACHED: u64 = 1024;

/// The prices and speeds that a report states and uses.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Assumptions {
    /// Dollars for a million input tokens.
    pub input_price: f64,
    /// Dollars for a million output tokens.
    pub output_price: f64,
    /// The price of reading the cache, as a multiple of the input price.
    pub cache_read: f64,
    /// The price of writing the cache, as a multiple of the input price.
    pub cache_write: f64,
    /// Uncached input tokens that the model reads in a second.
    pub input_speed: f64,
    /// Tokens that the model writes in a second.
    pub output_speed: f64,
    /// The fixed delay of each model turn.
    pub turn_seconds: f64,
    /// The delay of each round of parallel tool calls.
    pub tool_seconds: f64,
    /// A run fails if one request has more tokens than this.
    pub context_window: u64,
}

impl Default for Assumptions {
    fn default() -> Self {
        Self {
            input_price: 3.0,
            output_price: 15.0,
            cache_read: 0.1,
            cache_write: 1.25,
            input_speed: 10_000.0,
            output_speed: 60.0,
            turn_seconds: 0.5,
            tool_seconds: 0.1,
            context_window: 200_000,
        }
    }
}

/// One request to a model, and its reply.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Turn {
    pub(crate) input: u64,
    pub(crate) output: u64,
    /// The start of the input that other conversations share: tools and system prompt.
    pub(crate) shared: u64,
    /// Whether the input begins with all of the previous turn's. A change of tools breaks that.
    pub(crate) continues: bool,
}

/// What a conversation took. The counts are fractions where they are a mean.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Usage {
    #[serde(serialize_with = "count")]
    pub(crate) input_tokens: f64,
    #[serde(serialize_with = "count")]
    pub(crate) output_tokens: f64,
    #[serde(serialize_with = "count")]
    pub(crate) peak_context: f64,
    #[serde(serialize_with = "count")]
    pub(crate) turns: f64,
    pub(crate) cost: f64,
    /// With a cache that is empty at first.
    pub(crate) cost_cached: f64,
    /// With a cache in which another conversation left the shared start.
    pub(crate) cost_warm: f64,
    pub(crate) latency_seconds: f64,
}

pub(crate) fn count<S: Serializer>(count: &f64, serializer: S) -> Result<S::Ok, S::Error> {
    if count.fract() == 0.0 {
        serializer.serialize_u64(*count as u64)
    } else {
        serializer.serialize_f64(*count)
    }
}

/// The share of `before` that `after` saves. It is negative for a loss.
pub(crate) fn saving(before: f64, after: f64) -> f64 {
    if before > 0.0 {
        1.0 - after / before
    } else {
        0.0
    }
}

impl Usage {
    pub(crate) fn tokens(&self) -> f64 {
        self.input_tokens + self.output_tokens
    }

    /// Merges several field by field, as by a sum or a mean.
    pub(crate) fn merged(all: &[Self], merge: impl Fn(f64) -> f64) -> Self {
        let of =
            |field: fn(&Self) -> f64| merge(all.iter().map(field).fold(0.0, |sum, it| sum + it));
        Self {
            input_tokens: of(|it| it.input_tokens),
            output_tokens: of(|it| it.output_tokens),
            peak_context: all.iter().map(|it| it.peak_context).fold(0.0, f64::max),
            turns: of(|it| it.turns),
            cost: of(|it| it.cost),
            cost_cached: of(|it| it.cost_cached),
            cost_warm: of(|it| it.cost_warm),
            latency_seconds: of(|it| it.latency_seconds),
        }
    }
}

impl Assumptions {
    pub(crate) fn usage(&self, turns: &[Turn], tool_rounds: usize) -> Usage {
        let input = turns.iter().map(|turn| turn.input).sum::<u64>() as f64;
        let output = turns.iter().map(|turn| turn.output).sum::<u64>() as f64;
        let dollars = |input: f64| (input * self.input_price + output * self.output_price) / 1e6;
        let with_cache = |(read, written): (f64, f64)| {
            dollars(input + read * (self.cache_read - 1.0) + written * (self.cache_write - 1.0))
        };
        let cold = cache_traffic(turns, false);
        Usage {
            input_tokens: input,
            output_tokens: output,
            peak_context: turns
                .iter()
                .map(|turn| turn.input + turn.output)
                .max()
                .unwrap_or(0) as f64,
            turns: turns.len() as f64,
            cost: dollars(input),
            cost_cached: with_cache(cold),
            cost_warm: with_cache(cache_traffic(turns, true)),
            latency_seconds: turns.len() as f64 * self.turn_seconds
                + tool_rounds as f64 * self.tool_seconds
                + (input - cold.0) / self.input_speed
                + output / self.output_speed,
        }
    }
}

/// Tokens read from and written to the cache by a client that writes only what it will read.
/// No real client does better, which favours the mode with the longest context: the baseline.
fn cache_traffic(turns: &[Turn], warm: bool) -> (f64, f64) {
    let read_by = |index: usize| {
        let prefix = match (index, turns.get(index)) {
            (0, Some(first)) if warm => first.shared.min(first.input),
            (1.., Some(turn)) if turn.continues => turns[index - 1].input.min(turn.input),
            _ => 0,
        };
        if prefix < SHORTEST_CACHED { 0 } else { prefix }
    };
    let read: u64 = (0..turns.len()).map(read_by).sum();
    let written: u64 = (0..turns.len())
        .map(|index| read_by(index + 1).saturating_sub(read_by(index)))
        .sum();
    (read as f64, written as f64)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn turn(input: u64, continues: bool) -> Turn {
        Turn {
            input,
            output: 100,
            shared: 1500,
            continues,
        }
    }

    #[test]
    fn a_growing_conversation_reads_each_earlier_request_from_the_cache() {
        let turns = [turn(2000, false), turn(3000, true), turn(10_000, true)];
        let usage = Assumptions::default().usage(&turns, 2);
        let output = 300.0 * 15.0;
        let expected = [
            (usage.cost * 1e6, 15_000.0 * 3.0 + output),
            (
                usage.cost_cached * 1e6,
                (3000.0 * 1.25 + 5000.0 * 0.1 + 7000.0) * 3.0 + output,
            ),
            (
                usage.cost_warm * 1e6,
                (1500.0 * 1.25 + 6500.0 * 0.1 + 7000.0) * 3.0 + output,
            ),
            (usage.latency_seconds, 1.5 + 0.2 + 1.0 + 5.0),
            (usage.peak_context, 10_100.0),
        ];
        for (actual, expected) in expected {
            assert!(
                (actual - expected).abs() < 1e-6,
                "{actual} is not {expected}"
            );
        }
    }

    #[test]
    fn short_prefixes_and_changed_tools_miss_the_cache() {
        let turns = [turn(1000, false), turn(5000, true), turn(6000, false)];
        assert_eq!(cache_traffic(&turns, true), (0.0, 0.0));
    }
}
