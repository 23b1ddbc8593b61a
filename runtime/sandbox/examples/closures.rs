//! An async function as a tool: `cargo run --release --example closures`.

use serde::Deserialize;
use serde_json::json;
use toolcell::{Runtime, Tool, Toolbox};

#[derive(Deserialize)]
struct Query {
    sku: String,
}

async fn stock(query: Query) -> Result<u32, String> {
    match query.sku.as_str() {
        "A1" => Ok(7),
        "B2" => Ok(0),
        other => Err(format!("unknown sku {other}")),
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let schema =
        json!({"type": "object", "properties": {"sku": {"type": "string"}}, "required": ["sku"]});
    let tools = Toolbox::new().tool(Tool::new("stock", "Units on hand.", &schema)?, stock)?;

    let script = "print('Sold out:', [sku for sku in ['A1', 'B2'] if await stock(sku) == 0])";
    print!("{}", Runtime::new()?.run(script, &tools).await?.text);
    Ok(())
}
