//! The pull API, with a restore in the middle: `cargo run --release --example pull`.

use toolcell::{Catalog, Runtime};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let tools =
        Catalog::from_json(r#"[{"name": "ask_manager", "input_schema": {"type": "object"}}]"#)?;

    let session = Runtime::new()?.session(&tools);
    session
        .start("print('The manager said', await ask_manager(refund=120))")
        .await?;
    let saved = session.checkpoint().await?;
    drop(session);

    // This could be another process, a day later.
    let (session, mut step) = Runtime::new()?.restore(&saved, &tools).await?;
    let result = loop {
        match step.result {
            Some(result) => break result,
            None => {
                step = session
                    .resume(step.pending.iter().map(|call| call.reply("yes")))
                    .await?
            }
        }
    };
    print!("{}", result.text);
    Ok(())
}
