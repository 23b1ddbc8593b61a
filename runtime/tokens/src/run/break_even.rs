//! Runs two tasks at many sizes, to find where code and search start to pay.

use std::path::Path;

use serde::Serialize;

use super::Bench;
use crate::cost::Usage;
use crate::{Error, Mode, Task};

const ROWS: [u64; 10] = [1, 2, 5, 10, 15, 20, 50, 100, 200, 500];
const TOOLS: [u64; 10] = [2, 5, 10, 15, 20, 30, 50, 100, 200, 400];

/// Where code and search start to pay, as the scripted model finds it.
#[derive(Debug, Serialize)]
pub struct BreakEven {
    /// Sizes are the bytes of one tool result.
    pub(crate) result_size: Sweep,
    /// Sizes are numbers of tools.
    pub(crate) catalog_size: Sweep,
}

#[derive(Debug, Serialize)]
pub(crate) struct Sweep {
    pub(crate) task: String,
    pub(crate) mode: Mode,
    /// The size from which the mode takes fewer tokens than the baseline, if it ever does.
    pub(crate) fewer_tokens_from: Option<f64>,
    pub(crate) cheaper_from: Option<f64>,
    pub(crate) cheaper_warm_from: Option<f64>,
    pub(crate) points: Vec<Point>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Point {
    pub(crate) size: f64,
    pub(crate) direct: Usage,
    pub(crate) with_mode: Usage,
}

impl Bench {
    /// Measures offline, whatever model the tasks have.
    pub async fn break_even(&self) -> Result<BreakEven, Error> {
        let assumptions = crate::Assumptions {
            context_window: u64::MAX,
            ..self.assumptions.clone()
        };
        let offline = Self::new(self.runtime.clone(), assumptions, self.seed, None);
        Ok(BreakEven {
            result_size: offline.sweep("order-history", Mode::Code, &ROWS).await?,
            catalog_size: offline.sweep("large-catalog", Mode::Search, &TOOLS).await?,
        })
    }

    async fn sweep(&self, name: &str, mode: Mode, sizes: &[u64]) -> Result<Sweep, Error> {
        let task = &Task::select(Path::new(name))?[0];
        let mut points = Vec::new();
        for &size in sizes {
            let result = self.run_sized(task, Some(size), &[mode], &|_| {}).await?;
            if let Some(failure) = result.modes.values().flat_map(|it| &it.failures).next() {
                return Err(task.fault(format!("at size {size}, {failure}")));
            }
            let direct = &result.modes[&Mode::Direct];
            let size = if mode.runs_code() {
                direct.result_bytes
            } else {
                result.tools as f64
            };
            points.push(Point {
                size,
                direct: direct.usage,
                with_mode: result.modes[&mode].usage,
            });
        }
        let from = |measure: fn(&Usage) -> f64| {
            crossing(
                &points
                    .iter()
                    .map(|it| (it.size, measure(&it.direct) - measure(&it.with_mode)))
                    .collect::<Vec<_>>(),
            )
        };
        Ok(Sweep {
            task: name.into(),
            mode,
            fewer_tokens_from: from(Usage::tokens),
            cheaper_from: from(|usage| usage.cost),
            cheaper_warm_from: from(|usage| usage.cost_warm),
            points,
        })
    }
}

/// The size beyond which every gain is positive, interpolated between the two nearest.
fn crossing(gains: &[(f64, f64)]) -> Option<f64> {
    let Some(last_loss) = gains.iter().rposition(|(_, gain)| *gain <= 0.0) else {
        return gains.first().map(|(size, _)| *size);
    };
    let ((small, loss), (large, gain)) = (gains[last_loss], gains.get(last_loss + 1)?);
    Some((small + (large - small) * loss / (loss - gain)).ceil())
}

#[cfg(test)]
mod tests {
    use super::crossing;

    #[test]
    fn the_break_even_follows_the_last_loss() {
        assert_eq!(
            crossing(&[(1.0, 5.0), (10.0, -30.0), (20.0, 70.0)]),
            Some(13.0)
        );
        assert_eq!(crossing(&[(1.0, 5.0), (10.0, -1.0)]), None);
        assert_eq!(crossing(&[(2.0, 5.0), (10.0, 9.0)]), Some(2.0));
    }
}
