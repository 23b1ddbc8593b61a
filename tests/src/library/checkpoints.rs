//! Saving a session and replaying it in another runtime.

use std::collections::HashSet;

use toolcell::{CheckpointError, Convention, Error, Limit};

use super::*;
use crate::support::cases;

const UNREPEATABLE: &str = "import random, time, uuid
start = time.monotonic()
while time.monotonic() < start + 0.02: pass
seen = await asyncio.gather(*[echo([word, str(uuid.uuid4()), random.random(), time.time()]) for word in set('abcdef')])
time.sleep(0.01)
print(seen, time.perf_counter(), time.process_time(), object())
print(await echo([str(uuid.uuid4()), time.time_ns()]))";

fn calls_of(calls: &[Call]) -> Value {
    serde_json::to_value(calls).unwrap()
}

async fn restore(saved: &[u8]) -> Result<(Session, Step), Error> {
    runtime("").restore(saved, &catalog()).await
}

#[tokio::test]
async fn a_replay_makes_the_same_calls_and_output() {
    let session = session();
    let step = session.start(UNREPEATABLE).await.unwrap();
    let step = session
        .resume(step.calls.iter().rev().map(echo))
        .await
        .unwrap();
    let (restored, again) = restore(&session.checkpoint().await.unwrap()).await.unwrap();
    assert!(again.calls.is_empty());
    assert_eq!(calls_of(&again.pending), calls_of(&step.pending));

    let original = serde_json::to_value(finish(&session, step).await).unwrap();
    assert_eq!(original["calls"].as_array().unwrap().len(), 7);
    assert_eq!(
        serde_json::to_value(finish(&restored, again).await).unwrap(),
        original
    );
    let (_, between_cells) = restore(&session.checkpoint().await.unwrap()).await.unwrap();
    assert_eq!(
        serde_json::to_value(between_cells.result).unwrap(),
        original
    );
}

#[test]
fn every_script_case_survives_a_restore_at_each_pause() {
    #[derive(serde::Deserialize)]
    struct Recorded {
        tool: String,
        input: Value,
        #[serde(default, deserialize_with = "present")]
        result: Option<Box<RawValue>>,
        error: Option<String>,
    }
    fn present<'de, D: serde::Deserializer<'de>>(
        value: D,
    ) -> Result<Option<Box<RawValue>>, D::Error> {
        serde::Deserialize::deserialize(value).map(Some)
    }

    cases::assert_all(&cases::scripts(), |case| {
        futures::executor::block_on(async {
            let tools = Catalog::from_json(case.tools.get()).unwrap();
            let mut unused: Vec<Recorded> = serde_json::from_str(case.replies.get()).unwrap();
            let mut session = runtime("").session(&tools);
            let mut step = session.start(&case.code).await.unwrap();
            let mut answered = HashSet::new();
            while step.result.is_none() {
                (session, step) = runtime("")
                    .restore(&session.checkpoint().await.unwrap(), &tools)
                    .await
                    .unwrap();
                let replies = step.pending.iter().map(|call| {
                    assert!(
                        answered.insert(call.id.clone()),
                        "{} repeated {call:?}",
                        case.name
                    );
                    let position = unused
                        .iter()
                        .position(|it| it.tool == call.name && it.input == input(call));
                    let recorded = unused
                        .remove(position.unwrap_or_else(|| panic!("{}: {call:?}", case.name)));
                    recorded.result.map_or_else(
                        || call.fail(recorded.error.unwrap()),
                        |it| call.reply_json(it.get()).unwrap(),
                    )
                });
                step = session.resume(replies).await.unwrap();
            }
            let result = step.result.unwrap();
            case.fault(&result.stdout, &result.stderr, result.return_code.into())
        })
    });
}

