//! The `toolcell` crate, used as an embedder would.

mod checkpoints;
mod containment;
mod driver;
mod files;

mod frozen;
mod hibernation;
mod increments;
mod limits;
mod properties;
mod scripts;
mod sessions;

use serde_json::Value;
use serde_json::value::RawValue;
use toolcell::{Call, Catalog, CellResult, Policy, Reply, Runtime, Session, Step};

const TOOLS: &str = r#"[
    {"name": "echo", "input_schema": {"type": "object", "properties": {"x": {}}}},
    {"name": "refund", "description": "Refunds an order.", "input_examples": [{"order": 7}], "input_schema":
        {"type": "object", "properties": {"order": {"type": "integer", "minimum": 1}}, "required": ["order"]}},
    {"name": "ask_user", "allowed_callers": ["direct"], "input_schema": {"type": "object"}}
]"#;

pub(crate) fn catalog() -> Catalog {
    Catalog::from_json(TOOLS).unwrap()
}

fn runtime(policy: &str) -> Runtime {
    Runtime::with_policy(Policy::from_toml(policy).unwrap()).unwrap()
}

fn session() -> Session {
    runtime("").session(&catalog())
}

fn session_with_limits(limits: &str) -> Session {
    runtime(&format!("[limits]\n{limits}")).session(&catalog())
}

pub(crate) fn input(call: &Call) -> Value {
    serde_json::from_str(call.input.get()).unwrap()
}

/// Answers `echo` with its `x`, untouched, and any other tool with its input.
pub(crate) fn echo(call: &Call) -> Reply {
    #[derive(serde::Deserialize)]
    struct Input<'a> {
        #[serde(borrow)]
        x: &'a RawValue,
    }
    let whole = call.input.get();
    let text = serde_json::from_str::<Input>(whole).map_or(whole, |input| input.x.get());
    call.reply_json(text).unwrap()
}

pub(crate) async fn finish(session: &Session, mut step: Step) -> CellResult {
    loop {
        match step.result {
            Some(result) => return result,
            None => step = session.resume(step.pending.iter().map(echo)).await.unwrap(),
        }
    }
}

pub(crate) async fn run(session: &Session, code: &str) -> CellResult {
    finish(session, session.start(code).await.unwrap()).await
}

/// The stdout of a cell that succeeds with nothing on stderr.
pub(crate) async fn printed(session: &Session, code: &str) -> String {
    let result = run(session, code).await;
    assert_eq!((result.return_code, &*result.stderr), (0, ""), "{code}");
    result.stdout
}

#[track_caller]
pub(crate) fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in {text:?}");
    }
}
