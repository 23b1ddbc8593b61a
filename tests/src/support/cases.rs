//! The scripts in `tests/cases`, each with its tools, their replies and the right outcome.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::repository;

/// The policy for runaway cases, so that an endless loop ends soon.
pub(crate) const SHORT_CPU: &str = "[limits]\ncpu_seconds = 2\n";

#[derive(Deserialize)]
pub(crate) struct Case {
    pub(crate) name: String,
    pub(crate) code: String,
    /// The text of a `--tools` file.
    #[serde(default = "echo_tool")]
    pub(crate) tools: Box<RawValue>,
    #[serde(default = "echo_reply")]
    pub(crate) replies: Box<RawValue>,
    expect: Expect,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Expect {
    /// A number or "nonzero".
    return_code: Value,
    stdout: Option<String>,
    #[serde(default)]
    stdout_contains: String,
    #[serde(default)]
    stderr_contains: String,
}

/// Ordinary scripts, as models write them.
pub(crate) fn scripts() -> Vec<Case> {
    let files = std::fs::read_dir(repository("tests/cases/scripts")).unwrap();
    let mut cases: Vec<Case> = files.map(|file| load(&file.unwrap().path())).collect();
    cases.sort_by(|a, b| a.name.cmp(&b.name));
    cases
}

/// Scripts that loop, hang or exhaust something. Run them under [`SHORT_CPU`].
pub(crate) fn runaways() -> Vec<Case> {
    load(&repository("tests/cases/runaway.json"))
}

/// Fails with every case for which `fault` gives a reason.
#[track_caller]
pub(crate) fn assert_all(cases: &[Case], fault: impl Fn(&Case) -> Option<String>) {
    assert!(!cases.is_empty());
    let named = |case: &Case| fault(case).map(|reason| format!("{}: {reason}", case.name));
    let faults: Vec<_> = cases.iter().filter_map(named).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

impl Case {
    /// How this outcome differs from the right one, if it does.
    pub(crate) fn fault(&self, stdout: &str, stderr: &str, return_code: i64) -> Option<String> {
        let expect = &self.expect;
        let right_code = match expect.return_code.as_i64() {
            Some(code) => return_code == code,
            None => return_code != 0,
        };
        if !right_code {
            Some(format!("return code {return_code}, stderr {stderr:.600}"))
        } else if expect.stdout.as_ref().is_some_and(|right| right != stdout) {
            Some(format!("stdout {stdout:?}, expected {:?}", expect.stdout))
        } else if !stdout.contains(&expect.stdout_contains) {
            Some(format!(
                "no {:?} in stdout {stdout:.600}",
                expect.stdout_contains
            ))
        } else if !stderr.contains(&expect.stderr_contains) {
            Some(format!(
                "no {:?} in stderr {stderr:.600}",
                expect.stderr_contains
            ))
        } else {
            None
        }
    }
}

fn load<T: DeserializeOwned>(path: &std::path::Path) -> T {
    let text = std::fs::read_to_string(path).unwrap();
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("{path:?}: {error}"))
}

fn echo_tool() -> Box<RawValue> {
    let tools =
        r#"[{"name": "echo", "input_schema": {"type": "object", "properties": {"x": {}}}}]"#;
    serde_json::from_str(tools).unwrap()
}

fn echo_reply() -> Box<RawValue> {
    serde_json::from_str(r#"[{"tool": "echo", "result": 1}]"#).unwrap()
}