#[tokio::test]
async fn increments_add_up_to_a_checkpoint_also_across_a_killed_cell() {
    let session =
        runtime("[limits]\ncalls = 1").session(&catalog().with_convention(Convention::Hosted));
    let mut stored = session.checkpoint_increment().await.unwrap();
    session.write_file("given", b"file").await.unwrap();
    for code in [
        "kept = await echo({'x': 1})",
        "kept = await echo({'x': 2})\nprint('dying')\nawait echo()",
    ] {
        let step = session.start(code).await.unwrap();
        stored.extend(session.checkpoint_increment().await.unwrap());
        finish(&session, step).await;
        stored.extend(session.checkpoint_increment().await.unwrap());
    }

    let (restored, step) = restore(&stored).await.unwrap();
    assert_eq!(
        step.result.map(|result| (result.limit, result.stdout)),
        Some((Some(Limit::Calls), "dying\n".into()))
    );
    printed(&restored, "more = await echo({'x': 3})").await;
    stored.extend(restored.checkpoint_increment().await.unwrap());
    let (restored, _) = restore(&stored).await.unwrap();
    assert_eq!(
        printed(&restored, "print([kept, more], open('given').read())").await,
        "['1', '3'] file\n"
    );
}

#[tokio::test]
async fn a_checkpoint_grants_nothing() {
    let session = session();
    let code = "first = await refund(1)\nprint(first, await asyncio.gather(refund(2), echo(3), return_exceptions=True))";
    let step = session.start(code).await.unwrap();
    session.resume([echo(&step.calls[0])]).await.unwrap();

    let policy = "[[rules]]\ntools = [\"refund\"]\nallow = false\n[[rules]]\ntools = [\"echo\"]\nneeds_approval = true";
    let (restored, step) = runtime(policy)
        .restore(&session.checkpoint().await.unwrap(), &catalog())
        .await
        .unwrap();
    let pending: Vec<_> = step
        .pending
        .iter()
        .map(|call| (&*call.name, call.needs_approval))
        .collect();
    assert_eq!(pending, [("echo", true)]);
    assert_has(
        &finish(&restored, step).await.stdout,
        &["{'order': 1} [ToolError('no tool named \"refund\"", "3]"],
    );
}

#[tokio::test]
async fn a_replay_that_differs_is_a_named_error() {
    let session = session();
    let code = "try:\n    n = len(bytes(2**27))\nexcept MemoryError:\n    n = 0\nawait echo(n)";
    session.start(code).await.unwrap();
    let restored = runtime("[limits]\nmemory_mib = 64")
        .restore(&session.checkpoint().await.unwrap(), &catalog())
        .await;
    assert!(
        matches!(restored, Err(Error::Diverged { cell: 1, .. })),
        "{restored:?}"
    );
}

#[tokio::test]
async fn damaged_newer_and_oversized_checkpoints_get_named_errors() {
    let session = session();
    printed(&session, "big = await echo('a' * 2**21)").await;
    let saved = session.checkpoint().await.unwrap();
    let fault = |bytes: &[u8]| match toolcell::inspect(bytes) {
        Err(Error::Checkpoint(fault)) => fault,
        other => panic!("{other:?}"),
    };

    assert_eq!(fault(b"{}"), CheckpointError::NotACheckpoint);
    for position in 1..saved.len() {
        assert_eq!(fault(&saved[..position]), CheckpointError::Truncated);
        let mut altered = saved.clone();
        altered[position] ^= 0x10;
        fault(&altered);
    }
    let mut newer = saved.clone();
    newer[8] = 3;
    assert_eq!(fault(&newer), CheckpointError::Newer(3));
    let restored = runtime("[limits]\njournal_mib = 1")
        .restore(&saved, &catalog())
        .await;
    assert!(matches!(
        restored,
        Err(Error::Checkpoint(CheckpointError::TooLarge(1)))
    ));

    let cell = toolcell::inspect(&saved).unwrap().cells.remove(0);
    assert_eq!(
        (&*cell.calls, cell.result_bytes, cell.return_code),
        (&["echo".to_owned()][..], (1 << 21) + 2, Some(0))
    );
}
