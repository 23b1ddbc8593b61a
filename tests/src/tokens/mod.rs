//! `toolcell bench tokens`

mod live;
mod own_tasks;
mod suite;
mod workloads;

use serde_json::Value;

fn number(value: &Value) -> f64 {
    value
        .as_f64()
        .unwrap_or_else(|| panic!("{value} is not a number"))
}

fn total(result: &Value) -> f64 {
    number(&result["input_tokens"]) + number(&result["output_tokens"])
}
