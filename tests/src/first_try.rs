//! What lets a script succeed at the first try, or fail before it has changed anything.

use std::process::Command;

use serde_json::{Value, json};
use toolcell::{Call, Catalog, CellResult, Convention, Runtime, Session, Tool};

use crate::library::{assert_has, finish, input, printed, run};
use crate::support::{Finished, repository, test_python};

pub(crate) fn runtimes() -> Vec<Runtime> {
    let mut runtimes = vec![Runtime::new().unwrap()];
    if cfg!(target_os = "linux") {
        let native = Runtime::builder().engine(toolcell::Engine::Native);
        runtimes.push(native.python(test_python()).build().unwrap());
    }
    runtimes
}

fn tool(name: &str, properties: Value, required: &[&str]) -> Tool {
    let schema = json!({"type": "object", "properties": properties, "required": required});
    Tool::new(name, "", &schema).unwrap()
}

fn shop() -> Catalog {
    let list_orders = tool("list_orders", json!({"page": {"type": "integer"}}), &[]);
    let order_id = json!({"order_id": {"type": "string"}});
    let refund = tool("refund", order_id, &["order_id"]);
    Catalog::new([list_orders.with_hints(true, false), refund]).unwrap()
}

async fn run_in_shop(session: &Session, code: &str) -> CellResult {
    let answer = |call: &Call| match &*call.name {
        "refund" => call.reply(&json!({"receipt": "r-8842"})),
        _ => call.reply(&json!({"items": [{"order_id": "o_1", "total_cents": 4711}]})),
    };
    let mut step = session.start(code).await.unwrap();
    loop {
        match step.result {
            Some(result) => return result,
            None => {
                step = session
                    .resume(step.pending.iter().map(answer))
                    .await
                    .unwrap()
            }
        }
    }
}

fn has_refunded(result: &CellResult) -> bool {
    result.calls.iter().any(|call| call.name == "refund")
}

fn case_file(name: &str) -> String {
    std::fs::read_to_string(repository(&format!("tests/cases/first_try/{name}"))).unwrap()
}

/// The heading of each case in a file, and the result of its last cell, on each engine.
async fn results_of(file: &str) -> Vec<(String, CellResult)> {
    let mut results = Vec::new();
    for runtime in runtimes() {
        for case in case_file(file).split("\n# %% ").skip(1) {
            let (heading, cells) = case.split_once('\n').unwrap();
            let (session, mut last) = (runtime.session(&shop()), None);
            for cell in cells.split("\n# %\n") {
                last = Some(run_in_shop(&session, cell).await);
            }
            results.push((heading.to_owned(), last.unwrap()));
        }
    }
    assert!(!results.is_empty());
    results
}

#[tokio::test]
async fn a_certain_failure_comes_before_the_first_write() {
    for (words, result) in results_of("certain.py").await {
        assert!(!has_refunded(&result), "{words}: {}", result.stderr);
        assert_eq!((result.return_code, &*result.stdout), (1, ""), "{words}");
        assert_has(&result.stderr, &[&words, "the script was stopped"]);
        assert_eq!(result.stderr.matches("Traceback").count(), 1, "{words}");
    }
}

#[tokio::test]
async fn a_doubtful_line_stops_nothing() {
    for (heading, result) in results_of("doubtful.py").await {
        let has_run = result.return_code == 0 && has_refunded(&result);
        assert!(has_run, "{heading}: {}", result.stderr);
    }
}

#[tokio::test]
async fn no_generated_valid_script_is_stopped() {
    let mut generator = Command::new(test_python());
    generator.arg(repository("tests/cases/first_try/generate.py"));
    let scripts = Finished::of(generator.args(["1", "150"])).json();
    for runtime in runtimes() {
        for script in scripts.as_array().unwrap() {
            let script = script.as_str().unwrap();
            let result = run_in_shop(&runtime.session(&shop()), script).await;
            let has_run = result.return_code == 0 && has_refunded(&result);
            assert!(has_run, "{script}\n{}", result.stderr);
        }
    }
}

#[tokio::test]
async fn reads_go_on_until_the_first_write_and_the_session_after_it() {
    for runtime in runtimes() {
        let session = runtime.session(&shop());
        let code = "page = await list_orders()\nprint('read')\nawait refund('o_1')\nprint(pgae)";
        let stopped = run_in_shop(&session, code).await;
        assert_eq!((&*stopped.stdout, stopped.calls.len()), ("read\n", 1));

        let mended = run_in_shop(&session, "await refund('o_1')\nprint(len(page))").await;
        assert_eq!((&*mended.stdout, mended.calls.len()), ("1\n", 1));

        let reading = run_in_shop(&session, "await list_orders()\nprint(pgae)").await;
        assert!(reading.calls.len() == 1 && !reading.stderr.contains("stopped"));
    }
}

#[tokio::test]
async fn the_check_knows_how_each_convention_calls() {
    for runtime in runtimes() {
        for (convention, code) in [
            (Convention::Blocking, "refund('o_1')\nx = refund()"),
            (
                Convention::Hosted,
                "await refund({'order_id': 'o_1'})\nawait refund({})",
            ),
        ] {
            let session = runtime.session(&shop().with_convention(convention));
            let result = run_in_shop(&session, code).await;
            assert!(result.calls.is_empty(), "{convention}");
            assert_has(&result.stderr, &["order_id", "stopped"]);
        }
    }
}

#[tokio::test]
async fn a_closing_coroutine_is_awaited() {
    let main = "async def main():\n    print(len((await list_orders())['items']))\n";
    for runtime in runtimes() {
        for ending in [
            "main()",
            "await asyncio.sleep(0)\nmain()  # go\n\n",
            "x = 1; main()",
            "if __name__ == '__main__':\n    main()",
            "asyncio.gather(\nmain()\n)",
            "done = main()\nawait done\ndone",
        ] {
            let result = run_in_shop(&runtime.session(&shop()), &format!("{main}{ending}")).await;
            assert_eq!((&*result.stdout, &*result.stderr), ("1\n", ""), "{ending}");
        }
    }
}

