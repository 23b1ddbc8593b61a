//! What the trials of a task came to.

use indexmap::IndexMap;
use serde::Serialize;

use super::client::Outcome;
use crate::Mode;
use crate::cost::{self, Usage};
use crate::mode::Variant;

/// One task in each mode.
#[derive(Debug, Serialize)]
pub struct TaskResult {
    pub(crate) name: String,
    pub(crate) summary: String,
    pub(crate) tools: usize,
    pub(crate) modes: IndexMap<Mode, ModeResult>,
    /// The same with `input_examples` left out, if any tool has them.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) without_examples: IndexMap<Mode, ModeResult>,
    /// The modes with code once more, without output schemas and after a wrong guess, if asked for.
    #[serde(skip_serializing_if = "IndexMap::is_empty")]
    pub(crate) wrong_guess: IndexMap<Mode, ModeResult>,
}

impl TaskResult {
    pub(crate) fn variants(&self) -> [(Variant, &IndexMap<Mode, ModeResult>); 3] {
        [
            (Variant::Ideal, &self.modes),
            (Variant::WithoutExamples, &self.without_examples),
            (Variant::WrongGuess, &self.wrong_guess),
        ]
    }
}

/// The mean of the trials that the upstream saw through.
#[derive(Debug, Serialize)]
pub(crate) struct ModeResult {
    #[serde(flatten)]
    pub(crate) usage: Usage,
    #[serde(serialize_with = "cost::count")]
    pub(crate) tool_calls: f64,
    #[serde(serialize_with = "cost::count")]
    pub(crate) result_bytes: f64,
    /// The share of the baseline's tokens saved. There is none unless both were right at least once.
    pub(crate) saving: Option<f64>,
    pub(crate) correct: bool,
    pub(crate) trials: usize,
    pub(crate) passed: usize,
    pub(crate) failures: Vec<String>,
    #[serde(flatten)]
    pub(crate) live: Option<LiveResult>,
}

#[derive(Debug, Serialize)]
pub(crate) struct LiveResult {
    pub(crate) accuracy: Option<f64>,
    pub(crate) accuracy_interval: [f64; 2],
    pub(crate) measured_seconds: f64,
    /// One for each trial that was lost, and so is not among `trials`.
    pub(crate) upstream_errors: Vec<String>,
}

pub(super) struct Trial {
    pub(super) usage: Usage,
    pub(super) outcome: Outcome,
    pub(super) seconds: f64,
}

impl ModeResult {
    pub(super) fn new(
        trials: &[Trial],
        upstream_errors: Option<Vec<String>>,
        baseline: Option<&Self>,
    ) -> Self {
        let count = trials.len().max(1) as f64;
        let mean = |field: fn(&Trial) -> f64| {
            trials.iter().map(field).fold(0.0, |sum, it| sum + it) / count
        };
        let usage = Usage::merged(
            &trials.iter().map(|trial| trial.usage).collect::<Vec<_>>(),
            |sum| sum / count,
        );
        let failures: Vec<String> = trials
            .iter()
            .filter_map(|trial| trial.outcome.failure.clone())
            .collect();
        let passed = trials.len() - failures.len();
        let baseline = baseline.filter(|baseline| baseline.passed > 0 && passed > 0);
        Self {
            usage,
            tool_calls: mean(|trial| trial.outcome.tool_calls as f64),
            result_bytes: mean(|trial| trial.outcome.result_bytes as f64),
            saving: baseline.map(|baseline| cost::saving(baseline.usage.tokens(), usage.tokens())),
            correct: passed > 0 && failures.is_empty(),
            trials: trials.len(),
            passed,
            failures,
            live: upstream_errors.map(|upstream_errors| LiveResult {
                accuracy: (!trials.is_empty()).then_some(passed as f64 / count),
                accuracy_interval: wilson_interval(passed, trials.len()),
                measured_seconds: mean(|trial| trial.seconds),
                upstream_errors,
            }),
        }
    }
}

/// The 95% Wilson score interval, which stays honest for few trials and at 0% or 100%.
pub(crate) fn wilson_interval(passed: usize, trials: usize) -> [f64; 2] {
    const Z: f64 = 1.959_964;
    if trials == 0 {
        return [0.0, 1.0];
    }
    let (passed, trials) = (passed as f64, trials as f64);
    let spread = Z * (passed * (trials - passed) / trials + Z * Z / 4.0).sqrt();
    [-spread, spread]
        .map(|offset| ((passed + Z * Z / 2.0 + offset) / (trials + Z * Z)).clamp(0.0, 1.0))
}

#[cfg(test)]
mod tests {
    use super::wilson_interval;

    #[test]
    fn intervals_are_wilsons() {
        for (passed, trials, expected) in
            [(8, 10, [490, 943]), (5, 5, [566, 1000]), (0, 5, [0, 434])]
        {
            assert_eq!(
                wilson_interval(passed, trials).map(|it| (it * 1000.0).round() as u32),
                expected
            );
        }
    }
}
