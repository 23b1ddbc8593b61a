//! Scratch files, from the host's side.

use toolcell::{Error, Limit};

use super::*;

#[tokio::test]
async fn files_go_in_and_come_out() {
    let session = session();
    session.write_file("in/données.txt", b"abc").await.unwrap();
    let code = "left_open = open('out.txt', 'w')\nleft_open.write(open('in/données.txt').read().upper())\n\
        open('../../../outside', 'w').close()";
    printed(&session, code).await;
    let listed: Vec<_> = session
        .list_files()
        .await
        .unwrap()
        .into_iter()
        .map(|file| (file.path, file.size))
        .collect();
    assert_eq!(
        listed,
        [("out.txt".to_owned(), 3), ("in/données.txt".to_owned(), 3)]
    );
    assert_eq!(session.read_file("out.txt").await.unwrap(), b"ABC");
}

#[tokio::test]
async fn the_hosts_paths_stay_in_the_working_folder() {
    let session = session();
    for path in ["", ".", "../x", "/tmp/x", "a/../../x", "a\0b"] {
        assert!(
            matches!(
                session.write_file(path, b"x").await,
                Err(Error::File { .. })
            ),
            "{path:?}"
        );
        assert!(
            matches!(session.read_file(path).await, Err(Error::File { .. })),
            "{path:?}"
        );
    }
    assert_eq!(session.list_files().await.unwrap(), []);
}

#[tokio::test]
async fn the_quota_holds_for_host_and_script() {
    let session = session_with_limits("scratch_mib = 1");
    session.write_file("full", &vec![1; 1 << 20]).await.unwrap();
    assert!(
        session
            .write_file("full", &vec![2; (1 << 20) + 1])
            .await
            .is_err()
    );
    assert_eq!(session.read_file("full").await.unwrap(), vec![1; 1 << 20]);

    for code in [
        "import os\nwith open('more', 'w') as f: f.write('x')",
        "os.truncate('more', 2**60)",
        "with open('full', 'r+b', 0) as f: f.seek(2**40); f.write(b'x')",
        "for n in range(20_000): os.mkdir(f'/tmp/{n}')",
    ] {
        let result = run(&session, code).await;
        assert_eq!(result.limit, Some(Limit::Scratch), "{code}: {result:?}");
        assert_has(&result.stderr, &["1 MiB"]);
    }
    printed(
        &session,
        "os.remove('full')\nwith open('more', 'wb') as f: f.write(bytes(2**20))",
    )
    .await;
}