#[tokio::test]
async fn an_argument_that_converts_without_loss_reaches_the_tool_converted() {
    for runtime in runtimes() {
        let session = runtime.session(&shop());
        let result = run_in_shop(&session, "await list_orders('2')\nawait refund(7)").await;
        let inputs = Vec::from_iter(result.calls.iter().map(input));
        assert_eq!(inputs, [json!({"page": 2}), json!({"order_id": "7"})]);

        let refused = run_in_shop(&session, "await list_orders('two')").await;
        assert_eq!((refused.return_code, refused.calls.len()), (1, 0));
    }
}

#[tokio::test]
async fn a_restore_repeats_conversions_and_stops() {
    let runtime = Runtime::new().unwrap();
    let session = runtime.session(&shop());
    run_in_shop(
        &session,
        "x = 1\nawait refund('o_1')\nx = 2\nprint(missing)",
    )
    .await;
    let paused = session.start("await list_orders('2')\nprint(x)").await;

    let checkpoint = session.checkpoint().await.unwrap();
    let (restored, step) = runtime.restore(&checkpoint, &shop()).await.unwrap();
    assert_eq!(step.pending[0].id, paused.unwrap().pending[0].id);
    assert_eq!(input(&step.pending[0]), json!({"page": 2}));
    assert_eq!(finish(&restored, step).await.stdout, "1\n");
}

fn namesakes() -> Catalog {
    let numbers = json!({"x": {"type": "array", "items": {"type": "number"}}});
    Catalog::new([
        tool("sum", numbers.clone(), &["x"]),
        tool("max", numbers, &["x"]),
        tool("list", json!({"x": {"type": "integer"}}), &["x"]),
    ])
    .unwrap()
}

#[tokio::test]
async fn a_tool_named_like_a_builtin_is_the_tool_only_when_awaited() {
    for runtime in runtimes() {
        for convention in [Convention::Values, Convention::Hosted] {
            let session = runtime.session(&namesakes().with_convention(convention));
            let code = "print(sum(n for n in (1, 2)), await sum({'x': [5]}))";
            assert_eq!(printed(&session, code).await, "3 [5]\n");
        }
        let session = runtime.session(&namesakes());
        assert_eq!(
            printed(&session, &case_file("namesakes.py")).await,
            "done\n"
        );

        let forgotten = run(&session, "sum(x=[1])").await;
        assert_has(&forgotten.stderr, &["sum is Python's unless it is awaited"]);
    }
}

#[tokio::test]
async fn without_await_the_arguments_tell_a_tool_from_a_builtin() {
    for runtime in runtimes() {
        let session = runtime.session(&namesakes().with_convention(Convention::Blocking));
        let code =
            "print(sum([5]), sum(n for n in (1, 2)), max(1, 2), max(['a'], key=len), list('a'))";
        assert_eq!(printed(&session, code).await, "[5] 3 2 a ['a']\n");
        assert_has(&run(&session, "sum(y=1)").await.stderr, &["Signature"]);
    }
}

#[tokio::test]
async fn a_near_miss_gets_the_right_name() {
    let tools =
        ["shop__look", "get_weather"].map(|name| tool(name, json!({"city": {}}), &["city"]));
    for runtime in runtimes() {
        let session = runtime.session(&Catalog::new(tools.clone()).unwrap());
        for (code, right) in [
            ("await getWeather('Oslo')", "tool get_weather?"),
            ("await tools.get_wether('Oslo')", "tool get_weather?"),
            ("from tools import weather", "tool get_weather?"),
            ("await shop.look()", "functions: shop__look."),
            ("await look()", "tool shop__look?"),
            ("await get_weather(cty='Oslo')", "did you mean \"city\"?"),
            ("summary = 1\nprint(sumary)", "Did you mean: 'summary'?"),
        ] {
            assert_has(&run(&session, code).await.stderr, &[right]);
        }
        assert!(!run(&session, "zebra").await.stderr.contains("tool"));
    }
}

#[tokio::test]
async fn a_servers_tool_stops_the_others_if_it_is_misspelt_and_not_if_it_is_turned_off() {
    let look = tool("warehouse__look", json!({"x": {}}), &[]);
    for runtime in runtimes() {
        let session = runtime.session(&Catalog::new([look.clone()]).unwrap());
        for (name, calls) in [
            ("warehouse__lok", 0),
            ("warehose__look", 0),
            ("warehouse__wipe", 1),
            ("mail__look", 1),
        ] {
            let code = format!("await warehouse__look(1)\nawait {name}()");
            let result = run(&session, &code).await;
            assert_eq!(result.calls.len(), calls, "{name}");
            assert_has(&result.stderr, &["NameError"]);
            let has_hint = result.stderr.contains("the tool warehouse__look?");
            assert_eq!(has_hint, calls == 0, "{name}");
        }
    }
}

#[tokio::test]
async fn no_message_has_a_path_of_the_host() {
    for runtime in runtimes() {
        for code in [
            "asyncio.create_task(list_orders('two'))\nawait asyncio.sleep(0)",
            "task = asyncio.create_task(refund('o_1'))\nasyncio.gather(task)\nraise ValueError(task)",
            "async def never(): ...\nasync def main():\n    return never()\nmain()",
        ] {
            let stderr = run_in_shop(&runtime.session(&shop()), code).await.stderr;
            assert!(!stderr.is_empty() && !stderr.contains('/'), "{stderr}");
        }
    }
}
