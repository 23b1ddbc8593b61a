//! `toolcell serve` over plain HTTP. The official SDKs, faults and replicas are in tests/python/gateway.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};

use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};

use crate::support::toolcell;

const SCRIPT: &str = "print(len(await charge({})) + len(await charge({})))";

/// Dropping it is a `kill -9`.
struct Gateway {
    process: Child,
    url: String,
}

impl Gateway {
    fn start(folder: &Path, upstream: &str) -> Self {
        let mut process = toolcell()
            .current_dir(folder)
            .args([
                "serve",
                "--listen",
                "127.0.0.1:0",
                "--store",
                "sqlite:store.db",
                "--upstream",
                upstream,
            ])
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let mut lines = BufReader::new(process.stderr.as_mut().unwrap()).lines();
        let url = lines.find_map(|line| Some(line.ok()?.split_once("listening on ")?.1.to_owned()));
        Self {
            process,
            url: url.expect("the gateway did not start"),
        }
    }

    async fn send(&self, request: &Value) -> Value {
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let response = client
            .post(format!("{}/v1/messages", self.url))
            .json(request)
            .send()
            .await;
        response.unwrap().json().await.unwrap()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// A model that writes the script and then says that it is done. Gives its URL and what it was sent.
async fn start_model() -> (String, Arc<Mutex<Vec<String>>>) {
    let requests = Arc::new(Mutex::new(Vec::new()));
    let seen = requests.clone();
    let answer = async move |request: String| {
        let block = if request.contains("tool_result") {
            json!({"type": "text", "text": "Done."})
        } else {
            json!({"type": "tool_use", "id": "toolu_1", "name": "code_execution", "input": {"code": SCRIPT}})
        };
        seen.lock().unwrap().push(request);
        Json(json!({"content": [block]}))
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, Router::new().route("/v1/messages", post(answer))).into_future(),
    );
    (url, requests)
}

#[tokio::test]
async fn a_script_survives_being_killed_at_each_pause_and_the_model_sees_only_its_output() {
    #[allow(
        deprecated,
        reason = "ring is the one provider that the workspace builds"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let folder = tempfile::tempdir().unwrap();
    let (model, requests) = start_model().await;
    let mut request = json!({
        "model": "m",
        "max_tokens": 100,
        "messages": [{"role": "user", "content": "Go."}],
        "tools": [{"name": "charge", "input_schema": {"type": "object"}, "allowed_callers": ["code_execution_20260120"]}],
    });
    let mut reply = Gateway::start(folder.path(), &model).send(&request).await;
    for _ in 0..2 {
        let call = reply["content"].as_array().unwrap().last().unwrap();
        assert_eq!(call["caller"]["type"], "code_execution_20260120");
        request["container"] = reply["container"]["id"].clone();
        request["messages"].as_array_mut().unwrap().extend([
            json!({"role": "assistant", "content": reply["content"]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": call["id"], "content": "PRIVATE"}]}),
        ]);
        reply = Gateway::start(folder.path(), &model).send(&request).await;
        assert_eq!(
            Gateway::start(folder.path(), &model).send(&request).await,
            reply
        );
    }
    assert_eq!(reply["content"][0]["content"]["stdout"], "14\n");
    let requests = requests.lock().unwrap();
    assert_eq!(requests.len(), 2);
    assert!(!requests.concat().contains("PRIVATE"));
}
