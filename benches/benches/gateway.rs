//! What the gateway adds to a resume, and how it bears load: `cargo bench --bench gateway`.
//!
//! Client, gateway and a scripted model share this process and talk over loopback. The store is a
//! temporary SQLite file, or the database that `TOOLCELL_TEST_POSTGRES` names.

use std::path::Path;
use std::time::{Duration, Instant};

use axum::routing::post;
use axum::{Json, Router};
use futures::future::join_all;
use serde_json::{Value, json};
use toolcell::Runtime;
use toolcell_gateway::{Config, Server};

const CONCURRENT: usize = 500;
const STEPS: usize = 10;
const RESULT_BYTES: usize = 1000;

#[tokio::main]
async fn main() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("store.db");
    let postgres = std::env::var("TOOLCELL_TEST_POSTGRES").ok();
    println!(
        "store: {}",
        if postgres.is_some() {
            "PostgreSQL"
        } else {
            "SQLite"
        }
    );
    let store = postgres
        .clone()
        .unwrap_or_else(|| format!("sqlite:{}", file.display()));
    let model = start_model().await;
    let replicas = [
        start_gateway(&model, &store).await,
        start_gateway(&model, &store).await,
    ];
    let client = Client(reqwest::Client::builder().no_proxy().build().unwrap());
    client.converse(&replicas[..1], STEPS).await;

    let mut bare = Vec::new();
    for _ in 0..200 {
        bare.push(
            client
                .post(&format!("{model}/v1/messages"), &first_request(STEPS))
                .await
                .1,
        );
    }
    let bare = report("bare HTTP round trip", bare);
    let mut warm = Vec::new();
    for _ in 0..50 {
        warm.extend(client.converse(&replicas[..1], STEPS).await);
    }
    let warm = report("resume, idle gateway", warm);
    println!(
        "  {:.1} times the bare round trip",
        warm.div_duration_f64(bare)
    );
    let mut moved = Vec::new();
    for _ in 0..20 {
        moved.extend(client.converse(&replicas, STEPS).await);
    }
    let moved = report("resume on another replica than the last", moved);
    println!(
        "  {:.1} times a resume on the same one",
        moved.div_duration_f64(warm)
    );

    let long = client.drive_session(&replicas[0], 1000).await;
    let early = report("sessions API, steps 1-100", long[..100].to_vec());
    let late = report("sessions API, steps 901-1000", long[900..].to_vec());
    println!(
        "  {:.2} times the first hundred",
        late.div_duration_f64(early)
    );

    let (started, size_before) = (Instant::now(), size(&file));
    let loaded = join_all((0..CONCURRENT).map(|_| client.converse(&replicas[..1], STEPS))).await;
    let seconds = started.elapsed().as_secs_f64();
    report(
        &format!("resume, {CONCURRENT} conversations at once"),
        loaded.concat(),
    );
    let rate = (CONCURRENT * (STEPS + 1)) as f64 / seconds;
    println!("  all correct in {seconds:.1} s, {rate:.0} requests a second");
    if postgres.is_none() {
        let each = (size(&file) - size_before) / CONCURRENT as u64;
        println!("  {each} bytes stored for each, with {STEPS} results of {RESULT_BYTES} bytes");
    }
}

fn report(name: &str, mut times: Vec<Duration>) -> Duration {
    times.sort();
    let (median, tail) = (times[times.len() / 2], times[times.len() * 99 / 100]);
    println!("{name:<44} median {median:>9.2?}   p99 {tail:>9.2?}");
    median
}

fn size(file: &Path) -> u64 {
    file.metadata().map_or(0, |metadata| metadata.len())
}

fn script(steps: usize) -> String {
    format!("print(sum([len(await fetch({{'page': page}})) for page in range({steps})]))")
}

fn tool() -> Value {
    let schema = json!({"type": "object", "properties": {"page": {"type": "integer"}}});
    json!({"name": "fetch", "input_schema": schema, "allowed_callers": ["code_execution_20260120"]})
}

