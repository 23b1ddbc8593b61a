//! Commands, rollbacks and restores. `tests/python/package/test_native.py` has more cases.

use toolcell::{CheckpointError, Error};

use super::*;

#[tokio::test]
async fn a_command_shares_the_folder_and_the_limits_of_the_scripts() {
    on_every_host(async || {
        let session = session("cpu_seconds = 1");
        printed(&session, "kept = open('lines', 'w').write('b\\na\\n')").await;
        let result = session.bash("sort lines; echo no >&2; exit 3").await;
        let result = result.unwrap();
        assert_eq!(
            (&*result.stdout, &*result.stderr, result.return_code),
            ("a\nb\n", "no\n", 3)
        );
        let result = session.bash("while :; do :; done").await.unwrap();
        assert_eq!(result.limit, Some(Limit::Cpu));
        assert_eq!(printed(&session, "print(kept)").await, "4\n");
    })
    .await;
}

#[tokio::test]
async fn a_paused_script_and_its_files_come_back_in_another_runtime() {
    on_every_host(async || {
        let first = session("");
        first.bash("head -c 40000 /dev/urandom > a").await.unwrap();
        let code = "import uuid\nkey = await echo(str(uuid.uuid4()))\nprint(await echo(key))";
        let step = first.start(code).await.unwrap();
        let step = first.resume(step.pending.iter().map(echo)).await.unwrap();
        let saved = first.checkpoint().await.unwrap();

        let (second, restored) = runtime("").restore(&saved, &catalog()).await.unwrap();
        assert_eq!(restored.pending.len(), 1);
        assert_eq!(restored.pending[0].id, step.pending[0].id);
        let key = input(&step.pending[0])["x"].as_str().unwrap().to_owned();
        assert_eq!(finish(&second, restored).await.stdout, key + "\n");
        let bytes = second.read_file("a").await.unwrap();
        assert!(bytes.len() == 40000 && bytes == first.read_file("a").await.unwrap());
    })
    .await;
}

#[tokio::test]
async fn each_engine_refuses_what_only_the_other_can_do() {
    let (native, wasm) = (runtime(""), Runtime::new().unwrap());
    for (writer, reader, name, format) in
        [(&native, &wasm, "native", 2), (&wasm, &native, "wasm", 1)]
    {
        let session = writer.session(&catalog());
        printed(&session, "x = 1").await;
        let saved = session.checkpoint().await.unwrap();
        assert_eq!(saved[8], format);
        assert!(matches!(
            reader.restore(&saved, &catalog()).await,
            Err(Error::Checkpoint(CheckpointError::OtherEngine(engine))) if engine == name
        ));
    }
    let refused = wasm.session(&catalog()).bash("true").await;
    assert!(matches!(refused, Err(Error::NoBash)));
}
