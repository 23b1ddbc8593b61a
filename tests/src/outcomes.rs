//! What a failed script's model and the audit trail are told, on each engine.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use toolcell::{Outcome, Tool, Toolbox};

use crate::first_try::runtimes;
use crate::library::assert_has;

const GROUP: &str = "
page = await list_orders()
async with asyncio.TaskGroup() as group:
    for order in page['items']:
        group.create_task(refund(order['order_id']))
";

fn shop() -> Toolbox {
    let schema = json!({"type": "object", "properties": {"order_id": {"type": "string"}}});
    let tool = |name| Tool::new(name, "", &schema).unwrap();
    let list_orders = |_: Value| async {
        let items = ["o_1", "o_bad", "o_2"].map(|id| json!({"order_id": id}));
        Ok::<_, String>(json!({"items": items}))
    };
    let refund = |input: Value| async move {
        if input["order_id"] == "o_bad" {
            return Err("no such order".to_owned());
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
        Ok("r-8842")
    };
    let reader = tool("list_orders").with_hints(true, false);
    let tools = Toolbox::new().tool(reader, list_orders).unwrap();
    tools.tool(tool("refund"), refund).unwrap()
}

#[tokio::test]
async fn writes_that_a_task_group_cancelled_end_and_are_reported() {
    for runtime in runtimes() {
        let lines = Arc::new(Mutex::new(Vec::<Value>::new()));
        let trail = lines.clone();
        runtime.set_audit(move |line| {
            trail.lock().unwrap().push(serde_json::from_str(line)?);
            Ok(())
        });
        let result = runtime.run(GROUP, &shop()).await.unwrap();
        let outcomes = Vec::from_iter(result.calls.iter().map(|call| call.outcome));
        let expected = [Outcome::Ok, Outcome::Ok, Outcome::Error, Outcome::Ok];
        assert_eq!(outcomes, expected, "{}", result.text);
        let done = "(2):\n  refund {\"order_id\":\"o_1\"}\n  refund {\"order_id\":\"o_2\"}\n";
        assert_has(&result.text, &[done]);

        let lines = lines.lock().unwrap();
        assert_eq!(lines[0]["code"], GROUP);
        for call in &result.calls {
            let own = Vec::from_iter(lines.iter().filter(|line| line["id"] == call.id));
            assert_eq!(own[0]["event"], "call");
            assert_eq!(own[own.len() - 1]["outcome"], call.outcome.name());
        }
    }
}

#[tokio::test]
async fn a_wrong_guess_gets_the_shape_and_a_right_one_its_value() {
    for runtime in runtimes() {
        let (code, tools) = ("page = await list_orders()\nlen(page[KEY])", shop());
        let run = async |key| runtime.run(&code.replace("KEY", key), &tools).await;
        let wrong = run("'orders'").await.unwrap();
        let shape = r#"list_orders returned {"items": [{"order_id": str}]}"#;
        assert_has(&wrong.text, &[shape]);
        assert!(!wrong.text.contains("o_1"), "{}", wrong.text);

        let right = run("'items'").await.unwrap();
        assert_eq!((&*right.stdout, &*right.text), ("", "3\n"));
        assert_eq!(right.value.unwrap().get(), "3");
    }
}