/// The user's message is the script that the model is to write.
fn first_request(steps: usize) -> Value {
    let messages = json!([{"role": "user", "content": [{"type": "text", "text": script(steps)}]}]);
    json!({"model": "m", "max_tokens": 100, "tools": [tool()], "messages": messages})
}

/// Random hexadecimal digits, which compress to no less than half.
fn tool_result() -> String {
    use std::hash::{BuildHasher, RandomState};
    let random = RandomState::new();
    (0..RESULT_BYTES / 8)
        .map(|index| format!("{:08x}", random.hash_one(index) as u32))
        .collect()
}

/// A model that writes the script it is given, and then repeats what the script printed.
async fn start_model() -> String {
    async fn answer(Json(request): Json<Value>) -> Json<Value> {
        let last = &request["messages"].as_array().unwrap().last().unwrap()["content"][0];
        Json(match last.get("text") {
            Some(code) => json!({"stop_reason": "tool_use", "content": [
                {"type": "tool_use", "id": "toolu_1", "name": "code_execution", "input": {"code": code}}
            ]}),
            None => {
                json!({"stop_reason": "end_turn", "content": [{"type": "text", "text": last["content"]}]})
            }
        })
    }
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, Router::new().route("/v1/messages", post(answer))).into_future(),
    );
    url
}

async fn start_gateway(model: &str, store: &str) -> String {
    let mut config = Config::default();
    config.listen.set_port(0);
    (config.upstream, config.store) = (Some(model.into()), Some(store.into()));
    let server = Server::bind(config, Runtime::new().unwrap(), None)
        .await
        .unwrap();
    let url = format!("http://{}", server.local_addr());
    tokio::spawn(server.run(std::future::pending()));
    url
}

/// It never retries: any error ends the benchmark.
struct Client(reqwest::Client);

impl Client {
    async fn post(&self, url: &str, body: &Value) -> (Value, Duration) {
        let request = self.0.post(url).json(body);
        let started = Instant::now();
        let response = request.send().await.unwrap();
        let (status, bytes) = (response.status(), response.bytes().await.unwrap());
        let took = started.elapsed();
        assert!(status.is_success(), "{status}: {bytes:?}");
        (serde_json::from_slice(&bytes).unwrap(), took)
    }

    /// Takes the gateways in turn, and gives the time of each resume that needed no model.
    async fn converse(&self, gateways: &[String], steps: usize) -> Vec<Duration> {
        let (mut request, mut times) = (first_request(steps), Vec::new());
        for (step, gateway) in gateways.iter().cycle().take(steps + 1).enumerate() {
            let (reply, took) = self.post(&format!("{gateway}/v1/messages"), &request).await;
            let last = reply["content"].as_array().unwrap().last().unwrap();
            if step == steps {
                assert_eq!(last["text"], format!("{}\n", steps * RESULT_BYTES));
            } else if step > 0 {
                times.push(took);
            }
            let result =
                json!({"type": "tool_result", "tool_use_id": last["id"], "content": tool_result()});
            request["container"] = reply["container"]["id"].clone();
            request["messages"].as_array_mut().unwrap().extend([
                json!({"role": "assistant", "content": reply["content"]}),
                json!({"role": "user", "content": [result]}),
            ]);
        }
        times
    }

    async fn drive_session(&self, gateway: &str, steps: usize) -> Vec<Duration> {
        let (created, _) = self
            .post(
                &format!("{gateway}/v1/sessions"),
                &json!({"tools": [tool()]}),
            )
            .await;
        let url = format!("{gateway}/v1/sessions/{}", created["id"].as_str().unwrap());
        let (mut step, _) = self
            .post(&format!("{url}/cells"), &json!({"code": script(steps)}))
            .await;
        let mut times = Vec::new();
        while let Some(call) = step["calls"].get(0) {
            let results =
                json!({"results": [{"tool_use_id": call["id"], "content": tool_result()}]});
            let (next, took) = self.post(&format!("{url}/resume"), &results).await;
            step = next;
            times.push(took);
        }
        assert_eq!(
            step["result"]["stdout"],
            format!("{}\n", steps * RESULT_BYTES)
        );
        times
    }
}
