//! What the engine's benchmarks share.

#![allow(dead_code, reason = "each benchmark uses a part")]

use std::time::Duration;

use serde_json::{Value, json};
use toolcell::{Policy, Runtime, Tool, Toolbox};

pub(crate) fn runtime(limits: &str) -> Runtime {
    Runtime::with_policy(Policy::from_toml(&format!("[limits]\n{limits}")).unwrap()).unwrap()
}

pub(crate) fn tool(name: &str) -> Tool {
    let schema = json!({"type": "object", "properties": {"x": {}}});
    Tool::new(name, "", &schema).unwrap()
}

/// `echo(x)`, which returns `x`.
pub(crate) fn echo() -> Toolbox {
    let echo = |mut input: Value| async move { Ok::<_, String>(input["x"].take()) };
    Toolbox::new().tool(tool("echo"), echo).unwrap()
}

/// This process's private resident memory. Linux only.
pub(crate) fn private_mib() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("RssAnon:"))
        .unwrap();
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

pub(crate) fn percentile(times: &[Duration], percent: usize) -> Duration {
    let mut sorted = times.to_vec();
    sorted.sort();
    sorted[sorted.len() * percent / 100]
}
