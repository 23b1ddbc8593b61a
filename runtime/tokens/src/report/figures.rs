//! Numbers as people read them.

use super::blocks::Cell;
use crate::cost::Usage;

/// Rounded, with commas between thousands.
pub(super) fn whole(number: f64) -> String {
    let digits = format!("{number:.0}");
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// A small count, with one decimal if it is a mean that needs one.
pub(super) fn mean(number: f64) -> String {
    if number.fract() == 0.0 {
        whole(number)
    } else {
        format!("{number:.1}")
    }
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// A saving as a change, so that a loss has a plus sign.
pub(super) fn change(saving: f64) -> String {
    format!("{:+.1}%", 0.0 - saving * 100.0)
}

pub(super) fn change_cell(saving: Option<f64>) -> Cell {
    Cell {
        text: saving.map(change).unwrap_or_default(),
        is_loss: saving.is_some_and(|saving| saving < 0.0),
    }
}

/// Cost without a cache, with one, and with a warm one.
pub(super) fn costs(usage: &Usage, baseline: &Usage) -> [Cell; 3] {
    let pairs = [
        (usage.cost, baseline.cost),
        (usage.cost_cached, baseline.cost_cached),
        (usage.cost_warm, baseline.cost_warm),
    ];
    pairs.map(|(cost, baseline)| Cell {
        text: format!("${cost:.4}"),
        is_loss: cost > baseline,
    })
}
