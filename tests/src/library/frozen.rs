//! Checkpoints that every release must restore. Never rewrite these files: add new ones.
//!
//! They were written by another guest image, whose heap is laid out differently.

use toolcell::Limit;

use super::*;

const REORDERED: &[u8] = include_bytes!("../../cases/checkpoints/format-1-reordered.ckpt");
const INCREMENTS: &[u8] = include_bytes!("../../cases/checkpoints/format-1-increments.ckpt");

/// The script made twelve calls in the order of a set of tasks, and each reply was the call's rank.
#[tokio::test]
async fn a_paused_script_restores_on_an_image_that_orders_its_calls_differently() {
    let (session, step) = runtime("").restore(REORDERED, &catalog()).await.unwrap();
    let image = |checkpoint: &[u8]| toolcell::inspect(checkpoint).unwrap().image;
    assert_ne!(
        image(REORDERED),
        image(&session.checkpoint().await.unwrap())
    );

    let pending: Vec<_> = step
        .pending
        .iter()
        .map(|call| (&*call.id, call.input.get(), &*call.caller.tool_id))
        .collect();
    assert_eq!(
        pending,
        [(
            "toolu_a55d73ad540d76287f9d4be2",
            r#"{"order":7}"#,
            "reordered"
        )]
    );
    assert_eq!(
        finish(&session, step).await.stdout,
        "reordered True True\n{'order': 7}\n"
    );
}

/// Every kind of entry and reply, the clock, entropy, the hash seed, and a cell that was rolled back.
#[tokio::test]
async fn increments_restore_whole() {
    let (session, step) = runtime("").restore(INCREMENTS, &catalog()).await.unwrap();
    let last = step.result.unwrap();
    assert_eq!(
        (last.limit, &*last.stdout),
        (Some(Limit::Cancelled), "dying\n")
    );
    assert_eq!(
        printed(&session, "print(seen, open('in/given.txt').read())").await,
        "['2da05332-b601-4e3e-91ea-fdbc291ea9e8', 0.8583999806196452, 1798221500988126001, 'edfacb', \
         'refused', '[1.5]', 'text', 'ToolError', 'TimeoutError', 'ToolError'] données\n"
    );
}
